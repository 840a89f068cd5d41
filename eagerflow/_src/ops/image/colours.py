"""Pixel types, colour spaces and colour adjustments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.errors import DTypeError, locate
from eagerflow._src.core.forking import blas
from eagerflow._src.core.overrides import valuewise
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.casts import saturate_cast
from eagerflow._src.ops.arrays.conversion import (
    cast,
    get_static_value,
    identity,
    in_float32_at_least,
)
from eagerflow._src.ops.arrays.joining import concat, stack, unstack
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.arithmetic import floor, maximum, minimum, rsqrt, square
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.math.reductions import reduce_mean, reduce_sum
from eagerflow._src.ops.math.safe_arithmetic import divide_no_nan
from eagerflow._src.ops.nn.layouts import refusal

_IMAGE_AXES = (-3, -2, -1)
_LUMA = [0.299, 0.587, 0.114]
# The rows that give each output channel from red, green and blue.
_YIQ = np.array([_LUMA, [0.59590059, -0.27455667, -0.32134392], [0.2115, -0.52273617, 0.31119955]])
_YUV = np.array(
    [_LUMA, [-0.14714119, -0.28886916, 0.43601035], [0.61497538, -0.51496512, -0.10001026]]
)
with blas.lock:
    _FROM_YIQ, _FROM_YUV = np.linalg.inv(_YIQ), np.linalg.inv(_YUV)


@valuewise
def convert_image_dtype(
    image: TensorLike, dtype: Any, saturate: bool = False, name: str | None = None
) -> Tensor:
    """Change the dtype. Full brightness is 1 for floats, and the largest value for integers."""
    x, dtype = convert(image), as_dtype(dtype)
    if not {x.dtype, dtype} <= set(dtypes.REALS):
        raise locate(DTypeError(f"cannot convert an image from {x.dtype.name} to {dtype.name}."))
    narrowed = saturate_cast if saturate else cast
    if x.dtype is dtype or (x.dtype.is_floating and dtype.is_floating):
        return cast(x, dtype, name)
    if dtype.is_floating:
        wide = dtypes.float64 if dtype is dtypes.float64 else dtypes.float32
        return cast(cast(x, wide) * (1 / x.dtype.max), dtype, name)
    if x.dtype.is_floating:
        # Full brightness must not wrap around where the scale rounds up.
        finish = saturate_cast if dtype.size > 2 else narrowed
        return finish(in_float32_at_least(x) * (dtype.max + 0.5), dtype, name)
    old, new = int(x.dtype.max) + 1, int(dtype.max) + 1
    if old > new:
        return narrowed(x // (old // new), dtype, name)
    return identity(narrowed(x, dtype) * (new // old), name)


def _in_floats(
    change: Callable[[Tensor], Tensor], image: TensorLike, name: str | None = None
) -> Tensor:
    """Change an image on the scale from 0 to 1, and give it its own dtype back."""
    x = convert(image)
    floats = (
        convert_image_dtype(x, dtypes.float32) if x.dtype.is_integer else in_float32_at_least(x)
    )
    return convert_image_dtype(change(floats), x.dtype, True, name)


def _with_channels(images: TensorLike, count: int) -> Tensor:
    x = convert(images)
    if x.dims is not None and (not x.dims or x.dims[-1] not in (count, None)):
        raise refusal(f"the last axis must have length {count}, but the shape is {x.shape}.")
    return x


def _mixed(images: TensorLike, matrix: Any) -> Tensor:
    x = _with_channels(images, 3)
    return reduce_sum(x[..., None, :] * convert(np.asarray(matrix).tolist(), x.dtype), -1)


def rgb_to_grayscale(images: TensorLike, name: str | None = None) -> Tensor:
    """The brightness of each pixel, as one channel."""
    return _in_floats(lambda x: _mixed(x, [[0.2989, 0.587, 0.114]]), images, name)


def grayscale_to_rgb(images: TensorLike, name: str | None = None) -> Tensor:
    """The one channel, three times."""
    return concat([_with_channels(images, 1)] * 3, -1, name)


def rgb_to_yiq(images: TensorLike) -> Tensor:
    """Convert floats to the YIQ colour space."""
    return _mixed(images, _YIQ)


def yiq_to_rgb(images: TensorLike) -> Tensor:
    """The inverse of `rgb_to_yiq`."""
    return _mixed(images, _FROM_YIQ)


def rgb_to_yuv(images: TensorLike) -> Tensor:
    """Convert floats to the YUV colour space."""
    return _mixed(images, _YUV)


def yuv_to_rgb(images: TensorLike) -> Tensor:
    """The inverse of `rgb_to_yuv`."""
    return _mixed(images, _FROM_YUV)


def _hue_and_range(images: TensorLike) -> tuple[Tensor, Tensor, Tensor]:
    """The hue in turns, the brightest channel, and how far the dimmest is below it."""
    red, green, blue = unstack(_with_channels(images, 3), 3, -1)
    value = maximum(maximum(red, green), blue)
    chroma = value - minimum(minimum(red, green), blue)
    others = select(green >= value, blue - red + 2 * chroma, red - green + 4 * chroma)
    turns = divide_no_nan(select(red >= value, green - blue, others), 6 * chroma)
    return select(turns < 0, turns + 1, turns), value, chroma


def _from_hue(hue: Tensor, value: Tensor, chroma: Tensor) -> Tensor:
    turns = hue[..., None] + [5 / 6, 3 / 6, 1 / 6]
    sectors = (turns - floor(turns)) * 6  # Several times quicker than `%`.
    dimming = minimum(maximum(minimum(sectors, 4 - sectors), 0), 1)
    return value[..., None] - chroma[..., None] * dimming


def _saturation(value: Tensor, chroma: Tensor) -> Tensor:
    return select(value > 0, divide_no_nan(chroma, value), 0)


def rgb_to_hsv(images: TensorLike, name: str | None = None) -> Tensor:
    """Hue, saturation and value, each from 0 to 1."""
    hue, value, chroma = _hue_and_range(images)
    return stack([hue, _saturation(value, chroma), value], -1, name)


def hsv_to_rgb(images: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `rgb_to_hsv`."""
    hue, saturation, value = unstack(_with_channels(images, 3), 3, -1)
    return identity(_from_hue(hue, value, value * saturation), name)


@valuewise
def adjust_brightness(image: TensorLike, delta: TensorLike) -> Tensor:
    """Add `delta`, on the scale from 0 to 1."""
    return _in_floats(lambda x: x + cast(delta, x.dtype), image)


def adjust_contrast(images: TensorLike, contrast_factor: TensorLike) -> Tensor:
    """Scale each pixel's distance from its channel's mean."""

    def change(x: Tensor) -> Tensor:
        mean = reduce_mean(x, (-3, -2), keepdims=True)
        return (x - mean) * cast(contrast_factor, x.dtype) + mean

    return _in_floats(change, images)


@valuewise
def adjust_gamma(image: TensorLike, gamma: TensorLike = 1, gain: TensorLike = 1) -> Tensor:
    """`gain * image ** gamma`, on the scale from 0 to 1."""
    message = "gamma must not be negative, got {}."
    if (known := get_static_value(gamma)) is None:
        gamma = select(require(convert(gamma) >= 0, message, convert(gamma)), gamma, 1)
    elif np.any(known < 0):
        raise refusal(message.format(known))
    return _in_floats(lambda x: cast(gain, x.dtype) * x ** cast(gamma, x.dtype), image)


def adjust_hue(image: TensorLike, delta: TensorLike, name: str | None = None) -> Tensor:
    """Rotate the hue by `delta` turns."""
    if (known := get_static_value(delta)) is not None and np.any(abs(known) > 1):
        raise refusal(f"delta must be between -1 and 1, got {known}.")

    def change(x: Tensor) -> Tensor:
        hue, value, chroma = _hue_and_range(x)
        return _from_hue(hue + cast(delta, x.dtype), value, chroma)

    return _in_floats(change, image, name)


def adjust_saturation(
    image: TensorLike, saturation_factor: TensorLike, name: str | None = None
) -> Tensor:
    """Scale the saturation, within 0 and 1."""

    def change(x: Tensor) -> Tensor:
        hue, value, chroma = _hue_and_range(x)
        saturation = _saturation(value, chroma) * cast(saturation_factor, x.dtype)
        return _from_hue(hue, value, value * minimum(maximum(saturation, 0), 1))

    return _in_floats(change, image, name)


def per_image_standardization(image: TensorLike) -> Tensor:
    """Each image as float32, with mean 0 and, unless it is almost flat, variance 1."""
    x = cast(image, dtypes.float32)
    centred = x - reduce_mean(x, _IMAGE_AXES, keepdims=True)
    count = cast(length_of(x, -3) * length_of(x, -2) * length_of(x, -1), x.dtype)
    variance = reduce_mean(square(centred), _IMAGE_AXES, keepdims=True)
    return centred * rsqrt(maximum(variance, 1 / count))
