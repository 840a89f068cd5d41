"""`experimental.numpy.random`: NumPy's spellings and dtypes for draws from the global stream."""

from __future__ import annotations

from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.shaping import shape_of
from eagerflow._src.ops.interop.numpy_api import asarray
from eagerflow._src.ops.random import draws, streams


def _shape(size: Any, like: Any = 0) -> Any:
    if size is None:
        return shape_of(asarray(like))
    return size if isinstance(size, list | tuple) or np.ndim(size) else [size]


def seed(s: int) -> None:
    """As `tf.random.set_seed`."""
    streams.set_seed(int(s))


def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Tensor:
    """Floats in `[low, high)`."""
    low, high = asarray(low, float), asarray(high, float)
    return draws.uniform(_shape(size, low + high), low, high, dtypes.float64)


def random(size: Any = None) -> Tensor:
    """Floats in `[0, 1)`."""
    return uniform(size=size)


def rand(*size: Any) -> Tensor:
    """As `random`, with an argument for each axis."""
    return random(size)


def standard_normal(size: Any = None) -> Tensor:
    """Draws with mean 0 and deviation 1."""
    return draws.normal(_shape(size), dtype=dtypes.float64)


def randn(*args: Any) -> Tensor:
    """As `standard_normal`, with an argument for each axis."""
    return standard_normal(args)


def randint(low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Tensor:
    """Integers in `[low, high)`, or in `[0, low)`."""
    low, high = (asarray(x, dtype) for x in ((0, low) if high is None else (low, high)))
    return draws.uniform(_shape(size), low, high, low.dtype)


def poisson(lam: Any = 1.0, size: Any = None) -> Tensor:
    """Counts with the mean `lam`."""
    return draws.poisson([], broadcast_to(asarray(lam, float), _shape(size, lam)), dtypes.int64)
