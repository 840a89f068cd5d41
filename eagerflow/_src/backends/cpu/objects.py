"""Where native code finds the fields of Python's objects, and the proof that they are there."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np

from eagerflow._src.core.storage import COUNTS_HOLDERS, Cell
from eagerflow._src.core.tensor import EagerTensor

_HEAD = object.__basicsize__
COUNT, TYPE = 0, _HEAD - 8
# The start of NumPy's PyArrayObject, which its C API has kept fixed since version 1.7.
DATA, RANK, SHAPE, STRIDES, BASE, DTYPE, FLAGS = range(_HEAD, _HEAD + 8 * 7, 8)
C_CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x100, 0x400


def _at(instance: Any, offset: int, kind: Any = ctypes.c_size_t) -> int:
    return int(kind.from_address(id(instance) + offset).value)


def _offset_of_array(instance: Any) -> int:
    """Where in an object the pointer in its slot `array` is, or 0."""
    offsets = range(_HEAD, type(instance).__basicsize__, 8)
    return next((offset for offset in offsets if _at(instance, offset) == id(instance.array)), 0)


IN_CELL = _offset_of_array(Cell())
IN_TENSOR = _offset_of_array(EagerTensor(np.zeros(()), None))  # type: ignore[arg-type]


@functools.cache
def are_readable() -> bool:
    """Whether the fields above are where this Python and NumPy keep them."""
    base = np.zeros((4, 6), np.float32)
    view = base[1:, ::2]
    if 0 in (IN_CELL, IN_TENSOR) or np.ndarray.__basicsize__ < FLAGS + 4:
        return False
    words = [_at(view, offset) for offset in (TYPE, DATA, BASE, DTYPE)]
    numbers = [_at(view, offset, ctypes.c_int) for offset in (RANK, FLAGS)]
    if words != [id(np.ndarray), view.ctypes.data, id(base), id(view.dtype)]:
        return False
    rows = [(ctypes.c_int64 * 2).from_address(_at(view, offset)) for offset in (SHAPE, STRIDES)]
    return numbers == [2, view.flags.num] and [*map(tuple, rows)] == [view.shape, view.strides]


@functools.cache
def counts_are_readable() -> bool:
    """Whether native code can tell that a cell is all that holds its array."""
    cell = Cell(np.empty(1))
    count = ctypes.c_int.from_address(id(cell.array) + COUNT)
    alone, other = count.value, Cell(cell.array)
    return COUNTS_HOLDERS and (alone, count.value) == (1, 2) and other.array is cell.array
