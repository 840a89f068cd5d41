"""Asks for the memory that a kernel needs next, a little before it is needed."""

from __future__ import annotations

from typing import NamedTuple

from eagerflow._src.backends.cpu.builder import Value
from eagerflow._src.backends.cpu.emitter import Emitter
from eagerflow._src.backends.cpu.tiling import loads_in, runs_along, stride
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


def region_of(emitter: Emitter, operand: Expr, sides: dict[Axis, int]) -> list[Region]:
    """The current block of each array in it that is contiguous along one of two axes."""
    regions = []
    for load in loads_in(operand):
        size = emitter.kernel.buffer_types[load.detail[0]].itemsize
        for along, across in (sides, reversed(sides)):
            if runs_along(load, along) and typical(stride(load, across)) >= 0:
                spacing, length = stride(load, across) * size, sides[along] * size
                regions.append(Region(emitter.address(load), sides[across], spacing, length))
                break
    return regions


def claim_ahead(emitter: Emitter, target: Expr, axis: Axis) -> None:
    """Take lines from other cores before a run of stores gets there, since stores wait in turn."""
    if runs_along(target, axis):
        size = emitter.kernel.buffer_types[target.detail[0]].itemsize
        for offset in range(0, emitter.width * size, _LINE_BYTES):
            line = emitter.code.at(emitter.address(target), _BYTES_AHEAD + offset, "i8")
            emitter.code.prefetch(line, to_write=True)
