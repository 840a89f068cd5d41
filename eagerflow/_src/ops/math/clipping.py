"""Limiting values and lengths. `IndexedSlices` stay sparse."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from eagerflow._src.core import shapes
from eagerflow._src.core.convert import convert, integer_tensor
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.overrides import overridable
from eagerflow._src.core.shapes import show
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast, in_float32_at_least
from eagerflow._src.ops.arrays.gathering import IndexedSlices
from eagerflow._src.ops.arrays.joining import stack
from eagerflow._src.ops.arrays.shaping import size
from eagerflow._src.ops.math.arithmetic import maximum, minimum, multiply
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.math.rounding import is_finite
from eagerflow._src.ops.math.segments import unsorted_segment_sum
from eagerflow._src.ops.math.sorting import searchsorted, sort
from eagerflow._src.ops.math.statistics import reduce_euclidean_norm


def _merged(t: Any) -> Any:
    """A tensor; or slices in which a repeated row is summed in one place, and zero elsewhere."""
    if not isinstance(t, IndexedSlices):
        return convert(t)
    rows = integer_tensor(t.indices)
    ordered = sort(rows)
    summed = unsorted_segment_sum(t.values, searchsorted(ordered, rows), size(rows))
    return IndexedSlices(summed, ordered, t.dense_shape)


def _changed(t: Any, change: Callable[[Tensor], Tensor]) -> Any:
    return (
        t.with_values(change(convert(t.values)))
        if isinstance(t, IndexedSlices)
        else change(convert(t))
    )


@overridable
def clip_by_value(
    t: TensorLike, clip_value_min: TensorLike, clip_value_max: TensorLike, name: str | None = None
) -> Any:
    """Each element, brought within the bounds. At a bound the gradient goes to the element.

    `IndexedSlices` are clipped as they are stored, before repeated rows add up.
    """

    def clip(x: Tensor) -> Tensor:
        clipped = maximum(minimum(x, clip_value_max), clip_value_min, name or "clip_by_value")
        if not shapes.compatible(x.dims, clipped.dims):
            message = f"the bounds would broadcast shape {show(x.dims)} to {show(clipped.dims)}."
            raise locate(ShapeError(message), "clip_by_value")
        return clipped

    return _changed(t, clip)


def _shrinking(length: Tensor, clip_norm: TensorLike) -> Tensor:
    """The factor, at most 1, that brings `length` down to `clip_norm`."""
    limit = cast(clip_norm, length.dtype)
    is_short = length <= limit
    return select(is_short, 1, limit / select(is_short, 1, length))


def clip_by_norm(
    t: TensorLike, clip_norm: TensorLike, axes: Any = None, name: str | None = None
) -> Any:
    """`t`, scaled down where its Euclidean length along `axes` is more than `clip_norm`."""

    def clip(x: Tensor) -> Tensor:
        length = reduce_euclidean_norm(in_float32_at_least(x), axes, keepdims=True)
        return multiply(x, cast(_shrinking(length, clip_norm), x.dtype), name or "clip_by_norm")

    return _changed(_merged(t), clip)


def _listed(t_list: Any) -> list[Any]:
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"expected a sequence of tensors, got {type(t_list).__name__}")
    return list(t_list)


def global_norm(t_list: Sequence[Any], name: str | None = None) -> Tensor:
    """The Euclidean length of all the tensors together. None is skipped."""
    merged = [_merged(t) for t in _listed(t_list) if t is not None]
    parts = [t.values if isinstance(t, IndexedSlices) else t for t in merged] or [convert(0.0)]
    lengths = [reduce_euclidean_norm(part) for part in parts]
    widest = max((length.dtype for length in lengths), key=lambda dtype: dtype.size)
    return reduce_euclidean_norm(
        stack([cast(n, widest) for n in lengths]), name=name or "global_norm"
    )


def clip_by_global_norm(
    t_list: Sequence[Any],
    clip_norm: TensorLike,
    use_norm: TensorLike = None,
    name: str | None = None,
) -> tuple[list[Any], Tensor]:
    """The tensors, scaled alike to a `global_norm` of at most `clip_norm`; and the norm before.

    If the norm is not finite, everything becomes NaN.
    """
    norm = global_norm(t_list, name) if use_norm is None else convert(use_norm)
    factor = select(is_finite(norm), _shrinking(norm, clip_norm), math.nan)

    def scaled(x: Tensor) -> Tensor:
        return x * cast(factor, x.dtype)

    return [None if t is None else _changed(t, scaled) for t in _listed(t_list)], norm
