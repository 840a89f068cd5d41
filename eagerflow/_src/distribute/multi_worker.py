"""`MultiWorkerMirroredStrategy`: one replica in each process that `mpiexec` starts."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from eagerflow._src.core.context import state
from eagerflow._src.core.cores import available_cores
from eagerflow._src.core.devices import take_own_default_device
from eagerflow._src.core.errors import UnimplementedError, locate
from eagerflow._src.core.replicas import Workers, running
from eagerflow._src.core.settings import settings
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.variable import CREATION_LISTENERS, Variable
from eagerflow._src.distribute import datasets
from eagerflow._src.distribute.collectives import all_gather, summed
from eagerflow._src.distribute.job import this_job
from eagerflow._src.distribute.strategy import ReplicaContext, Strategy, get_strategy
from eagerflow._src.distribute.variables import Mirrors


class CommunicationImplementation(enum.Enum):
    """A hint, which is ignored: GPUs use NCCL, and processors use MPI."""

    AUTO = "AUTO"
    RING = "RING"
    NCCL = "NCCL"


class CommunicationOptions(NamedTuple):
    """`bytes_per_pack` and `implementation` are hints, and are ignored."""

    bytes_per_pack: int = 0
    timeout_seconds: float | None = None
    implementation: CommunicationImplementation = CommunicationImplementation.AUTO


class ClusterResolver(NamedTuple):
    """This worker's place in the job."""

    task_id: int
    task_type: str = "worker"


@functools.cache
def _join_job() -> Mirrors:
    """Tell the lower layers of the other workers, and share out this machine."""
    job, mirrors = this_job(), Mirrors()

    def mirror(variable: Variable) -> None:
        if get_strategy().num_replicas_in_sync > 1:
            mirrors.add(variable)

    CREATION_LISTENERS.append(mirror)
    Workers.count, Workers.number = job.count, job.number
    Workers.sum_gradients, Workers.wait_for_write = mirrors.sum_gradients, job.wait_for_write
    settings.threads = settings.threads or max(1, available_cores() // job.machine.size)
    take_own_default_device(job.machine.rank)
    return mirrors


class MultiWorkerMirroredStrategy(Strategy):
    """Synchronous training on the processes that `mpiexec` starts, or on this one alone.

    Make it at the start of the program, before anything is traced.
    """

    def __init__(
        self,
        cluster_resolver: Any = None,
        communication_options: CommunicationOptions | None = None,
    ) -> None:
        if cluster_resolver is not None:
            raise locate(UnimplementedError("mpiexec decides the cluster; pass no resolver."))
        if communication_options is not None and communication_options.timeout_seconds:
            raise locate(UnimplementedError("timeout_seconds is not supported."))
        job = this_job()
        self.num_replicas_in_sync, self.worker_number = job.count, job.number
        self.cluster_resolver = ClusterResolver(job.number)
        self._mirrors = _join_job() if job.count > 1 else None
        super().__init__()

    def _entered(self, context: ReplicaContext | None) -> Any:
        if state.graph is not None and not state.graph.is_function:
            raise locate(UnimplementedError("a session's graph cannot train on several workers."))
        return super()._entered(context)

    def shares(self, variable: Any) -> bool:
        return self._mirrors is None or variable in self._mirrors

    def _sum(self, values: Sequence[Any]) -> Sequence[Any]:
        return summed(values) if self._mirrors else values

    def _join(self, value: Tensor, axis: int) -> Tensor:
        return all_gather(value, axis) if self._mirrors else value

    def _call(self, step: Callable[[], Any]) -> Any:
        if self._mirrors is None:
            return step()
        self._mirrors.note_values()
        running.replica = self._context
        try:
            result = step()
        finally:
            running.replica = None
        self._mirrors.combine_changes()
        return result

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        """This worker's rows of each batch. Every worker passes the same dataset."""
        return datasets.split_batches(dataset) if self._mirrors else dataset

    def distribute_datasets_from_function(
        self, dataset_fn: Callable[[datasets.InputContext], Any], options: Any = None
    ) -> Any:
        """The batches that `dataset_fn` makes, then empty ones until every worker's have ended."""
        dataset = super().distribute_datasets_from_function(dataset_fn)
        return datasets.padded_to_longest(dataset) if self._mirrors else dataset
