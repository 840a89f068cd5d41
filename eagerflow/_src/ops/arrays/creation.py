"""Tensors made from a shape or a range."""

from __future__ import annotations

import builtins
import math
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_attribute, as_shape, convert, convert_all
from eagerflow._src.core.dispatch import apply, wrap
from eagerflow._src.core.dtypes import DType, as_dtype
from eagerflow._src.core.errors import InvalidArgumentError, ShapeError
from eagerflow._src.core.op import UNKNOWN, Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.overrides import overridable
from eagerflow._src.core.partial_values import static_value
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import expressions, fields
from eagerflow._src.loops.fields import Field, Indices
from eagerflow._src.ops.arrays.broadcasting import broadcast_batch, broadcast_to, sum_to_shape
from eagerflow._src.ops.arrays.conversion import cast, optional_dtype
from eagerflow._src.ops.arrays.shaping import on_one, requested_dims, shape_of
from eagerflow._src.ops.batch_rules import past_batch


def require_scalar(**inputs: Typed) -> None:
    for name, value in inputs.items():
        if value.dims not in (None, ()):
            raise ShapeError(f"{name} must be a scalar, but has shape {shapes.show(value.dims)}.")


def _infer_fill(value: Typed, *, shape: Any) -> Spec:
    require_scalar(value=value)
    return Spec(requested_dims(shape), value.dtype)


FILL = Op(
    "Fill",
    impl=lambda xp, value, *, shape: xp.full(shape, value, value.dtype),
    infer=_infer_fill,
    gradient=lambda g: sum_to_shape(g, ()),
    lower=lambda out, value, shape: fields.broadcast(value, shape),
    batch=on_one(broadcast_batch),
    attributes={"shape": Kind.INTS},
)


def fill(dims: Any, value: TensorLike, name: str | None = None) -> Tensor:
    """A tensor of shape `dims` with `value` in each element."""
    return apply(FILL, convert(value), shape=as_shape(dims), name=name)


def zero_of(dtype: DType) -> Tensor:
    return wrap(b"" if dtype is dtypes.string else np.zeros((), dtype.numpy))


def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of zeros."""
    return fill(shape, zero_of(as_dtype(dtype or dtypes.float32)), name or "zeros")


def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of ones."""
    return fill(shape, wrap(np.ones((), as_dtype(dtype or dtypes.float32).numpy)), name or "ones")


@overridable
def zeros_like(input: TensorLike, dtype: Any = None, name: str | None = None) -> Tensor:
    """Zeros in the shape of `input`."""
    tensor = convert(input)
    return zeros(shape_of(tensor), dtype or tensor.dtype, name or "zeros_like")


@overridable
def ones_like(input: TensorLike, dtype: Any = None, name: str | None = None) -> Tensor:
    """Ones in the shape of `input`."""
    tensor = convert(input)
    return ones(shape_of(tensor), dtype or tensor.dtype, name or "ones_like")


def _range_length(start: Any, limit: Any, delta: Any) -> int:
    if delta == 0 or (limit != start and (limit > start) != (delta > 0)):
        raise InvalidArgumentError(f"steps of {delta} do not lead from {start} to {limit}.")
    if np.asarray(delta).dtype.kind in "iu":
        return -((int(start) - int(limit)) // int(delta))
    return math.ceil(float(abs((limit - start) / delta)))


def _infer_range(start: Typed, delta: Typed, *, length: Any) -> Spec:
    require_scalar(start=start, delta=delta)
    return Spec((None if length is UNKNOWN else length,), require_dtype(dtypes.REALS, start, delta))


def _lower_range(out: Spec, start: Field, delta: Field, *, length: int) -> Field:
    def element(at: Indices) -> expressions.Expr:
        return start[()] + expressions.position(at[0]).astype(start[()].dtype) * delta[()]

    return fields.tabulate((length,), element, start.dtype)


def _batch_range(op: Op, inputs: Any, batched: Any, size: Any, *, length: Any) -> Tensor:
    start, delta = inputs
    return start[..., None] + cast(range(length), start.dtype) * delta[..., None]  # type: ignore[no-any-return]


RANGE_LENGTH = Op(
    "RangeLength",
    impl=lambda xp, start, limit, delta: xp.array(_range_length(start, limit, delta), np.int64),
    infer=lambda start, limit, delta: Spec((), dtypes.int64),
)
RANGE = Op(
    "Range",
    impl=lambda xp, start, delta, *, length: start + xp.arange(length).astype(start.dtype) * delta,
    infer=_infer_range,
    gradient=(
        lambda g: sum_to_shape(g, ()),
        lambda g, length: sum_to_shape(g * cast(range(length), g.dtype), ()),
    ),
    lower=_lower_range,
    batch=_batch_range,
    node_name="range",
    attributes={"length": Kind.INTS},
)


def range(
    start: TensorLike,
    limit: TensorLike = None,
    delta: TensorLike = 1,
    dtype: Any = None,
    name: str | None = "range",
) -> Tensor:
    """Numbers from `start` up to but not including `limit`; or from 0, given one argument."""
    values = [0, start, delta] if limit is None else [start, limit, delta]
    if dtype is None:
        order = [dtypes.int32, dtypes.int64, *dtypes.HALVES, dtypes.float32, dtypes.float64]
        found = [convert(value).dtype for value in values]
        dtype = builtins.max(found, key=lambda d: order.index(d) if d in order else len(order))
    start, limit, delta = bounds = [
        cast(convert(v, None, dtype := as_dtype(dtype)), dtype) for v in values
    ]
    known = [static_value(bound) for bound in bounds]
    if builtins.all(value is not None and not value.ndim for value in known):
        bounds = [wrap(value) for value in known]
    length = apply(RANGE_LENGTH, *bounds)
    if builtins.all(value is not None for value in known) and static_value(length) is None:
        length = RANGE_LENGTH.impl(np, *known)  # Raises if the steps lead nowhere.
    return apply(RANGE, start, delta, length=as_attribute(length), name=name)


def _infer_one_hot(indices: Typed, on: Typed, off: Typed, *, depth: Any, axis: int) -> Spec:
    require_dtype(dtypes.INTEGERS, indices)
    require_scalar(on_value=on, off_value=off)
    dims, dtype = indices.dims, require_dtype(dtypes.ANY, on, off)
    if dims is None:
        return Spec(None, dtype)
    place = shapes.positive_axis(axis, len(dims) + 1)
    depths = (None,) if depth is UNKNOWN else requested_dims((depth,))
    return Spec((*dims[:place], *(depths or ()), *dims[place:]), dtype)


def _one_hot(xp: Any, indices: Array, on: Array, off: Array, *, depth: int, axis: int) -> Array:
    return xp.moveaxis(xp.where(indices[..., None] == xp.arange(depth), on, off), -1, axis)


def _lower_one_hot(
    out: Any, indices: Field, on: Field, off: Field, *, depth: int, axis: int
) -> Field:
    place = axis % len(out.dims)

    def element(at: Indices) -> expressions.Expr:
        index = indices[at[:place] + at[place + 1 :]]
        wide = np.int32 if index.dtype.itemsize <= 4 and depth < 2**31 else np.int64
        is_on = index.astype(wide).eq(expressions.position(at[place]).astype(wide))
        return expressions.select(is_on, on[()], off[()])

    return fields.tabulate(out.dims, element, on.dtype)


def _batch_one_hot(op: Op, inputs: Any, batched: Any, size: Any, *, depth: Any, axis: int) -> Any:
    if any(batched[1:]):
        return NotImplemented
    return apply(op, *inputs, depth=depth, axis=past_batch(axis, 0))


ONE_HOT = Op(
    "OneHot",
    impl=_one_hot,
    infer=_infer_one_hot,
    lower=_lower_one_hot,
    batch=_batch_one_hot,
    node_name="one_hot",
    attributes={"depth": Kind.INTS, "axis": Kind.INTS},
)


@overridable
def one_hot(
    indices: TensorLike,
    depth: Any,
    on_value: TensorLike = None,
    off_value: TensorLike = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """`on_value` at each index along a new axis of length `depth`, and `off_value` elsewhere."""
    given = [value for value in (on_value, off_value) if value is not None]
    dtype = optional_dtype(dtype) or (convert_all(given)[0].dtype if given else dtypes.float32)
    on = convert(np.ones((), dtype.numpy) if on_value is None else on_value, dtype)
    off = zero_of(dtype) if off_value is None else convert(off_value, dtype)
    attrs = {"depth": as_attribute(depth), "axis": -1 if axis is None else axis}
    return apply(ONE_HOT, convert(indices), on, off, name=name, **attrs)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """An identity matrix, or a batch of them."""
    rows = as_attribute(num_rows)
    columns = rows if num_columns is None else num_columns
    matrix = one_hot(range(rows), columns, dtype=dtype, name=name or "eye")
    if batch_shape is None:
        return matrix
    batch = as_shape(batch_shape)
    if isinstance(batch, Tensor) and batch.shape.num_elements() is None:
        whole = zeros(batch, dtypes.int8)[..., None, None] + zeros_like(matrix, dtypes.int8)
        return broadcast_to(matrix, shape_of(whole))
    return broadcast_to(matrix, [*batch, rows, columns])
