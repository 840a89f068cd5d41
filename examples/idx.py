"""Reads MNIST from its IDX files, gzipped or not."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from eagerflow.errors import DataLossError
from eagerflow.experimental import idx

SAMPLE = Path(__file__).parent / "mnist_sample"


class DataError(Exception):
    """A file is missing or is not what it should be."""


def read_idx(folder: Path, stem: str, trailing: tuple[int, ...]) -> np.ndarray:
    """The unsigned bytes in one file, whose items have the shape `trailing`."""
    rank = len(trailing) + 1
    if (path := idx.find(folder, stem, rank)) is None:
        raise DataError(f"{folder / stem}-idx{rank}-ubyte is missing, with or without .gz")
    try:
        array = idx.parse(path.read_bytes(), rank, str(path))
    except DataLossError as error:
        raise DataError(error.message.splitlines()[0]) from None
    if array.shape[1:] != trailing or not array.size:
        raise DataError(f"{path} is not an IDX file of MNIST {stem.split('-')[1]}")
    return array


def load_mnist(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    """The images of "train" or "t10k", as rows of 784 floats from 0 to 1, and their labels."""
    images = read_idx(folder, f"{part}-images", (28, 28))
    labels = read_idx(folder, f"{part}-labels", ())
    if len(images) != len(labels) or labels.max() > 9:
        raise DataError(
            f"{folder / part}-labels does not hold one digit for each of the {len(images):,} images"
        )
    return images.reshape(-1, 784) / np.float32(255), labels.astype(np.int32)
