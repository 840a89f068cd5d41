"""Kernels that pack the whole of an operand, for many blocks of a contraction to share."""

from __future__ import annotations

import dataclasses
import math
from functools import partial
from typing import NamedTuple

from eagerflow._src.backends.cpu.blocks import Block
from eagerflow._src.backends.cpu.builder import Function, Module
from eagerflow._src.backends.cpu.emitter import Emitter
from eagerflow._src.backends.cpu.nests import Work, unflatten
from eagerflow._src.backends.cpu.sparse_contraction import pack_rows, shared_rows
from eagerflow._src.backends.cpu.tiling import Tiling
from eagerflow._src.compiler.kernels import Kernel, sole_buffer
from eagerflow._src.loops.expressions import in_order
from eagerflow._src.loops.extents import Size, typical


class Packer(NamedTuple):
    """It takes the contraction's buffers, and fills one of those that follow the kernel's own."""

    size: Size
    sources: list[int]  # The buffers that it reads.
    sole_source: int | None  # It may run early only while this one stays the same.


def emit_packers(
    module: Module, name: str, kernel: Kernel, tiling: Tiling
) -> list[tuple[Function, Work, Packer]]:
    sides = [True] * tiling.shares_a + [False] * tiling.shares_b
    return [_emit(Emitter(module, f"{name}_pack{is_a:d}", kernel), tiling, is_a) for is_a in sides]


def _emit(emitter: Emitter, t: Tiling, is_a: bool) -> tuple[Function, Work, Packer]:
    code, zero = emitter.code, emitter.code.coerce(0)
    if is_a and not t.skips_zeros:  # Tiles are copied in groups, which runs must not cut.
        t = dataclasses.replace(t, row_runs=1) if t.packed_tiles > 1 else t
    axes, parts = (t.a_batch_axes, t.row_runs) if is_a else (t.b_batch_axes, t.column_blocks)
    counts = [*[axis.extent for axis in axes], parts, math.prod(t.k_steps)]
    with code.loop(emitter.first_unit, emitter.end_unit, may_be_empty=False) as unit:
        *digits, part, step = unflatten(unit, counts)
        place = (zero, part) if is_a else (part, zero)
        block = Block(emitter, t, dict(zip(axes, digits, strict=True)), *place, step)
        with emitter.at(block.counters):
            if not is_a:
                block.pack_b(block.shared_panels())
            elif t.skips_zeros:
                pack_rows(block, *shared_rows(block))
            else:
                _pack_tiles(block)
    code.finish(0)
    operand, size = (t.a, t.shared_a_bytes) if is_a else (t.b, t.shared_b_bytes)
    sources = [node.detail[0] for node in in_order([operand]) if node.kind == "load"]
    return (
        code,
        Work(math.prod(counts), typical(size) / 8),
        Packer(size, sources, sole_buffer(operand)),
    )


def _pack_tiles(block: Block) -> None:
    with block.each_tile() as (number, first_row):
        block.each_height(
            first_row, partial(block.pack_a, block.shared_tile(number), first_row, number)
        )
