"""Combining the rows that share a segment number."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_attribute, convert, integer_tensor
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import NUMBERS, OF_NUMPY, REALS, DType
from eagerflow._src.core.errors import InvalidArgumentError, ShapeError
from eagerflow._src.core.op import UNKNOWN, Kind, Op, Rule, Spec, Typed, require_dtype
from eagerflow._src.core.overrides import overridable
from eagerflow._src.core.shapes import show
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops.extents import surely_less
from eagerflow._src.loops.fields import Field, Indices
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.conversion import cast, identity
from eagerflow._src.ops.arrays.creation import ones_like, zeros
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.scattered_sums import Scattering
from eagerflow._src.ops.arrays.shaping import (
    ensure_shape,
    requested_dims,
    reshape,
    shape,
    single_axis,
)
from eagerflow._src.ops.batch_rules import all_batched, sizes_of
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.arithmetic import conj, divide, maximum, quotient_dtype, sqrt, summable
from eagerflow._src.ops.math.logic import equal, keep_where, select
from eagerflow._src.ops.math.reductions import integer_mean, reduce_max, reduce_sum, shared_among
from eagerflow._src.ops.math.sorting import is_non_decreasing

_UFUNCS = {"add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}
_LONGEST_NARROW_SUM = 256


def _start(combine: str, dtype: DType) -> Any:
    """What an empty segment holds."""
    if combine in ("add", "mul"):
        return int(combine == "mul")
    return dtype.min if combine == "max" else dtype.max


def _working_type(dtype: Any, combine: str | None, rows: int) -> Any:
    if dtype.kind in "iu":
        return dtype
    is_long_sum = combine == "add" and not surely_less(rows, _LONGEST_NARROW_SUM + 1)
    return np.promote_types(dtype, np.float64 if is_long_sum else np.float32)


def _infer(data: Typed, ids: Typed, *, combine: str, count: Any) -> Spec:
    dtype = require_dtype(NUMBERS if combine in ("add", "mul") else REALS, data)
    first = requested_dims((None if count is UNKNOWN else count,)) or ()
    if data.dims is None or ids.dims is None:
        return Spec(None, dtype)
    if not shapes.compatible(ids.dims, data.dims[: len(ids.dims)]):
        raise ShapeError(
            f"the data's shape {show(data.dims)} must start with the ids', {show(ids.dims)}."
        )
    return Spec(first + data.dims[len(ids.dims) :], dtype)


def _combine(xp: Any, data: Array, ids: Array, *, combine: str, count: int) -> Array:
    if ids.size and ids.max() >= count:
        raise InvalidArgumentError(
            f"segment id {ids.max()} is not less than num_segments, {count}."
        )
    row_shape, wide = data.shape[ids.ndim :], _working_type(data.dtype, combine, ids.size)
    width = math.prod(row_shape)
    # Dropped rows go to a spare segment. NumPy's `at` is only quick on vectors of one dtype.
    result = xp.full((count + 1) * width, _start(combine, OF_NUMPY[data.dtype]), wide)
    places = xp.where(ids < 0, count, ids).reshape(-1, 1) * width + xp.arange(width)
    getattr(xp, _UFUNCS[combine]).at(result, places.ravel(), data.astype(wide, copy=False).ravel())
    return result[: count * width].reshape(count, *row_shape).astype(data.dtype, copy=False)


def _widely(scattering: Scattering) -> Field:
    x, updates = scattering.x, scattering.updates
    wide = _working_type(x.dtype, scattering.combine, scattering.repeats)
    result = scattering.into(fields.stored_as(x, wide), lambda at: updates[at].astype(wide))
    return fields.stored_as(result, x.dtype)


def _lower(
    out: Any, data: Field, ids: Field, *, combine: str, count: int, method: Rule = _widely
) -> Any:
    start = _start(combine, out.dtype)
    segment = fields.index_table(
        fields.pointwise(lambda i: ex.maximum(i, 0), ids, dtype=ids.dtype), count
    )
    kept = fields.tabulate(
        data.shape, lambda at: ex.select(ids[at[: ids.rank]] < 0, start, data[at]), data.dtype
    )

    def target(at: Indices) -> Indices:
        return segment(at[: ids.rank]), *at[ids.rank :]

    empty = fields.full(out.dims, data.dtype, start)
    return method(Scattering(empty, data.shape, target, kept, combine, 1, ids.size))


def _spread(segments: Tensor, ids: Tensor) -> Tensor:
    """For each id, its segment's row; zeros for a negative id."""
    zero_row = reduce_sum(segments[:0], 0, keepdims=True)
    return gather(concat([zero_row, segments], 0), maximum(ids + 1, 0))


def _gradient(g: Tensor, data: Tensor, ids: Tensor, combine: str, count: Any) -> Tensor:
    def over_segment(values: Tensor, how: str) -> Tensor:
        return _spread(_unsorted(how, values, ids, count), ids)

    if combine != "mul":  # Ties share the gradient equally.
        is_chosen = equal(data, over_segment(data, combine))
        ties = maximum(over_segment(cast(is_chosen, dtypes.int32), "add"), 1)
        return keep_where(is_chosen, shared_among(_spread(g, ids), ties))
    is_zero = equal(data, 0)
    flags, factors, nulls = (
        cast(is_zero, dtypes.int32),
        select(is_zero, 1, data),
        keep_where(is_zero, data),
    )
    other_zeros = over_segment(flags, "add") - flags
    # One other zero makes the slope 0, but is kept as a factor for the second derivative's sake.
    lone_zero = keep_where(equal(other_zeros, 1), over_segment(nulls, "add") - nulls)
    others = over_segment(factors, "mul") / factors * select(equal(other_zeros, 0), 1, lone_zero)
    return _spread(g, ids) * conj(others)


def _batch(
    op: Op,
    inputs: Sequence[Tensor],
    batched: Sequence[bool],
    size: Any,
    *,
    combine: str,
    count: Any,
) -> Tensor:
    """Each element of the batch gets a run of segments of its own."""
    data, ids = all_batched(inputs, batched, size)
    rank, each = len(ids.shape), cast(count, dtypes.int64)
    total = cast(size, dtypes.int64)
    offsets = reshape(creation.range(total) * each, [size] + [1] * (rank - 1))
    is_valid = require(ids < each, "a segment id is not less than num_segments, {}.", each)
    moved = select(is_valid & (ids >= 0), ids + offsets, -1)
    joined = apply(op, data, moved, combine=combine, count=as_attribute(total * each))
    return reshape(joined, [size, count, *sizes_of(data)[rank:]])


def _segment_op(name: str, gradient: Rule) -> Op:
    return Op(
        name,
        impl=_combine,
        infer=_infer,
        gradient=(gradient, None),
        lower=_lower,
        batch=_batch,
        attributes={"combine": Kind.TEXT, "count": Kind.INTS},
    )


# The sum is an op of its own because its gradient does not keep the data.
SEGMENT_SUM = _segment_op("UnsortedSegmentSum", lambda g, ids: _spread(g, ids))
SEGMENTS = _segment_op("UnsortedSegmentReduce", _gradient)


def _unsorted(
    combine: str, data: TensorLike, segment_ids: TensorLike, count: Any, name: str | None = None
) -> Tensor:
    op, ids = (
        SEGMENT_SUM if combine == "add" else SEGMENTS,
        cast(integer_tensor(segment_ids), dtypes.int64),
    )
    return apply(op, convert(data), ids, combine=combine, count=single_axis(count), name=name)


def _row_counts(total: Tensor, segment_ids: TensorLike, count: Any) -> Tensor:
    """How many rows each segment has, in a shape that broadcasts against `total`."""
    counts = _unsorted(
        "add", ones_like(integer_tensor(segment_ids), dtypes.int32), segment_ids, count
    )
    return reshape(counts, concat([shape(counts), ones_like(shape(total)[1:])], 0))


def _averaged(
    data: TensorLike, segment_ids: TensorLike, count: Any, weigh: Rule, name: str | None
) -> Tensor:
    tensor = convert(data)
    total = _unsorted("add", summable(tensor), segment_ids, count)
    rows = cast(maximum(_row_counts(total, segment_ids, count), 1), total.dtype)
    return cast(divide(total, weigh(rows), name), quotient_dtype(tensor.dtype))


def _sorted_count(segment_ids: TensorLike) -> Tensor:
    ids = cast(ensure_shape(integer_tensor(segment_ids), [None]), dtypes.int64)
    steps = concat([zeros([1], ids.dtype), ids], 0)
    is_sorted = require(
        is_non_decreasing(steps), "segment ids must be sorted and not negative: {}.", ids
    )
    return keep_where(is_sorted, maximum(reduce_max(ids), -1) + 1)


def _sorted_extremum(
    combine: str, data: TensorLike, segment_ids: TensorLike, name: str | None
) -> Tensor:
    count = _sorted_count(segment_ids)
    result = _unsorted(combine, data, segment_ids, count)
    return select(_row_counts(result, segment_ids, count) > 0, result, 0, name)


@overridable
def unsorted_segment_sum(
    data: TensorLike, segment_ids: TensorLike, num_segments: Any, name: str | None = None
) -> Tensor:
    """The sum of each segment's rows. Rows with a negative id are dropped."""
    return _unsorted("add", data, segment_ids, num_segments, name)


@overridable
def unsorted_segment_prod(
    data: TensorLike, segment_ids: TensorLike, num_segments: Any, name: str | None = None
) -> Tensor:
    """The product of each segment's rows."""
    return _unsorted("mul", data, segment_ids, num_segments, name)


@overridable
def unsorted_segment_max(
    data: TensorLike, segment_ids: TensorLike, num_segments: Any, name: str | None = None
) -> Tensor:
    """The maximum of each segment's rows; for an empty one, the dtype's lowest value."""
    return _unsorted("max", data, segment_ids, num_segments, name)


@overridable
def unsorted_segment_min(
    data: TensorLike, segment_ids: TensorLike, num_segments: Any, name: str | None = None
) -> Tensor:
    """The minimum of each segment's rows; for an empty one, the dtype's highest value."""
    return _unsorted("min", data, segment_ids, num_segments, name)


@overridable
def unsorted_segment_mean(
    data: TensorLike, segment_ids: TensorLike, num_segments: Any, name: str | None = None
) -> Tensor:
    """The mean of each segment's rows; for an empty one, 0."""
    return _averaged(data, segment_ids, num_segments, convert, name)


@overridable
def unsorted_segment_sqrt_n(
    data: TensorLike, segment_ids: TensorLike, num_segments: Any, name: str | None = None
) -> Tensor:
    """The sum of each segment's rows, over the square root of their number."""
    return _averaged(data, segment_ids, num_segments, sqrt, name)


def segment_sum(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """The sum of each segment's rows. The ids are sorted."""
    return _unsorted("add", data, segment_ids, _sorted_count(segment_ids), name)


def segment_prod(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """The product of each segment's rows. The ids are sorted."""
    return _unsorted("mul", data, segment_ids, _sorted_count(segment_ids), name)


def segment_max(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """The maximum of each segment's rows, or 0 if it has none. The ids are sorted."""
    return _sorted_extremum("max", data, segment_ids, name)


def segment_min(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """The minimum of each segment's rows, or 0 if it has none. The ids are sorted."""
    return _sorted_extremum("min", data, segment_ids, name)


def segment_mean(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """The mean of each segment's rows, or 0 if it has none. The ids are sorted."""
    x, count = convert(data), _sorted_count(segment_ids)
    if not x.dtype.is_integer:
        return _averaged(x, segment_ids, count, convert, name)
    return identity(integer_mean(x, lambda t: _unsorted("add", t, segment_ids, count)), name)
