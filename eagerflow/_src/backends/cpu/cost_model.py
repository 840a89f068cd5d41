"""Chooses a contraction's tiling, by a rough count of cycles."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from dataclasses import replace

from eagerflow._src.backends.cpu.builder import Module
from eagerflow._src.backends.cpu.emitter import Emitter
from eagerflow._src.backends.cpu.jit import Target
from eagerflow._src.backends.cpu.nests import vector_cycles
from eagerflow._src.backends.cpu.tiling import (
    MASK_BITS,
    NO_AXIS,
    Tiling,
    is_contiguous,
    is_plain,
    is_widened,
    loads_in,
    runs_along,
    stride,
)
from eagerflow._src.compiler.kernels import sole_buffer
from eagerflow._src.loops.expressions import Expr, in_order
from eagerflow._src.loops.extents import Extent, ceil_div
from eagerflow._src.loops.indices import Axis

_PANEL_BYTES = 160 << 10  # Of B at a time, so that it stays in the second-level cache.
_SUMS_BYTES = 192 << 10
_FIRST_CACHE_BYTES = 24 << 10
_LAST_CACHE_BYTES = 6 << 20  # What one array can expect to keep of it.
_MOST_SHARED_BYTES = 32 << 20
_LONGEST_K, _UNCUT_K = 400, 256
_MOST_SPARSE_VECTORS = 12
_TURNING_CYCLES = 1.2  # For each element of the result.
_CROSSING_CYCLES = 0.5  # For each element that threads divide otherwise than in other kernels.
_CYCLES_PER_UNIT = 10_000
_CYCLES_PER_LAUNCH = 10_000


def _even_block(extent: int, most: int, multiple: int = 1) -> int:
    """The size that cuts `extent` into the fewest near-equal blocks of at most `most`."""
    blocks = ceil_div(extent, most)
    return min(ceil_div(ceil_div(extent, blocks), multiple) * multiple, extent)


def choose_tiling(
    emitter: Emitter, target: Target, prepacked: frozenset[int], has_pairs: bool, untiled: float
) -> Tiling | None:
    """The cheapest tiling, if there is one that takes fewer cycles than `untiled`.

    The buffers `prepacked` can be packed once for many launches.
    """
    kernel = emitter.kernel
    if not kernel.is_fixed:
        emitter = Emitter(Module(), "", kernel.at_typical_sizes())
    changing = [
        axis.number for axis in kernel.axes + kernel.inner_axes if isinstance(axis.extent, Extent)
    ]
    model = _CostModel(emitter, target, prepacked, frozenset(changing))
    # What affects the order of sums is chosen for two threads, so that results never vary.
    best = min(
        (model.blocked(replace(t, has_pairs=has_pairs), 2) for t in model.candidates()),
        key=_cycles,
        default=None,
    )
    if best is None or best.cycles >= untiled:
        return None
    if target.threads != 2 and not kernel.is_ordered:
        best = model.blocked(best, target.threads)
    return best if kernel.is_fixed else best.for_open(kernel, best.a is not model.anchor.args[0])


def _cycles(tiling: Tiling) -> float:
    return tiling.cycles


def _split_k(
    axes: tuple[Axis, ...], longest: int, open_axes: frozenset[int]
) -> tuple[list[Axis], Axis, Axis, int]:
    *outer, last = axes
    if last.number in open_axes:
        return (
            outer,
            last,
            NO_AXIS,
            min(longest // 16 * 16, max(ceil_div(last.extent, 16) * 16, 128)),
        )
    if not outer or last.extent > longest // 2:
        return outer, last, NO_AXIS, _even_block(last.extent, longest, 16)
    blocked = outer.pop()
    return outer, blocked, last, _even_block(blocked.extent, longest // last.extent)


class _CostModel:
    def __init__(
        self, emitter: Emitter, target: Target, prepacked: frozenset[int], open_axes: frozenset[int]
    ) -> None:
        self.open_axes = open_axes
        self.emitter, self.kernel, self.target = emitter, emitter.kernel, target
        self.prepacked = prepacked
        assert self.kernel.anchor is not None
        self.anchor: Expr = self.kernel.anchor
        self.itemsize = self.anchor.dtype.itemsize
        self.lanes = target.lanes(self.itemsize)
        self.terms = math.prod(axis.extent for axis in self.kernel.inner_axes)
        operands = set(in_order(self.anchor.args))
        epilogue = [node for node in self.kernel.nodes if node not in operands]
        # Cycles per element, with vectors along each axis.
        self.finishing = {
            axis: vector_cycles(emitter, epilogue, axis, min(self.lanes, axis.extent))
            * ceil_div(axis.extent, self.lanes)
            / axis.extent
            for axis in self.kernel.axes
        } | {NO_AXIS: math.inf}
        is_large = self.kernel.points // self.terms * self.itemsize > _PANEL_BYTES
        self.streams = len(self.kernel.stores) * is_large
        # Where stores overlap, only these axes can be shared among threads, so they come first.
        self.apart = self.kernel.independent_axes * self.kernel.is_ordered
        self.densities = dict(zip(self.anchor.args, self.kernel.densities, strict=True))
        self.leading_axis = None if self.kernel.is_ordered else self._leading_axis()

    def _leading_axis(self) -> Axis | None:
        """The outermost of the largest array that changes.

        Where all kernels are divided along theirs, each core keeps its own part of each array.
        """
        loads = [
            n for n in self.kernel.nodes if n.kind == "load" and n.detail[0] not in self.prepacked
        ]

        def reach(axis: Axis) -> int:
            return max((abs(stride(load, axis)) for load in loads), default=0) * axis.extent

        return max(self.kernel.axes, key=reach, default=None)

    def candidates(self) -> Iterator[Tiling]:
        axes, used = [x for x in self.kernel.axes if x not in self.apart], self.emitter.axes_of
        for a, b in (self.anchor.args, self.anchor.args[::-1]):
            rows = [axis for axis in axes if axis not in used[b]]
            for column_axis in (axis for axis in axes if axis in used[b] and axis not in used[a]):
                for row_axis in rows or [NO_AXIS]:
                    yield from self._tile_shapes(a, b, rows, row_axis, column_axis)

    def _tile_shapes(
        self, a: Expr, b: Expr, rows: list[Axis], row_axis: Axis, column_axis: Axis
    ) -> Iterator[Tiling]:
        lanes, registers = self.lanes, self.target.registers
        all_vectors = ceil_div(column_axis.extent, lanes)
        shapes = [
            (
                _even_block(row_axis.extent, min((registers - vectors - 1) // vectors or 1, 8)),
                vectors,
                False,
            )
            for vectors in (1, 2, 3, 4, 8)
            if vectors <= all_vectors and 2 * vectors < registers + 2
        ]
        if self.densities[a] < 1 and column_axis.number not in self.open_axes:
            shapes.append((1, _even_block(all_vectors, _MOST_SPARSE_VECTORS), True))
        turns = self.finishing[row_axis] + _TURNING_CYCLES < self.finishing[column_axis]
        for tile_rows, vectors, skips_zeros in shapes:
            is_turned = skips_zeros and is_contiguous(self.emitter, a, row_axis)
            others: list[Axis] = [] if is_turned or turns else [x for x in rows if x != row_axis]
            taken = (row_axis, column_axis, *others, *self.apart)
            batch = [*self.apart, *[axis for axis in self.kernel.axes if axis not in taken]]
            of_a, of_b = ([x for x in batch if x in self.emitter.axes_of[y]] for y in (a, b))
            longest = MASK_BITS if skips_zeros else self._longest_step(rows, column_axis)
            tile = (
                lanes,
                tile_rows,
                vectors * lanes,
                *_split_k(self.kernel.inner_axes, longest, self.open_axes),
            )
            yield Tiling(
                a,
                b,
                row_axis,
                column_axis,
                others,
                batch,
                of_a,
                of_b,
                *tile,
                skips_zeros,
                turns,
                self.open_axes,
            )

    def _longest_step(self, rows: list[Axis], column_axis: Axis) -> int:
        """With few rows to use it, B is read in wide blocks, which memory serves best."""
        width = 160 if math.prod(axis.extent for axis in rows) > 256 else 320
        longest = min(_PANEL_BYTES // (4 * min(column_axis.extent, width)), _LONGEST_K)
        return longest if self.terms > _UNCUT_K else 2 * _UNCUT_K

    def _term_cycles(self, t: Tiling, rows: int, columns: int) -> float:
        """For one tile: bound by two multiply-adds or two loads a cycle, latency, or the cache."""
        if not rows or not columns:
            return 0
        vectors = ceil_div(columns, t.lanes)
        if t.skips_zeros:
            return max(0.58 * (vectors + 1), 4) * self.densities[t.a] + (2 * vectors + 14) / t.depth
        loads = rows + vectors + (columns % t.lanes).bit_count() // 2 * 2
        is_cached = t.depth * t.column_axis.extent * self.itemsize < _FIRST_CACHE_BYTES
        streaming = 0 if is_cached else 1.7 * vectors
        return max(rows * vectors / 2, loads / 2, 4, streaming) + 0.05 * loads + 30 / t.depth

    def blocked(self, tiling: Tiling, threads: int) -> Tiling:
        """The tiling with its units of work chosen and its cost filled in."""
        t = tiling
        rows, columns = t.row_axis.extent, t.column_axis.extent
        batches = math.prod(axis.extent for axis in t.batch_axes)
        row_cuts = [(t.tile_rows, rows // t.tile_rows), (rows % t.tile_rows, 1)]
        column_cuts = [(t.tile_columns, columns // t.tile_columns), (columns % t.tile_columns, 1)]
        per_term = sum(
            m * n * self._term_cycles(t, r, c) for r, m in row_cuts for c, n in column_cuts
        )
        finishing = (
            self.finishing[t.row_axis] + _TURNING_CYCLES
            if t.finishes_along_rows
            else self.finishing[t.column_axis]
        )
        cycles = (
            t.all_row_tiles // t.row_tiles * (per_term * self.terms + rows * columns * finishing)
        )

        place = self.kernel.stores[0].target
        if self.streams and any(
            abs(stride(place, axis)) < abs(stride(place, t.row_axis)) for axis in t.outer_row_axes
        ):
            cycles += 60 * t.all_row_tiles * t.tile_rows  # Each row is far from the last.
        worthwhile = 1 if self.kernel.is_ordered else int(cycles * batches / _CYCLES_PER_UNIT)
        few, wanted, plenty = (
            ceil_div(max(1, min(each * threads, worthwhile)), batches) for each in (1, 2, 8)
        )
        widest = max(1, min(_PANEL_BYTES // (t.depth * self.itemsize), 512) // t.tile_columns)
        fewest = ceil_div(t.panels, widest)
        counts = {
            fewest,
            wanted,
            threads,
            ceil_div(fewest, threads) * threads,
            2 * fewest,
            t.panels,
        }
        divisions = {few, wanted, plenty, min(fewest * threads, max(1, worthwhile))}
        options = [
            self._with_units(t, blocks, units, threads, cycles)
            for blocks in sorted(counts)
            if fewest <= blocks <= t.panels
            for units in sorted(divisions if blocks == fewest else {few})
        ]
        return min(options, key=_cycles)

    def _with_units(
        self, tiling: Tiling, blocks: int, wanted: int, threads: int, cycles: float
    ) -> Tiling:
        t = copy.copy(tiling)
        t.column_blocks, t.is_large = blocks, self.streams > 0
        batches = math.prod(axis.extent for axis in t.batch_axes)
        runs = ceil_div(wanted, blocks)
        if t.keeps_sums:
            per_row = max(t.column_block, MASK_BITS * t.skips_zeros) * self.itemsize
            runs = max(
                runs, ceil_div(t.all_row_tiles, max(1, _SUMS_BYTES // (t.tile_rows * per_row)))
            )
        while (
            wanted > 1
            and runs * blocks * batches % threads
            and runs * blocks * batches < 8 * threads
        ):
            runs += 1
        t.row_runs = min(runs, t.groups)
        rows = t.all_row_tiles * t.tile_rows
        if self.leading_axis in (t.row_axis, *t.outer_row_axes):
            t.row_shares = math.gcd(t.row_runs, threads)
            if t.row_shares == 1 < min(threads, blocks * batches):
                cycles += _CROSSING_CYCLES * rows * (t.column_axis.extent + self.terms)
        cycles += self._packing_a(t, batches) + self._packing_b(t, batches)
        # The epilogue waits for memory at the start of each run of each large array that it walks.
        run = t.row_block if t.finishes_along_rows else min(t.column_block, t.column_axis.extent)
        results = rows * t.column_axis.extent
        cycles += self.streams * 60 * results / run
        if (t.skips_zeros or t.finishes_along_rows) and results * self.itemsize > _LAST_CACHE_BYTES:
            cycles += self.streams * results  # No tile fetches them meanwhile.
        units = math.prod(t.unit_counts)
        if cycles * batches > 2 * _CYCLES_PER_UNIT:
            # The time goes by the busiest thread, and threads never run at quite the same speed.
            cycles *= (ceil_div(units, threads) + 0.1) * threads / units
            if units == blocks:  # The last panel may be narrow.
                cycles *= t.panels * t.tile_columns / t.column_axis.extent
        t.cycles = cycles * batches
        return t

    def _copying(self, t: Tiling, operand: Expr, along: Axis, across: Axis) -> float:
        """The cycles for each element."""
        if runs_along(operand, along):
            return 5 / min(t.lanes, along.extent)
        return 0.9 if is_contiguous(self.emitter, operand, across) else 2 * len(loads_in(operand))

    def _packing_a(self, t: Tiling, batches: int) -> float:
        """Decide whether A is copied first, and give the cycles that reading it takes."""
        t.packs_a, t.packed_tiles = t.skips_zeros or not is_plain(self.emitter, t.a), 1
        step = 0 if t.packs_a else abs(stride(t.a, t.innermost_k_axis)) * self.itemsize
        cycles = 0.0
        if t.skips_zeros:
            cycles = self._copying(t, t.a, t.innermost_k_axis, t.row_axis) + 0.2
        elif t.packs_a and not runs_along(t.a, t.row_axis):
            cycles = 2 * len(loads_in(t.a))
        elif t.packs_a or (step >= 256 and step * t.depth > _FIRST_CACHE_BYTES):
            # Each term is on a line of its own, which costs about as much copied as not.
            t.packs_a |= t.column_block >= 3 * t.tile_columns
            cycles = 3 / t.tile_rows
            is_grouped = runs_along(t.a, t.row_axis) and not t.outer_row_axes
            if is_grouped and not t.is_open(t.row_axis):
                tiles = min(t.row_block, t.row_axis.extent) // t.tile_rows
                t.packed_tiles = _even_block(tiles, 8)
                cycles *= 1 + 24 / t.row_block  # Neighbouring runs share lines.
        rows = t.all_row_tiles * t.tile_rows
        elements = self.terms * rows
        alone = max(cycles, 0.05) * elements * t.column_blocks
        if not t.packs_a or t.shared_a_bytes > _MOST_SHARED_BYTES:
            t.shares_a = False
            return alone
        shared = _shared(cycles, elements, t.a_batch_axes) / batches
        shared += 0.1 * elements * t.column_blocks
        t.shares_a = shared < alone
        return min(shared, alone)

    def _packing_b(self, t: Tiling, batches: int) -> float:
        """The same for B, which is copied for each block or else once for all."""
        is_prepacked = sole_buffer(t.b) in self.prepacked
        is_read_once = t.all_row_tiles == 1 and is_widened(self.emitter, t.b, t.column_axis)
        is_in_rows = is_read_once or is_contiguous(self.emitter, t.b, t.column_axis)
        t.packs_b = t.skips_zeros or not is_in_rows
        t.packs_b |= t.is_open(t.column_axis)  # The routines read whole vectors.
        if not t.packs_b and (is_prepacked or t.row_axis.extent > 2 * t.tile_rows):
            step = abs(stride(t.b, t.innermost_k_axis))
            t.packs_b = step > 2 * t.tile_columns and t.depth * step * self.itemsize > 32 << 10
        elements = self.terms * t.column_axis.extent
        cycles = self._copying(t, t.b, t.column_axis, t.innermost_k_axis) * t.packs_b
        alone = cycles * elements * t.row_runs
        shared = 0 if is_prepacked else _shared(cycles, elements, t.b_batch_axes) / batches
        t.shares_b = t.packs_b and t.shared_b_bytes <= _MOST_SHARED_BYTES and shared < alone
        return (shared if t.shares_b else alone) + 0.05 * elements * t.row_runs


def _shared(cycles: float, elements: int, batch_axes: list[Axis]) -> float:
    """The cost of packing an operand beforehand. Half of it then comes from another core."""
    copies = math.prod(axis.extent for axis in batch_axes)
    return (cycles + 1.2) * elements * copies + _CYCLES_PER_LAUNCH
