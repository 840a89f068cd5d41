"""Asking for a tensor's shape, and rearranging it without moving data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eagerflow.core import dtypes, shapes
from eagerflow.core.convert import as_attribute, as_shape, convert
from eagerflow.core.dispatch import apply
from eagerflow.core.dtypes import DType, as_dtype
from eagerflow.core.errors import ShapeError
from eagerflow.core.op import UNKNOWN, Op, Spec
from eagerflow.core.shapes import Dims, show
from eagerflow.core.tensor import Array, Tensor, TensorLike
from eagerflow.core.tensor_shape import as_dims
from eagerflow.loops import fields
from eagerflow.loops.fields import Field
from eagerflow.ops.families import rearrangement


def _integers(xp: Any, value: Any, dtype: DType) -> Array:
    has_gaps = value is None or (isinstance(value, tuple) and None in value)
    return xp.array(value, object if has_gaps else dtype.numpy)


def _shape_query(name: str, query: Any, dims: Any = lambda dims: ()) -> Op:
    return Op(
        name,
        impl=lambda xp, x, *, dtype: _integers(xp, query(x.shape), dtype),
        infer=lambda x, *, dtype: Spec(dims(x.dims), dtype),
        reads_shape=True,
        checks_itself=True,
    )


SHAPE = _shape_query("Shape", tuple, lambda dims: (None if dims is None else len(dims),))
SIZE = _shape_query("Size", shapes.element_count)
RANK = _shape_query("Rank", len)


def shape(input: TensorLike, out_type: Any = None, name: str | None = None) -> Tensor:
    """The sizes of a tensor's axes, as a vector."""
    return apply(SHAPE, convert(input), dtype=as_dtype(out_type or dtypes.int32), name=name)


def size(input: TensorLike, out_type: Any = None, name: str | None = None) -> Tensor:
    """The number of elements."""
    return apply(SIZE, convert(input), dtype=as_dtype(out_type or dtypes.int32), name=name)


def rank(input: TensorLike, name: str | None = None) -> Tensor:
    """The number of axes."""
    return apply(RANK, convert(input), dtype=dtypes.int32, name=name)


def shape_of(x: Any) -> Any:
    """A tensor's shape for use as an attribute: a tuple if it is static, else a tensor."""
    return x.dims if shapes.is_static(x.dims) else shape(x)


def requested_dims(shape: Any) -> Dims:
    """The dims of a result whose shape is an attribute."""
    if shape is UNKNOWN:
        return None
    if not isinstance(shape, tuple) or any(isinstance(n, tuple) or (n or 0) < 0 for n in shape):
        raise ShapeError(f"a shape must be a vector of sizes that are not negative, got {shape}.")
    return shape


def _reshaped(dims: Dims, *, shape: Any) -> Dims:
    if shape is UNKNOWN:
        return None
    wanted = requested_dims(tuple(None if n == -1 else n for n in shape))
    assert wanted is not None
    total, open_count = shapes.element_count(dims), wanted.count(None)
    known = math.prod(n for n in wanted if n is not None)
    if shape.count(-1) > 1:
        raise ShapeError(f"shape {list(shape)} has more than one -1.")
    if total is None or open_count > 1:
        return wanted
    if not open_count and known == total:
        return wanted
    if open_count and known and not total % known:
        return tuple(total // known if n is None else n for n in wanted)
    if open_count and not known and not total:
        return wanted if None in shape else _empty_reshaped(dims, wanted)
    raise ShapeError(f"cannot arrange the {total} elements of {show(dims)} as {show(shape)}.")


def _empty_reshaped(dims: Any, wanted: tuple[Any, ...]) -> Dims:
    """As in TensorFlow, -1 beside a 0 is worked out from the other sizes."""
    missing = math.prod(filter(None, dims)) // math.prod(filter(None, wanted))
    return tuple(missing if n is None else n for n in wanted)


def _reshape(xp: Any, x: Array, *, shape: tuple[int, ...]) -> Array:
    is_plain = x.size and min(shape, default=0) >= -1
    return x.reshape(shape if is_plain else _reshaped(x.shape, shape=shape))


def _as_reshape(name: str, dims: Any, impl: Any, checks_itself: bool = False) -> Op:
    return rearrangement(
        name,
        impl=impl,
        dims=dims,
        lower=lambda out, x, **attrs: fields.reshape(x, out.dims),
        gradient=lambda g, x_shape: reshape(g, x_shape),
        checks_itself=checks_itself,
    )


RESHAPE = _as_reshape("Reshape", _reshaped, _reshape, checks_itself=True)


def reshape(tensor: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    """The same elements in another shape. One size may be -1."""
    return apply(RESHAPE, convert(tensor), shape=as_shape(shape), name=name)


def single_axis(axis: Any) -> Any:
    """An axis attribute, which may have come as a vector of one."""
    axis = as_attribute(axis)
    return axis[0] if isinstance(axis, tuple) and len(axis) == 1 else axis


def _expanded(dims: Dims, *, axis: Any) -> Dims:
    if dims is None or axis is UNKNOWN:
        return None if dims is None else (None,) * (len(dims) + 1)
    place = shapes.positive_axis(axis, len(dims) + 1)
    return (*dims[:place], 1, *dims[place:])


EXPAND_DIMS = _as_reshape(
    "ExpandDims", _expanded, lambda xp, x, *, axis: x.reshape(_expanded(x.shape, axis=axis)), True
)


def expand_dims(input: TensorLike, axis: Any, name: str | None = None) -> Tensor:
    """Insert an axis of length 1."""
    return apply(EXPAND_DIMS, convert(input), axis=single_axis(axis), name=name)


def _squeezed(dims: Dims, *, axis: Any) -> Dims:
    if dims is None or (axis in (None, ()) and None in dims):
        return None
    if axis in (None, ()):
        return tuple(n for n in dims if n != 1)
    axes = shapes.positive_axes(axis, len(dims))
    if any(dims[a] not in (1, None) for a in axes):
        raise ShapeError(f"axis {axis} of shape {show(dims)} does not have length 1.")
    return tuple(n for a, n in enumerate(dims) if a not in axes)


SQUEEZE = _as_reshape(
    "Squeeze", _squeezed, lambda xp, x, *, axis: x.reshape(_squeezed(x.shape, axis=axis)), True
)


def squeeze(input: TensorLike, axis: Any = None, name: str | None = None) -> Tensor:
    """Remove the given axes, which must have length 1, or else all such axes."""
    return apply(SQUEEZE, convert(input), axis=as_attribute(axis), name=name)


def _permutation(perm: Any, rank: int) -> tuple[int, ...]:
    if perm is None:
        return tuple(range(rank))[::-1]
    if len(shapes.positive_axes(perm, rank)) != rank:
        raise ShapeError(f"{list(perm)} is not a permutation of {rank} axes.")
    return tuple(axis % rank for axis in perm)


def _transposed(dims: Dims, *, perm: Any) -> Dims:
    if perm is UNKNOWN or perm is None:
        return dims and (dims[::-1] if perm is None else (None,) * len(dims))
    if dims is None or None in perm:
        return (None,) * len(perm)
    return tuple(dims[axis] for axis in _permutation(perm, len(dims)))


def _transpose(xp: Any, x: Array, *, perm: Any, inverse: bool) -> Array:
    return x.transpose(_order(perm, x.ndim, inverse) if inverse else perm)


def _order(perm: Any, rank: int, inverse: bool) -> tuple[int, ...]:
    order = _permutation(perm, rank)
    return tuple(np.argsort(order).tolist()) if inverse else order


def _lower_transpose(out: Spec, x: Field, *, perm: Any, inverse: bool) -> Field:
    sources = _order(perm, x.rank, not inverse)
    return fields.view(x, out.dims or (), lambda at: [at[axis] for axis in sources])


def _infer_transpose(dims: Dims, *, perm: Any, inverse: bool) -> Dims:
    if inverse and isinstance(perm, tuple) and None not in perm:
        perm = _order(perm, len(perm), True)
    return _transposed(dims, perm=perm)


TRANSPOSE: Op = rearrangement(
    "Transpose",
    impl=_transpose,
    dims=_infer_transpose,
    lower=_lower_transpose,
    gradient=lambda g, perm, inverse: apply(TRANSPOSE, g, perm=perm, inverse=not inverse),
    node_name="transpose",
    checks_itself=True,
)


def permute(x: Tensor, perm: Any = None, name: str | None = None) -> Tensor:
    """`transpose` without conjugation."""
    return apply(TRANSPOSE, x, perm=as_attribute(perm), inverse=False, name=name)


def _ensured(dims: Dims, *, shape: Dims) -> Dims:
    if not shapes.compatible(dims, shape):
        raise ShapeError(f"expected shape {show(shape)}, got {show(dims)}.")
    return shapes.merge(dims, shape)


ENSURE_SHAPE = _as_reshape("EnsureShape", _ensured, lambda xp, x, *, shape: x)


def ensure_shape(x: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    """`x`, checked to have this shape, in which None stands for any size."""
    return apply(ENSURE_SHAPE, convert(x), shape=as_dims(shape), name=name)
