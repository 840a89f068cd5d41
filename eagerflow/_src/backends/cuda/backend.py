"""An NVIDIA GPU as a device. All but the search for one is loaded on first use."""

from __future__ import annotations

import ctypes
import functools
import importlib
import importlib.util
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from eagerflow._src.core.backend import Backend, DeviceArray, Program
from eagerflow._src.core.context import set_defaults
from eagerflow._src.core.errors import InternalError
from eagerflow._src.core.op import Op, Rule, Spec

_OLDEST = 75  # The oldest architecture that CUDA 13 compiles for.


def library(name: str) -> Any:
    """CuPy, or one of NVIDIA's bindings."""
    return importlib.import_module(name)


def checked(outcome: tuple[Any, ...]) -> Any:
    """What a call of the driver or of NVRTC gives besides its status."""
    if outcome[0]:
        raise InternalError(f"CUDA reports {outcome[0].name}.")
    return outcome[1] if len(outcome) == 2 else outcome[1:]


def may_have_a_card() -> bool:
    """Whether CuPy and a driver are installed. Neither is started, so forks still work."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return importlib.util.find_spec("cupy") is not None


@functools.cache
def _survey() -> tuple[int, str]:
    try:
        cuda = library("cupy").cuda
        count = int(cuda.runtime.getDeviceCount())
        oldest = min(
            (int(cuda.Device(n).compute_capability) for n in range(count)), default=_OLDEST
        )
        library("cuda.bindings.nvrtc").nvrtcVersion()
    except ModuleNotFoundError:
        return 0, 'GPUs need CuPy: pip install "eagerflow[gpu]".'
    except (ImportError, OSError, RuntimeError) as error:
        return 0, f"CuPy finds no GPU ({' '.join(str(error).split()):.150})."
    if oldest < _OLDEST:
        return 0, f"A card is sm_{oldest}, before sm_{_OLDEST}: hide it with CUDA_VISIBLE_DEVICES."
    return count, f"CuPy finds {count}."


class Gpu(Backend):
    """One card. Work is queued on it, and the host waits only for checks and for values."""

    dlpack_type = 2
    recomputes = compiles_each_op = True

    def __init__(self, name: str, card: int) -> None:
        from eagerflow._src.backends.cuda.card import Card
        from eagerflow._src.backends.cuda.eager import EagerOps
        from eagerflow._src.backends.cuda.libraries.trials import Trials

        super().__init__(name, card)
        self.hardware = Card(self)
        self.trials = Trials(self.hardware)
        self._ops = EagerOps(self.hardware, self.trials.target)
        self.run_recurring = self._ops.run_if_known  # type: ignore[method-assign]
        if hasattr(os, "register_at_fork"):  # CUDA does not work in a forked child.
            os.register_at_fork(after_in_child=lambda: set_defaults(device=""))

    @staticmethod
    def survey() -> tuple[int, str]:
        return _survey()

    def holding(self, array: Any) -> DeviceArray:
        if type(array) is DeviceArray and array.backend is self:
            return array
        with self.hardware.in_use():
            return self.hardware.holding(array)

    def library_array(self, array: DeviceArray) -> Any:
        return self.hardware.cupy.ndarray(array.shape, array.dtype, array.memory)

    def to_host(self, array: DeviceArray) -> Any:
        with self.hardware.in_use():
            return array.data.get()

    def memory_bytes(self) -> tuple[int, int]:
        with self.hardware.in_use():
            return self.hardware.memory_bytes()

    def reset_peak_memory(self) -> None:
        with self.hardware.lock, self.hardware.in_use():
            self.hardware.reset_peak_memory()

    def from_dlpack(self, producer: Any, copy: bool = False) -> DeviceArray:
        with self.hardware.in_use():
            data = self.hardware.cupy.from_dlpack(producer)
            return self._ops.adopted(data.copy() if copy else data)

    def run_op(self, op: Op, arrays: Sequence[Any], attrs: dict[str, Any]) -> Any:
        return self._ops.run(op, arrays, attrs)

    def place_of(self, op: Op, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> str:
        from eagerflow._src.backends.cuda.libraries.cupy_ops import routine_for

        is_here = op.is_view or routine_for(op, [*inputs, *outputs]) is not None
        return f"by CuPy on {self.name}" if is_here else "on the host"

    def rules(self, may_speculate: bool) -> Mapping[Any, Rule]:
        from eagerflow._src.backends.cuda.rules import rules_for

        return rules_for(self.trials.target(), may_speculate)

    def compile(self, lowered: Any, cells: Mapping[Any, Any]) -> Program:
        from eagerflow._src.backends.cuda.program import CudaProgram

        return CudaProgram(self.hardware, lowered, cells, self.trials.target())

    def listing(self, lowered: Any, source: bool) -> Iterator[str]:
        from eagerflow._src.backends.cuda.listing import listed

        return listed(lowered, self.trials.target(), self.name, source)
