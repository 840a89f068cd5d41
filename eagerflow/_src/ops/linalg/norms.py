"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from typing import Any

from eagerflow._src.core.convert import convert
from eagerflow._src.core.shapes import positive_axes
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast, identity, in_float32_at_least, stop_gradient
from eagerflow._src.ops.arrays.shaping import expand_dims, reshape, single_axis, squeeze
from eagerflow._src.ops.arrays.transposing import permute
from eagerflow._src.ops.linalg.decompositions import svd
from eagerflow._src.ops.math.arithmetic import divide
from eagerflow._src.ops.math.logic import equal, select
from eagerflow._src.ops.math.reductions import reduce_max, reduce_sum
from eagerflow._src.ops.math.rounding import is_finite
from eagerflow._src.ops.math.statistics import reduce_euclidean_norm


def _vector_norm(x: Tensor, order: Any, axis: Any) -> Tensor:
    if order in ("euclidean", 2):
        return reduce_euclidean_norm(x, axis, True)
    sizes = abs(x)
    if order == 1:
        return reduce_sum(sizes, axis, True)
    peak = reduce_max(sizes, axis, True)
    if order == math.inf:
        return peak
    # Scaled so that the powers stay in range. A zero vector gets the gradient 0.
    scale = stop_gradient(select((peak > 0) & is_finite(peak), peak, 1))
    total = reduce_sum(in_float32_at_least(sizes / scale) ** order, axis, True)
    is_zero = equal(total, 0)
    return cast(select(is_zero, 0, select(is_zero, 1, total) ** (1 / order)), scale.dtype) * scale


def _matrix_norm(x: Tensor, order: Any, axis: tuple[int, int]) -> Tensor:
    if order in ("euclidean", "fro"):
        return reduce_euclidean_norm(x, axis, True)
    if order != 2:
        summed, compared = axis if order == 1 else axis[::-1]
        return reduce_max(reduce_sum(abs(x), summed, True), compared, True)
    pair = positive_axes(axis, len(x.shape))
    matrices = permute(x, [*[a for a in range(len(x.shape)) if a not in pair], *pair])
    largest = reduce_max(svd(matrices, compute_uv=False), -1)
    return expand_dims(expand_dims(largest, pair[0]), pair[1])


def norm(
    tensor: TensorLike,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """The norm of vectors along one axis or of all the elements; or, given two axes, of matrices.

    `ord` is "euclidean", or a positive number for vectors; "fro", 1, 2 or infinity for matrices.
    """
    x, axis = convert(tensor), single_axis(axis)
    if isinstance(axis, tuple):
        if len(axis) != 2 or ord not in ("euclidean", "fro", 1, 2, math.inf):
            raise ValueError(f"there is no matrix norm of order {ord!r} over axes {axis}")
        result = _matrix_norm(x, ord, axis)
    elif ord != "euclidean" if isinstance(ord, str) else ord <= 0:
        raise ValueError(f"there is no vector norm of order {ord!r}")
    else:
        result = _vector_norm(x, ord, axis)
    if ord == 2:  # Like the Euclidean norm, it has the input's dtype.
        result = cast(result, x.dtype)
    if keepdims:
        return identity(result, name)
    return reshape(result, (), name) if axis is None else squeeze(result, axis, name)


def normalize(
    tensor: TensorLike, ord: Any = "euclidean", axis: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The tensor over its `norm`, and that norm with its axes kept."""
    x = convert(tensor)
    length = norm(x, ord, axis, keepdims=True)
    return divide(x, length, name), length
