"""The processes that `mpiexec` started, and the exchange of arrays between them.

Each exchange begins with the workers checking that they all mean the same one. So a worker that
has ended, or that does something else, causes an error instead of a hang or a wrong sum.
"""

from __future__ import annotations

import atexit
import functools
import hashlib
import importlib
import os
import sys
import time
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core.caching import cached_property
from eagerflow._src.core.errors import AbortedError, locate
from eagerflow._src.core.tensor import Array

_ENDED, _WRITING = "has ended", "is saving"
_SPIN_SECONDS, _NAP_SECONDS = 0.02, 0.001


@functools.lru_cache(maxsize=256)
def _fingerprint(activity: str) -> Array:
    """Two numbers whose maxima over the workers are their own only if all activities agree."""
    digest = int.from_bytes(hashlib.blake2b(activity.encode(), digest_size=7).digest())
    return np.array([digest, -digest], np.int64)


class Job:
    """This process's link to the others. Without `mpiexec` it is the only worker."""

    def __init__(self) -> None:
        try:
            self._mpi: Any = importlib.import_module("mpi4py.MPI")
        except ImportError as error:
            raise ImportError('several workers need MPI: pip install "eagerflow[mpi]"') from error
        self._world = self._mpi.COMM_WORLD.Dup()  # The user's own messages stay apart.
        self.count: int = self._world.size
        self.number: int = self._world.rank
        self.machine = self._world.Split_type(self._mpi.COMM_TYPE_SHARED)
        if self.count > 1:
            # Once it has freed a block this large, glibc keeps each step's gradient buffers
            # instead of returning them to the system and faulting them in again.
            np.empty(31 << 20, np.uint8)
            sys.excepthook = self._abort
            atexit.register(self.meet, _ENDED)

    def _abort(self, kind: Any, error: BaseException, trace: Any) -> None:
        report = "".join(traceback.format_exception(error))
        sys.stdout.flush()
        print(f"Worker {self.number} failed, which ends the job.\n{report}", file=sys.stderr)
        sys.stderr.flush()
        time.sleep(0.2)  # An abort drops the output that `mpiexec` has not passed on yet.
        self._world.Abort(1)
        os._exit(1)  # MPICH's abort may return before the process is stopped.

    def _all_agree(self, activity: str) -> bool:
        own, largest = _fingerprint(activity), np.empty(2, np.int64)
        request = self._world.Iallreduce(own, largest, self._mpi.MAX)
        patience = time.perf_counter() + _SPIN_SECONDS
        while not request.Test():
            if time.perf_counter() > patience:
                time.sleep(_NAP_SECONDS)
        return bool(largest[0] == -largest[1])

    def meet(self, activity: str) -> None:
        """Wait for every worker to reach this activity, and raise if one is at another."""
        while not self._all_agree(activity):
            everyone = self._world.allgather(activity)
            if everyone[0] == _WRITING:  # The first worker may save alone.
                if activity == _WRITING:
                    return
            elif activity != _ENDED:
                other = next(n for n, theirs in enumerate(everyone) if theirs != activity)
                raise locate(
                    AbortedError(
                        f"worker {self.number} {activity:.200}, but worker {other} "
                        f"{everyone[other]:.200}. All workers must take the same steps."
                    )
                )

    def wait_for_write(self) -> None:
        self.meet(_WRITING)

    def sum(self, arrays: Sequence[Array], what: str) -> list[Array]:
        """Each array added up over the workers."""
        self.meet(f"is summing {what} {_described(arrays)}")
        totals = [np.empty(array.shape, array.dtype) for array in arrays]
        for array, total in zip(arrays, totals, strict=True):
            self._world.Allreduce(np.ascontiguousarray(array), total)
        return totals

    def sum_on_gpus(self, cupy: Any, arrays: Sequence[Any], what: str) -> list[Any] | None:
        """As `sum`, for CuPy's arrays; None if the host has to do it."""
        self.meet(f"is summing {what} on a GPU {_described(arrays)}")
        if self._nccl is None:
            return None
        totals = [cupy.empty(array.shape, array.dtype) for array in arrays]
        for array, total in zip(arrays, totals, strict=True):
            self._nccl.all_reduce(cupy.ascontiguousarray(array), total, op="sum")
        return totals

    @cached_property
    def _nccl(self) -> Any:
        """None unless every worker has NCCL, and a card of its own."""
        card = importlib.import_module("cupy").cuda.Device().pci_bus_id
        own = importlib.import_module("cupy.cuda.nccl").available and (
            self._mpi.Get_processor_name(),
            card,
        )
        places = self._objects.allgather(own)
        if not all(places) or len(set(places)) < self.count or self.count == 1:
            return None
        backends = importlib.import_module("cupyx.distributed")
        return backends.init_process_group(self.count, self.number, use_mpi=True)

    def from_first(self, value: Any, activity: str) -> Any:
        """The first worker's `value`."""
        self.meet(activity)
        return self._objects.bcast(value)

    def from_each(self, value: Any, activity: str) -> list[Any]:
        """Every worker's `value`, in order."""
        self.meet(activity)
        return list(self._objects.allgather(value))

    @cached_property
    def _objects(self) -> Any:
        """The same workers, with pickling that neither copies arrays nor limits their size."""
        return importlib.import_module("mpi4py.util.pkl5").Intracomm(self._world)


def _described(arrays: Sequence[Array]) -> str:
    return _types_text(tuple([(array.dtype, array.shape) for array in arrays]))


@functools.lru_cache(maxsize=256)
def _types_text(types: tuple[Any, ...]) -> str:
    return f"({', '.join(f'{dtype.name}{list(shape)}' for dtype, shape in types)})"


this_job = functools.cache(Job)
