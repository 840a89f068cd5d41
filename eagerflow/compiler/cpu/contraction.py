"""Emits a contraction: blocks that fit the cache, register tiles, and a fused epilogue."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from eagerflow.compiler.cpu import tiles
from eagerflow.compiler.cpu.builder import Number, Value, vector_of
from eagerflow.compiler.cpu.emitter import Emitter, needed_for, register_type
from eagerflow.compiler.cpu.nests import Work, unflatten
from eagerflow.compiler.cpu.tiling import SCRATCH_BYTES, Tiling, ceil_div, is_plain, stride
from eagerflow.loops.expressions import Expr, in_order
from eagerflow.loops.indices import Axis


class _Operand(NamedTuple):
    """Where the tile routine finds an operand, and its strides in elements."""

    start: Value
    across: Number  # From row to row for A; from panel to panel for B.
    outer_k: Number
    inner_k: Number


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
        is_direct = is_plain(emitter, store.target) and stride(store.target, t.column_axis) == 1
        self.output = store.target if is_bare and is_direct else None
        self.k_steps = math.prod(t.k_steps)
        self.has_two_k_axes = t.last_k_axis.extent > 1
        b_size = t.depth * t.column_block
        a_size = ceil_div(t.depth * t.tile_rows, 16) * 16
        kept_tiles = t.tiles_per_unit if self.k_steps > 1 else 1
        used = b_size + a_size + kept_tiles * t.tile_rows * t.column_block
        assert used * self.anchor.dtype.itemsize <= SCRATCH_BYTES
        self.packed_b = emitter.scratch
        self.packed_a = self._at(self.packed_b, b_size)
        self.sums = self._at(self.packed_a, a_size)

    def _at(self, base: Value, offset: Number) -> Value:
        return self.code.at(base, offset, self.element)

    def emit(self) -> Work:
        emitter, code, t = self.emitter, self.code, self.tiling
        emitter.hoist(self.epilogue)
        with code.loop(emitter.first_unit, emitter.end_unit, may_be_empty=False) as unit:
            *batch, block, run = unflatten(unit, t.unit_counts)
            first_column, first_tile = block * t.column_block, run * t.tiles_per_unit
            self.columns = (
                first_column,
                code.smaller(first_column + t.column_block, t.column_axis.extent),
            )
            end_tile = code.smaller(first_tile + t.tiles_per_unit, t.all_row_tiles)
            is_new_block = unit.eq(emitter.first_unit) | run.eq(0)
            with emitter.at(dict(zip(t.batch_axes, batch, strict=True))), self._k_step() as step:
                b = self._b_operand(None if self.k_steps > 1 else is_new_block)
                with code.loop(first_tile, end_tile, may_be_empty=False) as tile:
                    *outer, number = unflatten(
                        tile, [x.extent for x in t.outer_row_axes] + [t.row_tiles]
                    )
                    kept = (tile - first_tile) * (t.tile_rows * t.column_block)
                    sums = self._at(self.sums, kept if self.k_steps > 1 else 0)
                    with emitter.at(dict(zip(t.outer_row_axes, outer, strict=True))):
                        self._strip(number * t.tile_rows, b, sums, step)
        code.finish(0)
        return Work(math.prod(t.unit_counts), t.cycles)

    @contextmanager
    def _k_step(self) -> Iterator[Value]:
        t = self.tiling
        with self.code.loop(0, self.k_steps) as step:
            *outer, block = unflatten(step, t.k_steps)
            self.first_k = block * t.k_block
            self.k_count = self.code.smaller(t.k_axis.extent - self.first_k, t.k_block)
            with self.emitter.at(dict(zip(t.outer_k_axes, outer, strict=True))):
                yield step

    def _in_place(self, operand: Expr, axis: Axis, first: Value, scale: int = 1) -> _Operand:
        t = self.tiling
        with self.emitter.at({axis: first, t.k_axis: self.first_k}):
            start = self.emitter.address(operand)
        strides = [stride(operand, x) for x in (axis, t.k_axis, t.last_k_axis)]
        return _Operand(start, strides[0] * scale, strides[1], strides[2])

    def _each_k(self, body: Callable[[Value], None]) -> None:
        """Run `body` for each term of this step, with the term's number."""
        code, t = self.code, self.tiling
        with (
            code.loop(0, self.k_count, may_be_empty=False) as j,
            code.loop(0, t.last_k_axis.extent) as k,
            self.emitter.at({t.k_axis: self.first_k + j, t.last_k_axis: k}),
        ):
            body(j * t.last_k_axis.extent + k)

    def _b_operand(self, is_stale: Value | None) -> _Operand:
        t = self.tiling
        if not t.packs_b:
            return self._in_place(t.b, t.column_axis, self.columns[0], t.tile_columns)
        innermost = t.last_k_axis if self.has_two_k_axes else t.k_axis
        transposes = is_plain(self.emitter, t.b) and stride(t.b, innermost) == 1
        with self.code.when(is_stale or self.code.constant("i1", 1)):
            if transposes and stride(t.b, t.column_axis) != 1:
                self._pack_b_transposed()
            else:
                self._each_k(self._pack_b_row)
        panel = t.depth * t.tile_columns
        return _Operand(self.packed_b, panel, t.last_k_axis.extent * t.tile_columns, t.tile_columns)

    def _packed_b_at(self, column: Value, term: Number) -> Value:
        t, column = self.tiling, column - self.columns[0]
        panel = column // t.tile_columns * (t.depth * t.tile_columns)
        return self._at(self.packed_b, panel + column % t.tile_columns + term * t.tile_columns)

    def _pack_b_row(self, term: Value) -> None:
        emitter, t = self.emitter, self.tiling
        innermost = t.last_k_axis if self.has_two_k_axes else t.k_axis
        streams = is_plain(emitter, t.b) and stride(t.b, t.column_axis) == 1

        def copy() -> None:
            if streams:
                self.code.prefetch(self._at(emitter.address(t.b), 6 * stride(t.b, innermost)))
            column = emitter.counters[t.column_axis]
            self.code.store(emitter.vector(t.b), self._packed_b_at(column, term))

        emitter.sweep(
            t.column_axis, t.tile_columns if streams else t.lanes, copy, span=self.columns
        )

    def _pack_b_transposed(self) -> None:
        emitter, code, t = self.emitter, self.code, self.tiling

        def copy() -> None:
            column = emitter.counters[t.column_axis]
            source = self._in_place(t.b, t.column_axis, column)
            routine = tiles.transposing_copy(self.element, t.lanes, emitter.width)
            runs, length = self._k_counts()
            with code.loop(0, runs, may_be_empty=False) as j:
                start = self._at(source.start, j * source.outer_k)
                packed = self._packed_b_at(column, j * length)
                code.call(routine, "void", start, source.across, length, packed, t.tile_columns)

        emitter.sweep(t.column_axis, t.lanes, copy, span=self.columns)

    def _k_counts(self) -> tuple[Number, Number]:
        last = self.tiling.last_k_axis
        return (self.k_count, last.extent) if self.has_two_k_axes else (1, self.k_count)

    def _a_operand(self, first_row: Value, rows: int) -> _Operand:
        emitter, t = self.emitter, self.tiling
        if not t.packs_a:
            return self._in_place(t.a, t.row_axis, first_row)

        def copy(term: Value) -> None:
            with emitter.at({t.row_axis: first_row}, rows):
                self.code.store(emitter.vector(t.a), self._at(self.packed_a, term * rows))

        self._each_k(copy)
        return _Operand(self.packed_a, 1, t.last_k_axis.extent * rows, rows)

    def _strip(self, first_row: Value, b: _Operand, sums: Value, step: Value) -> None:
        """One row of tiles across the unit's columns, and its epilogue."""
        emitter, code, t = self.emitter, self.code, self.tiling
        c, c_row = sums, t.column_block
        if self.output is not None:
            with emitter.at({t.row_axis: first_row, t.column_axis: self.columns[0]}):
                c, c_row = emitter.address(self.output), stride(self.output, t.row_axis)
        rows = code.smaller(t.row_axis.extent - first_row, t.tile_rows)
        heights = {min(t.tile_rows, t.row_axis.extent), t.row_axis.extent % t.tile_rows} - {0}
        for height in sorted(heights):
            with code.when(rows.eq(height)):
                self._tiles(self._a_operand(first_row, height), height, b, c, c_row, step > 0)
        if self.output is None:
            with (
                code.when(step.eq(self.k_steps - 1)),
                code.loop(0, rows, may_be_empty=False) as row,
            ):
                with emitter.at({t.row_axis: first_row + row}):
                    self._finish_row(self._at(sums, row * t.column_block))

    def _tiles(
        self, a: _Operand, rows: int, b: _Operand, c: Value, c_row: int, adds: Value
    ) -> None:
        emitter, code, t = self.emitter, self.code, self.tiling
        outer, inner = self._k_counts()
        if self.has_two_k_axes:
            loops = [outer, a.outer_k, b.outer_k, inner, a.inner_k, b.inner_k]
        else:
            loops = [outer, 0, 0, inner, a.outer_k, b.outer_k]

        def multiply() -> None:
            column = emitter.counters[t.column_axis] - self.columns[0]
            routine = tiles.product_tile(self.element, t.lanes, rows, emitter.width)
            panel = self._at(b.start, column // t.tile_columns * b.across)
            tile = self._at(c, column)
            code.call(routine, "void", a.start, a.across, panel, tile, c_row, adds, *loops)

        emitter.sweep(t.column_axis, t.tile_columns, multiply, span=self.columns)

    def _finish_row(self, sums: Value) -> None:
        emitter, t = self.emitter, self.tiling

        def finish() -> None:
            place = self._at(sums, emitter.counters[t.column_axis] - self.columns[0])
            emitter.values[self.anchor] = self.code.load(
                place, vector_of(self.element, emitter.width)
            )
            emitter.store_all(emitter.kernel.stores)

        emitter.hoist(self.epilogue)
        emitter.sweep(t.column_axis, t.lanes, finish, span=self.columns)
