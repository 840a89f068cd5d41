"""NVIDIA GPUs through CuPy: arrays that live on one, and the choice of where an op runs."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from eagerflow._src.core.context import state
from eagerflow._src.core.errors import InvalidArgumentError, ResourceExhaustedError, locate
from eagerflow._src.core.settings import forget_native_code, settings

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


def count_gpus() -> int:
    """0 without CuPy or without a driver."""
    return _survey()[0]


def visible_cards() -> Sequence[int]:
    """The cards that ops may use, in the order of their device names."""
    return range(count_gpus()) if settings.visible_cards is None else settings.visible_cards


def explain_count() -> str:
    """A sentence on why there are no more GPUs."""
    is_limited = len(visible_cards()) < count_gpus()
    return "set_visible_devices has hidden some." if is_limited else _survey()[1]


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """A value in a GPU's memory. Code that treats it as a NumPy array gets a copy on the host."""

    __slots__ = ("_host", "data", "error", "gpu")

    def __init__(self, gpu: Gpu, data: Any) -> None:
        self.gpu, self.data = gpu, data
        self.error: Exception | None = None  # Of the step that should have made it.
        self._host: Any = None

    shape = property(lambda self: self.data.shape)
    dtype = property(lambda self: self.data.dtype)
    ndim = property(lambda self: self.data.ndim)
    size = property(lambda self: self.data.size)
    nbytes = property(lambda self: self.data.nbytes)

    def valid_data(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.data

    def host(self) -> Any:
        if self._host is None:
            with self.gpu.in_use():
                self.gpu.settle()
                self._host = self.valid_data().get()
        return self._host

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.host(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(on_host, inputs), **options)

    def __dlpack__(self, **options: Any) -> Any:
        self.gpu.settle()
        return self.valid_data().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.data.__dlpack_device__()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.host(), name)

    def __getitem__(self, index: Any) -> Any:
        return self.host()[index]

    def __len__(self) -> int:
        return len(self.data)

    def __bool__(self) -> bool:
        return bool(self.host())

    def __index__(self) -> int:
        return int(self.host().__index__())

    def __reduce__(self) -> Any:
        return self.host().__reduce__()

    def __repr__(self) -> str:
        return repr(self.host())


def on_host(array: Any) -> Any:
    return array.host() if type(array) is DeviceArray else array


class Gpu:
    """One card. Compiled steps are queued on it without waiting to learn whether they failed."""

    def __init__(self, number: int) -> None:
        self.number, self.card = number, visible_cards()[number]
        self.name = f"/device:GPU:{number}"
        self.cupy: Any = importlib.import_module("cupy")
        self._lock = threading.RLock()
        with self.in_use():
            # The status of the first check to fail, which stops every later kernel; and how many
            # of the steps in `_unchecked` got to their end.
            self.status = self.cupy.zeros(2, np.int32)
        self._unchecked: list[tuple[Callable[[], Any], Sequence[DeviceArray]]] = []

    @contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            with self._lock, self.cupy.cuda.Device(self.card):
                yield
        except MemoryError as error:
            raise locate(ResourceExhaustedError(f"{self.name} is out of memory: {error}")) from None

    def holding(self, array: Any) -> DeviceArray:
        """The array on this GPU."""
        if type(array) is DeviceArray and array.gpu is self:
            return array
        with self.in_use():
            return DeviceArray(self, self.cupy.asarray(np.asarray(array, order="C")))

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


@functools.cache
def gpu_number(number: int) -> Gpu:
    settings.uses_gpu = True
    forget_native_code()  # Those short cuts would keep running on the CPU.
    return Gpu(number)


def gpu_named(device: str) -> Gpu | None:
    """The GPU for a name in the form "/device:GPU:0", if there is such a one."""
    _, kind, number = device.split(":")[-3:] if device else ("", "", "")
    return gpu_number(int(number)) if kind == "GPU" and int(number) < len(visible_cards()) else None


def placement(arrays: Iterable[Any], device: str = "") -> Gpu | None:
    """Work goes to the device that was asked for, and else to a GPU that holds an operand."""
    if device := device or state.device:
        return gpu_named(device)
    return next((array.gpu for array in arrays if type(array) is DeviceArray), None)


def from_dlpack(producer: Any) -> DeviceArray:
    """Another library's CUDA array, without a copy."""
    if (card := producer.__dlpack_device__()[1]) not in visible_cards():
        raise locate(InvalidArgumentError(f"the array is on GPU {card}. {explain_count()}"))
    gpu = gpu_number(visible_cards().index(card))
    with gpu.in_use():
        return DeviceArray(gpu, gpu.cupy.from_dlpack(producer))
