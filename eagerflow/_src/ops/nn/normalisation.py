"""Biases, moments and normalisation."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core.convert import as_attribute, convert, convert_pair
from eagerflow._src.core.tensor import Operand, Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast, in_float32_at_least, stop_gradient
from eagerflow._src.ops.arrays.creation import ones, ones_like
from eagerflow._src.ops.arrays.shaping import reshape, shape_of, size, squeeze
from eagerflow._src.ops.arrays.transposing import transpose
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.math.arithmetic import add, divide, maximum, multiply, rsqrt, square
from eagerflow._src.ops.math.reductions import reduce_mean, reduce_sum
from eagerflow._src.ops.math.safe_arithmetic import divide_no_nan, multiply_no_nan
from eagerflow._src.ops.nn.convolutions import conv1d
from eagerflow._src.ops.nn.layouts import refusal


def bias_add(
    value: TensorLike, bias: TensorLike, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """Add a vector along the channels: the last axis, or axis 1 for a format like "NCHW"."""
    x, b = convert_pair(value, bias)
    is_first = data_format is not None and data_format.startswith("NC")
    if data_format and not is_first and not (data_format[0], data_format[-1]) == ("N", "C"):
        raise refusal(f"data_format must be like 'N...C' or 'NC...', got {data_format!r}.")
    if b.ndim not in (1, None) or x.ndim == 0 or (is_first and (x.ndim or 0) < 2):
        raise refusal(f"cannot add a bias of shape {b.shape} to a value of shape {x.shape}.")
    if x.dims and b.dims and len({x.dims[1 if is_first else -1], b.dims[0]} - {None}) > 1:
        raise refusal(f"a bias of shape {b.shape} does not fit the channels of {x.shape}.")
    return add(x, reshape(b, [-1] + [1] * (len(x.shape) - 2)) if is_first else b, name or "BiasAdd")


def moments(
    x: TensorLike,
    axes: Any,
    shift: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and variance along `axes`. As in TensorFlow, `shift` is not needed or used."""
    x = convert(x)
    wide = in_float32_at_least(x)
    mean = reduce_mean(wide, axes, keepdims=True)
    centre, drift = _held(mean)
    variance = reduce_mean(square(wide - centre), axes, True) - square(drift)
    variance = variance if keepdims else _dropped(variance, axes)
    return cast(mean if keepdims else _dropped(mean, axes), x.dtype), cast(variance, x.dtype)


def _held(mean: Tensor) -> tuple[Tensor, Tensor]:
    """The mean as a constant, and a zero that carries its derivatives.

    Its gradient then comes from small arrays, and takes no pass of its own over the large one.
    """
    centre = stop_gradient(mean)
    return centre, mean - centre


def _dropped(x: Tensor, axes: Any) -> Tensor:
    """Remove the axes that a reduction kept."""
    axes = as_attribute(axes)
    return squeeze(x, axes) if isinstance(axes, tuple) and axes else reduce_sum(x, axes)


def weighted_moments(
    x: TensorLike,
    axes: Any,
    frequency_weights: TensorLike,
    keepdims: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`moments` where each element counts as often as its weight says."""
    x = convert(x)
    wide = in_float32_at_least(x)
    weights = cast(frequency_weights, wide.dtype) * ones_like(wide)
    total = reduce_sum(weights, axes, keepdims=True)
    shares = divide_no_nan(weights, total)
    mean = reduce_sum(shares * wide, axes, keepdims=True)
    variance = reduce_sum(shares * square(wide - mean), axes, keepdims)
    return cast(mean if keepdims else _dropped(mean, axes), x.dtype), cast(variance, x.dtype)


def sufficient_statistics(
    x: TensorLike,
    axes: Any,
    shift: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The count, sum and sum of squares of `x - shift` along `axes`, and the shift."""
    x = convert(x)
    offset = None if shift is None else convert(shift, x.dtype)
    shifted = x if offset is None else x - offset
    sizes, count = sizes_of(x), convert(1, x.dtype)
    for axis in set(as_attribute(axes)):
        count *= cast(sizes[axis], x.dtype)
    sums = reduce_sum(shifted, axes, keepdims), reduce_sum(square(shifted), axes, keepdims)
    return count, *sums, offset


def normalize_moments(
    counts: TensorLike,
    mean_ss: TensorLike,
    variance_ss: TensorLike,
    shift: TensorLike,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and variance from `sufficient_statistics`."""
    mean = divide(mean_ss, counts)
    return mean if shift is None else mean + shift, divide(variance_ss, counts) - square(mean)


def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike,
    scale: TensorLike,
    variance_epsilon: TensorLike,
    name: str | None = None,
) -> Tensor:
    """`(x - mean) * scale / sqrt(variance + epsilon) + offset`. Scale and offset may be None."""
    x = convert(x)
    wide = in_float32_at_least(x)
    factor = rsqrt(cast(variance, wide.dtype) + cast(variance_epsilon, wide.dtype))
    factor = factor if scale is None else factor * cast(scale, wide.dtype)
    centre, drift = _held(cast(mean, wide.dtype))
    shift = multiply_no_nan(factor, drift)
    shift = -shift if offset is None else cast(offset, wide.dtype) - shift
    return cast((wide - centre) * factor + shift, x.dtype, name)


def local_response_normalization(
    input: TensorLike,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """Divide by `(bias + alpha * sum of squares of the nearby channels) ** beta`."""
    x = convert(input)
    if x.ndim not in (4, None) or depth_radius < 0:
        raise refusal(f"needs rank 4 and a radius of 0 or more, got {x.shape} and {depth_radius}.")
    wide = in_float32_at_least(x)
    rows = reshape(square(wide), [-1, shape_of(x)[-1], 1])
    sums = conv1d(rows, ones([2 * depth_radius + 1, 1, 1], wide.dtype), 1, "SAME")
    scale = (bias + alpha * reshape(sums, shape_of(x))) ** -beta
    return cast(multiply(wide, scale, name), x.dtype)


def fused_batch_norm(
    x: TensorLike,
    scale: TensorLike,
    offset: TensorLike,
    mean: TensorLike = None,
    variance: TensorLike = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
    exponential_avg_factor: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """The normalised images, with the mean and the unbiased variance of their channels.

    In training, those two are `mean` and `variance` moved by `exponential_avg_factor` of the way.
    """
    if data_format not in ("NHWC", "NCHW", "NDHWC", "NCDHW"):
        raise ValueError(f"data_format is NHWC, NCHW, NDHWC or NCDHW, got {data_format!r}")
    x, last = convert(x), len(data_format) - 1
    is_last, images = data_format.endswith("C"), x
    if x.dtype.size == 2 and isinstance(scale, Operand):  # Half types have float32 statistics.
        images = cast(images, scale.dtype)
    images = images if is_last else transpose(images, [0, *range(2, last + 1), 1])
    reported: Any = mean, variance
    if is_training:
        mean, variance = moments(images, list(range(last)))
        given, reported = reported, (mean, unbiased(variance, images))
        if (factor := exponential_avg_factor) != 1:
            pairs = zip(given, reported, strict=True)
            reported = [(1 - factor) * cast(old, new.dtype) + factor * new for old, new in pairs]
    y = batch_normalization(images, mean, variance, offset, scale, epsilon, name)
    y = y if is_last else transpose(y, [0, last, *range(1, last)])
    return cast(y, x.dtype), reported[0], reported[1]


def unbiased(variance: Tensor, x: Tensor) -> Tensor:
    """A variance over some axes of `x`, with Bessel's correction."""
    count = cast(size(x) // size(variance), variance.dtype)
    return variance * (count / maximum(count - 1, 1))
