"""Finds the fields of many CSV lines and reads their decimals, with no Python object per field."""

from __future__ import annotations

import csv
from typing import NamedTuple

import numpy as np

from eagerflow.core.tensor import Array
from eagerflow.formats import spans

_LONGEST_DECIMAL = 23  # It has at most 22 places, and float64 holds 10**22 exactly.
_POWERS_OF_TEN = np.array([10**places for places in range(_LONGEST_DECIMAL)], np.float64)
_ROUNDING = 1e-14  # A bound on the relative error of a decimal whose digits float64 cannot hold.


def bounds(text: bytes, rows: int, delimiter: int, quoted: bool) -> tuple[Array, Array] | None:
    """Where the fields start and end, as [column, row], in `rows` lines that each end in LF.

    None unless the lines have one width and quotes only around whole fields.
    """
    characters = np.frombuffer(text, np.uint8)
    is_line_end = characters == ord("\n")
    ends = np.flatnonzero(is_line_end | (characters == delimiter))
    quotes = np.flatnonzero(characters == ord('"')) if quoted and b'"' in text else ends[:0]
    if len(quotes):
        ends = ends[quotes.searchsorted(ends) & 1 == 0]
    width, extra = divmod(len(ends), rows)
    if extra or not width or b"\r" in text or np.count_nonzero(is_line_end) != rows:
        return None
    if not is_line_end[ends[width - 1 :: width]].all():
        return None
    starts = np.concatenate([[0], ends[:-1] + 1])
    if len(quotes):
        is_quoted = (characters[starts] == ord('"')) & (characters[ends - 1] == ord('"'))
        if 2 * np.count_nonzero(is_quoted) != len(quotes):
            return None
        starts, ends = starts + is_quoted, ends - is_quoted
    if (ends - starts).max() > csv.field_size_limit():
        return None
    return starts.reshape(rows, width).T, ends.reshape(rows, width).T


class Decimals(NamedTuple):
    """Fields read as digits with at most a minus sign and a point."""

    values: Array
    is_decimal: Array
    is_exact: Array  # The value is the nearest float64.
    is_whole: Array  # It is exact, and was written without a point.

    def cast(self, column: int, dtype: np.dtype[np.generic]) -> tuple[Array, Array]:
        """A column, and where it is what Python's `int` or `float` would give."""
        values = self.values[column]
        result = values.astype(dtype)
        if dtype.kind == "i":
            return result, self.is_whole[column] & (result == values)
        is_exact = self.is_exact[column]
        if is_exact.all():
            return result, is_exact
        low, high = ((values * (1 + error)).astype(dtype) for error in (-_ROUNDING, _ROUNDING))
        return result, is_exact | (self.is_decimal[column] & (low == high))


def decimals(text: bytes, starts: Array, ends: Array) -> Decimals:
    shape, starts, ends = starts.shape, starts.ravel(), ends.ravel()
    is_negative = np.frombuffer(text, np.uint8)[starts] == ord("-")
    lengths = np.minimum(ends - starts - is_negative, _LONGEST_DECIMAL + 1).astype(np.uint8)
    width = min(int(lengths.max(initial=1)), _LONGEST_DECIMAL)
    # Row k holds each field's character that has `later[k]` more after it.
    characters = spans.windows(bytes(width) + text, ends, width).T.copy()
    later = np.arange(width, dtype=np.uint8)[::-1, None]
    digits, is_inside = characters - np.uint8(ord("0")), later < lengths
    is_digit, is_point = (digits < 10) & is_inside, (characters == ord(".")) & is_inside
    digit_count, point_count = (flags.sum(0, np.uint8) for flags in (is_digit, is_point))
    is_decimal = (digit_count + point_count == lengths) & (digit_count > 0) & (point_count < 2)
    values = np.zeros(len(starts))
    for scale, digit in zip(is_digit * np.uint8(9) + 1, digits * is_digit, strict=True):
        values *= scale
        values += digit
    is_exact = is_decimal & (values < 2**53)
    values /= _POWERS_OF_TEN.take((is_point * later).sum(0, np.uint8), mode="clip")
    np.negative(values, values, where=is_negative)
    parts = values, is_decimal, is_exact, is_exact & (point_count == 0)
    return Decimals(*[part.reshape(shape) for part in parts])
