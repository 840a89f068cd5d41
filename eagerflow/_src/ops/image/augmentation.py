"""Random changes to images, from the random stream or from a seed alone."""

from __future__ import annotations

import math
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import as_shape, convert
from eagerflow._src.core.overrides import valuewise
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays import indexing
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.repeating import reverse
from eagerflow._src.ops.arrays.shaping import shape
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.image.codecs import adjust_jpeg_quality
from eagerflow._src.ops.image.colours import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
)
from eagerflow._src.ops.image.geometry import as_images
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.nn.layouts import refusal
from eagerflow._src.ops.random.draws import uniform_from
from eagerflow._src.ops.random.stateless import key_of
from eagerflow._src.ops.random.streams import next_key


def _flipped(key: Tensor, image: TensorLike, axis: int) -> Tensor:
    x = as_images(image)
    coins = uniform_from(key, [*sizes_of(x)[:-3], 1, 1, 1], 0, 1, dtypes.float32, "coins")
    return select(coins < 0.5, reverse(x, [axis]), x)


def _cropped(key: Tensor, value: TensorLike, size: Any, name: str | None) -> Tensor:
    x, size = convert(value), as_shape(size)
    whole, part = shape(x), cast(size, dtypes.int32)
    fits = require(whole >= part, "cannot crop shape {} to the larger {}.", whole, part)
    choices = select(fits, whole - part + 1, 1)
    corner = uniform_from(key, shape(whole), 0, choices, dtypes.int32, "corner")
    return indexing.slice(x, corner, size, name)


def _delta(key: Tensor, max_delta: Any, most: float = math.inf) -> Tensor:
    if not isinstance(max_delta, Tensor) and not 0 <= max_delta <= most:
        raise refusal(f"max_delta must be from 0 to {most}, got {max_delta}.")
    return uniform_from(key, [], -max_delta, max_delta, dtypes.float32, "delta")


def _factor(key: Tensor, lower: Any, upper: Any) -> Tensor:
    if not isinstance(lower, Tensor) and not isinstance(upper, Tensor) and not 0 <= lower < upper:
        raise refusal(f"needs 0 <= lower < upper, got {lower} and {upper}.")
    return uniform_from(key, [], lower, upper, dtypes.float32, "factor")


def _quality(key: Tensor, lower: int, upper: int) -> Tensor:
    if not 0 <= lower < upper <= 100:
        raise refusal(f"needs qualities 0 <= lower < upper <= 100, got {lower} and {upper}.")
    return uniform_from(key, [], lower, upper, dtypes.int32, "quality")


def random_flip_left_right(image: TensorLike, seed: int | None = None) -> Tensor:
    """Mirror the columns of each image, or not, with equal chance."""
    return _flipped(next_key(seed), image, -2)


def stateless_random_flip_left_right(image: TensorLike, seed: TensorLike) -> Tensor:
    """`random_flip_left_right` as a function of a seed of two integers."""
    return _flipped(key_of(seed), image, -2)


def random_flip_up_down(image: TensorLike, seed: int | None = None) -> Tensor:
    """Mirror the rows of each image, or not, with equal chance."""
    return _flipped(next_key(seed), image, -3)


def stateless_random_flip_up_down(image: TensorLike, seed: TensorLike) -> Tensor:
    """`random_flip_up_down` as a function of a seed of two integers."""
    return _flipped(key_of(seed), image, -3)


def random_crop(
    value: TensorLike, size: Any, seed: int | None = None, name: str | None = None
) -> Tensor:
    """A block of this size, from anywhere in the tensor."""
    return _cropped(next_key(seed), value, size, name)


def stateless_random_crop(
    value: TensorLike, size: Any, seed: TensorLike, name: str | None = None
) -> Tensor:
    """`random_crop` as a function of a seed of two integers."""
    return _cropped(key_of(seed), value, size, name)


@valuewise
def random_brightness(image: TensorLike, max_delta: TensorLike, seed: int | None = None) -> Tensor:
    """`adjust_brightness` by up to `max_delta` either way."""
    return adjust_brightness(image, _delta(next_key(seed), max_delta))


@valuewise
def stateless_random_brightness(
    image: TensorLike, max_delta: TensorLike, seed: TensorLike
) -> Tensor:
    """`random_brightness` as a function of a seed of two integers."""
    return adjust_brightness(image, _delta(key_of(seed), max_delta))


def random_hue(image: TensorLike, max_delta: TensorLike, seed: int | None = None) -> Tensor:
    """`adjust_hue` by up to `max_delta` either way."""
    return adjust_hue(image, _delta(next_key(seed), max_delta, 0.5))


def stateless_random_hue(image: TensorLike, max_delta: TensorLike, seed: TensorLike) -> Tensor:
    """`random_hue` as a function of a seed of two integers."""
    return adjust_hue(image, _delta(key_of(seed), max_delta, 0.5))


def random_contrast(
    image: TensorLike, lower: TensorLike, upper: TensorLike, seed: int | None = None
) -> Tensor:
    """`adjust_contrast` by a factor between the bounds."""
    return adjust_contrast(image, _factor(next_key(seed), lower, upper))


def stateless_random_contrast(
    image: TensorLike, lower: TensorLike, upper: TensorLike, seed: TensorLike
) -> Tensor:
    """`random_contrast` as a function of a seed of two integers."""
    return adjust_contrast(image, _factor(key_of(seed), lower, upper))


def random_saturation(
    image: TensorLike, lower: TensorLike, upper: TensorLike, seed: int | None = None
) -> Tensor:
    """`adjust_saturation` by a factor between the bounds."""
    return adjust_saturation(image, _factor(next_key(seed), lower, upper))


def stateless_random_saturation(
    image: TensorLike, lower: TensorLike, upper: TensorLike, seed: TensorLike
) -> Tensor:
    """`random_saturation` as a function of a seed of two integers."""
    return adjust_saturation(image, _factor(key_of(seed), lower, upper))


def random_jpeg_quality(
    image: TensorLike, min_jpeg_quality: int, max_jpeg_quality: int, seed: int | None = None
) -> Tensor:
    """`adjust_jpeg_quality` to a quality from the first bound to below the second."""
    return adjust_jpeg_quality(image, _quality(next_key(seed), min_jpeg_quality, max_jpeg_quality))


def stateless_random_jpeg_quality(
    image: TensorLike, min_jpeg_quality: int, max_jpeg_quality: int, seed: TensorLike
) -> Tensor:
    """`random_jpeg_quality` as a function of a seed of two integers."""
    return adjust_jpeg_quality(image, _quality(key_of(seed), min_jpeg_quality, max_jpeg_quality))
