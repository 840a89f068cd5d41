"""An NVIDIA GPU, through CuPy."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from eagerflow._src.core.backend import Backend, DeviceArray, Program
from eagerflow._src.core.devices import Devices
from eagerflow._src.core.dispatch import spec_of
from eagerflow._src.core.errors import InvalidArgumentError, ResourceExhaustedError, locate
from eagerflow._src.core.op import Op, Spec

_MOST_UNCHECKED_STEPS = 16


@functools.cache
def _survey() -> tuple[int, str]:
    if importlib.util.find_spec("cupy") is None:
        return 0, 'GPUs need CuPy: pip install "eagerflow[gpu]".'
    try:
        count = int(importlib.import_module("cupy").cuda.runtime.getDeviceCount())
    except (ImportError, RuntimeError) as error:
        return 0, f"CuPy finds no GPU ({' '.join(str(error).split()):.150})."
    return count, f"CuPy finds {count}."


class Gpu(Backend):
    """One card. Compiled steps are queued on it without waiting to learn whether they failed."""

    dlpack_type = 2

    def __init__(self, name: str, card: int) -> None:
        self.name, self.card = name, card
        self.cupy: Any = importlib.import_module("cupy")
        self._lock = threading.RLock()
        with self.in_use():
            # The status of the first check to fail, which stops every later kernel; and how many
            # of the steps in `_unchecked` got to their end.
            self.status = self.cupy.zeros(2, np.int32)
        self._unchecked: list[tuple[Callable[[], Any], Sequence[DeviceArray]]] = []

    @staticmethod
    def survey() -> tuple[int, str]:
        return _survey()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            with self._lock, self.cupy.cuda.Device(self.card):
                yield
        except MemoryError as error:
            raise locate(ResourceExhaustedError(f"{self.name} is out of memory: {error}")) from None

    def holding(self, array: Any) -> DeviceArray:
        if type(array) is DeviceArray and array.backend is self:
            return array
        with self.in_use():
            return DeviceArray(self, self.cupy.asarray(np.asarray(array, order="C")))

    def to_host(self, array: DeviceArray) -> Any:
        with self.in_use():
            self.settle()
            return array.valid_data().get()

    def from_dlpack(self, producer: Any, copy: bool = False) -> DeviceArray:
        with self.in_use():
            data = self.cupy.from_dlpack(producer)
            return DeviceArray(self, data.copy() if copy else data)

    def run_op(self, op: Op, arrays: Sequence[Any], attrs: dict[str, Any]) -> Any:
        with self.in_use():
            self.settle()
            data = [self.holding(array).valid_data() for array in arrays]
            try:
                result = op.impl(self.cupy, *data, **attrs)
            except (AttributeError, NotImplementedError, TypeError):
                pass  # CuPy lacks a function, an option or a dtype that NumPy has.
            else:
                # CuPy widens bfloat16 in some functions, such as `where`.
                out = op.infer(*map(spec_of, data), **attrs)
                if isinstance(result, list):
                    return [*map(self._typed, result, out)]
                return self._typed(result, out)
        return Devices.host.run_op(op, arrays, attrs)

    def _typed(self, data: Any, spec: Spec) -> DeviceArray:
        return DeviceArray(self, self.cupy.asarray(data).astype(spec.dtype.numpy, copy=False))

    def compile(self, lowered: Any, cells: Mapping[Any, Any]) -> Program:
        from eagerflow._src.backends.cuda.program import CudaProgram  # Loaded on first use.

        return CudaProgram(lowered, cells, self)

    @property
    def is_settled(self) -> bool:
        return not self._unchecked

    def expect(self, repeat: Callable[[], Any], results: Sequence[DeviceArray]) -> None:
        """Note a queued step that may fail. `repeat` runs it on the host, to raise its error."""
        self._unchecked.append((repeat, results))
        if len(self._unchecked) >= _MOST_UNCHECKED_STEPS:
            self.settle()

    def take_status(self) -> tuple[int, int]:
        status, finished = self.status.get().tolist()
        self.status.fill(0)
        return status, finished

    def settle(self) -> None:
        """Wait for the queued steps. If one failed, raise its error; from it on, none ran."""
        if not self._unchecked:
            return
        with self.in_use():
            steps, self._unchecked = self._unchecked, []
            status, finished = self.take_status()
            try:
                if status:
                    steps[finished][0]()
                    raise locate(
                        InvalidArgumentError("a check failed in an earlier step on the GPU.")
                    )
            except Exception as error:
                for array in (array for _, results in steps[finished:] for array in results):
                    array.error = error
                raise
