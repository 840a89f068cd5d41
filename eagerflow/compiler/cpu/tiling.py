"""Chooses how a contraction is cut into blocks and register tiles, by a rough cost model."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from eagerflow.compiler.cpu.emitter import Emitter
from eagerflow.compiler.cpu.jit import Target
from eagerflow.compiler.cpu.nests import vector_cycles
from eagerflow.loops.expressions import Expr, in_order
from eagerflow.loops.indices import Axis

SCRATCH_BYTES = 1 << 20
_PANEL_BYTES = 160 << 10  # Of B at a time, so that it stays in the second-level cache.
_SUMS_BYTES = 512 << 10
_LONGEST_K = 400
_NO_AXIS = Axis(-1, 1)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def even_block(extent: int, most: int, multiple: int = 1) -> int:
    """The size that cuts `extent` into the fewest near-equal blocks of at most about `most`."""
    blocks = ceil_div(extent, max(multiple, most // multiple * multiple))
    return ceil_div(ceil_div(extent, blocks), multiple) * multiple


@dataclass
class Tiling:
    """C[rows, columns] += A[rows, K] B[K, columns], with vectors along the columns."""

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
    column_block: int = 0
    tiles_per_unit: int = 0
    packs_a: bool = False
    packs_b: bool = False
    cycles: float = 0.0

    @property
    def row_tiles(self) -> int:
        return ceil_div(self.row_axis.extent, self.tile_rows)

    @property
    def all_row_tiles(self) -> int:
        return self.row_tiles * math.prod(axis.extent for axis in self.outer_row_axes)

    @property
    def k_steps(self) -> list[int]:
        blocks = ceil_div(self.k_axis.extent, self.k_block)
        return [*[axis.extent for axis in self.outer_k_axes], blocks]

    @property
    def depth(self) -> int:
        """The most terms that one call of the tile routine adds up."""
        return self.k_block * self.last_k_axis.extent

    @property
    def unit_counts(self) -> list[int]:
        return [
            *[axis.extent for axis in self.batch_axes],
            ceil_div(self.column_axis.extent, self.column_block),
            ceil_div(self.all_row_tiles, self.tiles_per_unit),
        ]


def is_plain(emitter: Emitter, operand: Expr) -> bool:
    """Whether the tile routine can read the operand where it is."""
    if operand.kind != "load" or operand.args:
        return False
    return bool(emitter.kernel.buffer_types[operand.detail[0]] == operand.dtype)


def stride(operand: Expr, axis: Axis) -> int:
    return int(operand.detail[1].stride(axis))


def choose_tiling(emitter: Emitter, target: Target) -> Tiling | None:
    """The cheapest tiling, if the contraction has an axis that one operand lacks."""
    return min(_tilings(emitter, target), key=lambda tiling: tiling.cycles, default=None)


def _tilings(emitter: Emitter, target: Target) -> Iterator[Tiling]:
    kernel, anchor = emitter.kernel, emitter.kernel.anchor
    assert anchor is not None
    lanes = target.lanes(anchor.dtype.itemsize)
    operands = set(in_order(anchor.args))
    epilogue = [node for node in kernel.nodes if node not in operands]
    for a, b in (anchor.args, anchor.args[::-1]):
        rows = [axis for axis in kernel.axes if axis not in emitter.axes_of[b]]
        columns = [
            x for x in kernel.axes if x in emitter.axes_of[b] and x not in emitter.axes_of[a]
        ]
        for column_axis in columns:
            finishing = vector_cycles(emitter, epilogue, column_axis, lanes)
            for row_axis in rows or [_NO_AXIS]:
                for vectors in (1, 2, 3, 4, 8):
                    tile_rows = min((target.registers - vectors - 1) // vectors, 8, row_axis.extent)
                    if tile_rows and vectors * lanes < column_axis.extent + lanes:
                        tiling = Tiling(
                            a, b, row_axis, column_axis,
                            [axis for axis in rows if axis != row_axis],
                            [x for x in kernel.axes if x not in rows and x != column_axis],
                            lanes, tile_rows, vectors * lanes, *_split_k(kernel.inner_axes),
                        )  # fmt: skip
                        _choose_blocks(emitter, tiling, anchor.dtype.itemsize, finishing)
                        yield tiling


def _split_k(axes: tuple[Axis, ...]) -> tuple[list[Axis], Axis, Axis, int]:
    *outer, last = axes
    if not outer or last.extent > _LONGEST_K // 2:
        return (
            outer,
            last,
            _NO_AXIS,
            even_block(last.extent, _LONGEST_K, 4 if last.extent > _LONGEST_K else 1),
        )
    blocked = outer.pop()
    return outer, blocked, last, even_block(blocked.extent, _LONGEST_K // last.extent)


def _tile_cycles(rows: int, columns: int, lanes: int) -> float:
    """Per term: bound by two multiply-adds or two loads a cycle, or by their latency."""
    vectors = ceil_div(columns, lanes)
    loads = rows + vectors + (columns % lanes).bit_count() // 2 * 2
    return max(rows * vectors / 2, loads / 2, 4) + 0.05 * loads if rows and columns else 0


def _choose_blocks(emitter: Emitter, tiling: Tiling, itemsize: int, finishing: float) -> None:
    t = tiling
    terms = math.prod(axis.extent for axis in emitter.kernel.inner_axes)
    rows, columns = t.row_axis.extent, t.column_axis.extent
    batches = math.prod(axis.extent for axis in t.batch_axes)
    outer_rows = t.all_row_tiles // t.row_tiles
    k_steps = math.prod(t.k_steps)

    row_cuts = [(t.tile_rows, rows // t.tile_rows), (rows % t.tile_rows, 1)]
    column_cuts = [(t.tile_columns, columns // t.tile_columns), (columns % t.tile_columns, 1)]
    per_term = sum(m * n * _tile_cycles(r, c, t.lanes) for r, m in row_cuts for c, n in column_cuts)
    calls = t.all_row_tiles * ceil_div(columns, t.tile_columns) * k_steps
    vectors = ceil_div(columns, t.lanes)
    cycles = outer_rows * (per_term * terms + rows * vectors * finishing) + 40 * calls

    # Enough units for threads to even out, but none too small to be worth handing over.
    wanted = ceil_div(max(1, min(8, int(cycles * batches / 12_000))), batches)
    widest = min(_PANEL_BYTES // (t.depth * itemsize), 512)
    if columns > rows * outer_rows:
        widest = min(widest, max(ceil_div(columns, wanted), 4 * t.tile_columns))
    t.column_block = even_block(columns, widest, t.tile_columns)
    column_blocks = ceil_div(columns, t.column_block)
    longest = ceil_div(t.all_row_tiles, ceil_div(wanted, column_blocks))
    if k_steps > 1:
        longest = min(longest, _SUMS_BYTES // (t.tile_rows * t.column_block * itemsize))
    t.tiles_per_unit = even_block(t.all_row_tiles, longest)

    b_is_plain = is_plain(emitter, t.b)
    b_is_ready = b_is_plain and stride(t.b, t.column_axis) == 1
    innermost = t.k_axis if t.last_k_axis is _NO_AXIS else t.last_k_axis
    b_is_spread = b_is_ready and stride(t.b, innermost) > 2 * t.tile_columns and (
        t.depth * abs(stride(t.b, innermost)) * itemsize > 32 << 10
    )  # fmt: skip
    t.packs_b = not b_is_ready or (b_is_spread and t.tiles_per_unit > 2)
    if t.packs_b:
        transposes = b_is_plain and stride(t.b, innermost) == 1
        per_vector = 2 if b_is_ready else 4 if transposes else 2 * t.lanes
        cycles += per_vector * terms * vectors * t.unit_counts[-1]
    t.packs_a = not is_plain(emitter, t.a) or (
        abs(stride(t.a, innermost)) * itemsize >= 256 and t.column_block >= 4 * t.tile_columns
    )
    if t.packs_a:
        cycles += 2 * terms * t.all_row_tiles * column_blocks
    t.cycles = cycles * batches
