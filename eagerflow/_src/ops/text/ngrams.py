"""Runs of neighbouring strings, joined."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply_multiple
from eagerflow._src.core.op import Kind, Op, Spec, require_dtype
from eagerflow._src.core.tensor import Array
from eagerflow._src.ops.arrays.shaping import reshape
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.ragged.tensor import RaggedTensor
from eagerflow._src.ops.text.editing import bytes_of, fixed_text
from eagerflow._src.ops.text.families import STRINGS


def _runs(words: list[bytes], widths: Any, ends: Any, padding: Any, keeps_short: bool) -> list[Any]:
    def padded(count: int) -> list[bytes]:
        return [bytes_of(ends[0])] * count + words + [bytes_of(ends[1])] * count if ends else words

    runs = []
    for width in widths:
        row = padded(width - 1 if padding is None else min(padding, width - 1))
        runs += [row[start : start + width] for start in range(len(row) - width + 1)]
    return [padded(padding or 0)] if keeps_short and words and not runs else runs


def _ngrams(xp: Any, values: Array, splits: Array, *, separator: str, **attrs: Any) -> list[Array]:
    rows = [_runs(values[a:b].tolist(), **attrs) for a, b in itertools.pairwise(splits)]
    joined = map(bytes_of(separator).join, itertools.chain.from_iterable(rows))
    return [np.fromiter(joined, object), np.cumsum([0, *map(len, rows)], dtype=np.int64)]


NGRAMS = Op(
    "StringNGrams",
    impl=_ngrams,
    infer=lambda values, splits, **attrs: [
        Spec((None,), require_dtype(STRINGS, values)),
        Spec(splits.dims, dtypes.int64),
    ],
    attributes={
        "separator": Kind.TEXT,
        "widths": Kind.INTS,
        "ends": Kind.OTHER,
        "padding": Kind.INTS,
        "keeps_short": Kind.FLAG,
    },
)


def ngrams(
    data: Any,
    ngram_width: Any,
    separator: str = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: str | None = None,
) -> Any:
    """Each run of `ngram_width` strings along the last axis, joined. It may be several widths.

    `pad_values` is a string, or a pair, to put at the ends. With `preserve_short_sequences`, a row
    that is too short gives one run.
    """
    widths = tuple(np.atleast_1d(ngram_width).tolist())
    if min(widths) < 1 or (padding_width is not None and (padding_width < 1 or pad_values is None)):
        raise ValueError("widths must be positive, and padding_width needs pad_values")
    ends = pad_values if isinstance(pad_values, list | tuple) else [pad_values] * 2
    attrs = {
        "widths": widths,
        "ends": () if pad_values is None else tuple(fixed_text(e, "pad_values") for e in ends),
        "padding": padding_width,
        "keeps_short": bool(preserve_short_sequences),
        "separator": fixed_text(separator, "separator"),
    }

    def of(x: Any) -> Any:
        if not isinstance(x, RaggedTensor):
            *outer, width = sizes_of(x := convert(x, dtypes.string))
            rows = RaggedTensor.from_tensor(reshape(x, [math.prod(outer), width]))
            return reshape(of(rows).values, [*outer, -1])
        if len(x.shape) > 2:
            return x.with_values(of(x.values))
        values, splits = apply_multiple(NGRAMS, x.values, x.row_splits, name=name, **attrs)
        return RaggedTensor(values, splits)

    return of(data)
