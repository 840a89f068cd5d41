"""A contraction that skips the zeros which ReLU, dropout and pooling leave in one operand."""

from __future__ import annotations

from eagerflow.compiler.cpu import tiles
from eagerflow.compiler.cpu.blocks import Operand
from eagerflow.compiler.cpu.builder import Number, Value
from eagerflow.compiler.cpu.contraction import Contraction
from eagerflow.compiler.cpu.emitter import Emitter
from eagerflow.compiler.cpu.tiling import (
    MASK_BITS,
    NO_AXIS,
    Tiling,
    is_contiguous,
    stride,
)


class SparseContraction(Contraction):
    """Each row of A becomes a bit mask, and only the rows of B that it names are added up.

    Zero times infinity is NaN, so nothing is skipped in a step in which B is not all finite.
    """

    def __init__(self, emitter: Emitter, tiling: Tiling) -> None:
        super().__init__(emitter, tiling)
        self.masks = self.reserve(tiling.row_block * 2)

    def multiply(self, b: Operand) -> None:
        emitter, code, block, t = self.emitter, self.code, self.block, self.tiling
        first_row, end_row = block.tiles
        rows, terms = end_row - first_row, block.k_count * t.last_k_axis.extent
        self._pack_a()
        code.call(tiles.nonzero_masks(self.element), "void", self.packed_a, rows, self.masks)

        def multiply() -> None:
            column = emitter.counters[t.column_axis] - block.columns[0]
            routine = tiles.sparse_rows(self.element, t.lanes, self.routine_width())
            a = self.packed_a, self.masks, rows, terms
            panel = self.at(b.start, column * t.depth), t.tile_columns
            code.call(routine, "void", *a, *panel, *self.destination(first_row, self.sums))

        emitter.sweep(t.column_axis, t.tile_columns, multiply, span=block.columns)
        with code.when(self.is_last_step), self.each_tile() as (number, row):
            self.finish_rows(row, 1, self.at(self.sums, number * t.column_block))

    def _pack_a(self) -> None:
        """Copy this step's part of A, `MASK_BITS` elements to a row."""
        emitter, code, t = self.emitter, self.code, self.tiling
        first_row, end_row = self.block.tiles
        innermost, (runs, length) = t.innermost_k_axis, self.block.k_counts()
        is_turned = is_contiguous(emitter, t.a, t.row_axis)
        first_k = self.block.first_k if t.last_k_axis is NO_AXIS else code.coerce(0)

        def place(number: Number, run: Value) -> Value:
            term = run * length + (emitter.counters[innermost] - first_k)
            return self.at(self.packed_a, term + number * MASK_BITS)

        def copy_transposed() -> None:
            with emitter.at({t.row_axis: first_row}):
                source = emitter.address(t.a), stride(t.a, innermost), end_row - first_row
            routine = tiles.transposing_copy(self.element, t.lanes, emitter.width)
            code.call(routine, "void", *source, place(0, run), MASK_BITS)

        def copy() -> None:
            code.store(emitter.vector(t.a), place(number, run))

        span = first_k, first_k + length
        with (
            code.loop(0, runs, may_be_empty=False) as run,
            emitter.at({t.k_axis: self.block.first_k + run}),
        ):
            if is_turned:
                emitter.sweep(innermost, t.lanes, copy_transposed, span=span)
            else:
                with self.each_tile() as (number, row), emitter.at({t.row_axis: row}):
                    emitter.sweep(innermost, t.lanes, copy, span=span)
