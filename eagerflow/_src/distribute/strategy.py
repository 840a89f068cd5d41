"""`Strategy` and its replica context, as they are with one worker."""

from __future__ import annotations

import enum
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from eagerflow._src.core import nest
from eagerflow._src.core.context import state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.devices import canonical_name
from eagerflow._src.core.devices import device as on_device
from eagerflow._src.core.errors import UnimplementedError, locate
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.variable import CREATION_LISTENERS, Variable, unwrapped
from eagerflow._src.distribute.datasets import InputContext
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.gathering import IndexedSlices
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.math.reductions import reduce_sum
from eagerflow._src.tracing.control_flow import Hooks


class ReduceOp(enum.Enum):
    """How the replicas' values are combined."""

    SUM = "SUM"
    MEAN = "MEAN"


def _is_mean(reduce_op: ReduceOp | str) -> bool:
    return ReduceOp(reduce_op.upper() if isinstance(reduce_op, str) else reduce_op) is ReduceOp.MEAN


class ValueContext(NamedTuple):
    """Tells a function which replica it makes a value for."""

    replica_id_in_sync_group: int = 0
    num_replicas_in_sync: int = 1


class ReplicaContext:
    """What a function that `Strategy.run` calls can ask of the other replicas."""

    def __init__(self, strategy: Strategy) -> None:
        self.strategy = strategy
        self.num_replicas_in_sync = strategy.num_replicas_in_sync
        self.replica_id_in_sync_group = strategy.worker_number

    def all_reduce(self, reduce_op: ReduceOp | str, value: Any, options: Any = None) -> Any:
        """The sum or mean of a structure of tensors over the replicas. `options` is a hint."""
        return self.strategy.reduce(reduce_op, value, None)

    def all_gather(self, value: Any, axis: int, options: Any = None) -> Any:
        """The replicas' tensors joined along `axis`. `options` is a hint."""
        return self.strategy.gather(value, axis)


class StrategyExtended:
    """What `Strategy.extended` tells libraries."""

    def variable_created_in_scope(self, v: Any) -> bool:
        """Whether the variable was made inside this strategy's scope."""
        return _OWNERS.get(unwrapped(v).slot, _DEFAULT.extended) is self


class Strategy:
    """A way to spread training. Each process is one replica, so values are plain tensors."""

    num_replicas_in_sync = 1
    worker_number = 0

    def __init__(self, device: str = "") -> None:
        self._device = device and canonical_name(device)
        self._context = ReplicaContext(self)
        self.extended = StrategyExtended()

    @property
    def is_chief(self) -> bool:
        """Whether this is the first worker, which writes checkpoints and summaries."""
        return self.worker_number == 0

    def shares(self, variable: Any) -> bool:
        """Whether every replica has this variable, as they do those made in the scope."""
        return True

    def _sum(self, values: Sequence[Any]) -> Sequence[Any]:
        return values

    def _join(self, value: Tensor, axis: int) -> Tensor:
        return value

    def _call(self, step: Callable[[], Any]) -> Any:
        return step()

    @contextmanager
    def _entered(self, context: ReplicaContext | None) -> Iterator[Strategy]:
        if _current.strategy not in (None, self):
            raise RuntimeError("a strategy cannot be used inside the scope of another")
        before = _current.strategy, _current.context
        _current.strategy, _current.context = self, context
        try:
            with on_device(self._device) if self._device else nullcontext():
                yield self
        finally:
            _current.strategy, _current.context = before

    def scope(self) -> Any:
        """A block in which to make the model and optimizer, so that all replicas share them."""
        return self._entered(_current.context)

    def run(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        options: Any = None,
    ) -> Any:
        """Call `fn` as this process's replica, and give its result. `options` is a hint."""
        if not isinstance(args, list | tuple):
            raise ValueError(f"args must be a list or a tuple, got {type(args).__name__}")
        if _current.context is not None:
            raise RuntimeError("Strategy.run cannot be called inside Strategy.run")
        is_traced = state.graph is not None and state.graph.is_function
        step = Hooks.convert(fn) if is_traced else fn
        with self._entered(self._context):
            return self._call(lambda: step(*args, **kwargs or {}))

    def reduce(self, reduce_op: ReduceOp | str, value: Any, axis: int | None) -> Any:
        """The sum or mean over the replicas, and along `axis` too unless that is None."""
        is_mean, leaves = _is_mean(reduce_op), nest.flatten(value)
        counts: Sequence[Any] = [self.num_replicas_in_sync] * len(leaves)
        leaves = [x if x is None or isinstance(x, IndexedSlices) else convert(x) for x in leaves]
        if axis is None:
            totals = self._sum(leaves)
        else:
            lengths = [length_of(convert(leaf), axis) for leaf in leaves] if is_mean else []
            sums = self._sum([*[reduce_sum(leaf, axis) for leaf in leaves], *lengths])
            totals, counts = sums[: len(leaves)], sums[len(leaves) :]
        return nest.pack_sequence_as(
            value, list(map(_divided, totals, counts) if is_mean else totals)
        )

    def gather(self, value: Any, axis: int) -> Any:
        """The replicas' tensors joined along `axis`, whose length may differ between them."""
        return nest.map_structure(lambda leaf: self._join(convert(leaf), int(axis)), value)

    def experimental_local_results(self, value: Any) -> tuple[Any, ...]:
        """The values of this process's replicas, of which there is one."""
        return (value,)

    unwrap = experimental_local_results

    def experimental_distribute_values_from_function(
        self, value_fn: Callable[[ValueContext], Any]
    ) -> Any:
        """What `value_fn` gives for this replica."""
        return value_fn(ValueContext(self.worker_number, self.num_replicas_in_sync))

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        """This replica's rows of each batch of the dataset. `options` is a hint."""
        return dataset

    def distribute_datasets_from_function(
        self, dataset_fn: Callable[[InputContext], Any], options: Any = None
    ) -> Any:
        """The batches that `dataset_fn` makes for this replica. `options` is a hint."""
        count = self.num_replicas_in_sync
        return dataset_fn(InputContext(count, self.worker_number, count))


def _divided(total: Any, count: Any) -> Any:
    if isinstance(total, IndexedSlices):
        return total.with_values(_divided(convert(total.values), count))
    return None if total is None else total / cast(count, total.dtype)


class OneDeviceStrategy(Strategy):
    """Runs everything on one device."""

    def __init__(self, device: str) -> None:
        super().__init__(device)


class MirroredStrategy(Strategy):
    """One replica on one device. `cross_device_ops` is a hint, and is ignored."""

    def __init__(self, devices: Sequence[str] | None = None, cross_device_ops: Any = None) -> None:
        if devices is not None and len(devices) > 1:
            advice = "Use MultiWorkerMirroredStrategy, and start a process for each with mpiexec."
            raise locate(UnimplementedError(f"a process trains on one device. {advice}"))
        super().__init__(devices[0] if devices else "")


class TPUStrategy(Strategy):
    """Cannot be made: there are no TPUs. Libraries such as Sonnet subclass it when they load."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        raise locate(UnimplementedError("eagerflow does not run on TPUs."))


class _DefaultStrategy(Strategy):
    """The strategy of code outside any scope, which it leaves as it is."""

    def _entered(self, context: ReplicaContext | None) -> Any:
        return nullcontext(self)


class _Current(threading.local):
    strategy: Strategy | None = None
    context: ReplicaContext | None = None


_current = _Current()
_DEFAULT = _DefaultStrategy()
_OWNERS = weakref.WeakKeyDictionary[Slot, StrategyExtended]()


def _note_owner(variable: Variable) -> None:
    if _current.strategy is not None:
        _OWNERS[variable.slot] = _current.strategy.extended


CREATION_LISTENERS.append(_note_owner)


def get_strategy() -> Strategy:
    """The strategy whose scope this is, or a default one with one replica."""
    return _current.strategy or _DEFAULT


def has_strategy() -> bool:
    """Whether this is inside a strategy's scope or `run`."""
    return _current.strategy is not None


def get_replica_context() -> ReplicaContext | None:
    """This replica's context; None inside a scope but outside `run`."""
    return _current.context if has_strategy() else _DEFAULT._context


def in_cross_replica_context() -> bool:
    """Whether this is inside a scope but outside `run`."""
    return get_replica_context() is None


def experimental_set_strategy(strategy: Strategy | None) -> None:
    """Be in the strategy's scope from now on, or with None in no scope."""
    _current.strategy = strategy
