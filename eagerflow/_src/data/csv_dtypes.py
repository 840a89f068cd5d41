"""Chooses the dtype of a CSV column from some of its fields."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from eagerflow._src.core.tensor import Array
from eagerflow._src.formats import fields

_HAS_LEADING_ZERO = re.compile(r"\s*0\d").match


def _parsed(texts: Sequence[str], dtype: str) -> Array | None:
    try:
        return fields.numbers(texts, np.dtype(dtype))
    except (ValueError, OverflowError):
        return None


def is_number(text: str) -> bool:
    return _parsed([text], "float64") is not None


def _is_float32_enough(texts: Sequence[str], narrow: Array, wide: Array) -> bool:
    """It may round a fraction, but not the units, nor a number to 0 or to one of the others."""
    is_extreme = fields.has_gaps(narrow) | (np.abs(narrow) < np.finfo(np.float32).tiny)
    doubtful = np.flatnonzero(is_extreme & (wide != 0)).tolist()
    is_kept = (fields.is_exact(texts[n], narrow[n]) for n in doubtful)
    return all(is_kept) and len(np.unique(narrow)) == len(np.unique(wide))


def narrowest_dtype(texts: Sequence[str]) -> np.dtype[np.generic] | None:
    """The first of int32, int64, float32 and float64 that keeps the numbers; None for strings."""
    if not texts or (wide := _parsed(texts, "float64")) is None:
        return None
    if all(text.strip().lstrip("+-").isdigit() for text in texts):
        distinct = set(map(str.strip, texts))
        if any(map(_HAS_LEADING_ZERO, texts)) and len({*map(Decimal, distinct)}) < len(distinct):
            return None  # Codes, such as 7 and 007.
        parsed = (_parsed(texts, dtype) for dtype in ("int32", "int64"))
        return next((x.dtype for x in parsed if x is not None), None)
    if fields.changes_any(texts, wide):
        return None
    narrow = fields.numbers(texts, np.dtype("float32"))
    return np.dtype("float32" if _is_float32_enough(texts, narrow, wide) else "float64")
