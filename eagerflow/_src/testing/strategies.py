"""Hypothesis strategies for tensors. A failure shrinks to small shapes and simple values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from eagerflow._src.core import dtypes
from eagerflow._src.core.dispatch import wrap
from eagerflow._src.core.dtypes import DType, as_dtype
from eagerflow._src.core.tensor import Tensor

Shape = tuple[int, ...]


class Domain(NamedTuple):
    """The values from `low` to `high`, less those nearer to 0 than `gap`."""

    low: float
    high: float
    gap: float = 0


REALS = Domain(-4, 4)
POSITIVE = Domain(1 / 16, 4)
NONZERO = Domain(-4, 4, gap=1 / 16)
PROBABILITIES = Domain(1 / 64, 63 / 64)
UNIT = Domain(-63 / 64, 63 / 64)  # Inside the domain of asin and atanh.


def shapes(
    min_rank: int = 0, max_rank: int = 3, min_size: int = 1, max_size: int = 4
) -> st.SearchStrategy[Shape]:
    """Shapes, as tuples. With `min_size=0` some are empty."""
    return st.lists(st.integers(min_size, max_size), min_size=min_rank, max_size=max_rank).map(
        tuple
    )


def _reals(domain: Domain, dtype: DType) -> st.SearchStrategy[Any]:
    low, high, gap = domain
    if dtype.is_integer:
        low, high = max(np.ceil(low), dtype.min), min(np.floor(high), dtype.max)
        return st.integers(int(low), int(high)).filter(lambda n: abs(n) >= gap)
    sides = [(max(low, gap), high), (low, min(high, -gap))] if gap else [(low, high)]
    drawn = st.one_of([st.floats(a, b, allow_subnormal=False) for a, b in sides if a <= b])
    rounded = drawn.map(lambda x: float(dtype.real_dtype.numpy.type(x)))
    return rounded.filter(lambda x: low <= x <= high and abs(x) >= gap)


def values(dtype: Any = dtypes.float32, domain: Domain = REALS) -> st.SearchStrategy[Any]:
    """Python numbers in the domain that the dtype holds exactly. It bounds both complex parts."""
    dtype = as_dtype(dtype)
    if dtype.is_bool:
        return st.booleans()
    if dtype is dtypes.string:
        raise TypeError("a domain holds numbers, not strings")
    reals = _reals(Domain(*domain), dtype)
    return st.builds(complex, reals, reals) if dtype.is_complex else reals


def _strategy(value: Any) -> st.SearchStrategy[Any]:
    return value if isinstance(value, st.SearchStrategy) else st.just(value)


@st.composite
def tensors(
    draw: st.DrawFn, shape: Any = None, dtype: Any = dtypes.float32, domain: Domain = REALS
) -> Tensor:
    """Tensors. `shape` and `dtype` may be values or strategies; by default any small shape."""
    dims = tuple(draw(shapes() if shape is None else _strategy(shape)))
    chosen = as_dtype(draw(_strategy(dtype)))
    drawn = draw(arrays.arrays(object, dims, elements=values(chosen, domain)))
    return wrap(drawn.astype(chosen.numpy))


def broadcastable_shapes(
    count: int = 2, max_rank: int = 3, min_size: int = 1, max_size: int = 4
) -> st.SearchStrategy[tuple[Shape, ...]]:
    """Shapes that broadcast together."""
    found = arrays.mutually_broadcastable_shapes(
        num_shapes=count, max_dims=max_rank, min_side=min_size, max_side=max_size
    )
    return found.map(lambda each: each.input_shapes)


@st.composite
def contractible_shapes(
    draw: st.DrawFn, max_batch_rank: int = 1, min_size: int = 1, max_size: int = 4
) -> tuple[Shape, ...]:
    """Two shapes that `matmul` takes: `[..., m, k]` and `[..., k, n]`, whose batches broadcast."""
    first, second = draw(broadcastable_shapes(2, max_batch_rank, min_size, max_size))
    m, k, n = draw(shapes(3, 3, min_size, max_size))
    return (*first, m, k), (*second, k, n)


@st.composite
def _pairs(
    draw: st.DrawFn, both: st.SearchStrategy[Any], dtype: Any, domains: Sequence[Domain]
) -> tuple[Tensor, ...]:
    chosen, described = draw(_strategy(dtype)), zip(draw(both), domains, strict=True)
    return tuple(draw(tensors(shape, chosen, domain)) for shape, domain in described)


def broadcastable_pairs(
    dtype: Any = dtypes.float32, domains: Sequence[Domain] = (REALS, REALS), **sizes: int
) -> st.SearchStrategy[tuple[Tensor, ...]]:
    """Two tensors of one dtype that broadcast together. `sizes` go to `broadcastable_shapes`."""
    return _pairs(broadcastable_shapes(2, **sizes), dtype, domains)


def contractible_pairs(
    dtype: Any = dtypes.float32, domains: Sequence[Domain] = (REALS, REALS), **sizes: int
) -> st.SearchStrategy[tuple[Tensor, ...]]:
    """Two tensors of one dtype that `matmul` takes. `sizes` go to `contractible_shapes`."""
    return _pairs(contractible_shapes(**sizes), dtype, domains)
