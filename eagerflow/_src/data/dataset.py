"""`Dataset`, with the methods that select elements and call functions on them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Any, Self

from eagerflow._src.core import dtypes, nest
from eagerflow._src.core.convert import convert
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.data import buffering, grouping, mapping, merging, selecting
from eagerflow._src.data.base import BaseDataset, DatasetSpec
from eagerflow._src.data.batching import Batching
from eagerflow._src.data.draws import Part
from eagerflow._src.data.functions import Traced, scalar_of
from eagerflow._src.data.making import Making, order_for
from eagerflow._src.data.stages import scalar
from eagerflow._src.data.structure import Structure
from eagerflow._src.io.files import path_tensor
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import one_hot, ones_like
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.math.reductions import reduce_max, reduce_sum
from eagerflow._src.ops.math.safe_arithmetic import divide_no_nan
from eagerflow._src.ops.random.draws import uniform
from eagerflow._src.tracing.control_flow import Hooks

_Function = Callable[..., Any]
_PRIOR_COUNT = 10  # Of each class, so that the first estimates of their shares are not wild.
_AUTOTUNED_CYCLE = 8  # Not the number of cores: the order must be the same on every machine.


def _as_dataset(result: Any) -> Any:
    if not isinstance(result, BaseDataset):
        raise TypeError(f"the function must return a dataset, got {result!r:.80}")
    return result


def _as_key(result: Any) -> Any:
    return scalar_of(dtypes.int64, "a key or a window's size")(convert(result, None, dtypes.int64))


class Dataset(Making, Batching):
    """A sequence of elements, which are nested tensors of one structure.

    Functions given to its methods are traced once. A tuple element becomes their arguments.
    """

    def map(
        self,
        map_func: _Function,
        num_parallel_calls: TensorLike = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: str | None = None,
    ) -> Self:
        """`map_func` of each element, always in order. The last three options are hints."""
        traced = Traced(map_func, self._structure)
        if num_parallel_calls is None or traced.writes_variables:
            return self._make(traced.structure, mapping.Map, self, traced)
        calls = scalar(num_parallel_calls, "num_parallel_calls")
        return self._make(traced.structure, mapping.ParallelMap, self, traced, calls)

    def save(self, path: Any, compression: str | None = None, shard_func: Any = None) -> None:
        """Write the elements to a folder, in order. `shard_func` is a hint, and is ignored."""
        from eagerflow._src.data import storing  # It is built on this class.

        storing.save(self, path, compression)

    @staticmethod
    def load(
        path: Any, element_spec: Any = None, compression: str | None = None, reader_func: Any = None
    ) -> Any:
        """The elements that `save` wrote. `reader_func` gets a dataset of one shard."""
        from eagerflow._src.data import storing  # It is built on this class.

        whole = storing.load(path, element_spec, compression)
        return whole if reader_func is None else reader_func(Dataset.from_tensors(whole))

    def _predicate(self, predicate: _Function) -> Traced:
        return Traced(predicate, self._structure, scalar_of(dtypes.bool_, "the predicate"))

    def filter(self, predicate: _Function, name: str | None = None) -> Self:
        """The elements for which `predicate` is true."""
        return self._then(mapping.Filter, self._predicate(predicate))

    def take_while(self, predicate: _Function, name: str | None = None) -> Self:
        """The elements before the first for which `predicate` is false."""
        return self._then(mapping.TakeWhile, self._predicate(predicate))

    def rejection_resample(
        self,
        class_func: _Function,
        target_dist: TensorLike,
        initial_dist: TensorLike = None,
        seed: int | None = None,
        name: str | None = None,
    ) -> Self:
        """`(class, element)` pairs, dropped at random so that classes come in the target's shares.

        Without `initial_dist`, the present shares are counted on the way.
        """
        target = cast(target_dist, dtypes.float64)

        def with_chance(counts: Tensor, element: Any) -> Any:
            arguments = element if type(element) is tuple else (element,)
            kind = Hooks.convert(class_func)(*arguments)
            if initial_dist is None:
                counts += one_hot(kind, length_of(target, 0), dtype=target.dtype)
            ratios = divide_no_nan(target, counts)
            return counts, (gather(ratios, kind) / reduce_max(ratios), (kind, element))

        given = ones_like(target) * _PRIOR_COUNT if initial_dist is None else initial_dist
        rated = self.scan(cast(given, target.dtype), with_chance)
        kept = rated.filter(lambda chance, _: uniform((), dtype=chance.dtype, seed=seed) < chance)
        return kept.map(lambda _, pair: pair)

    def unique(self, name: str | None = None) -> Self:
        """Each integer or string element, the first time that it comes."""
        spec = self.element_spec
        if not isinstance(spec, TensorSpec) or spec.dtype.kind not in "iuO":
            raise TypeError(f"unique needs one integer or string tensor, got {spec!r}")
        return self._then(mapping.Unique)

    def flat_map(self, map_func: _Function, name: str | None = None) -> Self:
        """The elements of the dataset that `map_func` makes of each element."""
        return self.interleave(map_func, 1)

    def interleave(
        self,
        map_func: _Function,
        cycle_length: TensorLike = None,
        block_length: TensorLike = None,
        num_parallel_calls: TensorLike = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Self:
        """As `flat_map`, taking `block_length` elements from `cycle_length` datasets in turn.

        They default to 1 and 8. `num_parallel_calls` and `deterministic` are hints.
        """
        traced = Traced(map_func, self._structure, _as_dataset)
        cycle = mapping.AUTOTUNE if cycle_length is None else scalar(cycle_length, "cycle_length")
        if isinstance(cycle, int) and cycle == mapping.AUTOTUNE:
            cycle = _AUTOTUNED_CYCLE
        block = 1 if block_length is None else scalar(block_length, "block_length")
        return self._make(traced.result.trace_key, merging.Interleave, self, traced, cycle, block)

    def shuffle(
        self,
        buffer_size: TensorLike,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
    ) -> Self:
        """Random elements of a buffer, which is refilled in order.

        Parts cut from the result by `take`, `skip` and `shard` stay disjoint, or are refused.
        """
        capacity = scalar(buffer_size, "buffer_size")
        order = order_for(seed, reshuffle_each_iteration, self._known_size(), capacity)
        return self._then(selecting.Shuffle, capacity, order)

    def repeat(self, count: TensorLike = None, name: str | None = None) -> Self:
        """The elements `count` times; for None or -1, without end."""
        return self._then(selecting.Repeat, -1 if count is None else scalar(count, "count"))

    def _select(self, method: str, count: TensorLike, index: TensorLike = 0) -> Self:
        numbers = scalar(count, "the count"), scalar(index, "index")
        part = None if any(isinstance(n, Tensor) for n in numbers) else Part(method, *numbers)
        return self._then(selecting.selection, method, *numbers, origins=[self, part])

    def take(self, count: TensorLike, name: str | None = None) -> Self:
        """The first `count` elements; for -1, all."""
        return self._select("take", count)

    def skip(self, count: TensorLike, name: str | None = None) -> Self:
        """All but the first `count` elements; for -1, none."""
        return self._select("skip", count)

    def shard(self, num_shards: TensorLike, index: TensorLike, name: str | None = None) -> Self:
        """Every `num_shards`-th element, from number `index` on."""
        return self._select("shard", num_shards, index)

    def prefetch(self, buffer_size: TensorLike, name: str | None = None) -> Self:
        """The same elements, made on another thread up to `buffer_size` ahead of their use."""
        count = mapping.AUTOTUNE if buffer_size is None else scalar(buffer_size, "buffer_size")
        return self._then(buffering.Prefetch, count)

    def cache(self, filename: Any = "", name: str | None = None) -> Self:
        """The same elements, kept in memory or in a file once one pass has been completed."""
        prefix = scalar(path_tensor(filename), "filename", dtypes.string)
        return self._then(buffering.cached, prefix)

    def ignore_errors(self, log_warning: bool = False, name: str | None = None) -> Self:
        """The elements that do not fail."""
        report = logging.getLogger("eagerflow").warning if log_warning else None
        return self._then(selecting.IgnoreErrors, report)

    def group_by_window(
        self,
        key_func: _Function,
        reduce_func: _Function,
        window_size: TensorLike = None,
        window_size_func: _Function | None = None,
        name: str | None = None,
    ) -> Self:
        """The elements of `reduce_func(key, dataset)` for each group with one int64 key."""
        if (window_size is None) == (window_size_func is None):
            raise ValueError("group_by_window needs either window_size or window_size_func")
        key, inner = TensorSpec((), dtypes.int64), DatasetSpec(self.element_spec)
        key_of = Traced(key_func, self._structure, _as_key)
        size_of = Traced(window_size_func or (lambda _: window_size), Structure(key), _as_key)
        groups = self._make(Structure((key, inner)), grouping.GroupByKey, self, key_of, size_of)
        return groups.flat_map(reduce_func)

    def bucket_by_sequence_length(
        self,
        element_length_func: _Function,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Self:
        """Padded batches of elements whose lengths lie between the same two boundaries."""
        if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
            raise ValueError("bucket_batch_sizes needs one entry more than bucket_boundaries")
        boundaries = convert(list(bucket_boundaries), dtypes.int64)
        sizes = convert(list(bucket_batch_sizes), dtypes.int64)

        def bucket_of(*element: Any) -> Tensor:
            length = cast(Hooks.convert(element_length_func)(*element), dtypes.int64)
            return reduce_sum(cast(boundaries <= length, dtypes.int64))

        def batched(bucket: Tensor, group: Dataset) -> Dataset:
            size, shapes = gather(sizes, bucket), padded_shapes
            if no_padding:
                return group.batch(size, drop_remainder)
            if pad_to_bucket_boundary:
                longest = gather(boundaries, bucket) - 1
                filled = [
                    [longest if n is None else n for n in dims]
                    for dims in group._padded_dims(padded_shapes)
                ]
                shapes = nest.pack_sequence_as(group.element_spec, filled)
            return group.padded_batch(size, shapes, padding_values, drop_remainder)

        return self.group_by_window(bucket_of, batched, None, lambda key: gather(sizes, key))


Dataset.family = DatasetSpec.value_type = Dataset
