"""Selecting, grouping and merging elements, where the data decides the result's size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import (
    as_attribute,
    convert,
    convert_all,
    convert_pair,
    integer_tensor,
)
from eagerflow._src.core.dispatch import apply, apply_multiple
from eagerflow._src.core.dtypes import DType, as_dtype
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.overrides import overridable
from eagerflow._src.core.shapes import show
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.arrays import shaping
from eagerflow._src.ops.arrays.conversion import cast, identity
from eagerflow._src.ops.arrays.creation import ones_like, zeros
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.gathering import gather, scatter
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.shaping import expand_dims, reshape, shape
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.math.arithmetic import maximum
from eagerflow._src.ops.math.logic import equal, select
from eagerflow._src.ops.math.reductions import reduce_max


def _infer_where(condition: Typed) -> Spec:
    require_dtype(dtypes.NUMBERS | dtypes.BOOLS, condition)
    return Spec((None, None if condition.dims is None else len(condition.dims)), dtypes.int64)


WHERE = Op(
    "Where", impl=lambda xp, condition: xp.argwhere(condition).astype("int64"), infer=_infer_where
)


@overridable
def where(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """`x` where the condition holds and `y` elsewhere; without them, the true coordinates."""
    if x is None and y is None:
        return apply(WHERE, convert(condition), name=name)
    if x is None or y is None:
        raise ValueError("where needs both x and y, or neither")
    return select(condition, x, y, name)


def _merged_axes(x: Tensor, like: Tensor, axis: int, subject: str) -> tuple[Tensor, Any]:
    """`x` with the axes that `like` covers, from `axis` on, made into one; and its length."""
    if like.dims is None:
        raise locate(ShapeError("the rank of the mask or indices must be known."), subject)
    end = axis + len(like.dims)
    if x.dims is None:
        count = math.prod([shape(x)[place] for place in range(axis, end)])
        return reshape(x, concat([shape(x)[:axis], [count], shape(x)[end:]], 0)), count
    if not shapes.compatible(x.dims[axis:end], like.dims):
        message = f"shape {show(like.dims)} does not match {show(x.dims)} from axis {axis} on."
        raise locate(ShapeError(message), subject)
    sizes = sizes_of(x)
    count = math.prod(sizes[axis:end])
    return x if end == axis + 1 else reshape(x, [*sizes[:axis], count, *sizes[end:]]), count


def masked(x: Tensor, mask: Tensor, axis: int = 0, name: str | None = None) -> Tensor:
    """`boolean_mask`, where the mask may be a scalar."""
    merged, count = _merged_axes(x, mask, axis, "boolean_mask")
    return gather(merged, where(reshape(mask, [count]))[:, 0], axis=axis, name=name)


@overridable
def boolean_mask(
    tensor: TensorLike, mask: TensorLike, axis: Any = None, name: str | None = "boolean_mask"
) -> Tensor:
    """The slices at which `mask` is true. It covers the axes from `axis` on, which become one."""
    x, mask, axis = convert(tensor), convert(mask), as_attribute(axis) or 0
    if mask.dims == ():
        raise locate(ShapeError("the mask cannot be a scalar."), "boolean_mask")
    return masked(x, mask, axis + len(x.shape) if axis < 0 else axis, name)


def sequence_mask(
    lengths: TensorLike, maxlen: Any = None, dtype: Any = dtypes.bool_, name: str | None = None
) -> Tensor:
    """Along a new last axis of length `maxlen`, whether each place is before the given length."""
    lengths = convert(lengths)
    places = counting(maximum(reduce_max(lengths), 0) if maxlen is None else maxlen)
    return cast(places < cast(expand_dims(lengths, -1), places.dtype), dtype, name)


def _infer_unique(x: Typed, *, dtype: DType) -> list[Spec]:
    if not shapes.compatible(x.dims, (None,)):
        raise ShapeError(f"needs a vector, got shape {show(x.dims)}.")
    return [Spec((None,), x.dtype), Spec(x.dims or (None,), dtype), Spec((None,), dtype)]


def _unique(xp: Any, x: Array, *, dtype: DType) -> list[Array]:
    _, groups, counts = xp.unique(x, False, True, True, equal_nan=False)
    firsts = xp.full(len(counts), len(x))  # `unique` would find these by a slow, stable sort.
    xp.minimum.at(firsts, groups, xp.arange(len(x)))
    order = xp.argsort(firsts)
    places = xp.argsort(order)[groups]
    return [x[firsts[order]], places.astype(dtype.numpy), counts[order].astype(dtype.numpy)]


UNIQUE = Op("UniqueWithCounts", impl=_unique, infer=_infer_unique, attributes={"dtype": Kind.DTYPE})


class Unique(NamedTuple):
    """The distinct elements, and the place among them of each original one."""

    y: Tensor
    idx: Tensor


class UniqueWithCounts(NamedTuple):
    """As `Unique`, with how often each distinct element occurs."""

    y: Tensor
    idx: Tensor
    count: Tensor  # type: ignore[assignment]


def unique_with_counts(
    x: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None
) -> UniqueWithCounts:
    """As `unique`, with how often each distinct element occurs."""
    return UniqueWithCounts(*apply_multiple(UNIQUE, convert(x), dtype=as_dtype(out_idx), name=name))


def unique(x: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None) -> Unique:
    """A vector's distinct elements in order of first appearance, and where each element went."""
    return Unique(*unique_with_counts(x, out_idx, name or "Unique")[:2])


@overridable
def dynamic_partition(
    data: TensorLike, partitions: TensorLike, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """For each number below `num_partitions`, the slices of `data` that are marked with it."""
    x = convert(data)
    marks = gather(counting(num_partitions), partitions)  # Raises for a mark that is out of range.
    return [masked(x, equal(marks, number), name=name) for number in range(num_partitions)]


def dynamic_stitch(
    indices: Sequence[TensorLike], data: Sequence[TensorLike], name: str | None = None
) -> Tensor:
    """One tensor with each slice of `data` at the row that `indices` gives. The last one wins."""
    pairs = list(zip(map(integer_tensor, indices), convert_all(data), strict=True))
    merged = [_merged_axes(part, rows, 0, "dynamic_stitch") for rows, part in pairs]
    values = concat([part for part, _ in merged], 0)
    rows = concat(
        [cast(reshape(p[0], [m[1]]), "int32") for p, m in zip(pairs, merged, strict=True)], 0
    )
    count = maximum(reduce_max(rows), -1) + 1
    blank = zeros(concat([[count], shape(values)[1:]], 0), values.dtype)
    return identity(scatter(blank, rows, values), name or "DynamicStitch")


def where_by_rows(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """As `where`, except that a vector of conditions chooses whole rows."""
    if x is None or y is None:
        return where(condition, x, y, name)
    mask, (x, y) = convert(condition, dtypes.bool_), convert_pair(x, y)
    rank = y.ndim if x.ndim is None else x.ndim
    if mask.ndim is None or (mask.ndim == 1 and rank is None):
        ones = ones_like(shaping.shape(x)[shaping.rank(mask) :])
        mask = shaping.reshape(mask, concat([shaping.shape(mask), ones], 0))
    elif mask.ndim == 1 and rank > 1:
        mask = mask[(slice(None), *[None] * (rank - 1))]
    return where(mask, x, y, name or "Select")
