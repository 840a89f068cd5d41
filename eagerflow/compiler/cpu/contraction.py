"""Emits a contraction: blocks that fit the cache, register tiles, and a fused epilogue."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from eagerflow.compiler.cpu import tiles
from eagerflow.compiler.cpu.builder import Number, Value, vector_of
from eagerflow.compiler.cpu.emitter import Emitter, needed_for, register_type
from eagerflow.compiler.cpu.nests import LONG_FORMULA, Work, unflatten
from eagerflow.compiler.cpu.tiling import (
    MASK_BITS,
    NO_AXIS,
    SCRATCH_BYTES,
    Tiling,
    ceil_div,
    is_contiguous,
    stride,
)
from eagerflow.loops.expressions import Expr, in_order
from eagerflow.loops.indices import Axis

_PREFETCH_ROWS = 8


class _Operand(NamedTuple):
    """Where the tile routine finds an operand, and its strides in elements."""

    start: Value
    across: Number  # From row to row for A; from panel to panel for B.
    outer_k: Number
    inner_k: Number


def _share(number: Value, parts: int, total: int, scale: int, limit: int) -> tuple[Value, Value]:
    """The bounds of one of several near-equal parts of `total` items, each `scale` long."""
    code = number.code
    if parts == 1:
        return code.coerce(0), code.coerce(limit)
    first, end = ((number + side) * total // parts * scale for side in (0, 1))
    return first, code.smaller(end, limit)


class Contraction:
    """A unit of work is a block of columns times a run of row tiles."""

    def __init__(self, emitter: Emitter, tiling: Tiling) -> None:
        self.emitter, self.code, self.tiling = emitter, emitter.code, tiling
        kernel, t = emitter.kernel, tiling
        assert kernel.anchor is not None
        self.anchor: Expr = kernel.anchor
        self.element = register_type(self.anchor.dtype)
        operands = set(in_order(self.anchor.args))
        self.epilogue = [node for node in needed_for(kernel.stores) if node not in operands]
        store, *others = kernel.stores
        is_bare = store.value is self.anchor and not others and not store.combine
        is_direct = is_bare and is_contiguous(emitter, store.target, t.column_axis)
        is_direct = is_direct and not (t.skips_zeros and t.outer_row_axes)
        self.output = store.target if is_direct and not t.finishes_along_rows else None
        self.k_steps = math.prod(t.k_steps)
        self.line = 64 // self.anchor.dtype.itemsize
        self._scratch_used = 0
        self.packed_b = self.reserve(t.depth * t.column_block)
        self.packed_a = self.reserve(
            (t.row_block + t.lanes) * MASK_BITS
            if t.skips_zeros
            else t.depth * t.tile_rows * t.packed_tiles
        )
        self.sums = self.reserve((t.row_block if t.keeps_sums else t.tile_rows) * t.column_block)
        self.turned_stride = ceil_div(t.row_block, t.lanes) * t.lanes
        self.turned = self.reserve(
            (self.turned_stride + t.column_block) * t.lanes * t.finishes_along_rows
        )

    def reserve(self, elements: int) -> Value:
        start = self.at(self.emitter.scratch, self._scratch_used)
        self._scratch_used += ceil_div(elements, 16) * 16
        assert self._scratch_used * self.anchor.dtype.itemsize <= SCRATCH_BYTES
        return start

    def at(self, base: Value, offset: Number) -> Value:
        return self.code.at(base, offset, self.element)

    def emit(self) -> Work:
        emitter, code, t = self.emitter, self.code, self.tiling
        emitter.hoist(self.epilogue)
        units = shared = math.prod(t.unit_counts)
        if emitter.kernel.is_ordered:
            shared = math.prod(axis.extent for axis in emitter.kernel.independent_axes)
        first, end = (bound * (units // shared) for bound in (emitter.first_unit, emitter.end_unit))
        with code.loop(first, end, may_be_empty=False) as unit:
            *batch, block, run = unflatten(unit, t.unit_counts)
            if t.finishes_along_rows:  # Threads then divide the output as they do in other kernels.
                block, run = run, block
            self.columns = _share(
                block, t.column_blocks, t.panels, t.tile_columns, t.column_axis.extent
            )
            self.tiles = _share(run, t.row_runs, t.groups, t.tiles_per_group, t.all_row_tiles)
            is_b_stale = unit.eq(first) | run.eq(0) | int(self.k_steps > 1 or t.finishes_along_rows)
            with emitter.at(dict(zip(t.batch_axes, batch, strict=True))):
                with self._k_step() as step:
                    self.multiply(step, is_b_stale)
                if t.finishes_along_rows:
                    self._finish_along_rows()
        code.finish(0)
        return Work(shared, t.cycles)

    def multiply(self, step: Value, is_b_stale: Value) -> None:
        """One step along K for the whole unit, and its epilogue after the last."""
        code, t = self.code, self.tiling
        if t.packs_b:
            with code.when(is_b_stale):
                self.pack_b()
            strides = (
                t.depth * t.tile_columns,
                t.last_k_axis.extent * t.tile_columns,
                t.tile_columns,
            )
            b = _Operand(self.packed_b, *strides)
        else:
            b = self.in_place(t.b, t.column_axis, self.columns[0], t.tile_columns)
        heights = {min(t.tile_rows, t.row_axis.extent), t.row_axis.extent % t.tile_rows} - {0}
        with self.each_tile() as (number, first_row):
            kept = number * (t.tile_rows * t.column_block) if t.keeps_sums else 0
            rows = code.smaller(t.row_axis.extent - first_row, t.tile_rows)
            c = self.destination(first_row, self.at(self.sums, kept))
            for height in sorted(heights):
                with code.when(rows.eq(height)):
                    self._tiles(first_row, height, b, *c, step, number)
            with code.when(step.eq(self.k_steps - 1)):
                self.finish_rows(first_row, rows, c[0])

    @contextmanager
    def each_tile(self) -> Iterator[tuple[Value, Value]]:
        """Loop over the unit's row tiles, giving each one's number in it and first row."""
        t = self.tiling
        with self.code.loop(*self.tiles, may_be_empty=False) as tile:
            *outer, number = unflatten(tile, [x.extent for x in t.outer_row_axes] + [t.row_tiles])
            with self.emitter.at(dict(zip(t.outer_row_axes, outer, strict=True))):
                yield tile - self.tiles[0], number * t.tile_rows

    @contextmanager
    def _k_step(self) -> Iterator[Value]:
        t = self.tiling
        with self.code.loop(0, self.k_steps) as step:
            *outer, block = unflatten(step, t.k_steps)
            self.first_k = block * t.k_block
            self.k_count = self.code.smaller(t.k_axis.extent - self.first_k, t.k_block)
            with self.emitter.at(dict(zip(t.outer_k_axes, outer, strict=True))):
                yield step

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

    def in_place(self, operand: Expr, axis: Axis, first: Value, scale: int = 1) -> _Operand:
        t = self.tiling
        with self.emitter.at({axis: first, t.k_axis: self.first_k}):
            start = self.emitter.address(operand)
        strides = [stride(operand, x) for x in (axis, t.k_axis, t.last_k_axis)]
        return _Operand(start, strides[0] * scale, strides[1], strides[2])

    def destination(self, first_row: Value, sums: Value) -> tuple[Value, int]:
        """Where sums go and their row stride: straight to the output if there is no epilogue."""
        t = self.tiling
        if self.output is None:
            return sums, t.column_block
        with self.emitter.at({t.row_axis: first_row, t.column_axis: self.columns[0]}):
            return self.emitter.address(self.output), stride(self.output, t.row_axis)

    def pack_b(self) -> None:
        """Copy this step's part of B into panels, one tile wide."""
        emitter, code, t = self.emitter, self.code, self.tiling
        is_streamed = is_contiguous(emitter, t.b, t.column_axis)

        def place(term: Number) -> Value:
            column = emitter.counters[t.column_axis] - self.columns[0]
            panel = column // t.tile_columns * (t.depth * t.tile_columns)
            return self.at(self.packed_b, panel + column % t.tile_columns + term * t.tile_columns)

        def copy_row(term: Value) -> None:
            def copy() -> None:
                value = emitter.vector(t.b)
                if is_streamed:
                    ahead = _PREFETCH_ROWS * stride(t.b, t.innermost_k_axis)
                    for line in range(0, value.width, self.line):
                        code.prefetch(self.at(emitter.address(t.b), ahead + line))
                whole = ceil_div(value.width, t.lanes) * t.lanes
                code.store(code.pad(value, whole, code.constant(self.element, 0)), place(term))

            width = t.tile_columns if is_streamed else t.lanes
            emitter.sweep(t.column_axis, width, copy, span=self.columns)

        def copy_transposed() -> None:
            source = self.in_place(t.b, t.column_axis, emitter.counters[t.column_axis])
            routine = tiles.transposing_copy(self.element, t.lanes, emitter.width)
            runs, length = self.k_counts()
            with code.loop(0, runs, may_be_empty=False) as j:
                start = self.at(source.start, j * source.outer_k)
                code.call(
                    routine, "void", start, source.across, length, place(j * length), t.tile_columns
                )

        if not is_streamed and is_contiguous(emitter, t.b, t.innermost_k_axis):
            emitter.sweep(t.column_axis, t.lanes, copy_transposed, span=self.columns)
        else:
            self.each_term(copy_row)

    def _a_operand(self, first_row: Value, rows: int, number: Value) -> _Operand:
        emitter, code, t = self.emitter, self.code, self.tiling
        if not t.packs_a:
            return self.in_place(t.a, t.row_axis, first_row)

        def copy(place: Value) -> None:
            if is_contiguous(emitter, t.a, t.row_axis):
                code.prefetch(self.at(emitter.address(t.a), 24), locality=2)
            code.store(emitter.vector(t.a), place)

        def copy_one_tile(term: Value) -> None:
            with emitter.at({t.row_axis: first_row}, rows):
                copy(self.at(self.packed_a, term * rows))

        def copy_tiles(term: Value) -> None:
            def copy_tile() -> None:
                panel = (emitter.counters[t.row_axis] - first_row) * t.depth
                copy(self.at(self.packed_a, panel + term * emitter.width))

            last = code.smaller(self.tiles[0] + number + t.packed_tiles, self.tiles[1])
            span = first_row, code.smaller(last * t.tile_rows, t.row_axis.extent)
            emitter.sweep(t.row_axis, t.tile_rows, copy_tile, span=span)

        place = number % t.packed_tiles
        with code.when(place.eq(0)):
            self.each_term(copy_tiles if t.packed_tiles > 1 else copy_one_tile)
        start = self.at(self.packed_a, place * (t.depth * t.tile_rows))
        return _Operand(start, 1, t.last_k_axis.extent * rows, rows)

    def _tiles(
        self,
        first_row: Value,
        rows: int,
        b: _Operand,
        c: Value,
        c_row: int,
        step: Value,
        number: Value,
    ) -> None:
        emitter, code, t = self.emitter, self.code, self.tiling
        a, adds, (outer, inner) = (
            self._a_operand(first_row, rows, number),
            step > 0,
            self.k_counts(),
        )
        if t.last_k_axis is NO_AXIS:
            loops = [outer, 0, 0, inner, a.outer_k, b.outer_k]
        else:
            loops = [outer, a.outer_k, b.outer_k, inner, a.inner_k, b.inner_k]

        def multiply() -> None:
            column = emitter.counters[t.column_axis] - self.columns[0]
            if rows == t.tile_rows:
                self._fetch_ahead(first_row, column // t.tile_columns, step, number)
            # Packed panels and the sums have room for whole vectors, which spares a routine.
            is_padded = t.packs_b and self.output is None
            width = ceil_div(emitter.width, t.lanes) * t.lanes if is_padded else emitter.width
            routine = tiles.product_tile(self.element, t.lanes, rows, width)
            panel = self.at(b.start, column // t.tile_columns * b.across)
            code.call(
                routine, "void", a.start, a.across, panel, self.at(c, column), c_row, adds, *loops
            )

        emitter.sweep(t.column_axis, t.tile_columns, multiply, span=self.columns)

    def _fetch_ahead(self, first_row: Value, panel: Value, step: Value, tile: Value) -> None:
        """Spread over the tiles, ask for what the epilogue, next tile and next step will read."""
        emitter, code, t = self.emitter, self.code, self.tiling
        column, k_axis = emitter.counters[t.column_axis], t.innermost_k_axis

        def fetch(node: Expr, at: dict[Axis, Value], across: Axis, runs: int, length: int) -> None:
            with emitter.at(at):
                start = emitter.address(node)
            for run in range(runs):
                for offset in range(0, length, self.line):
                    code.prefetch(self.at(start, run * stride(node, across) + offset), locality=2)

        if t.is_large and not t.finishes_along_rows:
            with code.when(step.eq(self.k_steps - 1)):
                for node in self._streams(t.column_axis, t.row_axis):
                    at = {t.row_axis: first_row, t.column_axis: column}
                    fetch(node, at, t.row_axis, t.tile_rows, t.tile_columns)
        if t.last_k_axis is not NO_AXIS:
            return
        if not t.packs_a and stride(t.a, k_axis) == 1 and t.row_tiles > 8:
            length = ceil_div(t.depth, t.column_block // t.tile_columns * self.line) * self.line
            at = {t.row_axis: first_row + t.tile_rows, k_axis: self.first_k + panel * length}
            fetch(t.a, at, t.row_axis, t.tile_rows, min(length, 4 * self.line))
        if t.packs_b and self.k_steps > 1 and is_contiguous(emitter, t.b, t.column_axis):
            terms = min(ceil_div(t.depth * t.tile_rows, t.row_block), 16)
            at = {k_axis: self.first_k + t.depth + tile * terms, t.column_axis: column}
            fetch(t.b, at, k_axis, terms, t.tile_columns)

    def _streams(self, axis: Axis, across: Axis) -> list[Expr]:
        """The arrays that the epilogue reads or writes, in runs along `axis`."""
        nodes = [node for node in self.emitter.kernel.nodes if node not in self.anchor.args]
        runs = [n for n in nodes if is_contiguous(self.emitter, n, axis) and stride(n, across)]
        return list({node.detail: node for node in runs}.values())

    def finish_rows(self, first_row: Value, rows: Number, sums: Value) -> None:
        """Run the epilogue on these rows, unless it goes another way."""
        code, t = self.code, self.tiling
        if self.output is None and not t.finishes_along_rows:
            with (
                code.loop(0, rows, may_be_empty=False) as row,
                self.emitter.at({t.row_axis: first_row + row}),
            ):
                self._finish(
                    t.column_axis, self.columns, self.at(sums, row * t.column_block), t.row_axis
                )

    def _finish_along_rows(self) -> None:
        code, t = self.code, self.tiling
        rows = (
            self.tiles[0] * t.tile_rows,
            code.smaller(self.tiles[1] * t.tile_rows, t.row_axis.extent),
        )
        routine = tiles.transposing_copy(self.element, t.lanes, t.lanes)
        with code.loop(*self.columns, t.lanes, may_be_empty=False) as first:
            # The last rows are whatever follows the sums in scratch memory, and are never used.
            with code.loop(0, rows[1] - rows[0], t.lanes, may_be_empty=False) as row:
                source = self.at(self.sums, row * t.column_block + (first - self.columns[0]))
                target = self.at(self.turned, row)
                code.call(
                    routine, "void", source, t.column_block, t.lanes, target, self.turned_stride
                )
            with (
                code.loop(
                    0, code.smaller(self.columns[1] - first, t.lanes), may_be_empty=False
                ) as n,
                self.emitter.at({t.column_axis: first + n}),
            ):
                self._finish(
                    t.row_axis, rows, self.at(self.turned, n * self.turned_stride), t.column_axis
                )

    def _finish(self, axis: Axis, span: tuple[Value, Value], sums: Value, across: Axis) -> None:
        """The epilogue along one row or column."""
        emitter, code = self.emitter, self.code
        t = self.tiling
        is_fetched = not t.is_large or not (t.finishes_along_rows or t.skips_zeros)
        streams = [] if is_fetched else self._streams(axis, across)
        # Two vectors at a time hide the latency of a long formula.
        is_long = (
            len(self.epilogue) > LONG_FORMULA
            and axis == t.column_axis
            and not t.tile_columns // t.lanes % 2
        )
        width = t.lanes * (2 if is_long else 1)

        def finish() -> None:
            for node in streams:
                code.prefetch(self.at(emitter.address(node), 2 * stride(node, across)))
            place = self.at(sums, emitter.counters[axis] - span[0])
            emitter.values[self.anchor] = code.load(place, vector_of(self.element, emitter.width))
            emitter.store_all(emitter.kernel.stores)

        emitter.hoist(self.epilogue)
        emitter.sweep(axis, width, finish, span=span)
