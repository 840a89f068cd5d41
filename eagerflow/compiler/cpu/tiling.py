"""Chooses how a contraction is cut into blocks and register tiles, by a rough cost model."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass

from eagerflow.compiler.cpu.emitter import Emitter
from eagerflow.compiler.cpu.jit import Target
from eagerflow.compiler.cpu.nests import vector_cycles
from eagerflow.loops.expressions import Expr, in_order
from eagerflow.loops.indices import Axis

SCRATCH_BYTES = 1 << 20
MASK_BITS = 64
NO_AXIS = Axis(-1, 1)
_PANEL_BYTES = 160 << 10  # Of B at a time, so that it stays in the second-level cache.
_SUMS_BYTES = 192 << 10
_FIRST_CACHE_BYTES = 24 << 10
_LONGEST_K = 400
_CYCLES_PER_UNIT = 10_000


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _even_block(extent: int, most: int, multiple: int = 1) -> int:
    """The size that cuts `extent` into the fewest near-equal blocks of at most `most`."""
    blocks = ceil_div(extent, most)
    return min(ceil_div(ceil_div(extent, blocks), multiple) * multiple, extent)


@dataclass
class Tiling:
    """C[rows, columns] += A[rows, K] B[K, columns], with vectors along the columns.

    Only the blocking of K affects the result, and that does not depend on the number of threads.
    """

    a: Expr
    b: Expr
    row_axis: Axis
    column_axis: Axis
    outer_row_axes: list[Axis]  # Further axes that B does not depend on.
    batch_axes: list[Axis]
    lanes: int
    tile_rows: int
    tile_columns: int
    # K runs over `outer_k_axes` singly, `k_axis` in blocks, and `last_k_axis` whole.
    outer_k_axes: list[Axis]
    k_axis: Axis
    last_k_axis: Axis
    k_block: int
    skips_zeros: bool  # Of A, one row at a time.
    finishes_along_rows: bool  # The epilogue's vectors do, after a transposition.
    is_large: bool = False  # The result does not fit in the second-level cache.
    column_blocks: int = 1
    row_runs: int = 1
    packs_a: bool = False
    packed_tiles: int = 1  # Of A at a time, so that its cache lines are used whole.
    packs_b: bool = False
    cycles: float = 0.0

    @property
    def row_tiles(self) -> int:
        return ceil_div(self.row_axis.extent, self.tile_rows)

    @property
    def all_row_tiles(self) -> int:
        return self.row_tiles * math.prod(axis.extent for axis in self.outer_row_axes)

    @property
    def panels(self) -> int:
        return ceil_div(self.column_axis.extent, self.tile_columns)

    @property
    def column_block(self) -> int:
        """The most columns in one unit of work."""
        return ceil_div(self.panels, self.column_blocks) * self.tile_columns

    @property
    def tiles_per_group(self) -> int:
        """Units take row tiles in groups, so that vectors along the rows are not cut."""
        return self.lanes // math.gcd(self.lanes, self.tile_rows) if self.finishes_along_rows else 1

    @property
    def groups(self) -> int:
        return ceil_div(self.all_row_tiles, self.tiles_per_group)

    @property
    def row_block(self) -> int:
        """The most rows in one unit of work."""
        return ceil_div(self.groups, self.row_runs) * self.tiles_per_group * self.tile_rows

    @property
    def k_steps(self) -> list[int]:
        blocks = ceil_div(self.k_axis.extent, self.k_block)
        return [*[axis.extent for axis in self.outer_k_axes], blocks]

    @property
    def innermost_k_axis(self) -> Axis:
        return self.k_axis if self.last_k_axis is NO_AXIS else self.last_k_axis

    @property
    def depth(self) -> int:
        """The most terms in one step along K."""
        return self.k_block * self.last_k_axis.extent

    @property
    def keeps_sums(self) -> bool:
        """Whether a unit holds all of its sums at once, rather than one row of tiles."""
        return math.prod(self.k_steps) > 1 or self.finishes_along_rows or self.skips_zeros

    @property
    def unit_counts(self) -> list[int]:
        counts = [self.column_blocks, self.row_runs][:: -1 if self.finishes_along_rows else 1]
        return [*[axis.extent for axis in self.batch_axes], *counts]


def is_plain(emitter: Emitter, operand: Expr) -> bool:
    """Whether the tile routines can read the operand where it is."""
    if operand.kind != "load" or operand.args:
        return False
    return bool(emitter.kernel.buffer_types[operand.detail[0]] == operand.dtype)


def stride(operand: Expr, axis: Axis) -> int:
    return int(operand.detail[1].stride(axis))


def is_contiguous(emitter: Emitter, operand: Expr, axis: Axis) -> bool:
    return is_plain(emitter, operand) and stride(operand, axis) == 1


def choose_tiling(emitter: Emitter, target: Target) -> Tiling | None:
    """The cheapest tiling, if the contraction has an axis that one operand lacks."""
    model = _CostModel(emitter, target)
    # The shape of tiles is chosen for a fixed number of threads, so that results never vary.
    best = min((model.blocked(t, 2) for t in model.candidates()), key=_cycles, default=None)
    return best if best is None or target.threads == 2 else model.blocked(best, target.threads)


def _cycles(tiling: Tiling) -> float:
    return tiling.cycles


def _split_k(axes: tuple[Axis, ...], longest: int) -> tuple[list[Axis], Axis, Axis, int]:
    *outer, last = axes
    if not outer or last.extent > longest // 2:
        return outer, last, NO_AXIS, _even_block(last.extent, longest, 16)
    blocked = outer.pop()
    return outer, blocked, last, _even_block(blocked.extent, longest // last.extent)


class _CostModel:
    def __init__(self, emitter: Emitter, target: Target) -> None:
        self.emitter, self.kernel, self.target = emitter, emitter.kernel, target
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
            (min((registers - vectors - 1) // vectors, 8, row_axis.extent), vectors, False)
            for vectors in (1, 2, 3, 4, 8)
            if vectors <= all_vectors and 2 * vectors < registers + 2
        ]
        if self.densities[a] < 1:
            shapes.append((1, _even_block(all_vectors, 8), True))
        turns = self.finishing[row_axis] + 0.6 < self.finishing[column_axis]
        for tile_rows, vectors, skips_zeros in shapes:
            is_turned = skips_zeros and is_contiguous(self.emitter, a, row_axis)
            others: list[Axis] = [] if is_turned or turns else [x for x in rows if x != row_axis]
            taken = (row_axis, column_axis, *others, *self.apart)
            batch = [*self.apart, *[axis for axis in self.kernel.axes if axis not in taken]]
            k_split = _split_k(self.kernel.inner_axes, MASK_BITS if skips_zeros else _LONGEST_K)
            tile = lanes, max(tile_rows, 1), vectors * lanes, *k_split
            yield Tiling(a, b, row_axis, column_axis, others, batch, *tile, skips_zeros, turns)

    def _term_cycles(self, t: Tiling, rows: int, columns: int) -> float:
        """For one tile: bound by two multiply-adds or two loads a cycle, latency, or the cache."""
        if not rows or not columns:
            return 0
        vectors = ceil_div(columns, t.lanes)
        if t.skips_zeros:
            return max(vectors / 2 + 1, 4) * self.densities[t.a] + (2 * vectors + 10) / t.depth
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
            self.finishing[t.row_axis] + 0.6
            if t.finishes_along_rows
            else self.finishing[t.column_axis]
        )
        cycles = (
            t.all_row_tiles // t.row_tiles * (per_term * self.terms + rows * columns * finishing)
        )

        wanted = ceil_div(
            max(1, min(2 * threads, int(cycles * batches / _CYCLES_PER_UNIT))), batches
        )
        wanted = 1 if self.kernel.is_ordered else wanted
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
        options = [
            self._with_units(t, blocks, wanted, threads, cycles, batches)
            for blocks in sorted(counts)
            if fewest <= blocks <= t.panels
        ]
        return min(options, key=_cycles)

    def _with_units(
        self, tiling: Tiling, blocks: int, wanted: int, threads: int, cycles: float, batches: int
    ) -> Tiling:
        t = dataclasses.replace(tiling, column_blocks=blocks, is_large=self.streams > 0)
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
        cycles += self._packing(t)
        # The epilogue waits for memory at the start of each run of each large array that it walks.
        run = t.row_block if t.finishes_along_rows else t.column_block
        cycles += self.streams * 60 * t.all_row_tiles * t.tile_rows * t.column_axis.extent / run
        units = math.prod(t.unit_counts)
        if wanted > 1:  # The time goes by the busiest thread.
            cycles *= ceil_div(units, threads) * threads / units
        t.cycles = cycles * batches
        return t

    def _packing(self, t: Tiling) -> float:
        """Decide which operands are copied first, and give the cycles that this takes."""
        emitter, innermost = self.emitter, t.innermost_k_axis

        def per_element(operand: Expr, along: Axis, across: Axis) -> float:
            if is_contiguous(emitter, operand, along):
                return 2.5 / min(t.lanes, along.extent)
            return 0.6 if is_contiguous(emitter, operand, across) else 2

        t.packs_b = t.skips_zeros or not is_contiguous(emitter, t.b, t.column_axis)
        if not t.packs_b and t.row_block > 2 * t.tile_rows:
            step = abs(stride(t.b, innermost))
            t.packs_b = step > 2 * t.tile_columns and t.depth * step * self.itemsize > 32 << 10
        t.packs_a = t.skips_zeros or not is_plain(emitter, t.a)
        a_cycles = 0.0
        if t.skips_zeros:
            a_cycles = per_element(t.a, innermost, t.row_axis) + 0.2
        elif t.packs_a:
            a_cycles = 2
        elif abs(stride(t.a, innermost)) * self.itemsize >= 256:
            # Each term is on a line of its own, which costs about as much copied as not.
            t.packs_a, a_cycles = t.column_block >= 3 * t.tile_columns, 3 / t.tile_rows
            is_grouped = stride(t.a, t.row_axis) == 1 and not t.outer_row_axes
            t.packed_tiles = min(8, t.row_tiles) if is_grouped else 1
        b_cycles = per_element(t.b, t.column_axis, innermost) * t.packs_b
        rows = t.all_row_tiles * t.tile_rows
        return self.terms * (
            b_cycles * t.column_axis.extent * t.row_runs + a_cycles * rows * t.column_blocks
        )
