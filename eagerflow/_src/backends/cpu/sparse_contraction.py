"""A contraction that skips the zeros which ReLU, dropout and pooling leave in one operand."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from eagerflow._src.backends.cpu import tiles
from eagerflow._src.backends.cpu.blocks import Block, Operand
from eagerflow._src.backends.cpu.builder import Number, Value
from eagerflow._src.backends.cpu.contraction import Contraction
from eagerflow._src.backends.cpu.emitter import Emitter
from eagerflow._src.backends.cpu.jit import Target
from eagerflow._src.backends.cpu.nests import unflatten
from eagerflow._src.backends.cpu.tiling import MASK_BITS, NO_AXIS, Tiling, is_contiguous, stride


class SparseContraction(Contraction):
    """Each row of A becomes a bit mask, and only the rows of B that it names are added up.

    Zero times infinity is NaN, so nothing is skipped in a step in which B is not all finite.
    """

    def __init__(self, emitter: Emitter, tiling: Tiling, target: Target) -> None:
        super().__init__(emitter, tiling, target)
        self.masks = self.reserve(tiling.row_block * 2)

    def multiply(self, b: Operand) -> None:
        emitter, code, block, t = self.emitter, self.code, self.block, self.tiling
        values, masks = shared_rows(block) if t.shares_a else (self.packed_a, self.masks)
        if not t.shares_a:
            pack_rows(block, values, masks)
        terms = block.k_count * t.last_k_axis.extent

        def multiply() -> None:
            column = emitter.counters[t.column_axis] - block.columns[0]
            panel = terms, self.at(b.start, column * t.depth), t.tile_columns
            width = self.routine_width()
            is_unsafe = code.call(tiles.has_non_finite(self.element, t.lanes, width), "i1", *panel)
            with self._each_stretch() as (number, first_row, rows):
                a = self.at(values, number * MASK_BITS), code.at(masks, number), is_unsafe, rows
                routine = tiles.sparse_rows(self.element, t.lanes, width)
                sums = self.at(self.sums, number * t.column_block)
                code.call(routine, "void", *a, *panel, *self.destination(first_row, sums))

        self.each_panel(multiply)
        with code.when(self.is_last_step), block.each_tile() as (number, row):
            self.finish_rows(row, 1, self.at(self.sums, number * t.column_block))

    @contextmanager
    def _each_stretch(self) -> Iterator[tuple[Value, Value, Value]]:
        """Loop over rows whose results are evenly spaced: their number, first row and count."""
        code, t, (first, end) = self.code, self.tiling, self.block.tiles
        if self.output is None or not t.outer_row_axes:
            yield code.coerce(0), first, end - first
            return
        length = t.row_axis.extent
        with code.loop(first // length, (end - 1) // length + 1, may_be_empty=False) as outer:
            digits = unflatten(outer, [axis.extent for axis in t.outer_row_axes])
            start = code.larger(first, outer * length)
            count = code.smaller(end, outer * length + length) - start
            with self.emitter.at(dict(zip(t.outer_row_axes, digits, strict=True))):
                yield start - first, start - outer * length, count


def shared_rows(block: Block) -> tuple[Value, Value]:
    """The block's part of the whole of A in rows, and of their masks, which follow."""
    t, start = block.tiling, block.shared_buffer(is_a=True)
    row = block.number(t.a_batch_axes) * t.all_row_tiles + block.tiles[0]
    masks = block.at(start, t.shared_tiles * MASK_BITS)
    return block.at(start, row * MASK_BITS), block.code.at(masks, row)


def pack_rows(block: Block, values: Value, masks: Value) -> None:
    """Copy the block's part of A, `MASK_BITS` elements to a row, and mark those that are not 0."""
    emitter, code, t = block.emitter, block.code, block.tiling
    first_row, end_row = block.tiles
    innermost, (runs, length) = t.innermost_k_axis, block.k_counts()
    first_k = block.first_k if t.last_k_axis is NO_AXIS else code.coerce(0)

    def place(number: Number, run: Value) -> Value:
        term = run * length + (emitter.counters[innermost] - first_k)
        return block.at(values, term + number * MASK_BITS)

    def copy_transposed() -> None:
        with emitter.at({t.row_axis: first_row}):
            source = emitter.address(t.a), emitter.count or emitter.width, stride(t.a, innermost)
        routine = tiles.transposing_copy(block.element, t.lanes, emitter.width)
        code.call(routine, "void", *source, end_row - first_row, place(0, run), MASK_BITS)

    def copy() -> None:
        code.store(emitter.vector(t.a), place(number, run))

    span = first_k, first_k + length
    with (
        code.loop(0, runs, may_be_empty=False) as run,
        emitter.at({t.k_axis: block.first_k + run}),
    ):
        if is_contiguous(emitter, t.a, t.row_axis):
            emitter.sweep(innermost, t.lanes, copy_transposed, span=span)
        else:
            with block.each_tile() as (number, row), emitter.at({t.row_axis: row}):
                emitter.sweep(innermost, t.lanes, copy, span=span)
    code.call(tiles.nonzero_masks(block.element), "void", values, end_row - first_row, masks)
