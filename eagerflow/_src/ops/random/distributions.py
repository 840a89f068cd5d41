"""Draws from a key that take more than a formula: classes, orders, and rejection samplers.

NumPy's samplers start from the key, and run in the interpreter in every tier.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import as_shape, convert, integer_tensor
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.errors import DTypeError, locate
from eagerflow._src.core.op import Kind, Op, Rule, Spec, Typed, require_dtype
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.arrays.broadcasting import sum_to_shape
from eagerflow._src.ops.arrays.conversion import cast, identity, stop_gradient
from eagerflow._src.ops.arrays.creation import zeros_like
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.arrays.shaping import ensure_shape, requested_dims, shape, shape_of
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.arithmetic import add, maximum
from eagerflow._src.ops.math.exponentials import exp
from eagerflow._src.ops.math.logic import keep_where
from eagerflow._src.ops.math.reductions import reduce_max
from eagerflow._src.ops.math.rounding import is_finite
from eagerflow._src.ops.math.safe_arithmetic import divide_no_nan
from eagerflow._src.ops.math.scans import cumsum
from eagerflow._src.ops.math.sorting import argsort, searchsorted
from eagerflow._src.ops.math.special import IGAMMA_BY_A, gamma_density
from eagerflow._src.ops.random.bits import BITS, UNIFORM


def _infer_sample(key: Typed, *parameters: Typed, shape: Any, distribution: str) -> Spec:
    return Spec(requested_dims(shape), require_dtype({dtypes.float64}, *parameters))


def _sample(
    xp: Any, key: Array, *parameters: Array, shape: tuple[int, ...], distribution: str
) -> Array:
    generator = np.random.Generator(np.random.PCG64(int(key)))
    samplers: dict[str, Rule] = {
        "gamma": generator.standard_gamma,
        "poisson": generator.poisson,
        "binomial": lambda n, p, size: generator.binomial(n.astype(np.int64), p, size),
    }
    return xp.asarray(samplers[distribution](*parameters, shape), np.float64)


def _gamma_gradient(g: Tensor, parameters: list[Tensor], out: Tensor) -> Any:
    """How a draw moves with `alpha` while its quantile stays the same."""
    (alpha,) = parameters
    slope = -divide_no_nan(apply(IGAMMA_BY_A, alpha, out), gamma_density(alpha, out))
    return None, sum_to_shape(g * slope, shape_of(alpha))


COUNTS = Op(
    "RandomCounts",
    impl=_sample,
    infer=_infer_sample,
    attributes={"shape": Kind.INTS, "distribution": Kind.TEXT},
)
STANDARD_GAMMA = Op(
    "RandomGamma",
    impl=_sample,
    infer=_infer_sample,
    gradient=_gamma_gradient,
    attributes={"shape": Kind.INTS, "distribution": Kind.TEXT},
)


def shape_for_each(sample_shape: Any, *parameters: TensorLike) -> Tensor:
    """The shape of `sample_shape` draws for each element of the broadcast parameters."""
    cells = functools.reduce(add, [zeros_like(p, dtypes.int8) for p in parameters if p is not None])
    return concat([cast(integer_tensor(as_shape(sample_shape)), dtypes.int32), shape(cells)], 0)


def gamma_from(
    key: Tensor, shape: Any, alpha: TensorLike, beta: TensorLike, dtype: Any, name: str | None
) -> Tensor:
    dtype = as_dtype(dtype)
    if not dtype.is_floating:
        raise locate(DTypeError(f"cannot draw {dtype.name} values."), "gamma")
    draws = apply(
        STANDARD_GAMMA,
        key,
        cast(alpha, dtypes.float64),
        shape=as_shape(shape),
        distribution="gamma",
    )
    draws = draws if beta is None else draws / cast(beta, dtypes.float64)
    smallest = 4 / float(dtype.max)  # About the least normal number: a draw is never 0.
    return maximum(cast(draws, dtype), smallest, name or "random_gamma")


def counts_from(
    key: Tensor,
    shape: Any,
    distribution: str,
    parameters: Sequence[TensorLike],
    dtype: Any,
    name: str | None,
) -> Tensor:
    wide = [cast(parameter, dtypes.float64) for parameter in parameters]
    return cast(
        apply(COUNTS, key, *wide, shape=as_shape(shape), distribution=distribution, name=name),
        dtype,
    )


def categorical_from(
    key: Tensor, logits: TensorLike, num_samples: Any, dtype: Any, name: str | None
) -> Tensor:
    dtype = as_dtype(dtype or dtypes.int64)
    if dtype not in (dtypes.int32, dtypes.int64):
        raise locate(DTypeError(f"classes are int32 or int64, not {dtype.name}."), "categorical")
    scores = cast(stop_gradient(ensure_shape(logits, [None, None])), dtypes.float64)
    peak = reduce_max(scores, 1, keepdims=True)
    is_valid = require(
        is_finite(peak), "the largest of each row of logits must be finite: {}.", peak
    )
    bounds = cumsum(exp(scores - keep_where(is_valid, peak)), 1)
    shape = as_shape([sizes_of(scores)[0], num_samples])
    draws = apply(UNIFORM, key, shape=shape, dtype=dtypes.float64) * bounds[:, -1:]
    return searchsorted(bounds[:, :-1], draws, "right", dtype, name or "categorical")


def shuffle_from(key: Tensor, value: TensorLike, name: str | None) -> Tensor:
    x = convert(value)
    if x.dims == ():
        return identity(x, name)
    bits = apply(BITS, key, shape=as_shape([length_of(x, 0)]), dtype=dtypes.int64)
    return gather(x, argsort(bits), name=name or "RandomShuffle")
