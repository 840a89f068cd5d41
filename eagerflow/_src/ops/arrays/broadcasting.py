"""Broadcasting, and the accurate sum that undoes it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_shape, convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.op import Kind, Op, Spec, require_dtype
from eagerflow._src.core.shapes import Dims, show
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.core.tensor_shape import TensorShape, as_dims
from eagerflow._src.loops import fields
from eagerflow._src.loops.extents import surely_less
from eagerflow._src.loops.fields import Field
from eagerflow._src.ops.arrays.shaping import on_one, requested_dims, reshape, with_rank
from eagerflow._src.ops.families import rearrangement

_SHORT_SUM = 64
MOST_NARROW_TERMS = 128  # Added one by one in float32, this many are sure to stay within 1e-5.
_DOUBLED = {dtypes.complex64: dtypes.complex128} | dict.fromkeys(dtypes.FLOATS, dtypes.float64)


def running_sum_dtype(dtype: dtypes.DType, terms: int) -> dtypes.DType:
    """The dtype in which to add up this many terms, one after another."""
    if not surely_less(terms, MOST_NARROW_TERMS + 1):
        return _DOUBLED.get(dtype, dtype)
    return dtypes.float32 if terms > 1 and dtype in dtypes.HALVES else dtype


def accumulator_type(x: Array, axes: tuple[int, ...]) -> Any:
    """The type to sum in. NumPy only sums pairwise along the axes that are last in memory."""
    if x.dtype.kind in "iub":
        return x.dtype
    is_last = x.flags.c_contiguous and (not axes or axes[0] == x.ndim - len(axes))
    is_accurate = is_last or math.prod([x.shape[axis] for axis in axes]) <= _SHORT_SUM
    return np.promote_types(x.dtype, np.float32 if is_accurate else np.float64)


def sum_array(xp: Any, x: Array, axes: tuple[int, ...], keepdims: bool = False) -> Array:
    """The sum along sorted, non-negative axes, with an error that does not grow with its length."""
    total = xp.sum(x, axes, accumulator_type(x, axes), keepdims=keepdims)
    return total.astype(x.dtype, copy=False)


def _broadcast_dims(dims: Dims, *, shape: Any) -> Dims:
    wanted = requested_dims(shape)
    if dims is not None and wanted is not None:
        pairs = zip(dims[::-1], wanted[::-1], strict=False)
        if len(dims) > len(wanted) or any(
            m not in (1, n, None) and n is not None for m, n in pairs
        ):
            raise ShapeError(f"cannot broadcast shape {show(dims)} to {show(wanted)}.")
    return wanted


BROADCAST_TO = rearrangement(
    "BroadcastTo",
    impl=lambda xp, x, *, shape: xp.broadcast_to(x, shape),
    dims=_broadcast_dims,
    lower=lambda out, x, shape: fields.broadcast(x, shape),
    gradient=lambda g, x_shape: sum_to_shape(g, x_shape),
    batch=on_one(lambda x, size, shape: broadcast_batch(x, size, shape)),
    attributes={"shape": Kind.INTS},
)


def broadcast_to(input: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    """Repeat a tensor to fill a shape that it broadcasts to."""
    return apply(BROADCAST_TO, convert(input), shape=as_shape(shape), name=name)


def broadcast_batch(x: Tensor, size: Any, shape: Any) -> Tensor:
    """Broadcast each element of a batch to `shape`."""
    sizes = list(shape)
    return broadcast_to(with_rank(x, len(sizes)), [size, *sizes])


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    """The shape that two partly known shapes broadcast to."""
    return TensorShape.of(shapes.broadcast(as_dims(shape_x), as_dims(shape_y)))


def _repeated_axes(full: tuple[int, ...], original: tuple[int, ...]) -> tuple[int, ...]:
    padded = (1,) * (len(full) - len(original)) + original
    return tuple(axis for axis, size in enumerate(padded) if size != full[axis])


def _lower_sum_to_shape(out: Spec, x: Field, *, shape: tuple[int, ...], **how: Any) -> Field:
    axes = _repeated_axes(x.shape, shape)
    total = fields.stored_as(fields.reduce("add", x, axes, **how), x.dtype) if axes else x
    return fields.reshape(total, shape)


def _sum_to_shape(xp: Any, x: Array, *, shape: tuple[int, ...]) -> Array:
    axes = _repeated_axes(x.shape, shape)
    return (sum_array(xp, x, axes) if axes else x).reshape(shape)


def _batch_sum_to_shape(x: Tensor, size: Any, *, shape: Any) -> Tensor:
    sizes = list(shape)
    padding = [1] * (len(x.shape) - 1 - len(sizes))
    return reshape(sum_to_shape(x, [size, *padding, *sizes]), [size, *sizes])


SUM_TO_SHAPE = Op(
    "SumToShape",
    impl=_sum_to_shape,
    infer=lambda x, *, shape: Spec(requested_dims(shape), require_dtype(dtypes.NUMBERS, x)),
    gradient=lambda g, x_shape: broadcast_to(g, x_shape),
    lower=_lower_sum_to_shape,
    batch=on_one(_batch_sum_to_shape),
    checks_itself=True,
    attributes={"shape": Kind.INTS},
)


def sum_to_shape(x: Tensor, shape: Any) -> Tensor:
    """Sum over the axes along which a tensor of this shape was broadcast."""
    shape = as_shape(shape)
    if isinstance(shape, tuple) and shapes.is_static(x.dims) and x.dims == shape:
        return x
    return apply(SUM_TO_SHAPE, x, shape=shape)
