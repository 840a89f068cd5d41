"""Describes how a contraction is cut into blocks and register tiles."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

from eagerflow._src.backends.cpu.emitter import Emitter
from eagerflow._src.compiler.kernels import Kernel
from eagerflow._src.core.dtypes import OF_NUMPY, bfloat16
from eagerflow._src.loops.expressions import Expr, in_order
from eagerflow._src.loops.extents import Size, ceil_div, larger, same, smaller
from eagerflow._src.loops.indices import Axis, Index

SCRATCH_BYTES = 1 << 20
MASK_BITS = 64
NO_AXIS = Axis(-1, 1)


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
    a_batch_axes: list[Axis]  # Those of them that each operand depends on.
    b_batch_axes: list[Axis]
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
    open_axes: frozenset[int] = frozenset()  # The numbers of those whose extents change.
    has_pairs: bool = False  # Each element of A and B is two bfloat16; see `pairs.py`.
    is_large: bool = False  # The result does not fit in the second-level cache.
    column_blocks: Size = 1
    row_runs: Size = 1
    row_shares: int = 1  # Groups of runs, which threads divide before anything else.
    packs_a: bool = False
    packed_tiles: int = 1  # Of A at a time, so that its cache lines are used whole.
    packs_b: bool = False
    shares_a: bool = False  # A kernel of its own packs all of it beforehand.
    shares_b: bool = False
    only_packs: bool = False  # This is the copy for the kernel that packs A.
    cycles: float = 0.0
    model: Tiling | None = None  # With open axes: the same at typical sizes, which bounds blocks.

    def for_open(self, kernel: Kernel, is_swapped: bool) -> Tiling:
        """The same for a kernel that was tiled at its typical sizes."""
        assert kernel.anchor is not None
        a, b = kernel.anchor.args[:: -1 if is_swapped else 1]
        axes = {axis.number: axis for axis in (*kernel.axes, *kernel.inner_axes, NO_AXIS)}
        t = replace(self, a=a, b=b, model=self)
        for name, value in vars(self).items():
            if isinstance(value, Axis):
                setattr(t, name, axes[value.number])
            elif isinstance(value, list):
                setattr(t, name, [axes[axis.number] for axis in value])
        t.column_blocks = _parts(t.panels, self.panels, self.column_blocks)
        t.row_runs = _parts(t.groups, self.groups, self.row_runs)
        t.row_shares = self.row_shares if type(t.row_runs) is int else 1
        return t

    @property
    def typical(self) -> Tiling:
        return self.model or self

    def is_open(self, *axes: Axis) -> bool:
        return any(axis.number in self.open_axes for axis in axes)

    @property
    def row_tiles(self) -> Size:
        return ceil_div(self.row_axis.extent, self.tile_rows)

    @property
    def heights(self) -> list[int]:
        """The numbers of rows that a tile can have."""
        if self.is_open(self.row_axis):
            return [*range(1, self.tile_rows + 1)]
        rows = self.row_axis.extent
        return sorted({min(self.tile_rows, rows), rows % self.tile_rows} - {0})

    @property
    def all_row_tiles(self) -> Size:
        return self.row_tiles * math.prod(axis.extent for axis in self.outer_row_axes)

    @property
    def panels(self) -> Size:
        return ceil_div(self.column_axis.extent, self.tile_columns)

    @property
    def column_block(self) -> int:
        """The most columns in one unit of work."""
        return int(ceil_div(self.typical.panels, self.typical.column_blocks) * self.tile_columns)

    @property
    def tiles_per_group(self) -> int:
        """Units take row tiles in groups, so that vectors along the rows are not cut."""
        if self.only_packs:
            return self.packed_tiles
        return self.lanes // math.gcd(self.lanes, self.tile_rows) if self.finishes_along_rows else 1

    @property
    def groups(self) -> Size:
        return ceil_div(self.all_row_tiles, self.tiles_per_group)

    @property
    def row_block(self) -> int:
        """The most rows in one unit of work."""
        groups = ceil_div(self.typical.groups, self.typical.row_runs)
        return int(groups * self.tiles_per_group * self.tile_rows)

    @property
    def k_steps(self) -> list[Size]:
        blocks = ceil_div(self.k_axis.extent, self.k_block)
        return [*[axis.extent for axis in self.outer_k_axes], blocks]

    @property
    def innermost_k_axis(self) -> Axis:
        return self.k_axis if self.last_k_axis is NO_AXIS else self.last_k_axis

    @property
    def depth(self) -> int:
        """The most terms in one step along K."""
        return int(self.k_block * self.last_k_axis.extent)

    @property
    def packed_tile_size(self) -> int:
        """The room for one tile's part of A, with some to spare."""
        return self.depth * self.tile_rows + 16

    @property
    def shared_tiles(self) -> Size:
        """The row tiles of A in all steps along K."""
        blocks = math.prod([*[axis.extent for axis in self.a_batch_axes], *self.k_steps])
        return blocks * self.all_row_tiles

    @property
    def shared_a_bytes(self) -> Size:
        if self.skips_zeros:
            return self.shared_tiles * (MASK_BITS * self.a.dtype.itemsize + MASK_BITS // 8)
        return self.shared_tiles * self.packed_tile_size * self.a.dtype.itemsize

    @property
    def shared_b_bytes(self) -> Size:
        blocks = math.prod([*[axis.extent for axis in self.b_batch_axes], *self.k_steps])
        return blocks * self.depth * self.panels * self.tile_columns * self.b.dtype.itemsize

    @property
    def has_steps(self) -> bool:
        """Whether K may take more than one."""
        return self.is_open(self.k_axis, *self.outer_k_axes) or math.prod(self.k_steps) > 1

    @property
    def keeps_sums(self) -> bool:
        """Whether a unit holds all of its sums at once, rather than one row of tiles."""
        return self.has_steps or self.finishes_along_rows or self.skips_zeros

    @property
    def unit_counts(self) -> list[Size]:
        batches, runs = [axis.extent for axis in self.batch_axes], self.row_runs // self.row_shares
        return [self.row_shares, *batches, self.column_blocks, runs]


def _parts(items: Size, usual_items: int, usual_parts: int) -> Any:
    """As many parts as usual if there are enough items, and more to keep them as small."""
    if type(items) is int:
        return usual_parts
    return larger(ceil_div(items, ceil_div(usual_items, usual_parts)), smaller(items, usual_parts))


def is_plain(emitter: Emitter, operand: Expr) -> bool:
    """Whether the tile routines can read the operand where it is."""
    if operand.kind != "load" or operand.args:
        return False
    return bool(emitter.kernel.buffer_types[operand.detail[0]] == operand.dtype)


def stride(operand: Expr, axis: Axis) -> Size:
    index: Index = operand.detail[1]
    return index.stride(axis)


def is_contiguous(emitter: Emitter, operand: Expr, axis: Axis) -> bool:
    return is_plain(emitter, operand) and same(stride(operand, axis), 1)


def loads_in(operand: Expr) -> list[Expr]:
    return [node for node in in_order([operand]) if node.kind == "load"]


def runs_along(operand: Expr, axis: Axis) -> bool:
    """Whether a vector of it along the axis takes only whole vectors from memory."""
    return all(not load.args and same(stride(load, axis), 1) for load in loads_in(operand))


def is_widened(emitter: Emitter, operand: Expr, axis: Axis) -> bool:
    """Whether it is bfloat16 in rows along the axis, which a tile routine can widen as it reads."""
    is_load = operand.kind == "load" and runs_along(operand, axis)
    return is_load and OF_NUMPY[emitter.kernel.buffer_types[operand.detail[0]]] is bfloat16
