"""What a launch costs on an H100, from the memory that its warps touch and from recorded times.

Times are in µs. It imports nothing of eagerflow, so it can also judge an earlier version's kernels.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

# Measured on an H100 80GB.
NODE, NODE_IN_BRANCHES, STAGE, ROUND_TRIP = 1.08, 0.36, 0.19, 4.0
LAUNCH, ALLOCATION = 3.86, 0.81  # Of the host's time.
MEMORY_BYTES, SECTORS, BUS_BYTES = 2.9e6, 130e3, 54.6e3  # In each µs.
STAGED_BYTES, STAGED_BY_THREADS_BYTES = 15.2e3, 17.7e3
PRODUCT_START = 0.7  # What the smallest generated products took beyond their loads and sums.
MEMORY_TRIP = 0.66  # A load that misses the cache. One that hits takes a `STAGE`.
HALF_FLOPS, CONVOLUTION_FLOPS, THIN_CONVOLUTION_FLOPS = 630e6, 340e6, 40e6
ATTENTION_FLOPS = {True: (537e6, 403e6), False: (237e6, 225e6)}  # By causality: forward, backward.
EXACT_PRODUCTS = {  # By rows, terms and columns.
    (32, 156, 512): 4.95, (32, 512, 156): 7.28, (100, 784, 10): 6.62, (100, 784, 1000): 12.27,
    (784, 100, 1000): 8.05, (1024, 128, 512): 7.64, (128, 1024, 512): 8.95, (50, 3136, 1024): 18.2,
    (800, 9800, 64): 31.35, (25, 39200, 32): 16.84,
}  # fmt: skip
UNSPLIT_TERM = 0.025  # cuBLAS divides no sum of a batched product among blocks.
# From the card's data sheet.
PROCESSORS, RESIDENT_WARPS, CYCLES, CACHE_BYTES = 132, 64, 1700, 25e6
NEAR_BYTES, NEAR_SPEED = 16e3, 7  # What stays in a processor's own cache, which is so much quicker.
_INSTRUCTIONS = {"const": 0, "cast": 1, "div": 9, "rem": 9, "sqrt": 9, "exp": 9, "call": 60}
_INSTRUCTIONS |= dict.fromkeys(("log", "log1p", "expm1", "tanh", "erf", "sin", "cos"), 22)


class Work(NamedTuple):
    """One launch, or one stage of a block."""

    blocks: int
    warps: int  # In each block.
    trips: float  # The loads that each thread waits for, one after another.
    sectors: float  # Summed over every request of every warp.
    footprint: float  # The distinct bytes.
    instructions: float  # Of each warp.
    overlap: int = 1  # How many of a thread's instructions are independent.
    resident: int = RESIDENT_WARPS  # The warps that a processor has registers for.


class Cost(NamedTuple):
    alone: float  # With the gap to the next node.
    busy: float  # The part during which it fills the card.


def cost_of(work: Work) -> Cost:
    warps, share = work.blocks * work.warps, min(1, work.blocks / PROCESSORS)
    issue = warps * work.instructions / (4 * PROCESSORS * CYCLES)
    is_cached = work.footprint < CACHE_BYTES
    busy = max(0 if is_cached else work.footprint / MEMORY_BYTES, work.sectors / SECTORS, issue)
    waves = max(1, warps / (PROCESSORS * work.resident))
    waiting = waves * work.trips * (STAGE if is_cached else MEMORY_TRIP)
    # A thread's instructions depend on each other, and each takes about four cycles.
    return Cost(
        NODE + max(busy / share, waiting + 4 / work.overlap * work.instructions / CYCLES), busy
    )


def product_cost(batches: int, rows: int, terms: int, columns: int, size: int, out: int) -> Cost:
    """By cuBLAS, with operands of `size` bytes and results of `out`."""
    flops = 2 * batches * rows * terms * columns
    moved = batches * (terms * (rows + columns) * size + rows * columns * out)
    busy = max(flops / (HALF_FLOPS if size == 2 else 35e6), moved / MEMORY_BYTES)
    if size == 4 and batches == 1 and (rows, terms, columns) in EXACT_PRODUCTS:
        return Cost(EXACT_PRODUCTS[rows, terms, columns], busy)
    waiting = terms * UNSPLIT_TERM if batches > 1 and size == 4 else 0
    return Cost(4 + max(busy, waiting), busy)


def instructions_of(nodes: Sequence[Any]) -> int:
    return sum(_INSTRUCTIONS.get(node.kind, 1) for node in nodes)


def places(index: Any, at: Mapping[Any, Any]) -> Any:
    """The values of an `Index`, given those of its axes."""
    total = index.constant
    for atom, weight in index.terms.items():
        is_digit = hasattr(atom, "divisor")
        value = (
            places(atom.index, at) // atom.divisor % atom.extent if is_digit else at.get(atom, 0)
        )
        total = total + weight * value
    return total


def _offsets(node: Any, at: Mapping[Any, Any]) -> Any:
    """Of an integer expression. Indices from data are taken to be scattered."""
    if node.kind in ("const", "position"):
        return node.detail if node.kind == "const" else places(node.detail, at)
    operations = {"add": np.add, "mul": np.multiply, "div": np.floor_divide, "rem": np.mod}
    if node.kind in operations:
        return operations[node.kind](*[_offsets(arg, at) for arg in node.args])
    if node.kind == "load":
        return (places(node.detail[1], at) + 1) * 7919 % 65521
    return _offsets(node.args[-1], at)


def sectors_of(access: Any, size: int, at: Mapping[Any, Any], width: int = 1) -> float:
    """That a warp touches in one request, with `width` elements of `size` bytes in each thread."""
    index = access.detail[1]
    first = places(index, at) + sum(_offsets(arg, at) for arg in access.args)
    count = len(np.unique(np.add.outer(np.atleast_1d(first), np.arange(width)) * size // 32))
    low, high = index.bounds()
    return count / NEAR_SPEED if (high - low) * size < NEAR_BYTES and not access.args else count


def footprint_of(access: Any, size: int, axes: Sequence[Any], buffer_bytes: int) -> int:
    return min(buffer_bytes, size * math.prod(axis.extent for axis in axes))
