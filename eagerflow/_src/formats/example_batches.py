"""A quick way through a batch of `Example` records, with no Python object per message.

Each level of a record is a tag, a length and a body. Whatever is unusual or damaged is left to
protobuf. The values of unwanted features are not read.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from eagerflow._src.backends.cpu.builder import Function, Number, Value
from eagerflow._src.core import dtypes
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.tensor import Array
from eagerflow._src.formats.scanning import (
    DECLINED,
    Scanner,
    Span,
    decline_if,
    is_worth_scanning,
    python,
    store_bytes,
)

_FIRST_FIELD, _SECOND_FIELD = 0x0A, 0x12
_TAGS = {dtypes.string: _FIRST_FIELD, dtypes.float32: _SECOND_FIELD, dtypes.int64: 0x1A}
_PLACE = 3  # Words: the tag of a feature's list, or 0 for none; and where its body starts and ends.


def _integer(span: Span) -> Value:
    """Each byte has seven of its bits, and the eighth says that another follows."""
    code = span.code
    total, shift = code.local(0), code.local(0)
    with code.forever() as leave_if:
        decline_if(code, (places := code.load(shift)) > 63)
        byte = span.byte()
        code.store(code.load(total) | ((byte & 127) << places), total)
        leave_if(byte < 128)
        code.store(places + 7, shift)
    return code.load(total)


def _body(span: Span) -> Span:
    length = _integer(span)
    start = span.take(length)
    return Span(span.code, start, start + length)


def _field(span: Span, tag: int = _FIRST_FIELD) -> Span:
    decline_if(span.code, span.byte().ne(tag))
    return _body(span)


def _number_of(key: Span, numbers: Value) -> Value:
    """What the dictionary `numbers` has for the key, or 0."""
    code = key.code
    text = python(code, "PyUnicode_DecodeUTF8", "i64", key.at, key.end - key.at, 0)
    with code.when(text.eq(0)):
        python(code, "PyErr_Clear", "void")
        code.leave(DECLINED)
    found = python(code, "PyDict_GetItem", "i64", numbers, text)
    python(code, "Py_DecRef", "void", text)
    return code.unless(
        found.ne(0), code.coerce(0), lambda: python(code, "PyLong_AsSsize_t", "i64", found)
    )


@Scanner
def _locate(code: Function, records: Value, count: Value, numbers: Value, places: Value) -> Number:
    """Fill in `places[key's number, record]`. Of entries with one key, the last counts."""
    start, size = code.local(0), code.local(0)
    with code.loop(0, count) as row:
        record = code.load(code.at(records, row))
        decline_if(code, python(code, "PyBytes_AsStringAndSize", "i32", record, start, size).ne(0))
        example = Span(code, code.load(start), code.load(start) + code.load(size))
        with example.until_read(), (entries := _field(example)).until_read():
            entry = _field(entries)
            key, feature = _field(entry), _field(entry, _SECOND_FIELD)
            place = code.at(places, (_number_of(key, numbers) * count + row) * _PLACE)
            code.store(0, place)
            with code.when(feature.at < feature.end):
                tag, body = feature.byte(), _body(feature)
                decline_if(code, functools.reduce(Value.__and__, map(tag.ne, _TAGS.values())))
                for word, value in enumerate([tag, body.at, body.end]):
                    code.store(value, code.at(place, word))
            decline_if(code, feature.at < entry.end)
    return 0


def _read(
    dtype: DType,
    code: Function,
    places: Value,
    count: Value,
    counts: Value,
    out: Value,
    room: Value,
) -> Number:
    """Count one feature's values in each record, store those that fit, and give their number."""
    total = code.local(0)

    def reserved(more: Number) -> Value:
        code.store((first := code.load(total)) + more, total)
        return first

    with code.loop(0, count) as row:
        tag, start, end = (code.load(code.at(places, row * _PLACE + n)) for n in range(_PLACE))
        code.store(-1, code.at(counts, row))
        with code.when(tag.ne(0)):
            decline_if(code, tag.ne(_TAGS[dtype]))
            before, items = code.load(total), Span(code, start, end)
            with items.until_read():
                item = _field(items)
                if dtype is dtypes.string:
                    with code.when((at := reserved(1)) < room):
                        store_bytes(code, item.at, item.end, code.at(out, at))
                elif dtype is dtypes.float32:
                    decline_if(code, ((size := item.end - item.at) & 3).ne(0))
                    with code.when((at := reserved(size >> 2)) + (size >> 2) <= room):
                        code.call("memcpy", "i64", out + at * 4, item.at, size)
                else:
                    with item.until_read():
                        value = _integer(item)
                        with code.when((at := reserved(1)) < room):
                            code.store(value, code.at(out, at))
            code.store(code.load(total) - before, code.at(counts, row))
    return code.load(total)


_READERS = {dtype: Scanner(functools.partial(_read, dtype)) for dtype in _TAGS}


def regular_values(
    records: Array, wanted: Sequence[tuple[str, DType]]
) -> dict[tuple[str, DType], tuple[Array, list[int]]]:
    """As `examples.values_of`, for those features that are in the usual encoding."""
    if not is_worth_scanning(count := records.size):
        return {}
    numbers = {key: number for number, (key, _) in enumerate(wanted, 1)}
    places = np.zeros((len(wanted) + 1, count, _PLACE), np.int64)
    if _locate(np.ascontiguousarray(records), count, id(numbers), places) == DECLINED:
        return {}
    found, counts = {}, np.empty(count, np.int64)
    for key, dtype in wanted:
        room, total = -1, count  # One value a record is the likeliest.
        while total > room:
            values = np.empty(room := total, dtype.numpy)
            total = _READERS[dtype](places[numbers[key]], count, counts, values, room)
        if total != DECLINED:
            found[key, dtype] = values[:total], counts.tolist()
    return found
