"""Gives each worker its part of the input, and every worker the same number of steps."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, NoReturn, Self

from eagerflow._src.core import dtypes, nest
from eagerflow._src.core.context import state
from eagerflow._src.core.errors import UnimplementedError, locate
from eagerflow._src.core.replicas import Workers
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.data.dataset import Dataset
from eagerflow._src.data.iterator import Iterator
from eagerflow._src.data.options import AutoShardPolicy
from eagerflow._src.distribute.collectives import all_sum
from eagerflow._src.distribute.job import this_job
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import zeros
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.math.arithmetic import minimum
from eagerflow._src.ops.sparse.layout import slice as sparse_slice
from eagerflow._src.ops.sparse.tensor import SparseTensor


class InputContext(NamedTuple):
    """Tells a function which worker it makes a dataset for."""

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        """An equal share of the batch."""
        size, rest = divmod(global_batch_size, self.num_replicas_in_sync)
        if rest:
            raise ValueError(
                f"a batch of {global_batch_size} does not divide between "
                f"{self.num_replicas_in_sync} replicas"
            )
        return size


def _rows(batch: Any, start: Any, stop: Any) -> Any:
    if not isinstance(batch, SparseTensor):
        return batch[start:stop]
    rest = batch.dense_shape[1:]
    start, size = (cast([n], dtypes.int64) for n in (start, stop - start))
    return sparse_slice(batch, concat([start, rest * 0], 0), concat([size, rest], 0))


def own_rows(batch: Any) -> Any:
    """This worker's rows of a tensor or an array. The last workers get fewer, or none."""
    return _share_of(batch, Workers.number)


def _share_of(batch: Any, number: int) -> Any:
    if batch is None:
        return None
    if isinstance(batch, SparseTensor):
        length: Any = batch.dense_shape[0]
    elif isinstance(batch, Tensor):
        length = length_of(batch, 0)
    else:
        length = batch.nrows() if hasattr(batch, "nrows") else len(batch)
    share = (length + Workers.count - 1) // Workers.count
    least: Any = min if isinstance(length, int) else minimum
    return _rows(batch, *[least(share * (number + n), length) for n in (0, 1)])


def _require_batches(dataset: Any) -> None:
    if not isinstance(dataset, Dataset):
        raise TypeError(f"expected a Dataset, got {type(dataset).__name__}")
    for spec in nest.flatten(dataset.element_spec):
        if spec is not None and spec.shape.rank == 0:
            raise ValueError(f"the elements {spec!r} have no rows to share; batch the dataset")


def _mapped(dataset: Dataset, function: Any) -> Dataset:
    """`function` gets an element as one argument, even if it is a tuple."""
    is_tuple = type(dataset.element_spec) is tuple
    return dataset.map(lambda *parts: function(parts if is_tuple else parts[0]))


class DistributedDataset(Dataset):
    """One worker's batches. All workers have equally many."""

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        own = object.__new__(cls)
        own._become(dataset)
        return own


class _SharedDataset(DistributedDataset):
    """Every worker reads it in the first worker's order."""

    def follow_first_worker(self) -> None:
        stages = self.lineage.draws
        if not stages or state.graph is not None:
            return
        own = [(stage.fixed_key, [s.cell.get() for s in stage.streams]) for stage in stages]
        first = this_job().from_first(own, f"is starting a dataset of {len(stages)} random stages")
        for stage, (fixed_key, keys) in zip(stages, first, strict=True):
            stage.fixed_key = fixed_key
            for stream, key in zip(stage.streams, keys, strict=True):
                stream.cell.array = key.copy()

    def __iter__(self) -> Iterator:
        self.follow_first_worker()
        return super().__iter__()


def _in_shares(dataset: Dataset) -> Dataset:
    """Each batch, cut into as many as there are workers."""
    is_tuple = type(dataset.element_spec) is tuple

    def shares(*parts: Any) -> Dataset:
        cuts = [functools.partial(_share_of, number=number) for number in range(Workers.count)]
        batches = [nest.map_structure(cut, parts if is_tuple else parts[0]) for cut in cuts]
        return functools.reduce(Dataset.concatenate, map(Dataset.from_tensors, batches))

    return dataset.flat_map(shares)


def split_batches(dataset: Dataset) -> Dataset:
    """This worker's rows of each batch of a dataset that every worker has."""
    _require_batches(dataset)
    policy = getattr(dataset.options().experimental_distribute, "auto_shard_policy", None)
    if policy == AutoShardPolicy.OFF:  # Each worker has its own, and takes a share a step.
        return padded_to_longest(_in_shares(dataset))
    shared = _SharedDataset.of(_mapped(dataset, lambda batch: nest.map_structure(own_rows, batch)))
    shared.follow_first_worker()
    return shared


class _OwnIterator(Iterator):
    def _checkpoint_values(self) -> NoReturn:
        reason = "a checkpoint holds only the first worker's place in its dataset"
        raise locate(UnimplementedError(f"{reason}. Save the epoch instead of this iterator."))


class _OwnDataset(DistributedDataset):
    """Each worker reads other elements."""

    def __iter__(self) -> Iterator:
        (handle,) = super().__iter__().components()
        return _OwnIterator.around(handle, self._structure)  # type: ignore[no-any-return]


def _empty_batch(dataset: Dataset) -> Dataset:
    def blank(spec: Any) -> Any:
        return spec and zeros([0, *[size or 0 for size in (spec.dims or ())[1:]]], spec.dtype)

    if dataset._structure.is_dense:
        return Dataset.from_tensors(nest.map_structure(blank, dataset.element_spec))
    return _mapped(dataset.take(1), lambda e: nest.map_structure(lambda x: _rows(x, 0, 0), e))


def padded_to_longest(dataset: Dataset) -> Dataset:
    """This worker's own batches, and then empty ones until no worker has any left."""
    _require_batches(dataset)
    real = _mapped(dataset, lambda element: (1, element))
    padding = _mapped(_empty_batch(dataset), lambda element: (0, element)).repeat()
    batches = real.concatenate(padding).take_while(
        lambda is_real, _: all_sum([is_real], "counts of batches")[0] > 0
    )
    return _OwnDataset.of(batches.map(lambda _, element: element))
