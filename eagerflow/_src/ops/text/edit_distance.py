"""Levenshtein distances between the rows of sparse tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.tensor import Array, Tensor
from eagerflow._src.ops.sparse.rows import rows_of
from eagerflow._src.ops.sparse.tensor import SparseTensor


def _distance(a: list[Any], b: list[Any]) -> int:
    """Myers's method: the bits of two integers say where a column of costs rises and falls."""
    short, long = sorted((a, b), key=len)
    places: dict[Any, int] = {}
    for place, symbol in enumerate(long):
        places[symbol] = places.get(symbol, 0) | 1 << place
    rises = column = (1 << len(long)) - 1
    falls = 0
    for symbol in short:
        matches = places.get(symbol, 0) | falls
        free = ((matches & rises) + rises) ^ rises | matches  # The diagonal step costs nothing.
        above, below = (falls | ~(free | rises)) << 1 | 1, (rises & free) << 1
        rises, falls = (below | ~(free | above)) & column, free & above & column
    return len(short) + rises.bit_count() - falls.bit_count()


def _distances(xp: Any, *parts: Array, normalize: bool) -> Array:
    guesses, truths = rows_of(*parts[:3]), rows_of(*parts[3:])
    result = np.zeros(np.maximum(parts[2], parts[5])[:-1], np.float32)
    for at in {*guesses, *truths}:
        result[at] = _distance(guesses[at], truths[at])
        if normalize:
            result[at] /= len(truths[at])
    return result


def _infer(*parts: Typed, normalize: bool) -> Spec:
    require_dtype(dtypes.ANY, parts[1], parts[4])
    (rank,) = shapes.merge(parts[2].dims, parts[5].dims) or (None,)
    return Spec(None if rank is None else (None,) * (rank - 1), dtypes.float32)


EDIT_DISTANCE = Op(
    "EditDistance", impl=_distances, infer=_infer, attributes={"normalize": Kind.FLAG}
)


def edit_distance(
    hypothesis: SparseTensor,
    truth: SparseTensor,
    normalize: bool = True,
    name: str | None = "edit_distance",
) -> Tensor:
    """The edits between rows along the last axis; if `normalize`, per symbol of the truth."""
    if not (isinstance(hypothesis, SparseTensor) and isinstance(truth, SparseTensor)):
        raise TypeError("the hypothesis and the truth must be sparse tensors")
    parts = *hypothesis.components(), *truth.components()
    return apply(EDIT_DISTANCE, *parts, normalize=bool(normalize), name=name)
