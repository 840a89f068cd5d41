"""Reuses the memory of large results, and of copies of large NumPy operands.

`malloc` gives large blocks back to the system as soon as they are freed, so an eager step would
take a page fault for every page of every result.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from eagerflow._src.core.storage import ALIGNMENT, Block
from eagerflow._src.core.tensor import Array

MOST_BYTES = 64 << 20  # In use and idle together.
_SMALLEST, _LARGEST = 128 << 10, MOST_BYTES // 4


class _Loan(weakref.ref[Array]):
    """Joins a list of idle loans once its array, and so every view of that, has died."""

    __slots__ = ("memory",)

    memory: tuple[Block, int]  # With the offset of its first whole cache line.


class _Pool:
    """Each step that matters is one operation on a list or dictionary, so it needs no lock."""

    def __init__(self) -> None:
        self.size = 0
        self.loans: dict[int, _Loan] = {}  # The latest for each block.
        self.idle: dict[int, list[_Loan]] = defaultdict(list)  # By capacity.

    def lend(self, dims: tuple[int, ...], dtype: np.dtype[Any], capacity: int) -> Array:
        idle = self.idle[capacity]
        try:
            memory = idle.pop().memory  # The last one freed is the likeliest to be in cache.
        except IndexError:
            memory = self._new_memory(capacity)
        array = np.ndarray(dims, dtype, *memory)
        # A callback written in Python could swallow a KeyboardInterrupt.
        loan = self.loans[id(memory[0])] = _Loan(array, idle.append)
        loan.memory = memory
        return array

    def _new_memory(self, capacity: int) -> tuple[Block, int]:
        if self.size + capacity > MOST_BYTES:  # Start afresh. Blocks in use die with their arrays.
            self.size, self.loans = 0, {}
            for idle in list(self.idle.values()):
                idle.clear()
        self.size += capacity
        block = Block(capacity + ALIGNMENT, np.uint8)
        return block, -block.ctypes.data % ALIGNMENT


_pool = _Pool()


@functools.lru_cache(maxsize=256)
def allocator(
    dims: tuple[int, ...], dtype: np.dtype[Any], recycles: bool = True
) -> Callable[[], Array]:
    """A function that gives uninitialised arrays."""
    size = math.prod(dims) * dtype.itemsize
    if not (recycles and _SMALLEST <= size <= _LARGEST):
        return functools.partial(np.empty, dims, dtype)
    step = 1 << (size.bit_length() - 3)  # Four capacities an octave, which similar sizes share.
    return functools.partial(_pool.lend, dims, dtype, -(-size // step) * step)


def recycled_copy(array: Array) -> Array:
    """A dense copy."""
    if array.nbytes < _SMALLEST:
        return array.copy()
    copy = allocator(array.shape, array.dtype)()
    copy[...] = array
    return copy
