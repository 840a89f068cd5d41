"""Draws that depend only on their arguments, among which is a seed of two integers."""

from __future__ import annotations

import enum
import math
from typing import Any

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_shape, convert, convert_all, integer_tensor
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.shapes import show
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import zero_of
from eagerflow._src.ops.arrays.joining import unstack
from eagerflow._src.ops.arrays.shaping import ensure_shape
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.arithmetic import maximum, minimum, sqrt
from eagerflow._src.ops.math.exponentials import expm1, log1p
from eagerflow._src.ops.math.logic import keep_where, select
from eagerflow._src.ops.math.special import erfc, ndtri
from eagerflow._src.ops.random.bits import ABSORB, BITS, NORMAL, TRUNCATED_NORMAL
from eagerflow._src.ops.random.distributions import (
    categorical_from,
    counts_from,
    gamma_from,
    shuffle_from,
)
from eagerflow._src.ops.random.draws import scaled_draw, uniform_from

_FAR_TAIL = 36  # Deviations. A little further out, the normal distribution underflows.
_SHUFFLE_ROUNDS = 32  # Each halves the chance that two indices have moved alike.


class Algorithm(enum.Enum):
    """TensorFlow's names for generators. All of them stand for eagerflow's one."""

    PHILOX = 1
    THREEFRY = 2
    AUTO_SELECT = 3


def algorithm_of(alg: Any) -> Algorithm:
    if not isinstance(alg, str):
        return Algorithm(3 if alg is None else alg)
    if alg.upper() not in Algorithm.__members__:
        raise ValueError(f"unknown algorithm {alg!r}")
    return Algorithm[alg.upper()]


def folded(key: Tensor, *words: TensorLike) -> Tensor:
    """The key that follows from a key and some integers."""
    for word in words:
        key = apply(ABSORB, key, cast(integer_tensor(word), dtypes.uint64))
    return key


def key_of(seed: TensorLike, alg: Any = None) -> Tensor:
    """The key that a seed stands for."""
    algorithm_of(alg)
    words = integer_tensor(seed)
    if not shapes.compatible(words.dims, (2,)):
        raise locate(ShapeError(f"a seed must have shape [2], but has {show(words.dims)}."))
    return folded(zero_of(dtypes.uint64), *unstack(words, 2))


def _seeds(key: Tensor, shape: Any, like: TensorLike) -> Tensor:
    return apply(BITS, key, shape=as_shape(shape), dtype=integer_tensor(like).dtype)


def split(seed: TensorLike, num: Any = 2, alg: Any = "auto_select") -> Tensor:
    """`num` independent seeds, as rows."""
    return _seeds(folded(key_of(seed, alg), 0), [num, 2], seed)


def fold_in(seed: TensorLike, data: TensorLike, alg: Any = "auto_select") -> Tensor:
    """An independent seed for each value of the integer `data`."""
    return _seeds(folded(key_of(seed, alg), 1, ensure_shape(data, ())), [2], seed)


def stateless_uniform(
    shape: Any,
    seed: TensorLike,
    minval: TensorLike = 0,
    maxval: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """As `uniform`. With None for both bounds, integers come from the dtype's whole range."""
    return uniform_from(
        key_of(seed, alg),
        shape,
        minval,
        maxval,
        as_dtype(dtype),
        name or "stateless_random_uniform",
    )


def stateless_normal(
    shape: Any,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """As `normal`."""
    return scaled_draw(NORMAL, key_of(seed, alg), shape, mean, stddev, dtype, name)


def stateless_truncated_normal(
    shape: Any,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """As `truncated_normal`."""
    return scaled_draw(TRUNCATED_NORMAL, key_of(seed, alg), shape, mean, stddev, dtype, name)


def _far_tail(near: Tensor, width: Tensor, share: Tensor) -> Tensor:
    """At `near + d`, the logarithm of the tail's mass has fallen by `d * slope + d * d / 2`."""
    slope, width = near + 1 / near, minimum(width, _FAR_TAIL)
    fall = -log1p(share * expm1(-width * (slope + width / 2)))
    return near + 2 * fall / (slope + sqrt(slope * slope + 2 * fall))


def stateless_parameterized_truncated_normal(
    shape: Any,
    seed: TensorLike,
    means: TensorLike = 0.0,
    stddevs: TensorLike = 1.0,
    minvals: TensorLike = -2.0,
    maxvals: TensorLike = 2.0,
    name: str | None = None,
) -> Tensor:
    """Normal draws between bounds."""
    parameters = convert_all([means, stddevs, minvals, maxvals])
    mean, stddev, low, high = [cast(x, dtypes.float64) for x in parameters]
    # Mirrored into the lower tail, where the distribution function keeps its digits.
    scale = select(low - mean > mean - high, -stddev, stddev)
    start, end = [0.5 * erfc((mean - bound) / scale * math.sqrt(0.5)) for bound in (low, high)]
    message = "bounds {} and {} leave nothing to draw."
    is_valid = require((low < high) & (stddev > 0), message, low, high)
    share = stateless_uniform(shape, seed, 2.0**-53, 1, dtypes.float64)
    near = maximum(low - mean, mean - high) / stddev
    is_far = near > _FAR_TAIL
    within = ndtri(select(is_far, 0.5, start * (1 - share) + end * share))
    beyond = _far_tail(maximum(near, _FAR_TAIL), select(is_far, high - low, 1) / stddev, share)
    draws = mean + scale * keep_where(is_valid, select(is_far, -beyond, within))
    return cast(minimum(maximum(draws, low), high), parameters[0].dtype, name)


def stateless_categorical(
    logits: TensorLike,
    num_samples: Any,
    seed: TensorLike,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """As `categorical`."""
    return categorical_from(key_of(seed), logits, num_samples, dtype, name)


def stateless_gamma(
    shape: Any,
    seed: TensorLike,
    alpha: TensorLike,
    beta: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """As `gamma`, but `shape` is that of the whole result."""
    return gamma_from(key_of(seed), shape, alpha, beta, dtype, name)


def stateless_poisson(
    shape: Any,
    seed: TensorLike,
    lam: TensorLike,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """As `poisson`, but `shape` is that of the whole result."""
    return counts_from(key_of(seed), shape, "poisson", [lam], dtype, name)


def stateless_binomial(
    shape: Any,
    seed: TensorLike,
    counts: TensorLike,
    probs: TensorLike,
    output_dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """The successes in `counts` trials that each succeed with probability `probs`."""
    return counts_from(key_of(seed), shape, "binomial", [counts, probs], output_dtype, name)


def stateless_shuffle(
    tensor: TensorLike, seed: TensorLike, alg: Any = "auto_select", name: str | None = None
) -> Tensor:
    """As `shuffle`."""
    return shuffle_from(key_of(seed, alg), tensor, name)


def index_shuffle(index: TensorLike, seed: TensorLike, max_index: TensorLike) -> Tensor:
    """Where each index goes in a permutation of `[0, max_index]`, which is never stored.

    `seed` is two integers, or a row of two for each index.
    """
    given, words = integer_tensor(index), integer_tensor(seed)
    if words.shape[-1:].as_list() not in ([2], [None]):
        raise locate(ShapeError(f"a seed must have shape [..., 2], but has {show(words.dims)}."))
    last = convert(max_index, None, given.dtype)
    x, end = cast(given, dtypes.uint64), cast(last, dtypes.uint64)
    is_valid = (given >= 0) & (last >= 0) & (x <= end) & (end < 2**64 - 1)
    x = keep_where(require(is_valid, "index {} is outside [0, {}].", given, last), x)
    key, count = folded(zero_of(dtypes.uint64), *unstack(words, 2, -1)), end + 1
    # Hoang, Morris and Rogaway's shuffle: a round pairs off all indices, and swaps half the pairs.
    for _ in range(_SHUFFLE_ROUNDS):
        pivot = (key := folded(key, 0)) % count
        partner = select(pivot >= x, pivot - x, count - (x - pivot))
        x = select(folded(key, 1, maximum(x, partner)) < 2**63, partner, x)
    return cast(x, given.dtype)
