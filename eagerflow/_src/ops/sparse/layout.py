"""Making sparse tensors, and moving their values about."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_attribute, convert, integer_tensor
from eagerflow._src.core.dispatch import apply, apply_multiple
from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.op import Op, Spec
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.arrays import joining, shaping
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.coordinates import (
    gather_nd,
    require_inside,
    scatter_nd,
    tensor_scatter_nd_update,
)
from eagerflow._src.ops.arrays.creation import fill, one_hot, ones, zero_of, zeros_like
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.gathering import IndexedSlices, gather
from eagerflow._src.ops.arrays.masking import boolean_mask, where
from eagerflow._src.ops.arrays.repeating import take
from eagerflow._src.ops.arrays.shaping import ensure_shape
from eagerflow._src.ops.arrays.transposing import permutation
from eagerflow._src.ops.math.arithmetic import maximum, minimum
from eagerflow._src.ops.math.logic import equal, not_equal, select
from eagerflow._src.ops.math.reductions import reduce_all, reduce_any, reduce_max
from eagerflow._src.ops.sparse.tensor import SparseTensor, as_sparse, checked, index_tensor

_INDEX = dtypes.int64


def _order(indices: Array) -> Array:
    return np.lexsort(indices.T[::-1]) if indices.size else np.arange(len(indices))


def _grouped(xp: Any, indices: Array) -> list[Array]:
    order = _order(indices)
    rows = indices[order]
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (rows[1:] != rows[:-1]).any(1)
    groups = np.empty(len(rows), np.int64)
    groups[order] = np.cumsum(is_first) - 1
    return [rows[is_first], groups]


def _in_order(xp: Any, indices: Array) -> Array:
    wrong = np.flatnonzero(np.diff(_grouped(xp, indices)[1]) <= 0)
    if wrong.size:
        place = int(wrong[0]) + 1
        raise InvalidArgumentError(
            f"indices[{place}] = {indices[place].tolist()} is repeated or out of order. "
            "Sort them with sparse.reorder()."
        )
    return indices


def _reshaped(xp: Any, indices: Array, old: Array, wanted: Array) -> list[Array]:
    before = tuple(old.tolist())
    require_inside(indices, before)
    after = shaping.RESHAPE.infer(Spec(before, _INDEX), shape=tuple(wanted.tolist())).dims
    moved = np.empty((len(indices), len(after)), np.int64)
    if moved.size:
        moved[...] = np.stack(np.unravel_index(np.ravel_multi_index(indices.T, before), after), 1)
    return [moved, np.array(after, np.int64)]


def _axis(x: Any, axis: int) -> Any:
    return None if x.dims is None else x.dims[axis]


ORDER = Op(
    "SparseReorder",
    impl=lambda xp, indices: _order(indices).astype(np.int64),
    infer=lambda indices: Spec((_axis(indices, 0),), _INDEX),
)
# The distinct coordinates in order, and which of them each given one is.
GROUPS = Op(
    "SparseGroups",
    impl=_grouped,
    infer=lambda indices: [
        Spec((None, _axis(indices, 1)), _INDEX),
        Spec((_axis(indices, 0),), _INDEX),
    ],
)
IN_ORDER = Op("SparseCheckOrder", impl=_in_order, infer=lambda indices: Spec(indices.dims, _INDEX))
RESHAPE = Op(
    "SparseReshape",
    impl=_reshaped,
    infer=lambda indices, old, wanted: [
        Spec((_axis(indices, 0), _axis(wanted, 0)), _INDEX),
        Spec((_axis(wanted, 0),), _INDEX),
    ],
)


def from_dense(tensor: TensorLike, name: str | None = None) -> SparseTensor:
    """The elements that are not zero."""
    x = convert(tensor)
    indices = where(not_equal(x, zero_of(x.dtype)))
    return SparseTensor(indices, gather_nd(x, indices, name=name), shaping.shape(x, _INDEX))


def to_dense(
    sp_input: SparseTensor,
    default_value: TensorLike = None,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """The dense form. `validate_indices` refuses coordinates that repeat or are out of order."""
    x = as_sparse(sp_input)
    default = zero_of(x.dtype) if default_value is None else convert(default_value, x.dtype)
    indices = apply(IN_ORDER, x.indices) if validate_indices else x.indices
    dense = tensor_scatter_nd_update(fill(x.dense_shape, default), indices, x.values, name)
    dense.set_shape(x.shape)
    return dense


def to_indicator(sp_input: SparseTensor, vocab_size: Any, name: str | None = None) -> Tensor:
    """Along a last axis of length `vocab_size`, whether each id is among the row's values."""
    x = as_sparse(sp_input)
    indices = joining.concat([x.indices[:, :-1], index_tensor(x.values)[:, None]], 1)
    sizes = joining.concat([x.dense_shape[:-1], index_tensor([vocab_size])], 0)
    return scatter_nd(indices, ones(shaping.shape(x.values), dtypes.bool_), sizes, name)


def eye(
    num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32, name: str | None = None
) -> SparseTensor:
    """An identity matrix."""
    sizes = index_tensor([num_rows, num_rows if num_columns is None else num_columns])
    diagonal = counting(minimum(sizes[0], sizes[1]))
    values = ones(shaping.shape(diagonal), dtype, name)
    return SparseTensor(joining.stack([diagonal] * 2, 1), values, sizes)


def reorder(sp_input: SparseTensor, name: str | None = None) -> SparseTensor:
    """The same values, in row-major order of their coordinates."""
    x = as_sparse(sp_input)
    order = apply(ORDER, x.indices, name=name)
    return x.with_entries(gather(x.indices, order), take(x.values, order, 0))


def transpose(sp_input: SparseTensor, perm: Any = None, name: str | None = None) -> SparseTensor:
    """Reorder the axes, by default reversing them."""
    x = as_sparse(sp_input)
    axes = counting(shaping.size(x.dense_shape))[::-1] if perm is None else as_attribute(perm)
    if isinstance(axes, tuple):
        axes = permutation(axes, len(x.shape) if x.shape else len(axes))
    moved = SparseTensor(gather(x.indices, axes, axis=1), x.values, gather(x.dense_shape, axes))
    return reorder(moved, name)


def reshape(sp_input: SparseTensor, shape: Any, name: str | None = None) -> SparseTensor:
    """The same values in another shape. One size may be -1."""
    x, wanted = as_sparse(sp_input), as_attribute(shape)
    indices, sizes = apply_multiple(
        RESHAPE, x.indices, x.dense_shape, index_tensor(shape), name=name
    )
    result = SparseTensor(indices, x.values, sizes)
    if isinstance(wanted, tuple):
        result.set_shape(shaping.RESHAPE.infer(x, shape=wanted).dims)
    return result


def expand_dims(sp_input: SparseTensor, axis: Any = None, name: str | None = None) -> SparseTensor:
    """Insert an axis of length 1, by default last."""
    x = as_sparse(sp_input)
    at = shapes.positive_axis(-1 if axis is None else axis, len(x.shape) + 1)
    column = zeros_like(x.values, _INDEX)[:, None]
    indices = joining.concat([x.indices[:, :at], column, x.indices[:, at:]], 1, name)
    sizes = joining.concat([x.dense_shape[:at], [1], x.dense_shape[at:]], 0)
    return SparseTensor(indices, x.values, sizes)


def reset_shape(sp_input: SparseTensor, new_shape: Any = None) -> SparseTensor:
    """The same entries in a larger shape, or else in the smallest that holds them."""
    x = as_sparse(sp_input)
    if new_shape is None:
        return SparseTensor(x.indices, x.values, maximum(reduce_max(x.indices, 0), -1) + 1)
    sizes = index_tensor(new_shape)
    fits = x.dense_shape <= sizes
    indices = checked(x.indices, fits, "cannot shrink shape {} to {}.", x.dense_shape, sizes)
    return SparseTensor(indices, x.values, sizes)


def retain(sp_input: SparseTensor, to_retain: TensorLike) -> SparseTensor:
    """Only the entries at which `to_retain` is true."""
    x, is_kept = as_sparse(sp_input), ensure_shape(to_retain, [None])
    return x.with_entries(boolean_mask(x.indices, is_kept), boolean_mask(x.values, is_kept))


def mask(a: IndexedSlices, mask_indices: TensorLike, name: str | None = None) -> IndexedSlices:
    """The slices without those for the rows `mask_indices`."""
    rows = integer_tensor(a.indices)
    kept = ~reduce_any(equal(rows[:, None], cast(mask_indices, rows.dtype)), 1)
    values = boolean_mask(a.values, kept, name=name)
    return IndexedSlices(values, boolean_mask(rows, kept), a.dense_shape)


def fill_empty_rows(
    sp_input: SparseTensor, default_value: TensorLike, name: str | None = None
) -> tuple[SparseTensor, Tensor]:
    """The matrix with `default_value` at the start of each empty row; and which rows those are."""
    x = as_sparse(sp_input)
    is_empty = ~scatter_nd(
        x.indices[:, :1], ones(shaping.shape(x.values), "bool"), x.dense_shape[:1]
    )
    added = where(is_empty) * _along(x, 0)
    values = fill(shaping.shape(added)[:1], convert(default_value, x.dtype))
    both = joining.concat([x.indices, added], 0), joining.concat([x.values, values], 0)
    return reorder(x.with_entries(*both), name), is_empty


def _along(x: SparseTensor, axis: int) -> Tensor:
    """The coordinates of one step along an axis."""
    if x.shape:
        return one_hot(shapes.positive_axis(axis, len(x.shape)), len(x.shape), dtype=_INDEX)
    rank = shaping.size(x.dense_shape)
    return one_hot(axis + rank if axis < 0 else axis, rank, dtype=_INDEX)


def concat(
    axis: int,
    sp_inputs: Sequence[SparseTensor],
    expand_nonconcat_dims: bool = False,
    name: str | None = None,
) -> SparseTensor:
    """Join along an axis. The other axes must agree, unless they are expanded to the longest."""
    parts = list(map(as_sparse, sp_inputs))
    step = _along(parts[0], axis)
    across = joining.stack([x.dense_shape * (1 - step) for x in parts])
    others, offset, moved = reduce_max(across, 0), zeros_like(step), []
    for x in parts:
        moved.append(x.indices + offset)
        offset += x.dense_shape * step
    indices = joining.concat(moved, 0)
    if not expand_nonconcat_dims:
        indices = checked(indices, equal(across, others), f"shapes differ outside axis {axis}.")
    values = joining.concat([x.values for x in parts], 0)
    return reorder(SparseTensor(indices, values, others + offset), name)


def slice(sp_input: SparseTensor, start: Any, size: Any, name: str | None = None) -> SparseTensor:
    """The block of this `size` at `start`, as far as it lies inside the shape."""
    x, start = as_sparse(sp_input), index_tensor(start)
    sizes = maximum(minimum(index_tensor(size), x.dense_shape - start), 0)
    moved = SparseTensor(x.indices - start, x.values, sizes)
    return retain(moved, reduce_all((moved.indices >= 0) & (moved.indices < sizes), 1, name=name))


def split(
    sp_input: SparseTensor, num_split: int, axis: int, name: str | None = None
) -> list[SparseTensor]:
    """Cut into parts along an axis. The first ones take any remainder."""
    x = as_sparse(sp_input)
    step, length = _along(x, axis), x.dense_shape[axis]
    ends = [
        n * (length // num_split) + minimum(length % num_split, n) for n in range(num_split + 1)
    ]
    return [
        slice(x, start * step, select(step > 0, end - start, x.dense_shape), name)
        for start, end in itertools.pairwise(ends)
    ]
