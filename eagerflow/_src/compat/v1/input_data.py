"""MNIST as the tutorials read it: `read_data_sets(folder, one_hot=True).train.next_batch(100)`."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.errors import DataLossError, UnavailableError, locate
from eagerflow._src.core.tensor import Array
from eagerflow._src.formats import files, idx
from eagerflow._src.formats.streams import file_errors

DEFAULT_SOURCE_URL = "https://storage.googleapis.com/cvdf-datasets/mnist/"
# Of each file's unpacked data, after the header. Mirrors differ in how they compress.
_SHA256 = {
    "train-images": "741c988805d008ac6e4c904b69001ba184c24b2c540a4ef403f4c71b676cf757",
    "train-labels": "1feba77c54802fa5339a11837ea4b2866434b83314ec45192930f1df69120c13",
    "t10k-images": "6d87418db22cc8025d05968bec9bd5c3932904b23485740db143a061a2c9d161",
    "t10k-labels": "ddeff807876a9661a1110d45c266c86239a3a1b7d37da0c3716a7a683c852ff5",
}
_TIMEOUT_SECONDS = 60


class DataSet:
    """Images and their labels, in batches. Floats are scaled to lie between 0 and 1."""

    def __init__(
        self,
        images: Array,
        labels: Array,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = dtypes.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        if dtypes.as_dtype(dtype) not in (dtypes.uint8, dtypes.float32):
            raise TypeError(f"images can be uint8 or float32, not {dtypes.as_dtype(dtype).name}")
        if fake_data or len(images) != len(labels):
            raise ValueError("give as many labels as images; fake_data is not supported")
        if reshape:
            images = images.reshape(len(images), np.prod(images.shape[1:]))
        if dtypes.as_dtype(dtype) is dtypes.float32:
            images = np.multiply(images, 1 / 255, dtype=np.float32)
        self._images, self._labels = images, labels
        self._random: Any = np.random if seed is None else np.random.RandomState(seed)
        self._rest = np.zeros(0, np.intp)  # The examples that this epoch has not given yet.
        self._epochs_started = 0

    @property
    def images(self) -> Array:
        return self._images

    @property
    def labels(self) -> Array:
        return self._labels

    @property
    def num_examples(self) -> int:
        return len(self._images)

    @property
    def epochs_completed(self) -> int:
        return max(self._epochs_started - 1, 0)

    def next_batch(
        self, batch_size: int, fake_data: bool = False, shuffle: bool = True
    ) -> tuple[Array, Array]:
        """The next examples. Each epoch gives every example once; a batch may span two epochs."""
        if fake_data or batch_size < 0 or not self.num_examples:
            raise ValueError(f"cannot take {batch_size} of {self.num_examples} real examples")
        while len(self._rest) < batch_size:
            order = (self._random.permutation if shuffle else np.arange)(self.num_examples)
            self._rest = np.concatenate([self._rest, order])
            self._epochs_started += 1
        chosen, self._rest = self._rest[:batch_size], self._rest[batch_size:]
        return self._images.take(chosen, 0), self._labels.take(chosen, 0)


class Datasets(NamedTuple):
    """The three parts of MNIST."""

    train: DataSet
    validation: DataSet
    test: DataSet


def _download(url: str, path: Path, rank: int, checksum: str | None) -> None:
    """The file appears only once it is whole and checked."""
    import http.client
    import urllib.request

    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read(idx.MOST_BYTES)
    except (OSError, http.client.HTTPException) as error:
        message = f"cannot download {url}: {error}. Put the file in {path.parent} yourself."
        raise locate(UnavailableError(message)) from None
    data = idx.parse(content, rank, url)
    if checksum is not None and hashlib.sha256(data).hexdigest() != checksum:
        raise locate(DataLossError(f"{url} has the wrong checksum, so it was not kept."))
    files.write_whole(os.fspath(path), content)


def _read(folder: Path, stem: str, rank: int, source_url: str) -> Array:
    path = idx.find(folder, stem, rank)
    if path is None:
        path = folder / f"{stem}-idx{rank}-ubyte.gz"
        checksum = _SHA256[stem] if source_url == DEFAULT_SOURCE_URL else None
        _download(source_url + path.name, path, rank, checksum)
    with file_errors(os.fspath(path)):
        return idx.parse(path.read_bytes(), rank, os.fspath(path))


def read_data_sets(
    train_dir: Any,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = dtypes.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str | None = None,
) -> Datasets:
    """MNIST from the files in `train_dir`. Those that it lacks are downloaded into it.

    Downloads from the default source must match MNIST's checksums.
    """
    folder, url = Path(train_dir), source_url or DEFAULT_SOURCE_URL

    def read(part: str) -> tuple[Array, Array]:
        images, labels = (
            _read(folder, f"{part}-images", 3, url),
            _read(folder, f"{part}-labels", 1, url),
        )
        if len(images) != len(labels) or (one_hot and labels.max(initial=0) > 9):
            raise locate(DataLossError(f"{folder / part}-labels must hold a digit for each image."))
        return images[..., None], np.eye(10)[labels] if one_hot else labels

    if fake_data:
        raise ValueError("fake_data is not supported")
    train, test = read("train"), read("t10k")
    if not 0 <= validation_size <= len(train[0]):
        raise ValueError(
            f"validation_size must be from 0 to {len(train[0])}, got {validation_size}"
        )
    parts = [x[validation_size:] for x in train], [x[:validation_size] for x in train], test
    return Datasets(*[DataSet(x, y, dtype=dtype, reshape=reshape, seed=seed) for x, y in parts])
