"""Sets along the last axis of dense or sparse tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply_multiple
from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.tensor import Array, Tensor
from eagerflow._src.ops.arrays.coordinates import scatter_nd
from eagerflow._src.ops.arrays.creation import ones_like
from eagerflow._src.ops.arrays.masking import where
from eagerflow._src.ops.arrays.shaping import reshape, shape
from eagerflow._src.ops.sparse.rows import rows_of
from eagerflow._src.ops.sparse.tensor import SparseTensor

_MEMBERS = {*dtypes.INTEGERS, dtypes.string}
_OPERATIONS: dict[str, Any] = {
    "union": set.union,
    "intersection": set.intersection,
    "difference": set.difference,
}


def _combine(xp: Any, *parts: Array, operation: str) -> list[Array]:
    groups, others = parts[2][:-1].tolist(), parts[5][:-1].tolist()
    if groups != others or not groups:
        raise InvalidArgumentError(
            f"needs two or more axes, the same but for the last: got {groups} and {others} first."
        )
    a, b, combine = rows_of(*parts[:3]), rows_of(*parts[3:]), _OPERATIONS[operation]
    rows = {at: sorted(combine(set(a[at]), b[at])) for at in sorted({*a, *b})}
    indices = [(*at, place) for at, row in rows.items() for place in range(len(row))]
    return [
        np.array(indices, np.int64).reshape(-1, len(groups) + 1),
        np.fromiter((value for row in rows.values() for value in row), parts[1].dtype),
        np.array([*groups, max(map(len, rows.values()), default=0)], np.int64),
    ]


def _infer(*parts: Typed, operation: str) -> list[Spec]:
    rank = shapes.merge(parts[2].dims, parts[5].dims) or (None,)
    values = Spec((None,), require_dtype(_MEMBERS, parts[1], parts[4]))
    return [Spec((None, *rank), dtypes.int64), values, Spec(rank, dtypes.int64)]


SET_OPERATION = Op(
    "SparseToSparseSetOperation", impl=_combine, infer=_infer, attributes={"operation": Kind.TEXT}
)


def _parts(x: Any, like: Any) -> tuple[Any, ...]:
    if isinstance(x, SparseTensor):
        return x.components()
    dense = convert(x, None, dtypes.as_dtype(like.dtype) if hasattr(like, "dtype") else None)
    return where(ones_like(dense, dtypes.bool_)), reshape(dense, [-1]), shape(dense, dtypes.int64)


def _combined(operation: str, a: Any, b: Any) -> SparseTensor:
    parts = *_parts(a, b), *_parts(b, a)
    return SparseTensor(*apply_multiple(SET_OPERATION, *parts, operation=operation))


def union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """The sorted members of either row. Sparse inputs are always checked, and need no order."""
    return _combined("union", a, b)


def intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """As `union`, for the members of both rows."""
    return _combined("intersection", a, b)


def difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    """As `union`, for the members of `a` that are not in `b`, or else the other way round."""
    return _combined("difference", *((a, b) if aminusb else (b, a)))


def size(a: Any, validate_indices: bool = True) -> Tensor:
    """The number of distinct values in each row."""
    members = union(a, a)
    ones = ones_like(members.values, dtypes.int32)
    return scatter_nd(members.indices[:, :-1], ones, members.dense_shape[:-1])
