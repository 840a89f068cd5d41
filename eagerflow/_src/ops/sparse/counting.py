"""Counts of numbers in dense, sparse or ragged rows, without the zeros."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core import nest
from eagerflow._src.core.convert import convert
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import ones_like, zeros_like
from eagerflow._src.ops.arrays.joining import stack
from eagerflow._src.ops.arrays.masking import boolean_mask, unique
from eagerflow._src.ops.arrays.shaping import reshape, size
from eagerflow._src.ops.math.arithmetic import maximum, minimum
from eagerflow._src.ops.math.reductions import reduce_max
from eagerflow._src.ops.math.segments import unsorted_segment_sum
from eagerflow._src.ops.math.sorting import searchsorted, sort
from eagerflow._src.ops.ragged.tensor import RaggedTensor
from eagerflow._src.ops.sparse.layout import to_dense
from eagerflow._src.ops.sparse.tensor import SparseTensor, checked, index_tensor


def _rows(x: Any) -> tuple[Any, Any]:
    """The row of each value of a matrix, and the number of rows."""
    x.shape.assert_has_rank(2)
    if isinstance(x, SparseTensor):
        return x.indices[:, 0], x.dense_shape[0]
    x = x if isinstance(x, RaggedTensor) else RaggedTensor.from_tensor(x)
    return x.value_rowids(), x.nrows()


def _flat(x: Any) -> Any:
    return reshape(x.values if isinstance(x, SparseTensor) else getattr(x, "flat_values", x), [-1])


def bincount(
    values: Any,
    weights: Any = None,
    axis: int | None = 0,
    minlength: Any = None,
    maxlength: Any = None,
    binary_output: bool = False,
    name: str | None = None,
) -> SparseTensor:
    """How often each number occurs, or the sum of its weights; by row if `axis` is -1."""
    if axis not in (None, 0, -1) or (binary_output and weights is not None):
        raise ValueError("axis must be None, 0 or -1, and binary_output cannot go with weights")
    values = values if isinstance(values, nest.Composite) else convert(values)
    numbers = index_tensor(_flat(values))
    numbers = checked(numbers, numbers >= 0, "the numbers to count must not be negative.")
    width = maximum(maximum(reduce_max(numbers), -1) + 1, index_tensor(minlength or 0))
    width = width if maxlength is None else minimum(width, index_tensor(maxlength))
    is_by_row = axis == -1 and len(values.shape) > 1
    rows, count = _rows(values) if is_by_row else (zeros_like(numbers), 1)
    amounts = ones_like(numbers, values.dtype) if weights is None else _flat(weights)
    keys, amounts = (boolean_mask(x, numbers < width) for x in (rows * width + numbers, amounts))
    distinct = sort(unique(keys)[0])
    totals = unsorted_segment_sum(amounts, searchsorted(distinct, keys), size(distinct))
    indices, sizes = stack([distinct // width, distinct % width], 1), stack([count, width])
    first = int(not is_by_row)
    return SparseTensor(
        indices[:, first:], minimum(totals, 1) if binary_output else totals, sizes[first:]
    )


def dense_counts(
    arr: Any, weights: Any, axis: Any, least: Any, most: Any, is_binary: bool, dtype: Any
) -> Tensor:
    """`math.bincount` of a sparse or ragged tensor."""
    counts = to_dense(bincount(arr, weights, axis, least, most, is_binary))
    return cast(counts, dtype) if weights is None else counts
