"""Sums, products and reductions of sparse tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eagerflow._src.core import nest, shapes
from eagerflow._src.core.convert import as_attribute, convert, integer_tensor
from eagerflow._src.core.dispatch import apply_multiple
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.op import UNKNOWN
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast, in_float32_at_least, stop_gradient
from eagerflow._src.ops.arrays.coordinates import scatter_nd, tensor_scatter_nd_add
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat, stack
from eagerflow._src.ops.arrays.masking import boolean_mask
from eagerflow._src.ops.arrays.padding import pad
from eagerflow._src.ops.arrays.repeating import length_of, take
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape, shape, size
from eagerflow._src.ops.arrays.transposing import transpose
from eagerflow._src.ops.math import arithmetic, segments
from eagerflow._src.ops.math.exponentials import exp
from eagerflow._src.ops.math.logic import equal, not_equal, select
from eagerflow._src.ops.math.reductions import reduce_all, reduced_dims
from eagerflow._src.ops.math.reductions import reduce_max as dense_max
from eagerflow._src.ops.math.reductions import reduce_sum as dense_sum
from eagerflow._src.ops.sparse.layout import GROUPS, retain
from eagerflow._src.ops.sparse.tensor import SparseTensor, SparseTensorValue, as_sparse, checked

_SPARSE = (SparseTensor, SparseTensorValue)


def _indices_within(x: SparseTensor, sizes: Tensor) -> Tensor:
    """The indices of `x`, which must have this shape."""
    shapes.merge(x.dense_shape.dims, sizes.dims)
    is_same = equal(x.dense_shape, sizes)
    return checked(x.indices, is_same, "shapes {} and {} differ.", x.dense_shape, sizes)


def _combined(
    function: Callable[..., Tensor], first: Any, second: Any, name: str | None
) -> SparseTensor:
    """`function` of matching elements, wherever either has an entry."""
    a, b = as_sparse(first), as_sparse(second)
    both = concat([a.indices, _indices_within(b, a.dense_shape)], 0)
    indices, places = apply_multiple(GROUPS, both)
    own, count = length_of(a.values, 0), [length_of(indices, 0)]
    left = scatter_nd(places[:own, None], a.values, count)
    right = scatter_nd(places[own:, None], b.values, count)
    return a.with_entries(indices, function(left, right, name))


def add(a: Any, b: Any, threshold: TensorLike = 0) -> Any:
    """The sum: dense if one operand is. A sparse sum drops the entries below `threshold`."""
    if isinstance(a, _SPARSE) and isinstance(b, _SPARSE):
        total = _combined(arithmetic.add, a, b, None)
        return retain(total, ~(abs(total.values) < threshold))
    x, dense = (as_sparse(a), b) if isinstance(a, _SPARSE) else (as_sparse(b), a)
    dense = convert(dense, x.dtype)
    return tensor_scatter_nd_add(dense, _indices_within(x, shape(dense, "int64")), x.values)


def maximum(sp_a: SparseTensor, sp_b: SparseTensor, name: str | None = None) -> SparseTensor:
    """The greater of matching elements, where a missing one is 0."""
    return _combined(arithmetic.maximum, sp_a, sp_b, name)


def minimum(sp_a: SparseTensor, sp_b: SparseTensor, name: str | None = None) -> SparseTensor:
    """The lesser of matching elements, where a missing one is 0."""
    return _combined(arithmetic.minimum, sp_a, sp_b, name)


def map_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> SparseTensor:
    """`op` of the values of the sparse arguments, which must have the same coordinates."""
    found = [leaf for leaf in nest.flatten((args, kwargs)) if isinstance(leaf, SparseTensor)]
    if not found:
        raise TypeError("map_values needs a SparseTensor among its arguments")
    indices = found[0].indices
    for other in found[1:]:
        is_same = equal(indices, _indices_within(other, found[0].dense_shape))
        indices = checked(indices, is_same, "the sparse arguments have different coordinates.")
    args, kwargs = nest.map_structure(
        lambda x: x.values if isinstance(x, SparseTensor) else x, (args, kwargs)
    )
    return found[0].with_entries(indices, op(*args, **kwargs))


def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """The product of a sparse and a dense matrix, in either order."""
    if isinstance(b, _SPARSE):
        product = sparse_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a)
        return transpose(product, conjugate=True, name=name)
    a = as_sparse(sp_a)
    dense = ensure_shape(convert(b, a.dtype), [None, None])
    dense = transpose(dense, conjugate=True) if adjoint_b else dense
    row, column = (1, 0) if adjoint_a else (0, 1)
    dims = shapes.merge(a.dims, (None, None)) or ()
    if not shapes.compatible(dims[column : column + 1], (dense.dims or ())[:1]):
        message = (
            f"inner dimensions differ: a is {shapes.show(dims)}, b is {shapes.show(dense.dims)}."
        )
        raise locate(ShapeError(message), "sparse_dense_matmul")
    fits = equal(a.dense_shape[column], cast(length_of(dense, 0), "int64"))
    indices = checked(a.indices, fits, "inner dimensions differ: a is {}.", a.dense_shape)
    values = arithmetic.conj(a.values) if adjoint_a else a.values
    terms = values[:, None] * take(dense, indices[:, column], 0)
    sizes = [a.dense_shape[row] if dims[row] is None else dims[row], length_of(dense, 1)]
    return scatter_nd(indices[:, row, None], terms, sizes, name)


def _reduced(
    combine: Callable[..., Tensor],
    sp_input: Any,
    axis: Any,
    keepdims: Any,
    is_sparse: bool,
    name: Any,
) -> Any:
    x = as_sparse(sp_input)
    axis, rank = as_attribute(axis), size(x.dense_shape)
    dims = reduced_dims(x.dims, UNKNOWN if isinstance(axis, Tensor) else axis, bool(keepdims))
    named = counting(rank) if axis is None else gather(counting(rank), _wrapped(axis, rank))
    is_kept = reduce_all(not_equal(counting(rank)[:, None], named), 1)
    if keepdims:
        indices, sizes = select(is_kept, x.indices, 0), select(is_kept, x.dense_shape, 1)
    else:
        indices, sizes = boolean_mask(x.indices, is_kept, 1), boolean_mask(x.dense_shape, is_kept)
    indices, groups = apply_multiple(GROUPS, indices)
    result = SparseTensor(indices, combine(x.values, groups, length_of(indices, 0), name), sizes)
    result.set_shape(dims)
    if is_sparse:
        return result
    # A leading axis of length 1 gives coordinates to a result of rank 0 too.
    rows = pad(result.indices, [[0, 0], [1, 0]])
    dense = scatter_nd(rows, result.values, pad(sizes, [[1, 0]], constant_values=1))[0]
    dense.set_shape(dims)
    return dense


def _wrapped(axis: Any, rank: Tensor) -> Tensor:
    axes = cast(reshape(integer_tensor(axis), -1), rank.dtype)
    return select(axes < 0, axes + rank, axes)


def reduce_sum(
    sp_input: SparseTensor,
    axis: Any = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """The sum along the given axes, or all of them."""
    return _reduced(segments.unsorted_segment_sum, sp_input, axis, keepdims, output_is_sparse, name)


def reduce_max(
    sp_input: SparseTensor,
    axis: Any = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """The largest entry along the given axes, or 0 where there is none."""
    return _reduced(segments.unsorted_segment_max, sp_input, axis, keepdims, output_is_sparse, name)


def softmax(sp_input: SparseTensor, name: str | None = None) -> SparseTensor:
    """The softmax of the entries along the last axis. Missing ones take no part."""
    x = as_sparse(sp_input)
    rows, groups = apply_multiple(GROUPS, x.indices[:, :-1])
    count, logits = length_of(rows, 0), in_float32_at_least(x.values)
    peaks = stop_gradient(segments.unsorted_segment_max(logits, groups, count))
    powers = exp(logits - gather(peaks, groups))
    totals = segments.unsorted_segment_sum(powers, groups, count)
    return x.with_values(cast(arithmetic.divide(powers, take(totals, groups, 0), name), x.dtype))


def _over_segments(combine: Callable[..., Tensor], doc: str) -> Callable[..., Tensor]:
    def function(
        data: TensorLike,
        indices: TensorLike,
        segment_ids: TensorLike,
        num_segments: Any = None,
        name: str | None = None,
        sparse_gradient: bool = False,
    ) -> Tensor:
        rows = gather(data, indices) if sparse_gradient else take(convert(data), indices, 0)
        if num_segments is None:
            num_segments = arithmetic.maximum(dense_max(segment_ids), -1) + 1
        return combine(rows, segment_ids, num_segments, name)

    function.__doc__ = doc
    return function


segment_sum = _over_segments(segments.unsorted_segment_sum, "Sum the picked rows by segment.")
segment_mean = _over_segments(segments.unsorted_segment_mean, "Average picked rows by segment.")
segment_sqrt_n = _over_segments(
    segments.unsorted_segment_sqrt_n, "Sum the picked rows by segment, over the root of its size."
)


def sampled_addmm(
    indices: TensorLike,
    values: TensorLike,
    dense_shape: TensorLike,
    mat1: TensorLike,
    mat2: TensorLike,
    beta: TensorLike = 1.0,
    alpha: TensorLike = 1.0,
    output_type: Any = "float32",
) -> tuple[Tensor, Tensor, Tensor]:
    """The parts of `alpha * (mat1 @ mat2) + beta * sparse`, only at the sparse matrix's entries.

    `indices` is `[..., n, 2]`, with the batch axes of the two matrices.
    """
    at, sizes = integer_tensor(indices), ensure_shape(integer_tensor(dense_shape), [2])
    own, left, right = (cast(x, output_type) for x in (values, mat1, mat2))
    batch = len(left.shape) - 2
    right = transpose(right, [*range(batch), batch + 1, batch])
    product = cast(stack([length_of(left, -2), length_of(right, -2)]), sizes.dtype)
    places = checked(at, equal(sizes, product), "shapes {} and {} differ.", sizes, product)
    rows = gather(left, places[..., 0], batch_dims=batch)
    columns = gather(
        ensure_shape(right, [*[None] * (batch + 1), left.shape[-1]]),
        places[..., 1],
        batch_dims=batch,
    )
    return at, dense_sum(rows * columns, -1) * alpha + own * beta, sizes
