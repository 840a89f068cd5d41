"""Draws from the random stream."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import as_shape, convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import DType, as_dtype
from eagerflow._src.core.op import Op
from eagerflow._src.core.partial_values import static_value
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.arithmetic import add
from eagerflow._src.ops.math.logic import equal, select
from eagerflow._src.ops.random.bits import BITS, NORMAL, TRUNCATED_NORMAL, UNIFORM
from eagerflow._src.ops.random.distributions import (
    categorical_from,
    counts_from,
    gamma_from,
    shape_for_each,
    shuffle_from,
)
from eagerflow._src.ops.random.streams import next_key


def scaled_draw(
    op: Op,
    key: Tensor,
    shape: Any,
    offset: TensorLike,
    scale: TensorLike,
    dtype: Any,
    name: str | None,
) -> Tensor:
    """`offset + scale * draw`."""
    dtype = as_dtype(dtype)
    if type(offset) is type(scale) is float and (offset, scale) == (0, 1):
        return apply(op, key, shape=as_shape(shape), dtype=dtype, name=name)
    draw = apply(op, key, shape=as_shape(shape), dtype=dtype)
    return add(draw * convert(scale, dtype), convert(offset, dtype), name)


def _between(share: Tensor, low: Tensor, high: Tensor, name: str) -> Tensor:
    """Shares from [0, 1), moved to [low, high)."""
    span = high - low
    if (known := static_value(span)) is not None and np.isfinite(known).all():
        value = share * span + low
    else:  # Half of the span always fits.
        stretch = select(abs(span) < math.inf, convert(1, low.dtype), 2)
        value = (share * (high / stretch - low / stretch) + low / stretch) * stretch
    # Rounding gives each end half as many draws as a value between them, so `low` can take both.
    return select(equal(value, high), low, value, name)


def uniform_from(
    key: Tensor, shape: Any, minval: TensorLike, maxval: TensorLike, dtype: DType, name: str
) -> Tensor:
    if dtype.is_integer and minval is None and maxval is None:
        return apply(BITS, key, shape=as_shape(shape), dtype=dtype, name=name)
    if minval is None or (dtype.is_integer and maxval is None):
        raise ValueError(
            "give minval and maxval; or for integers of the whole range, None for both"
        )
    if type(minval) in (int, float) and minval == 0 and maxval is None:
        return scaled_draw(UNIFORM, key, shape, 0.0, 1.0, dtype, name)
    low, high = convert(minval, dtype), convert(1 if maxval is None else maxval, dtype)
    if not dtype.is_integer:
        return _between(apply(UNIFORM, key, shape=as_shape(shape), dtype=dtype), low, high, name)
    is_ordered = require(low < high, "minval {} must be less than maxval {}.", low, high)
    span = select(is_ordered, cast(high, dtypes.uint64) - cast(low, dtypes.uint64), 1)
    bits = apply(BITS, key, shape=as_shape(shape), dtype=dtypes.uint64)
    return add(cast(bits % span, dtype), low, name)


def uniform(
    shape: Any,
    minval: TensorLike = 0,
    maxval: TensorLike = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws from `minval` up to but not including `maxval`, which for floats defaults to 1."""
    return uniform_from(
        next_key(seed), shape, minval, maxval, as_dtype(dtype), name or "random_uniform"
    )


def normal(
    shape: Any,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws from a normal distribution."""
    return scaled_draw(NORMAL, next_key(seed), shape, mean, stddev, dtype, name or "random_normal")


def truncated_normal(
    shape: Any,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws from a normal distribution that lie within two deviations of the mean."""
    name = name or "truncated_normal"
    return scaled_draw(TRUNCATED_NORMAL, next_key(seed), shape, mean, stddev, dtype, name)


def gamma(
    shape: Any,
    alpha: TensorLike,
    beta: TensorLike = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`shape` draws from each gamma distribution of concentration `alpha` and rate `beta`."""
    return gamma_from(next_key(seed), shape_for_each(shape, alpha, beta), alpha, beta, dtype, name)


def poisson(
    shape: Any,
    lam: TensorLike,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`shape` draws from each Poisson distribution of mean `lam`."""
    return counts_from(next_key(seed), shape_for_each(shape, lam), "poisson", [lam], dtype, name)


def categorical(
    logits: TensorLike,
    num_samples: Any,
    dtype: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """For each row of logits, classes drawn with the probabilities of its softmax."""
    return categorical_from(next_key(seed), logits, num_samples, dtype, name)


def shuffle(value: TensorLike, seed: int | None = None, name: str | None = None) -> Tensor:
    """The rows in a random order."""
    return shuffle_from(next_key(seed), value, name)
