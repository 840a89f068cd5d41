"""Reads many CSV lines into arrays, with no Python object per number.

It takes lines that end in LF and have quotes only around whole fields. Fields that are missing, or
that are not plainly a number of their column's dtype, are listed for the caller to read.
"""

from __future__ import annotations

import csv
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eagerflow._src.backends.cpu.builder import Function, Number, Value
from eagerflow._src.core.tensor import Array
from eagerflow._src.formats.scanning import DECLINED, Scanner, Span, decline_if, python, store_bytes

_SKIPPED, _REFUSED = -1, -2
_KINDS = {np.dtype(name): kind for kind, name in enumerate(["O", "i4", "i8", "f4", "f8"])}
_STRING, _INT32, _INT64, _FLOAT32, _FLOAT64 = _KINDS.values()
_LINE_END, _RETURN, _QUOTE = b'\n\r"'
_EXACT_IN_FLOAT64, _EXACT_IN_INT64 = 15, 18  # Digits.


def _next_field(text: Span, delimiter: Value, quote: Value) -> tuple[Value, Value, Value]:
    """Where its content starts and ends, and the character that follows the field."""
    code, start = text.code, text.at
    last = code.local(first := text.byte())
    is_quoted = first.eq(quote)
    with code.when(is_quoted):
        code.store(text.byte(), last)
    with code.forever() as leave_if:
        character = code.load(last)
        leave_if(character.eq(code.select(is_quoted, quote, delimiter)) | character.eq(_LINE_END))
        decline_if(code, character.eq(_RETURN))
        code.store(text.byte(), last)
    end = text.at - 1
    with code.when(is_quoted):
        decline_if(code, code.load(last).ne(quote))
        code.store(after := text.byte(), last)
        decline_if(code, after.ne(delimiter) & after.ne(_LINE_END))
    return code.select(is_quoted, start + 1, start), end, code.load(last)


class _Decimal(NamedTuple):
    """A field read as spaces, a minus sign, and digits with a point among them."""

    is_plain: Value
    is_negative: Value
    whole: Value  # The digits, without the point.
    digits: Value
    scale: Value  # Ten to the power of the digits after the point; 0 without one.


def _decimal(code: Function, start: Value, end: Value) -> _Decimal:
    whole, count, scale, signs, strays = (code.local(0) for _ in range(5))
    with (field := Span(code, start, end)).until_read():
        character, seen = field.byte(), code.load(scale)
        is_ahead = (code.load(count) | seen | code.load(signs)).eq(0)
        is_digit = (character >= ord("0")) & (character <= ord("9"))
        is_point, is_sign = character.eq(ord(".")) & seen.eq(0), character.eq(ord("-")) & is_ahead
        with code.when(is_digit):
            code.store(code.load(whole) * 10 + (character - ord("0")), whole)
            code.store(code.load(count) + 1, count)
            code.store(seen * 10, scale)
        for flag, word in (is_point, scale), (is_sign, signs):
            with code.when(flag):
                code.store(1, word)
        with code.when((is_digit | is_point | is_sign | (character.eq(ord(" ")) & is_ahead)).eq(0)):
            code.store(1, strays)
    is_plain = code.load(strays).eq(0) & (code.load(count) > 0)
    return _Decimal(is_plain, code.load(signs).ne(0), *map(code.load, (whole, count, scale)))


def _store_integer(code: Function, found: _Decimal, kind: Value, out: Value, row: Value) -> Value:
    """Gives whether the value is right."""
    value = code.select(found.is_negative, 0 - found.whole, found.whole)
    narrow = code.convert("trunc", value, "i32")
    with code.when(kind.eq(_INT32)):
        code.store(narrow, code.at(out, row, "i32"))
    with code.when(kind.eq(_INT64)):
        code.store(value, code.at(out, row))
    fits = kind.eq(_INT64) | code.convert("sext", narrow, "i64").eq(value)
    return found.is_plain & found.scale.eq(0) & (found.digits <= _EXACT_IN_INT64) & fits


def _store_float(
    code: Function, found: _Decimal, start: Value, end: Value, kind: Value, out: Value, row: Value
) -> Value:
    """As `_store_integer`. The quotient of two exact numbers is the float nearest the decimal."""
    stop = code.local(end)

    def as_python_does() -> Value:
        value = python(code, "PyOS_string_to_double", "double", start, stop, 0)  # It stops at LF.
        python(code, "PyErr_Clear", "void")
        return value

    scale = code.larger(found.scale, 1)
    parts = found.whole, code.select(found.is_negative, 0 - scale, scale)
    top, bottom = (code.convert("sitofp", part, "double") for part in parts)
    quotient = code.compute("double", f"fdiv {top}, {bottom.name}")
    is_hard = found.is_plain.eq(0) | (found.digits > _EXACT_IN_FLOAT64)
    value = code.unless(is_hard, quotient, as_python_does)
    with code.when(kind.eq(_FLOAT32)):
        code.store(code.convert("fptrunc", value, "float"), code.at(out, row, "float"))
    with code.when(kind.eq(_FLOAT64)):
        code.store(value, code.at(out, row))
    return code.load(stop).eq(end)


@Scanner
def _scan(
    code: Function,
    first: Value,
    size: Value,
    rows: Value,
    columns: Value,
    width: Value,
    form: Value,
    others: Value,
) -> Number:
    """`columns` has a kind and an address for each of `width` fields, and for all later ones.

    Gives the number of `others`: the column, row, start and end of each field that it left.
    """
    words = (code.load(code.at(form, n)) for n in range(5))
    delimiter, quote, longest, missing_length, missing_first = words
    text, other_count, number, is_read = Span(code, first, first + size), *map(code.local, [0] * 3)
    with code.loop(0, rows) as row:
        code.store(0, number)
        with code.forever() as leave_if:
            start, end, after = _next_field(text, delimiter, quote)
            column = code.smaller(code.load(number), width)
            kind, out = (code.load(code.at(columns, column * 2 + n)) for n in range(2))
            decline_if(code, kind.eq(_REFUSED) | (end - start > longest))
            code.store(code.select(kind.eq(_SKIPPED), 1, 0), is_read)
            initial = code.convert("zext", code.load(start, "i8"), "i64")  # At worst the LF.
            may_be_missing = (end - start).eq(missing_length) & initial.eq(missing_first)
            with code.when((start < end) & may_be_missing.eq(0)):
                with code.when(kind.eq(_STRING)):
                    store_bytes(code, start, end, code.at(out, row))
                    code.store(1, is_read)
                with code.when(kind > _STRING):
                    found = _decimal(code, start, end)
                    with code.when(kind < _FLOAT32):
                        is_right = _store_integer(code, found, kind, out, row)
                        code.store(code.select(is_right, 1, 0), is_read)
                    with code.when(kind >= _FLOAT32):
                        is_right = _store_float(code, found, start, end, kind, out, row)
                        code.store(code.select(is_right, 1, 0), is_read)
            with code.when(code.load(is_read).eq(0)):
                code.store((earlier := code.load(other_count)) + 1, other_count)
                for n, word in enumerate([column, row, start - first, end - first]):
                    code.store(word, code.at(others, earlier * 4 + n))
            code.store(column + 1, number)
            leave_if(after.eq(_LINE_END))
        decline_if(code, code.load(number) < width)
    decline_if(code, text.at < text.end)
    return code.load(other_count)


def read_lines(
    text: bytes, columns: Sequence[Array | None], may_be_wider: bool, dialect: tuple[str, bool, str]
) -> Array | None:
    """Fill the columns, which are new vectors or None for a field to skip. None if it cannot.

    Gives a row for each field that it left: its column and line, and its start and end in `text`.
    """
    wanted = [column for column in columns if column is not None]
    table = [(_SKIPPED, 0) if x is None else (_KINDS[x.dtype], x.ctypes.data) for x in columns]
    table.append((_SKIPPED if may_be_wider else _REFUSED, 0))
    delimiter, is_quoted, missing = dialect
    form = [ord(delimiter), _QUOTE if is_quoted else -1, csv.field_size_limit(), len(missing)]
    form.append(ord(missing[0]) if missing else -1)
    rows = len(wanted[0])
    others = np.empty((rows * len(wanted), 4), np.int64)
    layout = np.array(table, np.int64), len(columns), np.array(form, np.int64)
    count = _scan(text, len(text), rows, *layout, others)
    return None if count == DECLINED else others[:count]
