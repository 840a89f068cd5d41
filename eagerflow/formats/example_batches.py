"""A quick way through a batch of small `Example` records, with no Python object per message.

Each level of a record is a tag, a length and a body, so NumPy steps through all records at once.
Whatever is unusual or damaged is left to protobuf. The values of unwanted features are not read.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eagerflow.core import dtypes
from eagerflow.core.dtypes import DType
from eagerflow.core.tensor import Array
from eagerflow.formats import spans
from eagerflow.formats.fields import strings

_FIRST_FIELD, _SECOND_FIELD = 0x0A, 0x12
_TAGS = {dtypes.string: _FIRST_FIELD, dtypes.float32: _SECOND_FIELD, dtypes.int64: 0x1A}
_LONGEST_RECORD = (1 << 14) - 1  # Its lengths take one byte or two.
_LONGEST_INTEGER, _LONGEST_KEY = 10, 128
_SMALLEST_BATCH = 96  # For fewer, NumPy's calls cost more than they save.


class _Fields(NamedTuple):
    """One field of each of many messages."""

    tags: Array
    starts: Array
    ends: Array

    def are(self, tag: int, ends: Array) -> Array:
        """Whether each has this tag and is the last of its message."""
        return (self.tags == tag) & (self.ends == ends)


def _fields_at(data: Array, places: Array) -> _Fields:
    """A length of more than two bytes comes out longer than any record."""
    tags, low, high = (data[n:].take(places, mode="clip") for n in range(3))
    is_long = low >> 7
    starts = places + (is_long + 2)
    return _Fields(tags, starts, starts + (low & 127) + (high * is_long) * np.int64(128))


def _entries(data: Array, sizes: Array) -> tuple[Array, Array, Array] | None:
    """The record, the start and the end of each entry of the records' feature maps."""
    limits = np.cumsum(sizes)
    features = _fields_at(data, limits - sizes)
    if not features.are(_FIRST_FIELD, limits).all():
        return None
    found, owners, places = [], np.arange(len(sizes)), features.starts
    while len(owners):
        entries = _fields_at(data, places)
        found.append((owners, limits, *entries))
        has_more = entries.ends < limits
        owners, places, limits = owners[has_more], entries.ends[has_more], limits[has_more]
    owners, limits, tags, starts, ends = map(np.concatenate, zip(*found, strict=True))
    return (owners, starts, ends) if ((tags == _FIRST_FIELD) & (ends <= limits)).all() else None


def _key_numbers(text: bytes, keys: _Fields, names: Sequence[bytes]) -> Array | None:
    """The position of each key in `names`, or -1."""
    lengths = keys.ends - keys.starts
    if (width := max(int(lengths.max()), *map(len, names)) + 1) > _LONGEST_KEY:
        return None
    found = spans.windows(text + bytes(width), keys.starts, width)
    found *= np.arange(width) < lengths[:, None]
    try:
        found.tobytes().decode()
    except UnicodeDecodeError:
        return None
    # NumPy's strings ignore zeros at their ends, so the lengths must match too.
    known, texts = np.array(names, f"S{width}"), found.view(f"S{width}").ravel()
    order = known.argsort()
    nearest = order.take(known.searchsorted(texts, sorter=order), mode="clip")
    is_same = (known[nearest] == texts) & (np.array([*map(len, names)])[nearest] == lengths)
    return np.where(is_same, nearest, -1)


def regular_values(
    records: Sequence[bytes], wanted: Sequence[tuple[str, DType]]
) -> dict[tuple[str, DType], tuple[Array, list[int]]]:
    """As `examples.values_of`, for those features that are in the usual encoding."""
    if len(records) < _SMALLEST_BATCH or not wanted:
        return {}
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    if sizes.max() > _LONGEST_RECORD or not sizes.all():
        return {}
    text = b"".join(records)
    data = np.frombuffer(text, np.uint8)
    if (entries := _entries(data, sizes)) is None:
        return {}
    owners, starts, ends = entries
    keys = _fields_at(data, starts)
    features = _fields_at(data, keys.ends)
    if not ((keys.tags == _FIRST_FIELD) & features.are(_SECOND_FIELD, ends)).all():
        return {}
    names = list(dict.fromkeys(key for key, _ in wanted))
    if (numbers := _key_numbers(text, keys, [name.encode() for name in names])) is None:
        return {}
    entry_of = np.full((len(names) + 1, len(records)), -1)
    entry_of[numbers, owners] = np.arange(len(owners))
    if np.count_nonzero(entry_of[:-1] >= 0) != np.count_nonzero(numbers >= 0):
        return {}  # A record repeats a key.
    lists = _fields_at(data, features.starts)
    items = _fields_at(data, lists.starts)
    is_empty = lists.starts == ends
    is_usual = (lists.ends == ends) & (is_empty | items.are(_FIRST_FIELD, ends))
    tags, starts = lists.tags * is_usual, np.where(is_empty, ends, items.starts)
    found, entries_of = {}, dict(zip(names, entry_of, strict=False))
    for key, dtype in wanted:
        own = entries_of[key][is_given := entries_of[key] >= 0]
        if len(own) and (tags[own] == _TAGS[dtype]).all():
            read = _values(text, starts[own], ends[own], is_empty[own], dtype)
            if read is not None:
                counts = np.full(len(records), -1)
                counts[is_given] = read[1]
                found[key, dtype] = read[0], counts.tolist()
    return found


def _values(
    text: bytes, starts: Array, ends: Array, is_empty: Array, dtype: DType
) -> tuple[Array, Array] | None:
    """The values in spans that hold one string or packed numbers, and how many each has."""
    if dtype is dtypes.string:
        return strings(spans.slices(text, starts[~is_empty], ends[~is_empty])), ~is_empty
    packed, sizes = spans.joined(text, starts, ends), ends - starts
    if dtype is dtypes.float32:
        return None if (sizes & 3).any() else (packed.view("<f4"), sizes >> 2)
    # An integer has seven bits in each byte, and the eighth says that another follows.
    is_last = packed < 128
    if is_last.all():
        return packed.astype(np.int64), sizes
    stops, limits = np.flatnonzero(is_last) + 1, np.cumsum(sizes)
    lengths = np.diff(stops, prepend=0)
    if not is_last[limits[sizes > 0] - 1].all() or lengths.max() > _LONGEST_INTEGER:
        return None
    shifts = 7 * (np.arange(len(packed)) - np.repeat(stops - lengths, lengths))
    values = np.add.reduceat((packed & 127) << shifts, stops - lengths)
    return values, np.diff(stops.searchsorted(limits, "right"), prepend=0)
