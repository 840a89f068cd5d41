"""Resizing."""

from __future__ import annotations

from typing import Any

import eagerflow as tf
from eagerflow._src.ops.image.resizing import KERNELS
from keras_eagerflow.src.ops import numpy as knp
from keras_eagerflow.src.ops.image.layout import on_batch
from keras_eagerflow.src.tensors import cast, require_choice, shape, widened

_INTERPOLATIONS = ("bilinear", "nearest", "lanczos3", "lanczos5", "bicubic", "area")


def _in_proportion(x: Any, size: Any, crops: bool, fill_value: float) -> Any:
    """Cropped or padded evenly, to the aspect ratio of `size`."""
    _, height, width, _ = shape(x)
    wanted = width * size[0] // size[1], height * size[1] // size[0]
    for axis, length in enumerate(wanted, 1):
        own = shape(x)[axis]
        larger = max if isinstance(own - length, int) else tf.maximum
        if crops:
            excess = larger(own - larger(length, 1), 0)
            x = x[(*[slice(None)] * axis, slice(excess // 2, own - excess + excess // 2))]
        else:
            widths = [[larger(length - own, 0) // 2 if a == axis else 0] * 2 for a in range(4)]
            x = tf.pad(x, widths, constant_values=cast(fill_value, x.dtype))
    return x


def resize(
    images: Any,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Any:
    require_choice("interpolation", interpolation, _INTERPOLATIONS)
    require_choice("fill_mode", fill_mode, ["constant"])
    if pad_to_aspect_ratio and crop_to_aspect_ratio:
        raise ValueError(
            "Only one of `pad_to_aspect_ratio` & `crop_to_aspect_ratio` can be `True`."
        )
    if len(size) != 2:
        raise ValueError(f"Argument `size` must be a tuple of two elements. Received: size={size}")

    def resized(x: Any) -> Any:
        if crop_to_aspect_ratio or pad_to_aspect_ratio:
            x = _in_proportion(x, size, crop_to_aspect_ratio, fill_value)
        return tf.image.resize(x, list(size), interpolation, antialias=antialias)

    return on_batch(resized, images, data_format)


_KERNELS = {
    **dict.fromkeys(["linear", "bilinear", "trilinear", "triangle"], KERNELS["bilinear"]),
    **dict.fromkeys(["cubic", "bicubic", "tricubic"], KERNELS["bicubic"]),
    **{name: KERNELS[name] for name in ("lanczos3", "lanczos5")},
}


def scale_and_translate(
    images: Any,
    output_shape: Any,
    scale: Any,
    translation: Any,
    spatial_dims: Any,
    method: str,
    antialias: bool = True,
) -> Any:
    require_choice("method", method, _KERNELS)
    x, (radius, kernel) = widened(images), _KERNELS[method]
    scale, translation = cast(scale, x.dtype), cast(translation, x.dtype)
    for number, axis in enumerate(spatial_dims):
        length = cast(shape(x)[axis], x.dtype)
        centres = knp.arange(output_shape[axis], dtype=x.dtype) + 0.5
        centres = (centres - translation[number]) / scale[number]
        distances = tf.abs(centres - 0.5 - knp.arange(shape(x)[axis], dtype=x.dtype)[:, None])
        distances *= tf.minimum(scale[number], 1) if antialias else 1
        weights = tf.where(distances < radius, kernel(knp, distances), 0)
        weights = tf.math.divide_no_nan(weights, tf.reduce_sum(weights, 0))
        weights = tf.where((centres >= 0) & (centres <= length), weights, 0)
        x = knp.moveaxis(knp.dot(knp.moveaxis(x, axis, -1), weights), -1, axis)
    return cast(x, knp.array(images).dtype)
