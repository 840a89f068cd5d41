"""Products, spreads, lengths and counts along axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dtypes import NUMBERS, REALS
from eagerflow._src.core.errors import DTypeError, locate
from eagerflow._src.core.op import Rule
from eagerflow._src.core.overrides import overridable
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops.expressions import Expr
from eagerflow._src.loops.fields import Field
from eagerflow._src.ops.arrays.conversion import cast, in_float32_at_least, stop_gradient
from eagerflow._src.ops.arrays.creation import zero_of
from eagerflow._src.ops.arrays.shaping import shape_of, size
from eagerflow._src.ops.math.arithmetic import conj, divide, maximum, sqrt, square
from eagerflow._src.ops.math.exponentials import widened
from eagerflow._src.ops.math.logic import equal, not_equal
from eagerflow._src.ops.math.reductions import (
    Axes,
    folding,
    reduce,
    reduce_mean,
    reduce_sum,
    reduced_dims,
    reduction,
    unreduce,
)
from eagerflow._src.ops.math.safe_arithmetic import divide_no_nan
from eagerflow._src.ops.math.scans import product_of_others

_RESCALE = 2.0**600  # Exact, and brings any float64 to where its square is in range.
_SAFE_PEAK = 2.0**450


def _product(xp: Any, x: Array, axes: Axes, keepdims: bool) -> Array:
    wide = x if x.dtype.kind in "iu" else widened(x)
    return xp.prod(wide, axes, wide.dtype, keepdims=keepdims).astype(x.dtype, copy=False)


def _scale_for(peak: Any, choose: Rule, one: Any) -> Any:
    return choose(peak > _SAFE_PEAK, 1 / _RESCALE, choose(peak < 1 / _SAFE_PEAK, _RESCALE, one))


def _length(xp: Any, x: Array, axes: Axes, keepdims: bool) -> Array:
    """Squares of narrower floats always fit in float64. Those of float64 are scaled to fit."""
    if x.dtype != np.float64:
        total = xp.sum(xp.square(x, dtype=np.float64), axes, keepdims=keepdims)
        return xp.sqrt(total).astype(x.dtype)
    scale = _scale_for(xp.max(xp.abs(x), axes, keepdims=True, initial=0), xp.where, 1.0)
    length = xp.sqrt(xp.sum(xp.square(x * scale), axes, keepdims=True)) / scale
    return length if keepdims else length.squeeze(axes)


def _lower_length(x: Field, axes: Axes, keepdims: bool) -> Field:
    scale = fields.full((), ex.FLOAT64, 1)
    if x.dtype == np.float64:
        peak = fields.reduce("max", fields.pointwise(abs, x), axes, True)
        scale = fields.pointwise(lambda p: _scale_for(p, ex.select, scale[()]), peak, dtype=x.dtype)

    def squared(element: Expr, factor: Expr) -> Expr:
        scaled = element.astype(ex.FLOAT64) * factor
        return scaled * scaled

    total = fields.reduce("add", fields.pointwise(squared, x, scale, dtype=ex.FLOAT64), axes, True)
    length = fields.pointwise(lambda t, s: ex.sqrt(t) / s, total, scale)
    return fields.reshape(length, reduced_dims(x.shape, axes, keepdims) or ())


def _length_gradient(g: Tensor, x: Tensor, out: Tensor, axis: Any) -> Tensor:
    shape = shape_of(x)
    return unreduce(g, shape, axis) * divide_no_nan(x, unreduce(out, shape, axis))


PRODUCT = reduction(
    "Prod",
    dtypes=NUMBERS,
    impl=_product,
    lower=folding("mul"),
    gradient=lambda g, x, axis: unreduce(g, shape_of(x), axis) * product_of_others(conj(x), axis),
)
EUCLIDEAN_NORM = reduction(
    "EuclideanNorm", dtypes=REALS, impl=_length, lower=_lower_length, gradient=_length_gradient
)


def reduce_prod(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The product along the given axes, or all of them."""
    return reduce(PRODUCT, input_tensor, axis, keepdims, name)


def _magnitudes(x: Tensor) -> Tensor:
    return abs(x) if x.dtype.is_complex else x


def reduce_euclidean_norm(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The root of the sum of squares, which does not overflow. Its gradient at zero is zero."""
    x = convert(input_tensor)
    return cast(reduce(EUCLIDEAN_NORM, _magnitudes(x), axis, keepdims, name), x.dtype)


def _deviations(x: Tensor, axis: Any) -> Tensor:
    if not x.dtype.is_inexact:
        raise locate(DTypeError(f"a spread needs floats or complex numbers, got {x.dtype.name}."))
    x = in_float32_at_least(x)
    # The second mean takes out the rounding error of the first, so equal values give exactly 0.
    rough = x - stop_gradient(reduce_mean(x, axis, True))
    return _magnitudes(rough - reduce_mean(rough, axis, True))


@overridable
def reduce_variance(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The mean squared deviation from the mean, along the given axes or all of them."""
    x = convert(input_tensor)
    return cast(reduce_mean(square(_deviations(x, axis)), axis, keepdims, name), x.dtype.real_dtype)


@overridable
def reduce_std(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The standard deviation along the given axes, or all. For equal values its gradient is 0."""
    x = convert(input_tensor)
    length = reduce_euclidean_norm(_deviations(x, axis), axis, keepdims)
    count = size(x, dtypes.int64) // maximum(size(length, dtypes.int64), 1)
    return cast(divide(length, sqrt(cast(count, length.dtype)), name), x.dtype.real_dtype)


def count_nonzero(
    input: TensorLike,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """How many elements are not zero, false or empty, along the given axes or all of them."""
    x = convert(input)
    flags = cast(not_equal(x, zero_of(x.dtype)), dtypes.int64)
    return cast(reduce_sum(flags, axis, bool(keepdims), name), dtype)


def zero_fraction(value: TensorLike, name: str | None = None) -> Tensor:
    """The share of the elements that are zero."""
    x = convert(value)
    return reduce_mean(cast(equal(x, zero_of(x.dtype)), dtypes.float32), name=name)


def l2_normalize(
    x: TensorLike,
    axis: Any = None,
    epsilon: float = 1e-12,
    name: str | None = None,
    dim: Any = None,
) -> Tensor:
    """`x` over its length along the axes, or over `sqrt(epsilon)` if that is more."""
    if axis is not None and dim is not None:
        raise ValueError("give axis or dim, not both")
    tensor = convert(x)
    wide = in_float32_at_least(tensor)
    length = reduce_euclidean_norm(_magnitudes(wide), dim if axis is None else axis, True)
    divisor = cast(maximum(length, epsilon**0.5), wide.dtype)
    return cast(divide(wide, divisor, name), tensor.dtype)
