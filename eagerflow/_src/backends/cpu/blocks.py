"""One block of a contraction: where it lies, and the copying of its operands into panels."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from eagerflow._src.backends.cpu import tiles
from eagerflow._src.backends.cpu.builder import Number, Value
from eagerflow._src.backends.cpu.emitter import Emitter, register_type
from eagerflow._src.backends.cpu.nests import unflatten
from eagerflow._src.backends.cpu.tiling import NO_AXIS, Tiling, is_contiguous, runs_along, stride
from eagerflow._src.loops.expressions import Expr
from eagerflow._src.loops.extents import Size, ceil_div, same
from eagerflow._src.loops.indices import Axis


class Operand(NamedTuple):
    """Where the tile routine finds an operand, and its strides in elements."""

    start: Value
    across: Number  # From row to row for A; from panel to panel for B.
    outer_k: Number
    inner_k: Number


def _share(number: Value, parts: Size, total: Size, scale: int, limit: Size) -> tuple[Value, Value]:
    """The bounds of one of several near-equal parts of `total` items, each `scale` long."""
    code = number.code
    if same(parts, 1):
        return code.coerce(0), code.coerce(limit)
    first, end = ((number + side) * total // parts * scale for side in (0, 1))
    return first, code.smaller(end, limit)


class Block:
    """Some columns, times a run of row tiles, times one step along K."""

    def __init__(
        self,
        emitter: Emitter,
        tiling: Tiling,
        batch: dict[Axis, Value],
        column_block: Value,
        run: Value,
        step: Value,
    ) -> None:
        self.emitter, self.code, self.tiling, t = emitter, emitter.code, tiling, tiling
        self.element, self.step = register_type(t.b.dtype), step
        self.columns = _share(
            column_block, t.column_blocks, t.panels, t.tile_columns, t.column_axis.extent
        )
        self.tiles = _share(run, t.row_runs, t.groups, t.tiles_per_group, t.all_row_tiles)
        *outer, k_block = unflatten(step, t.k_steps)
        self.first_k = k_block * t.k_block
        self.k_count = self.code.smaller(t.k_axis.extent - self.first_k, t.k_block)
        self.counters = batch | dict(zip(t.outer_k_axes, outer, strict=True))

    def at(self, base: Value, offset: Number) -> Value:
        return self.code.at(base, offset, self.element)

    @contextmanager
    def each_tile(self) -> Iterator[tuple[Value, Value]]:
        """Loop over the block's row tiles, giving each one's number in it and first row."""
        t, span = self.tiling, self.tiles
        with self.code.loop(*span, may_be_empty=False) as tile:
            *outer, number = unflatten(tile, [x.extent for x in t.outer_row_axes] + [t.row_tiles])
            with self.emitter.at(dict(zip(t.outer_row_axes, outer, strict=True))):
                yield tile - span[0], number * t.tile_rows

    def each_height(self, first_row: Value, body: Callable[[int], None]) -> None:
        """Run `body` with the height of the tile at hand; along an open axis, with the greatest."""
        t = self.tiling
        if t.is_open(t.row_axis):
            body(t.tile_rows)
            return
        for height in t.heights:
            with self.code.when(self.rows_from(first_row).eq(height)):
                body(height)

    def rows_from(self, first_row: Value) -> Value:
        """The height of the row tile that starts there."""
        return self.code.smaller(self.tiling.row_axis.extent - first_row, self.tiling.tile_rows)

    def k_counts(self) -> tuple[Number, Number]:
        """This step's terms as runs along the innermost axis: how many, and how long."""
        last = self.tiling.last_k_axis
        return (1, self.k_count) if last is NO_AXIS else (self.k_count, last.extent)

    def each_term(self, body: Callable[[Value], None]) -> None:
        """Run `body` for each term of this step, with the term's number."""
        code, t = self.code, self.tiling
        with (
            code.loop(0, self.k_count, may_be_empty=False) as j,
            code.loop(0, t.last_k_axis.extent) as k,
            self.emitter.at({t.k_axis: self.first_k + j, t.last_k_axis: k}),
        ):
            body(j * t.last_k_axis.extent + k)

    def in_place(self, operand: Expr, axis: Axis, first: Value, scale: int = 1) -> Operand:
        t = self.tiling
        with self.emitter.at({axis: first, t.k_axis: self.first_k}):
            start = self.emitter.address(operand)
        strides = [stride(operand, x) for x in (axis, t.k_axis, t.last_k_axis)]
        return Operand(start, strides[0] * scale, strides[1], strides[2])

    def number(self, batch_axes: Sequence[Axis]) -> Value:
        """The block's place among the steps along K of an operand with these batch axes."""
        number = self.code.coerce(0)
        for axis in batch_axes:
            number = number * axis.extent + self.counters[axis]
        return number * math.prod(self.tiling.k_steps) + self.step

    def shared_buffer(self, is_a: bool) -> Value:
        """Operands that were packed beforehand follow the kernel's own buffers, A first."""
        return self.emitter.buffer(len(self.emitter.buffers) + (not is_a and self.tiling.shares_a))

    def shared_panels(self) -> Value:
        """This block's part of the whole of B in panels."""
        t = self.tiling
        column = self.number(t.b_batch_axes) * (t.panels * t.tile_columns) + self.columns[0]
        return self.at(self.shared_buffer(is_a=False), column * t.depth)

    def shared_tile(self, number: Value) -> Value:
        """One of the block's row tiles in the whole of A, packed."""
        t = self.tiling
        tile = self.number(t.a_batch_axes) * t.all_row_tiles + self.tiles[0] + number
        return self.at(self.shared_buffer(is_a=True), tile * t.packed_tile_size)

    def pack_b(self, panels: Value) -> None:
        """Copy the block's part of B into panels, one tile wide."""
        emitter, code, t = self.emitter, self.code, self.tiling
        is_streamed = runs_along(t.b, t.column_axis)

        def place(term: Number) -> Value:
            column = emitter.counters[t.column_axis] - self.columns[0]
            panel = column // t.tile_columns * (t.depth * t.tile_columns)
            return self.at(panels, panel + column % t.tile_columns + term * t.tile_columns)

        def copy_row(term: Value) -> None:
            def copy() -> None:
                value = emitter.vector(t.b)
                whole = ceil_div(value.width, t.lanes) * t.lanes
                code.store(code.pad(value, whole, code.constant(self.element, 0)), place(term))

            width = t.tile_columns if is_streamed else t.lanes
            emitter.sweep(t.column_axis, width, copy, span=self.columns, last_width=t.lanes)

        def copy_transposed() -> None:
            source = self.in_place(t.b, t.column_axis, emitter.counters[t.column_axis])
            routine = tiles.transposing_copy(self.element, t.lanes, t.lanes)
            rows = emitter.count or emitter.width
            runs, length = self.k_counts()
            with code.loop(0, runs, may_be_empty=False) as j:
                start = self.at(source.start, j * source.outer_k)
                code.call(
                    routine,
                    "void",
                    start,
                    rows,
                    source.across,
                    length,
                    place(j * length),
                    t.tile_columns,
                )

        if not is_streamed and is_contiguous(emitter, t.b, t.innermost_k_axis):
            emitter.sweep(t.column_axis, t.lanes, copy_transposed, span=self.columns)
        else:
            self.each_term(copy_row)

    def pack_a(self, start: Value, first_row: Value, number: Value, rows: int) -> None:
        """Copy A's part of one row tile, term by term. The first of a group copies them all."""
        emitter, code, t = self.emitter, self.code, self.tiling

        def copy_one_tile(term: Value) -> None:
            count = self.rows_from(first_row) if t.is_open(t.row_axis) else None
            with emitter.at({t.row_axis: first_row}, rows, count):
                code.store(emitter.vector(t.a), self.at(start, term * rows))

        def copy_tiles(term: Value) -> None:
            for tile in range(t.packed_tiles):
                # Whole vectors are quicker to copy. The next term overwrites what is too much.
                width = min(ceil_div(rows, 4) * 4, (t.packed_tiles - tile) * rows)
                with emitter.at({t.row_axis: first_row + tile * rows}, width):
                    target = self.at(start, term * rows + tile * t.packed_tile_size)
                    code.store(emitter.vector(t.a), target)

        place = number % t.packed_tiles
        is_grouped = (
            first_row - place * t.tile_rows + t.packed_tiles * t.tile_rows <= t.row_axis.extent
        )
        if t.packed_tiles > 1 and rows == t.tile_rows:
            with code.when(is_grouped & place.eq(0)):
                self.each_term(copy_tiles)
        with code.when(is_grouped.eq(0) | int(t.packed_tiles == 1)):
            self.each_term(copy_one_tile)
