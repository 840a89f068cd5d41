"""Asks for the memory that a kernel needs next, a little before it is needed."""

from __future__ import annotations

from typing import NamedTuple

from eagerflow._src.backends.cpu.builder import Value
from eagerflow._src.backends.cpu.emitter import Emitter
from eagerflow._src.backends.cpu.tiling import is_contiguous, stride
from eagerflow._src.loops.expressions import Expr
from eagerflow._src.loops.extents import Size, ceil_div, typical
from eagerflow._src.loops.indices import Axis

_LINE_BYTES = 64
_MOST_LINES = 48  # At once. With more to fetch for each tile, there is no work to hide them behind.
_MOST_UNROLLED = 4
_BYTES_AHEAD = 1024


class Region(NamedTuple):
    """Evenly spaced runs of memory. Sizes are in bytes."""

    start: Value
    runs: int
    spacing: Size
    length: int

    def fetch(self, turn: Value, turns: int, to_write: bool = False) -> None:
        """Fetch one of several shares. They go in address order, which memory serves fastest.

        With `to_write`, other cores also give up their copies.
        """
        code, (start, runs, spacing, length) = self.start.code, self
        if typical(spacing) <= length:
            runs, length = 1, (runs - 1) * typical(spacing) + length
        lines = ceil_div(length, _LINE_BYTES)
        if runs >= turns:
            runs = ceil_div(runs, turns)
            offset = turn * (runs * spacing)
        else:
            parts = turns // runs
            lines = ceil_div(lines, parts)
            offset = code.smaller(turn // parts, runs - 1) * spacing
            offset, runs = offset + turn % parts * (lines * _LINE_BYTES), 1
        if runs * lines > _MOST_LINES:
            return
        unrolled = lines if lines <= _MOST_UNROLLED else _MOST_UNROLLED // 2
        with code.loop(0, runs) as run, code.loop(0, lines, unrolled) as line:
            first = code.at(start, offset + run * spacing + line * _LINE_BYTES, "i8")
            for number in range(unrolled):
                code.prefetch(code.at(first, number * _LINE_BYTES, "i8"), to_write, locality=2)


def region_of(emitter: Emitter, load: Expr, sides: dict[Axis, int]) -> list[Region]:
    """The block of an array at the current point, if it is contiguous along one of two axes."""
    size = load.dtype.itemsize
    for along, across in (sides, reversed(sides)):
        if is_contiguous(emitter, load, along) and typical(stride(load, across)) >= 0:
            spacing = stride(load, across) * size
            return [Region(emitter.address(load), sides[across], spacing, sides[along] * size)]
    return []


def claim_ahead(emitter: Emitter, target: Expr, axis: Axis) -> None:
    """Take lines from other cores before a run of stores gets there, since stores wait in turn."""
    if is_contiguous(emitter, target, axis):
        for offset in range(0, emitter.width * target.dtype.itemsize, _LINE_BYTES):
            line = emitter.code.at(emitter.address(target), _BYTES_AHEAD + offset, "i8")
            emitter.code.prefetch(line, to_write=True)
