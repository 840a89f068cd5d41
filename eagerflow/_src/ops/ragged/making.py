"""Ragged tensors from Python lists, ranges and masks."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert, convert_all
from eagerflow._src.core.tensor import TensorLike
from eagerflow._src.ops.arrays import conversion, creation, joining, masking
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.repeating import length_of, repeat
from eagerflow._src.ops.arrays.shaping import reshape, shape
from eagerflow._src.ops.math.arithmetic import floor, maximum
from eagerflow._src.ops.math.scans import cumsum
from eagerflow._src.ops.math.sorting import argsort
from eagerflow._src.ops.ragged.tensor import (
    RaggedTensor,
    first_ragged,
    ragged_or_tensor,
    require_int64,
)


def _is_row(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    """A ragged tensor from nested lists. By default every axis but the first is ragged."""
    require_int64(row_splits_dtype)
    if not _is_row(pylist):
        return conversion.constant(pylist, dtype)
    levels = [list(pylist)]
    while any(is_row := list(map(_is_row, levels[-1]))):
        if not all(is_row):
            raise ValueError("all values must be nested to the same depth")
        levels.append([item for row in levels[-1] for item in row])
    if ragged_rank is None:
        ragged_rank = len(levels) - 1 - len(inner_shape or ())
    if ragged_rank >= len(levels) and levels[-1]:
        raise ValueError(f"the lists are not nested deeply enough for ragged_rank {ragged_rank}")
    levels += [[]] * (ragged_rank + 1 - len(levels))
    result: Any = conversion.constant(levels[ragged_rank], dtype)
    if inner_shape is not None:
        result = reshape(result, [len(levels[ragged_rank]), *inner_shape])
    for rows in reversed(levels[:ragged_rank]):
        splits = list(itertools.accumulate(map(len, rows), initial=0))
        result = RaggedTensor(result, conversion.constant(splits, dtypes.int64))
    return result


def range(
    starts: TensorLike,
    limits: TensorLike = None,
    deltas: TensorLike = 1,
    dtype: Any = None,
    name: str | None = None,
) -> RaggedTensor:
    """A row of evenly spaced numbers for each start, limit and step."""
    bounds = convert_all([0, starts, deltas] if limits is None else [starts, limits, deltas])
    start, limit, delta = (reshape(cast(x, dtype or x.dtype), -1) for x in bounds)
    steps = -(
        (start - limit) // delta if delta.dtype.is_integer else floor((start - limit) / delta)
    )
    lengths = maximum(cast(steps, dtypes.int64), 0)
    splits = concat([[0], cumsum(lengths)], 0)
    first, step, offset = (
        repeat(broadcast_to(x, shape(lengths)), lengths, 0) for x in (start, delta, splits[:-1])
    )
    return RaggedTensor(
        first + step * cast(creation.range(splits[-1]) - offset, step.dtype), splits
    )


def boolean_mask(data: Any, mask: Any, name: str | None = None) -> Any:
    """The values at which `mask` is true, each still in its row."""
    if not isinstance(mask, RaggedTensor):
        mask = convert(mask)
        if len(mask.shape) == 1 and isinstance(data, RaggedTensor):
            return data.picked(masking.boolean_mask(creation.range(data.nrows()), mask))
        if len(mask.shape) == 1:
            return masking.boolean_mask(data, mask, name=name)
        mask = RaggedTensor.from_tensor(mask)
    if not isinstance(data, RaggedTensor):
        data = RaggedTensor.from_tensor(data)
    kept, splits = boolean_mask(data.values, mask.values, name), data.same_rows([mask]).row_splits
    if len(mask.shape) == 2:
        splits = gather(concat([[0], cumsum(cast(mask.values, dtypes.int64))], 0), splits)
    return RaggedTensor(kept, splits)


def stack(values: Sequence[TensorLike], axis: int = 0, name: str | None = None) -> Any:
    """As `stack`, for tensors that may differ in length."""
    if first_ragged(values) is not None:
        return joining.stack(values, axis)
    rows = convert_all(values)
    rank = len(rows[0].shape)
    if axis := shapes.positive_axis(axis, rank + 1):
        is_outer = axis < rank - 1  # As in TensorFlow, the result is otherwise dense.
        return joining.stack([*map(RaggedTensor.from_tensor, rows)] if is_outer else rows, axis)
    if not rank:
        return joining.stack(rows)
    if not all(row.shape[1:].is_compatible_with(rows[0].shape[1:]) for row in rows):
        return joining.stack([RaggedTensor.from_tensor(row, ragged_rank=rank - 1) for row in rows])
    return RaggedTensor.from_row_lengths(concat(rows, 0), [length_of(row, 0) for row in rows])


def stack_dynamic_partitions(
    data: Any, partitions: Any, num_partitions: Any, name: str | None = None
) -> RaggedTensor:
    """Row `i` has the slices of `data` at which `partitions` is `i`, in order."""
    data, partitions = ragged_or_tensor(data), ragged_or_tensor(partitions)
    if not (rank := len(partitions.shape)):
        data, partitions = data[None], partitions[None]
    for _ in itertools.repeat(None, max(rank - 1, 0)):
        data, partitions = (
            (x if isinstance(x, RaggedTensor) else RaggedTensor.from_tensor(x)).values
            for x in (data, partitions)
        )
    order = argsort(partitions, stable=True)
    rows = gather(partitions, order)
    return RaggedTensor.from_value_rowids(gather(data, order), rows, num_partitions, name)
