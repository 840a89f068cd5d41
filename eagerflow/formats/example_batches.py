"""A quick way through a batch of small `Example` records, with no Python object per message.

Protobuf merges a message that occurs twice, joining its repeated fields. So under a schema that
has bytes in place of nested messages, one parse takes one level off every record at once.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from eagerflow.core import dtypes
from eagerflow.core.dtypes import DType
from eagerflow.core.tensor import Array
from eagerflow.formats import protos
from eagerflow.formats.fields import strings

_FIELDS = {dtypes.string: "first", dtypes.float32: "second", dtypes.int64: "third"}
_END_KEY = b"\xff"  # Not UTF-8, so no feature has it.
_END_OF_RECORD = b"\n\t\n\x07\n\x05\n\x01" + _END_KEY + b"\x12\x00"
_LARGEST_RECORD = 4096  # On average. Each level copies the bytes.
_SMALLEST_BATCH = 16


@functools.cache
def _schema() -> tuple[Any, Any]:
    """`Flat` has lists of bytes as fields 1 to 3. `Batch` holds one, three messages deep."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="batch.proto", syntax="proto3")
    flat = file.message_type.add(name="Flat")
    for number, name in enumerate(_FIELDS.values(), 1):
        flat.field.add(name=name, number=number, label="LABEL_REPEATED", type="TYPE_BYTES")
    for name, inner in ("Features", ".Flat"), ("Example", ".Features"), ("Batch", ".Example"):
        file.message_type.add(name=name).field.add(name="inner", number=1, type_name=inner)
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    found = map(pool.FindMessageTypeByName, ("Flat", "Batch"))
    flat_class, batch_class = map(message_factory.GetMessageClass, found)
    return flat_class, batch_class


@functools.lru_cache(1 << 14)
def _field_head(length: int) -> bytes:
    """What goes before `length` bytes in field 1."""
    head: bytes = protos.BytesList(value=[bytes(length)]).SerializeToString()
    return head[: len(head) - length]


def _merged(message_class: Any, parts: Sequence[bytes]) -> Any:
    return message_class.FromString(b"".join(parts))


def regular_values(
    records: Sequence[bytes], wanted: Sequence[tuple[str, DType]]
) -> dict[tuple[str, DType], tuple[Array, list[int]]]:
    """As `examples.values_of`, for those features that every record has in the usual encoding."""
    if len(records) < _SMALLEST_BATCH or sum(map(len, records)) > _LARGEST_RECORD * len(records):
        return {}
    from google.protobuf.message import DecodeError

    parts = [_END_OF_RECORD] * (3 * len(records))
    parts[::3], parts[1::3] = map(_field_head, map(len, records)), records
    try:
        entries = _merged(_schema()[1], parts).inner.inner.inner
        keys, features = entries.first[:], strings(entries.second[:])
        codes = {key: n for n, key in enumerate({_END_KEY, *[key.encode() for key, _ in wanted]})}
        coded = np.fromiter(map(codes.get, keys, repeat(-1)), np.int64, len(keys))
        is_end = coded == codes[_END_KEY]
        if len(keys) != len(features) or is_end.sum() != len(records) or any(features[is_end]):
            return {}
        found, owners, each = {}, np.cumsum(is_end), np.arange(len(records))
        for key, dtype in wanted:
            is_own = coded == codes[key.encode()]
            if np.array_equal(owners[is_own], each) and (
                values := _values(features[is_own].tolist(), dtype)
            ):
                found[key, dtype] = values
    except DecodeError:  # The plain way finds the record.
        return {}
    return found


def _unwrapped(parts: list[bytes], field: str) -> list[bytes]:
    """The content of each part, if each is just one such field; else nothing."""
    contents: list[bytes] = getattr(_merged(_schema()[0], parts), field)[:]
    if len(contents) != len(parts):
        return []
    sizes = set(zip(map(len, contents), map(len, parts), strict=True))
    return contents if all(n + len(_field_head(n)) == whole for n, whole in sizes) else []


def _values(features: list[bytes], dtype: DType) -> tuple[Array, list[int]] | None:
    lists = _unwrapped(features, _FIELDS[dtype])
    chunks = _unwrapped(lists, "first")  # One string, or packed numbers.
    if not chunks or dtype is dtypes.string:
        return (strings(chunks), [1] * len(chunks)) if chunks else None
    sizes, packed = np.array(list(map(len, chunks))), b"".join(chunks)
    if dtype is dtypes.float32:
        return None if (sizes % 4).any() else (np.frombuffer(packed, "<f4"), (sizes // 4).tolist())
    values = np.asarray(_merged(protos.Int64List, lists).value, np.int64)
    ended = np.concatenate([[0], np.cumsum(np.frombuffer(packed, np.uint8) < 128)])
    return values, np.diff(ended[np.cumsum(sizes)], prepend=0).tolist()
