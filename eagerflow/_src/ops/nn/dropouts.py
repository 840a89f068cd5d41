"""Dropout, from the random stream or from a seed alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import as_shape, convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.overrides import overridable
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast, convert_to_tensor
from eagerflow._src.ops.arrays.shaping import shape_of
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.random.bits import UNIFORM
from eagerflow._src.ops.random.stateless import key_of
from eagerflow._src.ops.random.streams import next_key


def stateless_dropout(
    x: TensorLike,
    rate: TensorLike,
    seed: TensorLike,
    rng_alg: Any = None,
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """`dropout` as a function of a seed of two integers."""
    return dropout_from(key_of(seed, rng_alg), convert(x), rate, noise_shape, name)


def dropout_from(
    key: Tensor, x: Tensor, rate: TensorLike, noise_shape: Any, name: str | None
) -> Tensor:
    def uniform(shape: Any, dtype: Any) -> Tensor:
        return apply(UNIFORM, key, shape=as_shape(shape), dtype=dtype)

    return general_dropout(x, rate, uniform, noise_shape, name)


def general_dropout(
    x: TensorLike,
    rate: TensorLike,
    uniform_sampler: Callable[..., Tensor],
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """`dropout` with the numbers of `uniform_sampler(shape=..., dtype=...)`."""
    x = convert(x)
    wide = dtypes.float64 if x.dtype is dtypes.float64 else dtypes.float32
    threshold: TensorLike
    scale: TensorLike
    if isinstance(rate, int | float):
        if not 0 <= rate < 1:
            raise ValueError(f"the dropout rate must be at least 0 and less than 1, got {rate}")
        threshold, scale = rate, 1 / (1 - rate)
    else:
        rate = cast(rate, wide)
        message = "the dropout rate must be at least 0 and less than 1, got {}."
        threshold = select(require((rate >= 0) & (rate < 1), message, rate), rate, 0)
        scale = cast(1 / (1 - threshold), x.dtype)
    if noise_shape is None:
        noise_shape = shape_of(x)
    elif isinstance(noise_shape, list | tuple):
        noise_shape = [shape_of(x)[a] if n is None else n for a, n in enumerate(noise_shape)]
    noise = uniform_sampler(shape=noise_shape, dtype=wide)
    return select(noise >= threshold, x * scale, 0, name or "dropout")


@overridable
def dropout(
    x: TensorLike,
    rate: TensorLike,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Zero each element with probability `rate`, and scale the rest to keep the expected sum."""
    if isinstance(rate, int | float) and rate == 0:
        return convert_to_tensor(x)
    return dropout_from(next_key(seed), convert(x), rate, noise_shape, name)
