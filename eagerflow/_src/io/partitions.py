"""The ways in which other features of a record divide a `RaggedFeature` into rows."""

from __future__ import annotations

from typing import Any, NamedTuple

from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.shaping import reshape
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.math.arithmetic import maximum
from eagerflow._src.ops.math.logic import equal
from eagerflow._src.ops.math.reductions import reduce_max
from eagerflow._src.ops.math.scans import cumsum
from eagerflow._src.ops.ragged.tensor import RaggedTensor
from eagerflow._src.ops.sparse.tensor import checked


class RowSplits(NamedTuple):
    """The feature `key` says where each row starts, and where the last one ends."""

    key: str


class RowLengths(NamedTuple):
    """The feature `key` has the length of each row."""

    key: str


class RowStarts(NamedTuple):
    """The feature `key` says where each row starts."""

    key: str


class RowLimits(NamedTuple):
    """The feature `key` says where each row ends."""

    key: str


class ValueRowIds(NamedTuple):
    """The feature `key` has the row of each value."""

    key: str


class UniformRowLength(NamedTuple):
    """Every row has this length."""

    length: int


PARTITIONS = RowSplits, RowLengths, RowStarts, RowLimits, ValueRowIds, UniformRowLength


def _of_length(records: RaggedTensor, length: int) -> RaggedTensor:
    values, splits = records.values, records.row_splits
    splits = checked(splits, equal(splits % length, 0), f"rows of {length} leave values over.")
    if isinstance(values, RaggedTensor):
        return RaggedTensor(RaggedTensor.from_uniform_row_length(values, length), splits // length)
    return RaggedTensor(reshape(values, [-1, length, *sizes_of(values)[1:]]), splits // length)


def _divided(records: RaggedTensor, partition: Any, numbers: Any) -> RaggedTensor:
    """Each record's values as rows. `numbers` has each record's feature `partition.key`."""
    if isinstance(partition, UniformRowLength):
        return _of_length(records, partition.length)
    splits = numbers.row_splits
    if isinstance(partition, RowLengths):
        rows = RaggedTensor.from_row_lengths(records.values, numbers.values)
    elif isinstance(partition, ValueRowIds):
        splits = concat([[0], cumsum(maximum(reduce_max(numbers, 1), -1) + 1)], 0)
        ids = (numbers + splits[:-1, None]).values
        rows = RaggedTensor.from_value_rowids(records.values, ids, splits[-1])
    else:
        places = numbers + records.row_starts()[:, None]
        places = places[:, 1:] if isinstance(partition, RowSplits) else places
        is_start, splits = isinstance(partition, RowStarts), places.row_splits
        make = RaggedTensor.from_row_starts if is_start else RaggedTensor.from_row_limits
        rows = make(records.values, places.values)
    is_whole = equal(gather(rows.row_splits, splits), records.row_splits)
    message = f"the rows that {partition.key!r} gives do not cover their record's values."
    return RaggedTensor(rows, checked(splits, is_whole, message.replace("{}", "{ }")))


def partitioned(values: Any, partition: Any, numbers: Any, levels: int) -> Any:
    """`values` with one more axis, after the first `levels`, which are records and steps."""
    if levels > 1:
        inner = partitioned(values.values, partition, getattr(numbers, "values", None), levels - 1)
        return values.with_values(inner)
    if levels:
        return _divided(values, partition, numbers)
    alone = [x if x is None else RaggedTensor.from_row_starts(x, [0]) for x in (values, numbers)]
    return _divided(alone[0], partition, alone[1]).values  # type: ignore[arg-type]
