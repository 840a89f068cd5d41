"""IDX files of unsigned bytes, gzipped or not: the format of MNIST."""

from __future__ import annotations

import gzip
import io
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from eagerflow._src.core.errors import DataLossError, locate
from eagerflow._src.core.tensor import Array

MOST_BYTES = 1 << 30


def find(folder: Path, stem: str, rank: int) -> Path | None:
    """The file for a stem such as "train-images", under any of the names that it goes by."""
    names = [f"{stem}{mark}idx{rank}-ubyte{end}" for mark in "-." for end in ("", ".gz")]
    return next((folder / name for name in names if (folder / name).is_file()), None)


def parse(content: bytes, rank: int, source: str) -> Array:
    """The array in a file's content. Errors name its `source`."""
    raw = io.BytesIO(content)
    # Browsers often unpack a download and keep its name.
    file = gzip.GzipFile(fileobj=raw) if content.startswith(b"\x1f\x8b") else raw
    try:
        magic, *shape = struct.unpack(f">{rank + 1}I", file.read(4 * (rank + 1)))
        if magic != 0x800 + rank or (size := math.prod(shape)) >= MOST_BYTES:
            raise ValueError(f"it is not an IDX file of bytes with rank {rank}, under 1 GB")
        if len(data := file.read(size + 1)) != size:
            raise ValueError(f"its header promises {size:,} bytes of data")
    except (OSError, EOFError, ValueError, zlib.error, struct.error) as error:
        raise locate(DataLossError(f"{source} is truncated or damaged: {error}.")) from None
    return np.frombuffer(data, np.uint8).reshape(shape).copy()
