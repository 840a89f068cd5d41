"""Dropout that is a function of its seed."""

from __future__ import annotations

from typing import Any

from eagerflow.core.convert import convert
from eagerflow.core.tensor import Tensor, TensorLike
from eagerflow.ops.random import dropout_from
from eagerflow.ops.stateless_random import key_of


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
