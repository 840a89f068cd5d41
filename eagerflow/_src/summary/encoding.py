"""Arrays in the forms that TensorBoard's plugins draw."""

from __future__ import annotations

import io
import wave
from typing import Any

import numpy as np

from eagerflow._src.core.tensor import Array
from eagerflow._src.formats import protos

# TensorBoard infers the rest of each plugin's metadata.
_DATA_CLASSES = {
    "scalars": "DATA_CLASS_SCALAR",
    "histograms": "DATA_CLASS_TENSOR",
    "text": "DATA_CLASS_TENSOR",
    "images": "DATA_CLASS_BLOB_SEQUENCE",
}


def plugin_metadata(plugin: str, description: str | None = None) -> Any:
    """The `SummaryMetadata` that sends a value to one of TensorBoard's tabs."""
    return protos.SummaryMetadata(
        plugin_data={"plugin_name": plugin},
        summary_description=description,
        data_class=_DATA_CLASSES.get(plugin),
    )


def histogram_buckets(values: Array, count: int) -> Array:
    """A row for each of `count` equal buckets: its left edge, right edge and population."""
    values = np.asarray(values, np.float64).ravel()
    values = values[np.isfinite(values)]
    rows = np.zeros((max(count, 0), 3))
    if not values.size or not rows.size:
        return rows
    low, high = values.min(), values.max()
    width = high / count - low / count  # The whole range might overflow.
    edges = np.append(low + width * np.arange(count), high)
    numbers = (values / 2 - low / 2) / width * 2 if width else np.full(values.size, count)
    rows[:, 0], rows[:, 1] = edges[:-1], edges[1:]
    rows[:, 2] = np.bincount(np.minimum(numbers.astype(np.intp), count - 1), minlength=count)
    return rows


def png(image: Array) -> bytes:
    """A `[height, width, channels]` image: bytes, or numbers that are clipped to [0, 1]."""
    from PIL import Image

    if image.dtype != np.uint8:
        image = (np.clip(np.nan_to_num(image.astype(np.float32)), 0, 1) * 255.5).astype(np.uint8)
    encoded = io.BytesIO()
    Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image).save(encoded, "PNG")
    return encoded.getvalue()


def wav(clip: Array, sample_rate: int) -> bytes:
    """A `[frames, channels]` clip of numbers in [-1, 1], as 16-bit sound."""
    encoded = io.BytesIO()
    with wave.open(encoded, "wb") as file:
        file.setparams((clip.shape[1], 2, sample_rate, len(clip), "NONE", ""))
        samples = np.clip(np.nan_to_num(clip.astype(np.float32)), -1, 1) * 32767
        file.writeframes(samples.round().astype(np.int16).tobytes())
    return encoded.getvalue()
