"""Sums, extremes, statistics and running totals."""

from __future__ import annotations

from typing import Any

import eagerflow as tf
from keras_eagerflow.src.ops.numpy.arrangement import (
    along,
    diagonal,
    expand_dims,
    merged_last,
    moveaxis,
)
from keras_eagerflow.src.ops.numpy.elementwise import isnan, maximum, minimum, not_equal
from keras_eagerflow.src.tensors import (
    axes_of,
    cast,
    convert_to_tensor,
    countable,
    inexact,
    on_values,
    promoted,
    require_choice,
    shape,
    widened,
)


def _reduction(op: Any, prepare: Any) -> Any:
    return lambda x, axis=None, keepdims=False: op(on_values(prepare, x), axis, keepdims)


sum = _reduction(tf.reduce_sum, countable)
mean = _reduction(tf.reduce_mean, inexact)
var = _reduction(tf.math.reduce_variance, inexact)
std = _reduction(tf.math.reduce_std, inexact)
all = _reduction(tf.reduce_all, lambda x: cast(x, "bool"))
any = _reduction(tf.reduce_any, lambda x: cast(x, "bool"))


def prod(x: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Any:
    return tf.reduce_prod(countable(x) if dtype is None else cast(x, dtype), axis, keepdims)


def _extreme(op: Any, on_bools: Any, of_two: Any) -> Any:
    def reduced(x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
        x = on_values(convert_to_tensor, x)
        if initial is None and 0 in [x.shape[a] for a in axes_of(axis, len(x.shape))]:
            raise ValueError("Cannot compute the extreme of an empty tensor without `initial`.")
        found = (on_bools if x.dtype.is_bool else op)(x, axis, keepdims)
        return found if initial is None else of_two(found, cast(initial, x.dtype))

    return reduced


max = _extreme(tf.reduce_max, tf.reduce_any, maximum)
min = _extreme(tf.reduce_min, tf.reduce_all, minimum)


def ptp(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return max(x, axis, keepdims) - min(x, axis, keepdims)


def count_nonzero(x: Any, axis: Any = None) -> Any:
    return sum(not_equal(x, 0), axis)


def trace(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return sum(diagonal(x, offset, axis1, axis2), -1)


def average(x: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(x, axis)
    x, weights = map(inexact, promoted(x, weights))
    if weights.ndim != x.ndim:
        if axis is None or weights.ndim != 1:
            raise ValueError("`weights` must have the shape of `x`, or its length along `axis`.")
        weights = moveaxis(expand_dims(weights, range(1, x.ndim)), 0, axis)
    return sum(x * weights, axis) / sum(weights, axis)


def _running(op: Any) -> Any:
    def scanned(x: Any, axis: int | None = None, dtype: Any = None) -> Any:
        x = convert_to_tensor(x, dtype)
        return op(*along(countable(x) if x.dtype.is_bool else x, axis))

    return scanned


cumsum = _running(tf.cumsum)
cumprod = _running(tf.math.cumprod)


def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    if n < 0:
        raise ValueError(f"Order `n` must be non-negative. Received: n={n}")
    a = moveaxis(a, axis, -1)
    for _ in range(n):
        a = (tf.not_equal if a.dtype.is_bool else tf.subtract)(a[..., 1:], a[..., :-1])
    return moveaxis(a, -1, axis)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = moveaxis(inexact(y), axis, -1)
    if x is not None:
        x = convert_to_tensor(x)
        dx = diff(moveaxis(x, axis, -1) if x.ndim > 1 else x)
    return sum(cast(dx, y.dtype) * (y[..., 1:] + y[..., :-1]) / 2, -1)


def quantile(
    x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False
) -> Any:
    require_choice("method", method, ("linear", "lower", "higher", "midpoint", "nearest"))
    x = inexact(x)
    rows = tf.sort(merged_last(widened(x), axis))
    place = cast(q, "float64") * cast(shape(rows)[-1] - 1, "float64")
    below, above = tf.floor(place), tf.math.ceil(place)
    share = {
        "linear": place - below,
        "lower": 0,
        "higher": 1,
        "midpoint": 0.5,
        "nearest": tf.round(place) - below,
    }[method]
    low, high = (tf.gather(rows, cast(at, "int32"), axis=-1) for at in (below, above))
    found = tf.where(tf.equal(low, high), low, low + (high - low) * cast(share, rows.dtype))
    found = moveaxis(found, range(-place.ndim, 0), range(place.ndim))
    found = tf.where(any(isnan(rows), -1), float("nan"), found)
    if keepdims:
        found = expand_dims(found, [a + place.ndim for a in axes_of(axis, x.ndim)])
    return cast(found, x.dtype)


def percentile(
    x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False
) -> Any:
    return quantile(x, cast(q, "float64") / 100, axis, method, keepdims)


def median(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return quantile(x, 0.5, axis, "midpoint", keepdims)
