"""The ops that combine tensors across workers. They run between a step's native segments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply_multiple, spec_of
from eagerflow._src.core.op import Effect, Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.tensor import Array, Tensor
from eagerflow._src.distribute.job import this_job
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.creation import zeros
from eagerflow._src.ops.arrays.gathering import IndexedSlices
from eagerflow._src.ops.arrays.joining import CONCAT, concat, replaced, split
from eagerflow._src.ops.arrays.repeating import take
from eagerflow._src.ops.arrays.shaping import reshape

# From this many elements on, another message costs less than copying a tensor into a bucket.
_OWN_MESSAGE = 1 << 16


def _all_sum(xp: Any, *arrays: Array, what: str) -> list[Array] | None:
    job = this_job()
    return job.sum(arrays, what) if xp is np else job.sum_on_gpus(xp, arrays, what)


def _all_sum_gradient(g: list[Tensor | None], out_shape: Any, out_dtype: Any, what: str) -> Any:
    parts = zip(g, out_shape, out_dtype, strict=True)
    return all_sum([zeros(s, d) if part is None else convert(part) for part, s, d in parts], what)


ALL_SUM = Op(
    "CollectiveReduceV2",
    impl=_all_sum,
    infer=lambda *inputs, what: [Spec(x.dims, require_dtype(dtypes.NUMBERS, x)) for x in inputs],
    gradient=_all_sum_gradient,
    effect=Effect.HOST,
    takes_device_arrays=True,
    node_name="all_reduce",
    attributes={"what": Kind.TEXT},
)


def all_sum(tensors: Sequence[Tensor], what: str = "values") -> list[Tensor]:
    """Each tensor added up over the workers, in one exchange. Small ones share a message."""
    buckets: dict[Any, list[int]] = {}
    for position, tensor in enumerate(tensors):
        size = shapes.element_count(tensor.dims)
        is_small = size is not None and size < _OWN_MESSAGE
        buckets.setdefault(tensor.dtype.name if is_small else position, []).append(position)
    groups = [[tensors[position] for position in bucket] for bucket in buckets.values()]
    totals = apply_multiple(ALL_SUM, *map(_packed, groups), what=what) if groups else []
    results = list(tensors)
    for bucket, group, total in zip(buckets.values(), groups, totals, strict=True):
        for position, result in zip(bucket, _unpacked(total, group), strict=True):
            results[position] = result
    return results


def _packed(group: Sequence[Tensor]) -> Tensor:
    bucket = group[0] if len(group) == 1 else concat([reshape(t, [-1]) for t in group], 0)
    return cast(bucket, dtypes.float32) if bucket.dtype in dtypes.HALVES else bucket


def _unpacked(bucket: Tensor, group: Sequence[Any]) -> list[Tensor]:
    bucket = cast(bucket, group[0].dtype)
    if len(group) == 1:
        return [bucket]
    parts = split(bucket, [math.prod(tensor.dims) for tensor in group])
    return [reshape(part, tensor.dims) for part, tensor in zip(parts, group, strict=True)]


def _all_gather(xp: Any, x: Array, *, axis: int) -> list[Array]:
    job = this_job()
    parts = job.from_each(x, f"is gathering values along axis {axis}")
    CONCAT.infer(*map(spec_of, parts), axis=axis)
    start = sum(part.shape[axis] for part in parts[: job.number])
    return [np.concatenate(parts, axis), np.array(start, np.int32)]


def _infer_gather(x: Typed, *, axis: int) -> list[Spec]:
    dims = x.dims
    if dims is not None:
        dims = replaced(dims, shapes.positive_axis(axis, len(dims)), None)
    return [Spec(dims, x.dtype), Spec((), dtypes.int32)]


# Gives the joined tensor, and where this worker's part starts in it.
ALL_GATHER = Op(
    "CollectiveGatherV2",
    impl=_all_gather,
    infer=_infer_gather,
    gradient=lambda g, out, x_shape, axis: [
        take(all_sum([convert(g[0])])[0], out[1] + counting(x_shape[axis]), axis)
    ],
    effect=Effect.HOST,
    node_name="all_gather",
    attributes={"axis": Kind.INTS},
)


def all_gather(x: Tensor, axis: int) -> Tensor:
    """The workers' tensors, joined along an axis whose length may differ between them."""
    return apply_multiple(ALL_GATHER, x, axis=axis)[0]


def summed(values: Sequence[Any], what: str = "values") -> list[Any]:
    """As `all_sum`. None stays, and `IndexedSlices` get the rows of every worker."""

    def is_dense(value: Any) -> bool:
        return value is not None and not isinstance(value, IndexedSlices)

    def all_rows(slices: IndexedSlices) -> IndexedSlices:
        rows, indices = (all_gather(convert(part), 0) for part in (slices.values, slices.indices))
        return IndexedSlices(rows, indices, slices.dense_shape)

    totals = iter(all_sum([convert(value) for value in values if is_dense(value)], what))
    return [next(totals) if is_dense(value) else value and all_rows(value) for value in values]
