"""Lets an image op be written for batches with the channels last."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import eagerflow as tf
from keras_eagerflow.src.ops.nn.spatial import from_channels_last, to_channels_last
from keras_eagerflow.src.tensors import cast, convert_to_tensor, widened


def on_batch(op: Callable[[Any], Any], images: Any, data_format: str | None) -> Any:
    """`op` gets floats of at least single precision. The result is in the images' own form."""
    images = convert_to_tensor(images)
    if images.ndim not in (3, 4):
        raise ValueError(
            "Invalid images rank: expected rank 3 (single image) or rank 4 (batch of images). "
            f"Received input with shape: images.shape={images.shape}"
        )
    batch = to_channels_last(images if images.ndim == 4 else images[None], data_format)
    result = from_channels_last(op(widened(batch)), data_format)
    result = result if images.ndim == 4 else result[0]
    if images.dtype.is_integer:
        return tf.saturate_cast(tf.round(result), images.dtype)
    return cast(result, images.dtype)
