"""Reads MNIST from its IDX files, gzipped or not."""

from __future__ import annotations

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

SAMPLE = Path(__file__).parent / "mnist_sample"
_MOST_BYTES = 1 << 30


class DataError(Exception):
    """A file is missing or is not what it should be."""


def read_idx(folder: Path, stem: str, trailing: tuple[int, ...]) -> np.ndarray:
    """The unsigned bytes in one file, whose items have the shape `trailing`."""
    rank = len(trailing) + 1
    names = [f"{stem}{mark}idx{rank}-ubyte{end}" for mark in "-." for end in ("", ".gz")]
    path = next((folder / name for name in names if (folder / name).is_file()), None)
    if path is None:
        raise DataError(f"{folder / names[0]} is missing, and so is {names[1]}")
    try:
        with path.open("rb") as raw:
            # Browsers often unpack a download and keep its name.
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            magic, *shape = struct.unpack(f">{rank + 1}I", file.read(4 * (rank + 1)))
            size = math.prod(shape)
            if magic != 0x800 + rank or tuple(shape[1:]) != trailing or not 0 < size < _MOST_BYTES:
                raise DataError(f"{path} is not an IDX file of MNIST {stem.split('-')[1]}")
            data = file.read(size + 1)
    except (OSError, EOFError, zlib.error, struct.error) as error:
        raise DataError(f"{path} is truncated or damaged: {error}") from None
    if len(data) != size:
        problem = "is truncated" if len(data) < size else "is too long"
        raise DataError(f"{path} {problem}: its header promises {size:,} bytes of data")
    return np.frombuffer(data, np.uint8).reshape(shape)


def load_mnist(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    """The images of "train" or "t10k", as rows of 784 floats from 0 to 1, and their labels."""
    images = read_idx(folder, f"{part}-images", (28, 28))
    labels = read_idx(folder, f"{part}-labels", ())
    if len(images) != len(labels) or labels.max() > 9:
        raise DataError(
            f"{folder / part}-labels does not hold one digit for each of the {len(images):,} images"
        )
    return images.reshape(-1, 784) / np.float32(255), labels.astype(np.int32)
