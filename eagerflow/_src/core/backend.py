"""What a device must provide to run ops and compiled steps, and the arrays that live on one."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import numpy as np

from eagerflow._src.core.entries import Entry
from eagerflow._src.core.op import Op, Rule, Spec
from eagerflow._src.core.profiling import transferring


class KernelRun(NamedTuple):
    """One measured run of a kernel. Times are in nanoseconds of `time.perf_counter_ns`."""

    node: int  # The number in `Body.all_nodes` of the node that it mostly works for, or -1.
    summary: str
    start: float
    duration: float
    products: int  # Its multiply-adds, if it is a contraction.


class Program(Protocol):
    """A step that has been compiled for one set of shapes and variables."""

    @property
    def size(self) -> int:
        """Roughly the bytes that it holds."""

    def run(self, arrays: Sequence[Any], entry: Entry) -> Any:
        """A tuple of new arrays; or a failed check's status, or None, with no variable changed.

        It may open `entry` for later calls.
        """


class SizedProgram(Program, Protocol):
    """One for a `Lowered` with symbols, whose values it takes as `sizes`."""

    def admits(self, sizes: tuple[int, ...]) -> bool:
        """Whether they meet the conditions of the symbols."""

    def run_sized(
        self, arrays: Sequence[Any], sizes: tuple[int, ...], runs: list[KernelRun] | None = None
    ) -> Any:
        """As `Program.run`. Given `runs`, it times its kernels and adds them."""

    def run_if_ready(self, arrays: Sequence[Any], sizes: tuple[int, ...]) -> Any:
        """As an `Entry.call`."""


class Backend(Protocol):
    """One device. A class inherits the defaults, and is added by `devices.register_backend`."""

    name: str  # Such as "/device:GPU:0".
    card: int  # Its number among those of its kind, hidden ones included.
    dlpack_type: int | None = None
    reads_views: bool = False  # Whether its programs take the strided arguments, `Lowered.views`.
    # Whether memory is so much slower than arithmetic that cheap fields are better computed again.
    recomputes: bool = False
    # Whether even a single op is compiled, so that interpreting a step first would save nothing.
    compiles_each_op: bool = False
    takes_extents: bool = False  # Whether it can compile a `SizedProgram`.
    times_kernels: bool = False  # Whether all its programs have `run_sized`, to time them by.

    def __init__(self, name: str, card: int) -> None:
        self.name, self.card = name, card

    @staticmethod
    def survey() -> tuple[int, str]:
        """How many there are, and a sentence on why there are no more."""

    def holding(self, array: Any) -> Any:
        """The array on this device, for a variable to keep."""

    def library_array(self, array: DeviceArray) -> Any:
        """It as an array of the library that holds this device's memory."""
        return array.memory

    def to_host(self, array: DeviceArray) -> Any:
        """A NumPy array with its value."""
        return np.asarray(array.data)

    def from_dlpack(self, producer: Any, copy: bool = False) -> DeviceArray:
        """Another library's array, which is on this device."""
        array = np.from_dlpack(producer, copy=copy or None)
        return DeviceArray(self, array, array.shape, array.dtype)

    def run_op(self, op: Op, arrays: Sequence[Any], attrs: dict[str, Any]) -> Any:
        """What `op.impl` gives. The shapes have been checked, and the arrays may be anywhere."""

    def run_recurring(self, op: Op, arrays: list[Any], attrs: dict[str, Any]) -> Any:
        """An eager op's one result if there is a quicker way than `run_op` by now, else None."""
        return None

    def place_of(self, op: Op, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> str:
        """Where `run_op` runs an op that has no native form, such as "on the host"."""
        return "on the host"

    def rules(self, may_speculate: bool) -> Mapping[Any, Rule]:
        """By op, what to try before its `lower`. A rule declines by giving None.

        A rule may answer with a `loops.control.Call` of a library. The keys may include the two
        patterns of `compiler/attention.py`. A speculative rule is right only for some data: once
        one fails a check with `fields.SPECULATION_FAILED`, the step is compiled without any.
        """
        return MappingProxyType({})

    def compile(self, lowered: Any, cells: Mapping[Any, Any]) -> Program:
        """The program for a `compiler.lowering.Lowered`, with the cell of each slot."""

    def code_identity(self) -> str | None:
        """What its code depends on besides the step. With one, its programs have `to_bytes`."""
        return None

    def restore(self, archive: bytes, cells: Mapping[Any, Any]) -> Program:
        """The program that gave these bytes, for cells in the same order."""
        raise ValueError(f"{self.name} keeps no programs")

    def listing(self, lowered: Any, source: bool) -> Iterator[str]:
        """Lines for `explain`, unless it `times_kernels`: a heading, and then what is launched."""
        yield f"{len(lowered.steps)} steps on {self.name}"

    def peak_products(self) -> float:
        """The most multiply-adds that it can do in a nanosecond."""
        return math.nan

    def memory_bytes(self) -> tuple[int, int]:
        """Those in use, and the most that it has held since `reset_peak_memory`."""
        raise ValueError(f"{self.name} does not count its memory")

    def reset_peak_memory(self) -> None:
        raise ValueError(f"{self.name} does not count its memory")


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """A value in a device's memory. Code that treats it as a NumPy array gets a host copy."""

    __slots__ = (
        "__weakref__",
        "address",
        "backend",
        "base",
        "dtype",
        "host_copy",
        "is_sole_owner",
        "memory",
        "mirror",
        "shape",
    )

    def __init__(
        self,
        backend: Backend,
        memory: Any,
        shape: tuple[int, ...],
        dtype: Any,
        address: int = 0,
        is_sole_owner: bool = False,
    ) -> None:
        self.backend, self.memory, self.address = backend, memory, address
        self.shape, self.dtype = shape, dtype
        # Whether all who see its memory hold this object, so that counting references finds them.
        self.is_sole_owner = is_sole_owner
        self.base: DeviceArray | None = None  # The array whose memory it shares.
        self.host_copy: Any = None
        self.mirror: Any = None  # A quicker way to that copy, which may give None.

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape) if self.shape else 1)
    nbytes = property(lambda self: math.prod(self.shape) * self.dtype.itemsize)
    data = property(lambda self: self.backend.library_array(self))

    def host(self) -> Any:
        if (value := self.host_copy) is None:
            with transferring(self.backend.name, "host", self):
                if self.mirror is None or (value := self.mirror()) is None:
                    value = self.backend.to_host(self)
            self.host_copy = value
        return value

    def item(self) -> Any:
        return self.host().item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.host(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(on_host, inputs), **options)

    def __dlpack__(self, **options: Any) -> Any:
        self.is_sole_owner = False
        if self.base is not None:
            self.base.is_sole_owner = False
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.data.__dlpack_device__()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.host(), name)

    def __getitem__(self, index: Any) -> Any:
        return self.host()[index]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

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
