"""What a device must provide to run ops and compiled steps, and the arrays that live on one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Protocol

import numpy as np

from eagerflow._src.core.entries import Entry
from eagerflow._src.core.op import Op, Rule


class Program(Protocol):
    """A step that has been compiled for one set of shapes and variables."""

    size: int  # Roughly the bytes that it holds.

    def run(self, arrays: Sequence[Any], entry: Entry, rerun: Callable[[], Any]) -> Any:
        """A tuple of new arrays; or a failed check's status, or None, with no variable changed.

        It may open `entry` for later calls. If it learns of a failure only after it has returned,
        `rerun` raises the error.
        """


class Backend(Protocol):
    """One device. A class inherits the defaults, and is added by `devices.register_backend`."""

    name: str  # Such as "/device:GPU:0".
    card: int  # Its number among those of its kind, hidden ones included.
    dlpack_type: int | None = None
    reads_views: bool = False  # Whether its programs take the strided arguments, `Lowered.views`.

    def __init__(self, name: str, card: int) -> None:
        self.name, self.card = name, card

    @staticmethod
    def survey() -> tuple[int, str]:
        """How many there are, and a sentence on why there are no more."""

    def holding(self, array: Any) -> Any:
        """The array on this device, for a variable to keep."""

    def to_host(self, array: DeviceArray) -> Any:
        """A NumPy array with its value."""
        return np.asarray(array.valid_data())

    def from_dlpack(self, producer: Any, copy: bool = False) -> DeviceArray:
        """Another library's array, which is on this device."""
        return DeviceArray(self, np.from_dlpack(producer, copy=copy or None))

    def settle(self) -> None:
        """Wait for queued work, and raise its error if any failed."""
        return

    def run_op(self, op: Op, arrays: Sequence[Any], attrs: dict[str, Any]) -> Any:
        """What `op.impl` gives. The shapes have been checked, and the arrays may be anywhere."""

    def run_recurring(self, op: Op, arrays: list[Any], attrs: dict[str, Any]) -> Any:
        """An eager op's one result if there is a quicker way than `run_op` by now, else None."""
        return None

    def rules(self, may_speculate: bool) -> Mapping[Any, Rule]:
        """By op, what to try before its `lower`. A rule declines by giving None.

        A rule may answer with a `loops.control.Call` of a library. The keys may include the two
        patterns of `compiler/attention.py`. A speculative rule is right only for some data: once
        one fails a check with `fields.SPECULATION_FAILED`, the step is compiled without any.
        """
        return MappingProxyType({})

    def compile(self, lowered: Any, cells: Mapping[Any, Any]) -> Program:
        """The program for a `compiler.lowering.Lowered`, with the cell of each slot."""

    def profile(self, lowered: Any, operands: Sequence[Any], source: bool) -> Iterator[str] | None:
        """Lines for `explain` that time the kernels on these arguments and variables."""
        return None


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """A value in a device's memory. Code that treats it as a NumPy array gets a host copy."""

    __slots__ = ("__weakref__", "_host", "backend", "data", "error")

    def __init__(self, backend: Backend, data: Any) -> None:
        self.backend, self.data = backend, data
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
            self._host = self.backend.to_host(self)
        return self._host

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.host(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(on_host, inputs), **options)

    def __dlpack__(self, **options: Any) -> Any:
        self.backend.settle()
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
