"""One card's memory, modules and stream. Everything runs in order, on CUDA's default stream."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from eagerflow._src.backends.cuda import backend
from eagerflow._src.backends.cuda.backend import checked
from eagerflow._src.backends.cuda.modules import Modules
from eagerflow._src.core.backend import Backend, DeviceArray, on_host
from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.errors import ResourceExhaustedError, locate
from eagerflow._src.core.profiling import transferring

_FEWEST_STAGING_BYTES, _MOST_STAGING_BYTES = 4 << 20, 128 << 20
_STAGED_PIECE, _STAGING_THREADS = 2 << 20, 4


class Card:
    """Apart from `in_use` and `enter`, its methods need the card to be in use."""

    def __init__(self, owner: Backend) -> None:
        self.owner, self.number = owner, owner.card
        self.cupy, self.driver = backend.library("cupy"), backend.library("cuda.bindings.driver")
        self._cuda, self._runtime = self.cupy.cuda, self.cupy.cuda.runtime
        self.stream = self.driver.CUstream(0)
        # Held while launching, since the scratch memory, the status and parameters are shared.
        self.lock = threading.RLock()
        self.routines: dict[Any, Any] = {}  # The `Prepared` form of each that a library has taken.
        self.retired: list[Any] = []  # What dead steps left, which queued work may still use.
        self._scratch: DeviceArray | None = None
        self._scratch_size = 0
        self._peak = 0  # Of CuPy's pool, as of the last time that it shrank or was looked at.
        with self.in_use():
            device = self._cuda.Device(self.number)
            self.capability = int(device.compute_capability)
            self.processors = int(device.attributes["MultiProcessorCount"])
            self.functions = Modules(self.driver, self.capability).functions
            self._staging = _Staging(self)
            self._word = self.pinned(4).view(np.uint32)
            self.status = self.holding(np.zeros(1, np.int32))  # Of the first check to fail.

    def enter(self) -> Any:
        """Make it this thread's card. Give the result to `leave`, unless it is None."""
        device = self._runtime.getDevice()
        self._runtime.setDevice(self.number)  # This also gives a new thread the card's context.
        if (stream := self._cuda.get_current_stream()).ptr:
            self._cuda.Stream.null.use()
        return (device, stream) if stream.ptr or device != self.number else None

    def leave(self, before: Any) -> None:
        before[1].use()
        self._runtime.setDevice(before[0])

    @contextmanager
    def in_use(self) -> Iterator[None]:
        before = self.enter()
        try:
            yield
        except MemoryError as error:
            raise self._exhausted(error) from None
        finally:
            if before:
                self.leave(before)

    def _exhausted(self, error: MemoryError) -> Exception:
        return locate(ResourceExhaustedError(f"{self.owner.name} is out of memory: {error}"))

    def empty(self, shape: tuple[int, ...], dtype: Any) -> DeviceArray:
        try:
            memory = self._cuda.alloc(math.prod(shape) * dtype.itemsize)
        except MemoryError as error:
            if self._scratch is None:
                raise self._exhausted(error) from None
            self._scratch, self._scratch_size = None, 0
            return self.empty(shape, dtype)
        return DeviceArray(self.owner, memory, shape, dtype, memory.ptr, True)

    def scratch(self, size: int) -> DeviceArray:
        """Memory that all steps share, as none leaves anything in it. Hold it while launching."""
        if (scratch := self._scratch) is None or self._scratch_size < size:
            scratch = self._scratch = None
            if size > _MOST_STAGING_BYTES:  # Smaller blocks would stay in CuPy's pool, unused.
                self.memory_bytes()
                self.cupy.get_default_memory_pool().free_all_blocks()
            scratch = self.empty((max(size, 1),), np.dtype(np.uint8))
            self._scratch, self._scratch_size = scratch, size
        return scratch

    def memory_bytes(self) -> tuple[int, int]:
        """The pool keeps what is freed, so its size is a peak that no allocation has to count."""
        pool = self.cupy.get_default_memory_pool()
        self._peak = max(self._peak, int(pool.total_bytes()))
        return int(pool.used_bytes()), self._peak

    def reset_peak_memory(self) -> None:
        self.cupy.get_default_memory_pool().free_all_blocks()
        self._peak = 0

    def pinned(self, size: int) -> Any:
        """Bytes of the host's memory, which kernels can use at the same address."""
        return backend.library("cupyx").zeros_pinned(size, np.uint8)

    def holding(self, array: Any) -> DeviceArray:
        if type(array) is DeviceArray and array.backend is self.owner:
            return array
        values = np.asarray(on_host(array))
        result = self.empty(values.shape, OF_NUMPY[values.dtype].numpy)
        self.upload(result.address, values.astype(result.dtype, copy=False))
        return result

    def upload(self, address: int, array: Any) -> None:
        """The array may change as soon as this returns."""
        with transferring("host", self.owner.name, array):
            self._staging.upload(address, np.ravel(array).view(np.uint8))

    def copy(self, target: int, source: int, size: int) -> None:
        if size:
            checked(self.driver.cuMemcpyAsync(target, source, size, self.stream))

    def duplicate(self, array: DeviceArray) -> DeviceArray:
        result = self.empty(array.shape, array.dtype)
        self.copy(result.address, array.address, array.nbytes)
        return result

    def wait(self) -> None:
        checked(self.driver.cuStreamSynchronize(self.stream))

    def is_idle(self) -> bool:
        outcome = self.driver.cuStreamQuery(self.stream)
        if outcome[0] == self.driver.CUresult.CUDA_ERROR_NOT_READY:
            return False
        checked(outcome)
        return True

    def read_word(self, address: int) -> int:
        self.copy(self._word.ctypes.data, address, 4)
        self.wait()
        return int(self._word[0])

    def clear_status(self) -> None:
        self.upload(self.status.address, np.zeros(1, np.int32))


class _Staging:
    """Pinned memory on the way to the card. Several threads fill it for a large array."""

    def __init__(self, card: Card) -> None:
        self._card, self._lock = card, threading.Lock()
        self._sent = card.cupy.cuda.Event(disable_timing=True)
        self._threads = ThreadPoolExecutor(_STAGING_THREADS, "eagerflow staging")
        self._room, self._address, self._used = np.empty(0, np.uint8), 0, 0

    def upload(self, address: int, data: Any) -> None:
        with self._lock:
            for start in range(0, len(data), _MOST_STAGING_BYTES):
                self._send(address + start, data[start : start + _MOST_STAGING_BYTES])

    def _send(self, address: int, data: Any) -> None:
        size = len(data)
        if self._used + size > len(self._room):
            self._sent.synchronize()
            if size > len(self._room):
                self._room = self._card.pinned(max(size, _FEWEST_STAGING_BYTES))
                self._address = self._room.ctypes.data
            self._used = 0
        place, self._used = self._used, self._used + -(-size // 16) * 16

        def stage(start: int) -> int:
            piece = data[start : start + _STAGED_PIECE]
            self._room[place + start : place + start + len(piece)] = piece
            return start

        each = self._threads.map if size > _STAGED_PIECE else map
        try:
            for start in each(stage, range(0, size, _STAGED_PIECE)):
                count = min(_STAGED_PIECE, size - start)
                self._card.copy(address + start, self._address + place + start, count)
        finally:
            self._sent.record()
