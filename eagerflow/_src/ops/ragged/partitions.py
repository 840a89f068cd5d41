"""The ways to say where the rows of a ragged tensor start, and the checks on them."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.op import Op, Spec
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.repeating import length_of, repeat
from eagerflow._src.ops.math.arithmetic import maximum
from eagerflow._src.ops.math.reductions import reduce_max
from eagerflow._src.ops.sparse.tensor import index_tensor

_INDEX = dtypes.int64


def _checked_splits(xp: Any, splits: Array, count: Array) -> Array:
    if not splits.size or splits[0] or splits[-1] != count or (splits[1:] < splits[:-1]).any():
        raise InvalidArgumentError(f"the rows must cover the {count} values in order.")
    return splits


def _splits_of_rows(xp: Any, rows: Array, count: Array) -> Array:
    if rows.size and (rows[0] < 0 or rows[-1] >= count or (rows[1:] < rows[:-1]).any()):
        raise InvalidArgumentError(f"row ids must be sorted and in [0, {count}).")
    return xp.searchsorted(rows, xp.arange(count + 1)).astype("int64")


CHECKED_SPLITS = Op(
    "RaggedCheckSplits",
    impl=_checked_splits,
    infer=lambda splits, count: Spec(shapes.merge(splits.dims, (None,)), splits.dtype),
)
SPLITS_OF_ROWS = Op(
    "RaggedRowSplits",
    impl=_splits_of_rows,
    infer=lambda rows, count: Spec(shapes.merge(rows.dims, (None,)) and (None,), _INDEX),
)


def row_splits_to_segment_ids(
    splits: TensorLike, name: str | None = None, out_type: Any = None
) -> Tensor:
    """The row of each value, from where the rows start."""
    splits = index_tensor(splits)
    rows = counting(length_of(splits, 0) - 1, dtype=out_type or _INDEX)
    return repeat(rows, splits[1:] - splits[:-1], 0, name)


def segment_ids_to_row_splits(
    segment_ids: TensorLike, num_segments: Any = None, out_type: Any = None, name: str | None = None
) -> Tensor:
    """Where the rows start, from the sorted row of each value."""
    rows = index_tensor(segment_ids)
    count = (
        maximum(reduce_max(rows), -1) + 1 if num_segments is None else index_tensor(num_segments)
    )
    return cast(apply(SPLITS_OF_ROWS, rows, count, name=name), out_type or _INDEX)
