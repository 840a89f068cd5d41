"""`compat.v1.random`. Each draw's nodes are grouped under its name, as in TensorFlow."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import eagerflow as v2
from eagerflow._src.core.tensor import Tensor, TensorLike


def _grouped(draw: Callable[..., Tensor], default_name: str) -> Callable[..., Tensor]:
    @functools.wraps(draw)
    def adapter(*args: Any, **kwargs: Any) -> Tensor:
        arguments = inspect.signature(draw).bind(*args, **kwargs).arguments
        with v2.name_scope(arguments.pop("name", None) or default_name) as scope:
            return draw(**arguments, name=scope)

    return adapter


normal = _grouped(v2.random.normal, "random_normal")
uniform = _grouped(v2.random.uniform, "random_uniform")
truncated_normal = _grouped(v2.random.truncated_normal, "truncated_normal")
set_random_seed = v2.random.set_seed


def multinomial(
    logits: TensorLike,
    num_samples: Any,
    seed: int | None = None,
    name: str | None = None,
    output_dtype: Any = None,
) -> Tensor:
    """Class numbers drawn for each row of `logits`."""
    return v2.random.categorical(logits, num_samples, output_dtype, seed, name)


def poisson(
    lam: TensorLike,
    shape: Any,
    dtype: Any = v2.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws from Poisson distributions with the rates `lam`."""
    return v2.random.poisson(shape, lam, dtype, seed, name)
