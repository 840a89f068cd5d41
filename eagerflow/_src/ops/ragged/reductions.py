"""`reduce_sum` and its kin, on ragged tensors."""

from __future__ import annotations

import functools
from typing import Any

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_attribute
from eagerflow._src.core.errors import UnimplementedError, locate
from eagerflow._src.core.op import Op
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import ones_like
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.shaping import expand_dims
from eagerflow._src.ops.math import segments
from eagerflow._src.ops.math.arithmetic import maximum, quotient_dtype, summable
from eagerflow._src.ops.math.reductions import ALL, ANY, MAX, MEAN, MIN, SUM, reduce, reduce_max
from eagerflow._src.ops.math.scans import cumsum
from eagerflow._src.ops.math.statistics import PRODUCT

BY_ROW = {
    SUM: segments.unsorted_segment_sum,
    PRODUCT: segments.unsorted_segment_prod,
    MAX: segments.unsorted_segment_max,
    MIN: segments.unsorted_segment_min,
}


def reduce_ragged(op: Op, x: Any, axis: Any, keepdims: bool | None) -> Any:
    axis = as_attribute(axis)
    if isinstance(axis, Tensor):
        raise locate(UnimplementedError("a ragged tensor needs constant axes."), op.label)
    if keepdims:
        axes = sorted(shapes.positive_axes(axis, len(x.shape)))
        return functools.reduce(expand_dims, axes, reduce_ragged(op, x, axis, False))
    if op is MEAN:
        wide: Any = summable(x)
        ones = x.with_flat_values(ones_like(wide.flat_values))
        mean = reduce_ragged(SUM, wide, axis, False) / reduce_ragged(SUM, ones, axis, False)
        return cast(mean, quotient_dtype(x.dtype))
    if op in (ANY, ALL):
        extremum = reduce_ragged(MAX if op is ANY else MIN, cast(x, dtypes.int32), axis, False)
        return extremum > 0
    if axis is None:
        return reduce(op, x.flat_values, None, False, None)
    for each in sorted(shapes.positive_axes(axis, len(x.shape)), reverse=True):
        x = _along(op, x, each)
    return x


def _along(op: Op, x: Any, axis: int) -> Any:
    if isinstance(x, Tensor):
        return reduce(op, x, axis, False, None)
    if axis > 1:
        return x.with_values(_along(op, x.values, axis - 1))
    if axis == 1:
        return by_segment(op, x.values, x.value_rowids(), x.nrows())
    return by_segment(op, x.values, _columns(x), maximum(reduce_max(x.row_lengths()), 0))


def _columns(x: Any) -> Any:
    """The place of each value in its row."""
    return counting(x.row_splits[-1]) - gather(x.row_splits, x.value_rowids())


def by_segment(op: Op, rows: Any, ids: Any, count: Any) -> Any:
    """Combines the rows that have one id. Each result is as long as the longest of them."""
    if isinstance(rows, Tensor):
        return BY_ROW[op](rows, ids, count)
    lengths = maximum(segments.unsorted_segment_max(rows.row_lengths(), ids, count), 0)
    splits = concat([[0], cumsum(lengths)], 0)
    places = gather(splits, gather(ids, rows.value_rowids())) + _columns(rows)
    return type(rows)(by_segment(op, rows.values, places, splits[-1]), splits)
