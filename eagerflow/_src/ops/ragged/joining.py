"""`concat` and `expand_dims` of ragged tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.joining import concat, stack
from eagerflow._src.ops.arrays.shaping import expand_dims, reshape
from eagerflow._src.ops.arrays.transposing import permute
from eagerflow._src.ops.math.logic import equal
from eagerflow._src.ops.sparse.tensor import checked


def concat_ragged(like: Any, values: Sequence[Any], axis: int) -> Any:
    """`like` is one of the values. The others may be dense."""
    kind, rank = type(like), len(like.shape)
    parts: list[Any] = [x if isinstance(x, kind) else convert(x, like.dtype) for x in values]
    if any(len(x.shape) != rank for x in parts):
        given = ", ".join(str(x.shape) for x in parts)
        raise locate(ShapeError(f"the ranks must be the same, got {given}."), "concat")
    parts = [x if isinstance(x, kind) else kind.from_tensor(x) for x in parts]
    if (axis := shapes.positive_axis(axis, rank)) > 1:
        return like.same_rows(parts).with_values(concat([x.values for x in parts], axis - 1))
    lengths = concat([x.row_lengths() for x in parts], 0)
    rows = kind.from_row_lengths(concat([x.values for x in parts], 0), lengths, validate=False)
    if axis == 0:
        return rows
    counts = stack([x.nrows() for x in parts])
    order = checked(
        creation.range(rows.nrows()), equal(counts, counts[0]), "the row counts differ."
    )
    rows = rows.picked(reshape(permute(reshape(order, [len(parts), -1]), (1, 0)), [-1]))
    return kind(rows.values, rows.row_splits[:: len(parts)])


def expand_ragged(x: Any, axis: int) -> Any:
    """A new axis outside a ragged one is ragged too, though its rows all have one length."""
    axis = shapes.positive_axis(axis, len(x.shape) + 1)
    if axis > 1:
        return x.with_values(expand_dims(x.values, axis - 1))
    count = x.nrows()
    return type(x)(x, creation.range(count + 1, dtype=dtypes.int64) if axis else stack([0, count]))
