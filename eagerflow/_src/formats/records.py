"""The TFRecord format: each record is a length, its checksum, the data and the data's checksum."""

from __future__ import annotations

import functools
import os
import struct
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from eagerflow._src.core.errors import DataLossError
from eagerflow._src.core.tensor import Array
from eagerflow._src.formats import streams

_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
_length_at = struct.Struct("<Q").unpack_from

_MOST_KNOWN_LENGTHS = 1 << 16


def mask(crc: Any) -> Any:
    """A CRC-32C in the form that records and tensor bundles store."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def masked_crc32c(data: Any) -> int:
    """The masked checksum of bytes or of a contiguous array."""
    import google_crc32c

    return int(mask(google_crc32c.value(data)))


def framed(record: bytes) -> bytes:
    """A record as a file holds it."""
    length = len(record)
    header = _HEADER.pack(length, masked_crc32c(length.to_bytes(8, "little")))
    return b"".join([header, record, _CHECKSUM.pack(masked_crc32c(record))])


class RecordWriter:
    """Writes a new file of records. `compression` is "", "GZIP" or "ZLIB"."""

    def __init__(self, path: Any, compression: str = "", level: int | None = None) -> None:
        self._file = streams.Writer(path, streams.compression_name(compression), level)

    def write(self, record: bytes | str) -> None:
        """Append one record."""
        self._file.write(framed(record.encode() if isinstance(record, str) else record))

    def flush(self) -> None:
        """Make the records so far visible to readers."""
        self._file.flush()

    def close(self) -> None:
        """Finish the file."""
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _whole_records(block: bytes) -> tuple[list[bytes], list[int], int]:
    """The records by their unchecked lengths; where each and the rest start; the bytes it lacks."""
    records, starts, start, size = list[bytes](), [0], 0, len(block)
    while (data_start := start + _HEADER.size) <= size:
        end = data_start + _length_at(block, start)[0]
        if (start := end + _CHECKSUM.size) > size:
            return records, starts, start - size
        records.append(block[data_start:end])
        starts.append(start)
    return records, starts, 0


def _first_mismatch(block: bytes, places: Array, crcs: Iterable[int]) -> int | None:
    stored = np.ndarray(len(block) - 3, "<u4", block, strides=1)[places]  # A word at every byte.
    differs = mask(np.fromiter(crcs, np.uint32, len(places))) != stored
    return int(differs.argmax()) if differs.any() else None


def read_blocks(path: Any, compression: str = "") -> Iterator[list[bytes]]:
    """The records, many at a time. Those before a fault are given first."""
    from google_crc32c import value as crc32c

    length_crc = functools.lru_cache(_MOST_KNOWN_LENGTHS)(lambda n: crc32c(n.to_bytes(8, "little")))
    with streams.reading(path, compression, may_grow=True) as file:
        block, missing, offset = b"", 0, 0
        while more := _more(file, missing):
            block += more
            records, starts, missing = _whole_records(block)
            if not records and not missing:
                continue
            places, fault = np.array(starts), ""
            lengths = [*map(len, records), *(_length_at(block, starts[-1]) if missing else ())]
            bad = _first_mismatch(block, places[: len(lengths)] + 8, map(length_crc, lengths))
            if bad is not None:
                records, fault = (
                    records[:bad],
                    _bad_header(block, offset + starts[bad], compression),
                )
            ends = places[1 : len(records) + 1] - _CHECKSUM.size
            if (bad := _first_mismatch(block, ends, map(crc32c, records))) is not None:
                records, fault = records[:bad], "its data does not match its checksum"
            start = starts[len(records)]
            block, offset = block[start:], offset + start
            if records:
                yield records
            if not fault and not compression and _is_past_end(file, missing):
                break
            if fault:
                raise _damaged(path, offset, fault)
        if block:
            raise _damaged(path, offset, "the file ends in the middle of it")


def _more(file: Any, missing: int) -> Any:
    """`read1` gives what comes before the damage in a compressed file; `read` would lose it."""
    if missing > streams.BLOCK_BYTES:
        return streams.read_up_to(file, missing)
    return file.read1(streams.BLOCK_BYTES)


def _is_past_end(file: Any, missing: int) -> bool:
    if missing <= streams.BLOCK_BYTES or not file.seekable():
        return False
    return bool(file.tell() + missing > os.fstat(file.fileno()).st_size)


def _bad_header(block: bytes, offset: int, compression: str) -> str:
    if offset:
        return "its length does not match its checksum"
    if not compression and block.startswith((b"\x1f\x8b", b"\x78")):
        name = "GZIP" if block.startswith(b"\x1f") else "ZLIB"
        return f'the file may be compressed; try compression_type="{name}"'
    return "the file is damaged or is not a TFRecord file"


def _damaged(path: Any, offset: int, cause: str) -> DataLossError:
    return DataLossError(f"{os.fsdecode(path)}: bad record at byte {offset}: {cause}.")


def read_records(path: Any, compression: str = "") -> Iterator[bytes]:
    """Each record of a file."""
    for records in read_blocks(path, streams.compression_name(compression)):
        yield from records
