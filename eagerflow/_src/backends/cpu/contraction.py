"""Emits a contraction: blocks that fit the cache, register tiles, and a fused epilogue."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from eagerflow._src.backends.cpu import tiles
from eagerflow._src.backends.cpu.blocks import Block, Operand
from eagerflow._src.backends.cpu.builder import Number, Value, vector_of
from eagerflow._src.backends.cpu.emitter import Emitter, needed_for, register_type
from eagerflow._src.backends.cpu.jit import Target
from eagerflow._src.backends.cpu.nests import LONG_FORMULA, Work, unflatten
from eagerflow._src.backends.cpu.prefetching import Region, region_of
from eagerflow._src.backends.cpu.tiling import (
    MASK_BITS,
    NO_AXIS,
    SCRATCH_BYTES,
    Tiling,
    is_contiguous,
    is_plain,
    runs_along,
    stride,
)
from eagerflow._src.loops.expressions import Expr, in_order
from eagerflow._src.loops.extents import ceil_div, same, typical
from eagerflow._src.loops.indices import Axis

_CACHED_BYTES = 400 << 10  # A smaller operand is likely to be in the second-level cache already.
_MOST_FETCHED_BYTES = 40 << 10
_LEAST_FLUSHED_CYCLES = 20_000
_NO_SUBNORMALS = 0x8040  # In x86's MXCSR: flush results to zero, and take operands as zero.


class Contraction:
    """A unit of work is a block of columns times a run of row tiles."""

    def __init__(self, emitter: Emitter, tiling: Tiling, target: Target) -> None:
        self._flushes = target.has_slow_subnormals and tiling.cycles > _LEAST_FLUSHED_CYCLES
        self.emitter, self.code, self.tiling = emitter, emitter.code, tiling
        kernel, t = emitter.kernel, tiling
        assert kernel.anchor is not None
        self.anchor: Expr = kernel.anchor
        self.element = register_type(self.anchor.dtype)
        operands = set(in_order(self.anchor.args))
        self.epilogue = [node for node in needed_for(kernel.stores) if node not in operands]
        self.widens = not t.packs_b and not is_plain(emitter, t.b)
        self.k_steps = math.prod(t.k_steps)
        self.output, self.addend = self._direct_store()
        self._scratch_used = 0
        self.packed_b = self.reserve(t.depth * t.column_block)
        self.packed_a = self.reserve(
            (t.row_block + t.lanes) * MASK_BITS
            if t.skips_zeros
            else t.packed_tile_size * t.packed_tiles
        )
        self.sums = self.reserve((t.row_block if t.keeps_sums else t.tile_rows) * t.column_block)
        self.turned_stride = ceil_div(t.row_block, t.lanes) * t.lanes
        self.turned = self.reserve(
            (self.turned_stride + t.column_block) * t.lanes * t.finishes_along_rows
        )

    def _direct_store(self) -> tuple[Expr | None, Expr | None]:
        """Where the tile routine can store its sums with no epilogue, and what it adds to them."""
        t, (store, *others) = self.tiling, self.emitter.kernel.stores
        is_in_rows = is_contiguous(self.emitter, store.target, t.column_axis)
        if others or t.finishes_along_rows or not is_in_rows or t.is_open(t.column_axis):
            return None, None
        terms = list(store.value.args) if store.value.kind == "add" else [store.value]
        if store.combine:
            terms.append(store.target)
        if self.anchor not in terms or store.combine not in (None, "add"):
            return None, None
        terms.remove(self.anchor)
        if not terms:
            return store.target, None
        is_added = len(terms) == 1 and is_contiguous(self.emitter, terms[0], t.column_axis)
        return (store.target, terms[0]) if is_added and not t.has_steps else (None, None)

    def reserve(self, elements: int) -> Value:
        start = self.at(self.emitter.scratch, self._scratch_used)
        self._scratch_used += ceil_div(elements, 16) * 16
        assert self._scratch_used * self.anchor.dtype.itemsize <= SCRATCH_BYTES
        return start

    def at(self, base: Value, offset: Number) -> Value:
        return self.code.at(base, offset, self.element)

    def block_at(self, unit: Value, step: Value) -> Block:
        t = self.tiling
        share, *batch, column_block, run = unflatten(unit, t.unit_counts)
        run += share * t.unit_counts[-1]
        counters = dict(zip(t.batch_axes, batch, strict=True))
        return Block(self.emitter, t, counters, column_block, run, step)

    def emit(self) -> Work:
        emitter, code, t = self.emitter, self.code, self.tiling
        emitter.hoist(self.epilogue)
        units = shared = math.prod(t.unit_counts)
        if emitter.kernel.is_ordered:
            shared = math.prod([axis.extent for axis in emitter.kernel.independent_axes])
        first, end = (bound * (units // shared) for bound in (emitter.first_unit, emitter.end_unit))
        with (
            code.loop(first, end, may_be_empty=False) as unit,
            code.loop(0, self.k_steps) as step,
        ):
            self.block = block = self.block_at(unit, step)
            self.is_last_step = step.eq(self.k_steps - 1)
            self.upcoming = self._next_operands(unit * self.k_steps + step + 1)
            with emitter.at(block.counters):
                has_new_columns = unit.eq(first) | (unit % t.unit_counts[-1]).eq(0)
                self.multiply(self._b(has_new_columns | int(t.has_steps)))
                if t.finishes_along_rows:
                    with code.when(self.is_last_step):
                        self._finish_along_rows()
        code.finish(0)
        return Work(shared, t.cycles)

    def _b(self, is_stale: Value) -> Operand:
        block, t = self.block, self.tiling
        if not t.packs_b:
            return block.in_place(t.b, t.column_axis, block.columns[0], t.tile_columns)
        if not t.shares_b:
            with self.code.when(is_stale):
                block.pack_b(self.packed_b)
        start = block.shared_panels() if t.shares_b else self.packed_b
        return Operand(start, *[n * t.tile_columns for n in (t.depth, t.last_k_axis.extent, 1)])

    def multiply(self, b: Operand) -> None:
        """The whole block, and its epilogue if this is the last step along K."""
        code, t = self.code, self.tiling
        with self.block.each_tile() as (number, first_row):
            kept = number * (t.tile_rows * t.column_block) if t.keeps_sums else 0
            rows = self.block.rows_from(first_row)
            sums = self.at(self.sums, kept)
            self.block.each_height(first_row, partial(self._tiles, number, first_row, b, sums))
            with code.when(self.is_last_step):
                self.finish_rows(first_row, rows, sums)

    def destination(self, first_row: Value, sums: Value) -> list[Number]:
        """For the panel at hand: where its sums go, what is added to them, and both row strides."""
        emitter, code, t = self.emitter, self.code, self.tiling

        def rows_of(load: Expr) -> list[Number]:
            with emitter.at({t.row_axis: first_row}):
                return [emitter.address(load), stride(load, t.row_axis)]

        column = emitter.counters[t.column_axis] - self.block.columns[0]
        own: list[Number] = [self.at(sums, column), t.column_block]
        earlier = [code.select(self.block.step > 0, own[0], code.pointer(0)), own[1]]
        if self.output is None:
            return own + earlier
        pairs = zip(rows_of(self.output), own, strict=True)
        target: list[Number] = [code.select(self.is_last_step, *pair) for pair in pairs]
        return target + (earlier if self.addend is None else rows_of(self.addend))

    def routine_width(self) -> int:
        """Packed panels and the sums have room for whole vectors, which spares a routine."""
        t, width = self.tiling, self.emitter.width
        return ceil_div(width, t.lanes) * t.lanes if t.packs_b and self.output is None else width

    def _tiles(self, number: Value, first_row: Value, b: Operand, sums: Value, rows: int) -> None:
        emitter, block, t = self.emitter, self.block, self.tiling
        if t.packs_a:
            if t.shares_a:
                start = block.shared_tile(number)
            else:
                start = self.at(self.packed_a, number % t.packed_tiles * t.packed_tile_size)
                block.pack_a(start, first_row, number, rows)
            a = Operand(start, 1, t.last_k_axis.extent * rows, rows)
        else:
            a = block.in_place(t.a, t.row_axis, first_row)
        outer, inner = block.k_counts()
        if t.last_k_axis is NO_AXIS:
            loops = [outer, 0, 0, inner, a.outer_k, b.outer_k]
        else:
            loops = [outer, a.outer_k, b.outer_k, inner, a.inner_k, b.inner_k]

        def multiply() -> None:
            panel = (emitter.counters[t.column_axis] - block.columns[0]) // t.tile_columns
            is_widest = emitter.width == min(t.tile_columns, t.typical.column_axis.extent)
            if rows == t.tile_rows and is_widest and emitter.count is None:
                self._fetch_ahead(number, first_row, panel)
            routine = self._routine(first_row, rows)
            start = self.code.at(b.start, panel * b.across, "i16" if self.widens else self.element)
            operands = a.start, a.across, start
            self.code.call(routine, "void", *operands, *self.destination(first_row, sums), *loops)

        self.each_panel(multiply)

    def _routine(self, first_row: Value, rows: int) -> Value:
        """The address of the routine for the tile at hand."""
        t, count = self.tiling, self.emitter.count
        heights, widths, number = [rows], [self.routine_width()], self.code.coerce(0)
        if t.is_open(t.row_axis):
            heights, number = t.heights, self.block.rows_from(first_row) - 1
        if count is not None:
            widths = [*range(t.lanes, t.tile_columns + 1, t.lanes)]
            number = number * len(widths) + (count - 1) // t.lanes
        routines = [
            tiles.product_tile(self.element, t.lanes, h, w, t.has_pairs, self.widens)
            for h in heights
            for w in widths
        ]
        return self.code.one_of(routines, number)

    def each_panel(self, multiply: Callable[[], None]) -> None:
        """Where subnormals are slow, a large product takes them as 0. Fused ops never do."""
        code, t = self.code, self.tiling
        if self._flushes:
            before, during = (code.local(code.constant("i32", 0)) for _ in range(2))
            code.call("llvm.x86.sse.stmxcsr", "void", before)
            code.store(code.load(before, "i32") | _NO_SUBNORMALS, during)
            code.call("llvm.x86.sse.ldmxcsr", "void", during)
        self.emitter.sweep(t.column_axis, t.tile_columns, multiply, span=self.block.columns)
        if self._flushes:
            code.call("llvm.x86.sse.ldmxcsr", "void", before)

    def _is_cold(self, operand: Expr) -> bool:
        extents = [typical(axis.extent) for axis in self.emitter.axes_of[operand]]
        is_large = math.prod(extents) * operand.dtype.itemsize > _CACHED_BYTES
        return is_large and self.tiling.last_k_axis is NO_AXIS

    def _fetches_a_by_block(self) -> bool:
        t = self.tiling
        is_small = t.row_block * t.depth * t.a.dtype.itemsize <= _MOST_FETCHED_BYTES
        return is_small and not t.outer_row_axes and not t.shares_a

    def _next_operands(self, following: Value) -> list[Region]:
        """What the block after this one will read."""
        emitter, t = self.emitter, self.tiling
        block = self.block_at(following // self.k_steps, following % self.k_steps)
        corner = {t.column_axis: block.columns[0], t.row_axis: block.tiles[0] * t.tile_rows}
        regions = []
        with emitter.at(block.counters | corner | {t.k_axis: block.first_k}):
            if self._is_cold(t.a) and self._fetches_a_by_block():
                rows = min(t.row_block, typical(t.row_axis.extent))
                regions += region_of(emitter, t.a, {t.row_axis: rows, t.k_axis: t.depth})
            if self._is_cold(t.b) and t.shares_b:
                size = t.depth * t.column_block * t.b.dtype.itemsize
                regions.append(Region(block.shared_panels(), 1, 0, size))
            elif self._is_cold(t.b):
                columns = min(t.column_block, typical(t.column_axis.extent))
                regions += region_of(emitter, t.b, {t.column_axis: columns, t.k_axis: t.depth})
        return regions

    def _fetch_ahead(self, tile: Value, first_row: Value, panel: Value) -> None:
        """Ask for a share of what the epilogue, the next row tile and the next block will use."""
        emitter, block, t = self.emitter, self.block, self.tiling
        usual = t.typical
        is_ragged = bool(usual.column_axis.extent % t.tile_columns)
        panels = max(1, usual.panels // usual.column_blocks - is_ragged)
        for region in self.upcoming:
            turns = max(1, usual.all_row_tiles // usual.row_runs - 1) * panels
            region.fetch(tile * panels + panel, turns)
        if t.shares_a:
            size = t.packed_tile_size * t.a.dtype.itemsize
            Region(block.shared_tile(tile + 1), 1, 0, size).fetch(panel, panels)
        elif self._is_cold(t.a) and not self._fetches_a_by_block():
            place, rows = tile % t.packed_tiles, t.packed_tiles * t.tile_rows
            corner = {t.row_axis: first_row + rows - place * t.tile_rows, t.k_axis: block.first_k}
            with emitter.at(corner):
                for region in region_of(emitter, t.a, {t.k_axis: t.depth, t.row_axis: rows}):
                    region.fetch(place * panels + panel, t.packed_tiles * panels)
        if t.is_large and not t.finishes_along_rows:
            row = first_row if self.output is None else first_row + t.tile_rows
            sides = {t.column_axis: min(t.column_block, typical(t.column_axis.extent))}
            with (
                self.code.when(self.is_last_step),
                emitter.at({t.row_axis: row, t.column_axis: block.columns[0]}),
            ):
                for node, is_written in self._streams(t.column_axis, t.row_axis):
                    for region in region_of(emitter, node, sides | {t.row_axis: t.tile_rows}):
                        region.fetch(panel, panels, is_written)

    def _streams(self, axis: Axis, across: Axis) -> list[tuple[Expr, bool]]:
        """The arrays that the epilogue walks along `axis`, and whether each is likely written."""
        loads, targets = (
            [
                n
                for n in nodes
                if n.kind == "load" and runs_along(n, axis) and not same(stride(n, across), 0)
            ]
            for nodes in (self.epilogue, [store.target for store in self.emitter.kernel.stores])
        )
        # Results tend to replace what they are made from.
        return [(node, len(targets) >= len(loads)) for node in loads + targets[len(loads) :]]

    def finish_rows(self, first_row: Value, rows: Number, sums: Value) -> None:
        """Run the epilogue on these rows, unless it goes another way."""
        code, t = self.code, self.tiling
        if self.output is None and not t.finishes_along_rows:
            with (
                code.loop(0, rows, may_be_empty=False) as row,
                self.emitter.at({t.row_axis: first_row + row}),
            ):
                sums = self.at(sums, row * t.column_block)
                self._finish(t.column_axis, self.block.columns, sums, t.row_axis)

    def _finish_along_rows(self) -> None:
        code, t, columns = self.code, self.tiling, self.block.columns
        first_row, end_row = (tile * t.tile_rows for tile in self.block.tiles)
        rows = first_row, code.smaller(end_row, t.row_axis.extent)
        routine = tiles.transposing_copy(self.element, t.lanes, t.lanes)
        with code.loop(*columns, t.lanes, may_be_empty=False) as first:
            # The last rows are whatever follows the sums in scratch memory, and are never used.
            with code.loop(0, rows[1] - rows[0], t.lanes, may_be_empty=False) as row:
                source = self.at(self.sums, row * t.column_block + (first - columns[0]))
                target = self.at(self.turned, row)
                code.call(
                    routine,
                    "void",
                    source,
                    t.lanes,
                    t.column_block,
                    t.lanes,
                    target,
                    self.turned_stride,
                )
            with (
                code.loop(0, code.smaller(columns[1] - first, t.lanes), may_be_empty=False) as n,
                self.emitter.at({t.column_axis: first + n}),
            ):
                self._finish(
                    t.row_axis, rows, self.at(self.turned, n * self.turned_stride), t.column_axis
                )

    def _finish(self, axis: Axis, span: tuple[Value, Value], sums: Value, across: Axis) -> None:
        """The epilogue along one row or column."""
        emitter, code, t = self.emitter, self.code, self.tiling
        is_fetched = not t.is_large or not (t.finishes_along_rows or t.skips_zeros)
        streams = [] if is_fetched else self._streams(axis, across)
        # Two vectors at a time hide the latency of a long formula.
        is_paired = axis == t.column_axis and not t.tile_columns // t.lanes % 2
        width = t.lanes * (2 if is_paired and len(self.epilogue) > LONG_FORMULA else 1)

        def finish() -> None:
            for node, is_written in streams:
                code.prefetch(self.at(emitter.address(node), 2 * stride(node, across)), is_written)
            place = self.at(sums, emitter.counters[axis] - span[0])
            total = code.load(place, vector_of(self.element, emitter.width))
            emitter.values[self.anchor] = emitter.inside(total)
            emitter.store_all(emitter.kernel.stores)

        emitter.hoist(self.epilogue)
        emitter.sweep(axis, width, finish, span=span, last_width=t.lanes)
