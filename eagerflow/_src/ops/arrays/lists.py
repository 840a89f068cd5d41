"""Lists of tensors of one shape, kept as the rows of a buffer that may have room to spare.

`TensorArray` and the gradients of loops are made of these. The buffer's length is not part of the
list's value, and differs between tiers.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.dispatch import apply, spec_of
from eagerflow._src.core.dtypes import ANY, DType, string
from eagerflow._src.core.errors import InvalidArgumentError, ShapeError
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.shapes import Dims, show
from eagerflow._src.core.tensor import Array, Tensor
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import CannotLowerError, Field
from eagerflow._src.ops.arrays.conversion import convert_to_tensor
from eagerflow._src.ops.arrays.creation import zero_of, zeros, zeros_like
from eagerflow._src.ops.arrays.gathering import IndexedSlices, scatter
from eagerflow._src.ops.arrays.shaping import expand_dims

# The rows of a list that nothing has been written to yet. No real tensor has this shape.
UNSHAPED = (0,) * 9


def is_unshaped(dims: Dims) -> bool:
    return dims is not None and dims[1:] == UNSHAPED


def new_list(size: Any, dtype: DType, row_dims: Dims) -> Tensor:
    """A buffer of zeros, whose rows get their shape from the first write unless it is known."""
    return zeros(
        [size, *(row_dims if row_dims and shapes.is_static(row_dims) else UNSHAPED)], dtype
    )


class Cotangent(NamedTuple):
    """The cotangent of what may be a list. It is as long as the list was at some later time.

    Two of them can therefore differ in length, and are summed by `add_lists`.
    """

    value: Tensor


def _require_index(index: Array, length: float) -> int:
    if not 0 <= index < length:
        raise InvalidArgumentError(f"index {index} is out of range for a list of {length} items.")
    return int(index)


def _infer_write(buffer: Typed, index: Typed, value: Typed, *, growth_key: int | None) -> Spec:
    dtype, dims = require_dtype(ANY, buffer, value), buffer.dims
    if dims is None or value.dims is None:
        return Spec(None, dtype)
    if not is_unshaped(dims) and not shapes.compatible(dims[1:], value.dims):
        raise ShapeError(f"the items have shape {show(dims[1:])}, but this has {show(value.dims)}.")
    return Spec((dims[0] if growth_key is None else None, *value.dims), dtype)


def _write(xp: Any, buffer: Array, index: Array, value: Array, *, growth_key: int | None) -> Array:
    row = _require_index(index, len(buffer) if growth_key is None else float("inf"))
    length = len(buffer) if row < len(buffer) else 2 * row + 1
    result = xp.full((length, *value.shape), b"" if value.dtype.hasobject else 0, value.dtype)
    if not is_unshaped(buffer.shape):
        result[: len(buffer)] = buffer
    result[row] = value[()]
    return result


def with_room(buffer: Field, length: int, row_shape: tuple[int, ...]) -> Field:
    """The same list in a buffer of this size."""
    if buffer.shape == (length, *row_shape):
        return buffer
    empty = fields.full((length, *row_shape), buffer.dtype, 0)
    return fields.patched(empty, buffer.shape, lambda at: at, buffer.__getitem__)


def lower_write(buffer: Field, index: Field, value: Field, failure: int = 1) -> Field:
    row = fields.index_table(index, buffer.shape[0], failure)(())
    return fields.patched(buffer, value.shape, lambda at: (row, *at), value.__getitem__)


# With a `growth_key` the list grows as needed, and the compiler sets room aside under that key.
WRITE_ITEM = Op(
    "TensorListSetItem",
    impl=_write,
    infer=_infer_write,
    gradient=(
        lambda g, index: Cotangent(scatter(g, index, zero_of(g.dtype))),
        None,
        lambda g, index: read_item(g, index),
    ),
    lower=lambda out, buffer, index, value, growth_key: lower_write(
        with_room(buffer, buffer.shape[0], value.shape), index, value
    ),
    attributes={"growth_key": Kind.INTS},
)


def _infer_read(buffer: Typed, index: Typed, *, dims: Dims, dtype: DType) -> Spec:
    if is_unshaped(buffer.dims):
        raise InvalidArgumentError(
            "nothing has been written to the list; give it an element_shape."
        )
    is_ragged = buffer.dtype is not dtype  # A loop's values that changed shape, as objects.
    return Spec(
        dims if is_ragged or not buffer.dims else shapes.merge(buffer.dims[1:], dims), dtype
    )


def _lower_read(out: Any, buffer: Field, index: Field, *, dims: Dims, dtype: DType) -> Field:
    if buffer.dtype == string.numpy:
        raise CannotLowerError("its items differ in shape")
    row = fields.index_table(index, buffer.shape[0])(())
    return fields.view(buffer, out.dims, lambda at: (row, *at))


READ_ITEM = Op(
    "TensorListGetItem",
    impl=lambda xp, buffer, index, *, dims, dtype: buffer[_require_index(index, len(buffer))],
    infer=_infer_read,
    gradient=(
        lambda g, index, buffer_shape: IndexedSlices(
            expand_dims(g, 0), expand_dims(index, 0), convert_to_tensor(buffer_shape)
        ),
        None,
    ),
    lower=_lower_read,
    attributes={"dims": Kind.INTS, "dtype": Kind.DTYPE},
)


def read_item(buffer: Tensor, index: Tensor, dims: Dims = None) -> Tensor:
    return apply(READ_ITEM, buffer, index, dims=dims, dtype=buffer.dtype)


def write_item(buffer: Tensor, index: Tensor, value: Tensor, growth_key: int | None) -> Tensor:
    return apply(WRITE_ITEM, buffer, index, value, growth_key=growth_key)


def _zero_items(xp: Any, x: Array) -> Array:
    result = xp.zeros(x.shape, x.dtype)
    for at in np.ndindex(x.shape) if x.dtype.hasobject else ():
        result[at] = _zero_items(xp, xp.asarray(x[at]))
    return result


ZERO_ITEMS = Op(
    "TensorListZerosLike",
    impl=_zero_items,
    infer=lambda x: Spec(x.dims, x.dtype),
    lower=lambda out, x: fields.full(x.shape, x.dtype, 0),
)


def zero_items(x: Tensor) -> Tensor:
    """As `zeros_like`, but `x` may be what a loop kept, whose items can differ in shape."""
    is_even = x.dims is not None and shapes.is_static(x.dims[1:])
    return zeros_like(x) if is_even else apply(ZERO_ITEMS, x)


def _add_to_item(xp: Any, buffer: Array, index: Array, value: Array) -> Array:
    is_even = buffer.dtype == value.dtype and buffer.shape[1:] == value.shape
    result = buffer.copy() if is_even else xp.fromiter(buffer, object, len(buffer))
    row = _require_index(index, len(buffer))
    result[row] = result[row] + value
    return result


def _lower_add_to_item(out: Any, buffer: Field, index: Field, value: Field) -> Field:
    if buffer.shape[1:] != value.shape:
        raise CannotLowerError("its items differ in shape")
    row = fields.index_table(index, buffer.shape[0])(())
    return fields.patched(buffer, value.shape, lambda at: (row, *at), value.__getitem__, "add")


# Unlike a scatter, it lets the items differ in shape, as those that a loop kept may.
ADD_TO_ITEM = Op(
    "TensorListAddToItem",
    impl=_add_to_item,
    infer=lambda buffer, index, value: Spec(buffer.dims, value.dtype),
    gradient=(lambda g: g, None, lambda g, index: read_item(g, index)),
    lower=_lower_add_to_item,
)


def _infer_sum(a: Typed, b: Typed) -> Spec:
    dtype = a.dtype
    if is_unshaped(a.dims) or is_unshaped(b.dims):
        return Spec(b.dims if is_unshaped(a.dims) else a.dims, dtype)
    if not a.dims or not b.dims:
        return Spec(a.dims if a.dims == b.dims else None, dtype)
    lengths: Any = a.dims[0], b.dims[0]
    rows = shapes.merge(a.dims[1:], b.dims[1:]) or ()
    return Spec((None if None in lengths else max(lengths), *rows), dtype)


def _sum(xp: Any, a: Array, b: Array) -> Array:
    if a.shape == b.shape:
        return a + b
    total = xp.zeros(_infer_sum(spec_of(a), spec_of(b)).dims, a.dtype)
    for part in (a, b):
        if part.size:
            total[: len(part)] += part
    return total


def _lower_sum(out: Any, a: Field, b: Field) -> Field:
    parts = [x if x.shape == out.dims else with_room(x, out.dims[0], out.dims[1:]) for x in (a, b)]
    return fields.pointwise(operator.add, *parts, dtype=a.dtype)


ADD_LISTS = Op(
    "TensorListAdd",
    impl=_sum,
    infer=_infer_sum,
    gradient=lambda g: [Cotangent(g)] * 2,
    lower=_lower_sum,
)


def add_lists(a: Tensor, b: Tensor) -> Tensor:
    """The sum of two buffers. Rows that one of them lacks count as zeros."""
    return a + b if a.dims == b.dims and shapes.is_static(a.dims) else apply(ADD_LISTS, a, b)


def _stacked_dims(dims: Dims, *, row_dims: Dims) -> Dims:
    if dims is None:
        return None if row_dims is None else (None, *row_dims)
    if is_unshaped(dims):
        return (dims[0], *[size or 0 for size in row_dims or ()])
    return (dims[0], *(shapes.merge(dims[1:], row_dims) or ()))


STACKED = Op(
    "TensorListStack",
    impl=lambda xp, x, *, row_dims: (
        xp.zeros(_stacked_dims(x.shape, row_dims=row_dims), x.dtype) if is_unshaped(x.shape) else x
    ),
    infer=lambda x, *, row_dims: Spec(_stacked_dims(x.dims, row_dims=row_dims), x.dtype),
    gradient=lambda g: g,
    lower=lambda out, x, row_dims: fields.full(out.dims, x.dtype, 0) if is_unshaped(x.shape) else x,
    attributes={"row_dims": Kind.INTS},
)


def stacked(rows: Tensor, row_dims: Dims, name: str | None = None) -> Tensor:
    """Rows of a list as an ordinary tensor, even if nothing was ever written."""
    return apply(STACKED, rows, row_dims=row_dims, name=name)
