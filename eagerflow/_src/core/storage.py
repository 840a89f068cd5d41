"""Where variables keep their values.

A graph names a variable by its `Slot`. Whoever runs the graph supplies a `Cell` for each slot: the
slot's own, or a session's.
"""

from __future__ import annotations

import itertools
import math
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.backend import DeviceArray
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.entries import close_entries
from eagerflow._src.core.errors import (
    FailedPreconditionError,
    ResourceExhaustedError,
    ShapeError,
    locate,
)
from eagerflow._src.core.forking import Depth, hold_across_forks
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.tensor import Array, next_uid

ALIGNMENT = 64
_HUGE_PAGE = 2 << 20
# Arrays that are walked in step, such as a weight and its averages, should not share cache sets.
_staggers = itertools.cycle(range(0, 7 * 9 * ALIGNMENT, 9 * ALIGNMENT))

# Held by Python code from reading a cell to writing it back. Native code needs no lock: it only
# takes an array that nothing else refers to, and leaves None in the cell while it writes.
WRITE_LOCK = threading.RLock()
_POLLS_BEFORE_SUSPICION = 1000


class NativeWriter(Protocol):
    """Native code that changes cells' arrays in place."""

    cells: list[Cell]

    def is_running_here(self) -> bool:
        """Whether this thread is inside it, as a signal handler can be."""


native_writers: weakref.WeakSet[NativeWriter] = weakref.WeakSet()


def _stop_native_writers() -> None:
    """With `WRITE_LOCK` held, none can start again."""
    close_entries()
    for writer in list(native_writers):
        for cell in writer.cells:
            cell.get()


hold_across_forks(WRITE_LOCK, Depth.VARIABLES, then=_stop_native_writers)


class Block(np.ndarray[Any, Any]):
    """Memory behind one aligned array.

    NumPy points a view at the last plain ndarray in its chain of bases. With this class underneath,
    that is the aligned array, whose reference count therefore counts its views.
    """


def aligned_empty(dims: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An uninitialised array that starts on a cache line."""
    if dtype.hasobject:
        return np.empty(dims, dtype)
    size = math.prod(dims) * dtype.itemsize
    # NumPy asks for huge pages from 4 MB on, and only the aligned part of a block can get them.
    boundary = _HUGE_PAGE if size > _HUGE_PAGE // 2 else ALIGNMENT
    stagger = next(_staggers) if size > _HUGE_PAGE // 2 else 0
    block = Block(-(-(size + stagger) // boundary) * boundary + boundary, np.uint8)
    return np.ndarray(dims, dtype, block, -block.ctypes.data % boundary + stagger)


def aligned_copy(array: Array) -> Array:
    try:
        copy = aligned_empty(array.shape, array.dtype)
    except MemoryError:
        message = f"out of memory for {array.dtype} values of shape {shapes.show(array.shape)}."
        raise locate(ResourceExhaustedError(message)) from None
    copy[...] = array
    return copy


class _Unset:
    """The content of a cell that was never assigned."""


UNSET: Any = _Unset()


class Cell:
    """A variable's current array."""

    __slots__ = ("array",)  # Native code relies on this being the first field.

    def __init__(self, array: Array = UNSET) -> None:
        self.array = array

    def get(self) -> Array:
        """The array or `UNSET`, once no native call on another thread is writing it."""
        array = self.array
        return self._awaited() if array is None else array

    def _awaited(self) -> Array:
        polls = 0
        while (array := self.array) is None:
            time.sleep(2e-5)
            polls += 1
            if polls == _POLLS_BEFORE_SUSPICION and any(
                self in writer.cells and writer.is_running_here() for writer in list(native_writers)
            ):
                message = (
                    "a signal handler cannot use a variable that the loop it interrupted is "
                    "writing. Raise an exception in the handler, and use the variable after that."
                )
                raise locate(FailedPreconditionError(message))
        return array

    def replace(self, array: Array) -> None:
        """Hold another value, on the same device. Hold `WRITE_LOCK`."""
        old = self.array
        self.array = old.backend.holding(array) if type(old) is DeviceArray else array

    def exclusive(self) -> Array:
        """The array, made safe to change in place. Hold `WRITE_LOCK`."""
        array = self.get()
        is_view = type(array) is not np.ndarray or type(array.base) not in (type(None), Block)
        if is_view or is_shared(self, "array", holders=2) or not array.flags.carray:
            array = self.array = aligned_copy(array)
        return array


def _references(owner: Any, name: str) -> int:
    return sys.getrefcount(getattr(owner, name))


def _count_of_one() -> int | None:
    """What `_references` gives for one holder; None if it misses others, or they can race."""
    if not hasattr(sys, "getrefcount") or not getattr(sys, "_is_gil_enabled", lambda: True)():
        return None
    cell = Cell(np.empty(1))
    counts = [_references(cell, "array")]
    local = cell.array
    counts.append(_references(cell, "array"))
    view = local[:]
    counts.append(_references(cell, "array"))
    is_exact = view.base is local and counts == [counts[0] + n for n in range(3)]
    return counts[0] if is_exact else None


_COUNT_OF_ONE = _count_of_one()
COUNTS_HOLDERS = _COUNT_OF_ONE is not None  # If not, no array is ever changed in place.


def is_shared(owner: Any, name: str, holders: int = 1) -> bool:
    """Whether anything may hold this attribute's value besides these `holders`."""
    return _COUNT_OF_ONE is None or _references(owner, name) != _COUNT_OF_ONE + holders - 1


_COUNT_IN_A_LIST = max(map(sys.getrefcount, [Cell()])) if COUNTS_HOLDERS else None


def held_elsewhere(values: list[Any]) -> list[int]:
    """The places of those that anything but this list may hold."""
    if _COUNT_IN_A_LIST is None:
        return list(range(len(values)))
    if sum(map(sys.getrefcount, values)) == _COUNT_IN_A_LIST * len(values):
        return []
    return [n for n, count in enumerate(map(sys.getrefcount, values)) if count > _COUNT_IN_A_LIST]


class Slot:
    """The identity, type and own cell of a variable."""

    __slots__ = ("__weakref__", "cell", "dims", "dtype", "name", "restart", "uid")

    def __init__(self, name: str, dims: Dims, dtype: DType) -> None:
        self.name, self.dims, self.dtype = name, dims, dtype
        self.uid = next_uid()
        self.cell = Cell()
        # For state that needs no initialiser: makes the value that a new session starts from.
        self.restart: Callable[[], Array] | None = None

    def value_in(self, cell: Cell) -> Array:
        array = cell.get()
        if array is UNSET:
            raise FailedPreconditionError(
                f"variable {self.name} is uninitialised. Run global_variables_initializer() first."
            )
        return array

    def check_fits(self, dims: Dims) -> None:
        if not shapes.compatible(self.dims, dims):
            raise ShapeError(
                f"variable {self.name} has shape {shapes.show(self.dims)}, "
                f"but the value has {shapes.show(dims)}."
            )

    def __repr__(self) -> str:
        return f"<slot {self.name}>"
