"""Many spans of one byte string, taken at once. They must lie inside it."""

from __future__ import annotations

import numpy as np

from eagerflow.core.tensor import Array


def slices(data: bytes, starts: Array, ends: Array) -> list[bytes]:
    return [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]


def windows(data: bytes, starts: Array, width: int) -> Array:
    """A row of `width` bytes from each start."""
    overlapping = np.ndarray(len(data) - width + 1, f"V{width}", data, strides=1)
    return overlapping[starts].view(np.uint8).reshape(len(starts), width)


def joined(data: bytes, starts: Array, ends: Array) -> Array:
    """The bytes of all the spans, end to end."""
    sizes = ends - starts
    if sizes[0] and (sizes == sizes[0]).all():
        return windows(data, starts, int(sizes[0])).ravel()
    return np.frombuffer(b"".join(slices(data, starts, ends)), np.uint8)
