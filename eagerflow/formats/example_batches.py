"""A quick way through a batch of small `Example` records, with no Python object per message.

Protobuf merges a message that occurs twice, joining its repeated fields. So under a schema that
has bytes in place of nested messages, one parse lists the features of every record.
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

_TAGS = {dtypes.string: b"\x0a", dtypes.float32: b"\x12", dtypes.int64: b"\x1a"}
_END_KEY = b"\xff"  # Not UTF-8, so no feature has it.
_END_OF_RECORD = b"\n\t\n\x07\n\x05\n\x01" + _END_KEY + b"\x12\x00"
_LARGEST_RECORD = 4096  # On average. This way copies the bytes.
_SMALLEST_BATCH = 16


@functools.cache
def _batch_class() -> Any:
    """A message that gathers the keys and the serialized features of all its examples."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="batch.proto", syntax="proto3")
    entry = file.message_type.add(name="Entry")
    for number, name in enumerate(["keys", "features"], 1):
        entry.field.add(name=name, number=number, label="LABEL_REPEATED", type="TYPE_BYTES")
    for name, inner in ("Features", ".Entry"), ("Example", ".Features"), ("Batch", ".Example"):
        file.message_type.add(name=name).field.add(name="inner", number=1, type_name=inner)
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Batch"))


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
        entries = _merged(_batch_class(), parts).inner.inner.inner
        keys, features = entries.keys[:], strings(entries.features[:])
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


@functools.lru_cache(1 << 14)
def _feature_head(tag: bytes, length: int) -> bytes:
    """How a `Feature` of `length` bytes starts, if it holds one string or packed numbers."""
    for size in range(length - 4, max(length - 12, -1), -1):
        inner = _field_head(size)
        head = tag + _field_head(size + len(inner))[1:] + inner
        if len(head) + size == length:
            return head
    return bytes(length + 1)  # Nothing of this length starts so.


def _values(features: list[bytes], dtype: DType) -> tuple[Array, list[int]] | None:
    lengths = list(map(len, features))
    head_of = {length: _feature_head(_TAGS[dtype], length) for length in set(lengths)}
    heads = list(map(head_of.__getitem__, lengths))
    if not all(map(bytes.startswith, features, heads)):
        return None
    chunks = list(map(bytes.removeprefix, features, heads))
    if dtype is dtypes.string:
        return strings(chunks), [1] * len(chunks)
    sizes, packed = np.fromiter(map(len, chunks), np.int64, len(chunks)), b"".join(chunks)
    if dtype is dtypes.float32:
        return None if (sizes % 4).any() else (np.frombuffer(packed, "<f4"), (sizes // 4).tolist())
    values = np.asarray(_merged(protos.Feature, features).int64_list.value, np.int64)
    ended = np.concatenate([[0], np.cumsum(np.frombuffer(packed, np.uint8) < 128)])
    return values, np.diff(ended[np.cumsum(sizes)], prepend=0).tolist()
