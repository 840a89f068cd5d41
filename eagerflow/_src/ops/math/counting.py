"""Counting how often each value occurs."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import as_attribute, convert, convert_pair, integer_tensor
from eagerflow._src.core.nest import Composite
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import ones_like
from eagerflow._src.ops.arrays.joining import unstack
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape, shape, shape_of
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.arithmetic import floor, maximum, minimum
from eagerflow._src.ops.math.logic import keep_where, select
from eagerflow._src.ops.math.reductions import reduce_max
from eagerflow._src.ops.math.segments import unsorted_segment_sum


def _natural_numbers(values: TensorLike, label: str) -> Tensor:
    numbers = cast(values, dtypes.int64)
    return keep_where(
        require(numbers >= 0, f"{label} must not be negative: {{}}.", numbers), numbers
    )


def _bins_for(numbers: Tensor) -> Tensor:
    return maximum(reduce_max(numbers), -1) + 1


def _weights_for(numbers: Tensor, weights: TensorLike, dtype: Any) -> Tensor:
    return ones_like(numbers, dtype) if weights is None else ensure_shape(weights, numbers.shape)


def bincount(
    arr: TensorLike,
    weights: TensorLike = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """How often each number from 0 up occurs, or the sum of its weights; by row if `axis` is -1."""
    if axis not in (None, 0, -1) or (binary_output and weights is not None):
        raise ValueError("axis must be None, 0 or -1, and binary_output cannot go with weights")
    if isinstance(arr, Composite):
        from eagerflow._src.ops.sparse.counting import dense_counts  # It loads ragged tensors.

        return dense_counts(arr, weights, axis, minlength, maxlength, binary_output, dtype)
    numbers = _natural_numbers(integer_tensor(arr), "the numbers to count")
    least, most = as_attribute(0 if minlength is None else minlength), as_attribute(maxlength)
    if type(least) is int and type(most) is int and least >= most:
        bins = convert(most, dtypes.int64)  # The shape does not depend on the data.
    else:
        bins = maximum(_bins_for(numbers), cast(least, dtypes.int64))
        bins = bins if most is None else minimum(bins, cast(most, dtypes.int64))
    amounts, is_counted = _weights_for(numbers, weights, dtype), numbers < bins
    if axis == -1 and numbers.ndim != 1:
        rows = shape(ensure_shape(numbers, [None, None]), dtypes.int64)[0]
        places = select(is_counted, creation.range(rows)[:, None] * bins + numbers, -1)
        counts = reshape(unsorted_segment_sum(amounts, places, rows * bins), [rows, bins], name)
    else:
        counts = unsorted_segment_sum(amounts, select(is_counted, numbers, -1), bins, name)
    return minimum(counts, 1) if binary_output else counts


def confusion_matrix(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: Any = None,
    weights: TensorLike = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How often each label, by row, went with each prediction, by column."""
    rows = reshape(_natural_numbers(labels, "labels"), [-1])
    columns = reshape(_natural_numbers(predictions, "predictions"), shape_of(rows))
    largest = maximum(rows, columns)
    classes = _bins_for(largest) if num_classes is None else cast(num_classes, dtypes.int64)
    is_valid = require(largest < classes, "a class is not less than num_classes, {}.", classes)
    amounts = cast(_weights_for(rows, weights, dtype), dtype)
    counts = unsorted_segment_sum(
        amounts, keep_where(is_valid, rows * classes + columns), classes * classes
    )
    return reshape(counts, [classes, classes], name)


def histogram_fixed_width_bins(
    values: TensorLike,
    value_range: TensorLike,
    nbins: Any = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Each value's bin, of `nbins` equal ones. Values outside the range go in the end bins."""
    x, bounds = [cast(t, dtypes.float64) for t in convert_pair(values, value_range)]
    low, high = unstack(ensure_shape(bounds, [2]))
    count = cast(nbins, dtypes.float64)
    is_valid = require(
        (low < high) & (count > 0),
        "needs a rising range and some bins, got {} and {}.",
        bounds,
        count,
    )
    place = floor(count * (x - low) / (high - low))
    return cast(keep_where(is_valid & (place > 0), minimum(place, count - 1)), dtype, name)


def histogram_fixed_width(
    values: TensorLike,
    value_range: TensorLike,
    nbins: Any = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How many values fall in each bin of `histogram_fixed_width_bins`."""
    bins = histogram_fixed_width_bins(values, value_range, nbins)
    return unsorted_segment_sum(ones_like(bins, dtype), bins, nbins, name)
