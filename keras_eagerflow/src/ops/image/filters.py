"""Colour spaces, blur and edges."""

from __future__ import annotations

from typing import Any

import eagerflow as tf
from keras_eagerflow.src.ops.image.layout import on_batch
from keras_eagerflow.src.ops.nn.spatial import depthwise_conv, from_channels_last, to_channels_last
from keras_eagerflow.src.tensors import cast, convert_to_tensor, inexact


def rgb_to_grayscale(images: Any, data_format: str | None = None) -> Any:
    def grey(x: Any) -> Any:
        if x.dims[-1] not in (1, 3, None):
            raise ValueError(f"Invalid channel size: expected 3 (RGB) or 1 (Grayscale): {x.shape}")
        return x if x.dims[-1] == 1 else tf.image.rgb_to_grayscale(x)

    return on_batch(grey, images, data_format)


def _recoloured(op: Any) -> Any:
    def converted(images: Any, data_format: str | None = None) -> Any:
        images = convert_to_tensor(images)
        if not images.dtype.is_floating:
            raise ValueError(f"Invalid images dtype: expected float dtype, not {images.dtype.name}")
        return on_batch(op, images, data_format)

    return converted


rgb_to_hsv = _recoloured(tf.image.rgb_to_hsv)
hsv_to_rgb = _recoloured(tf.image.hsv_to_rgb)


def gaussian_blur(
    images: Any, kernel_size: Any = (3, 3), sigma: Any = (1.0, 1.0), data_format: str | None = None
) -> Any:
    def blurred(x: Any) -> Any:
        for axis in (0, 1):
            size = int(kernel_size[axis])
            offsets = cast(tf.range(size), x.dtype) - (size - 1) / 2
            weights = tf.nn.softmax(-0.5 * tf.square(offsets / cast(sigma[axis], x.dtype)))
            kernel = tf.tile(weights[:, None], [1, x.dims[-1]])[..., None]
            x = depthwise_conv(x, tf.expand_dims(kernel, 1 - axis), 1, "same", "channels_last")
        return x

    return on_batch(blurred, images, data_format)


def sobel_edges(images: Any, data_format: str | None = None) -> Any:
    edges = tf.image.sobel_edges(to_channels_last(inexact(images), data_format))
    return tf.stack([from_channels_last(x, data_format) for x in tf.unstack(edges, axis=-1)], -1)
