"""Asking for a tensor's shape, and rearranging it without moving data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import Hooks, as_attribute, as_shape, convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import DType, as_dtype
from eagerflow._src.core.errors import DTypeError, ShapeError
from eagerflow._src.core.op import UNKNOWN, Kind, Op, Rule, Spec
from eagerflow._src.core.overrides import overridable
from eagerflow._src.core.shapes import Dims, show
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.core.tensor_shape import as_dims
from eagerflow._src.loops import fields
from eagerflow._src.ops.batch_rules import past_batch, sizes_of
from eagerflow._src.ops.families import rearrangement


def _integers(xp: Any, value: Any, dtype: DType) -> Array:
    has_gaps = value is None or (isinstance(value, tuple) and None in value)
    return xp.array(value, object if has_gaps else dtype.numpy)


def on_one(rule: Rule) -> Rule:
    """A `batch` rule for an op with one input, from `rule(x, size, **attrs)`."""

    def batch(op: Op, inputs: Any, batched: Any, size: Any, **attrs: Any) -> Any:
        late = [value for value in attrs.values() if isinstance(value, Tensor)]
        if not all(shapes.is_static(value.dims) for value in late):  # The result's rank is unknown.
            return NotImplemented
        return rule(inputs[0], size, **attrs)

    return batch


def example_of(x: Tensor) -> Spec:
    """The type of one element of a batch."""
    return Spec(tuple(x.shape.as_list()[1:]), x.dtype)


def with_rank(x: Tensor, rank: int) -> Tensor:
    """A batch whose elements have gained leading axes of length 1, up to `rank`."""
    size, *sizes = sizes_of(x)
    return reshape(x, [size, *[1] * (rank - len(sizes)), *sizes])


def _shape_query(name: str, query: Any, dims: Any = lambda dims: ()) -> Op:
    def impl(xp: Any, x: Any, *, dtype: DType) -> Any:
        sizes = query(x.shape)
        try:
            return _integers(xp, sizes, dtype)
        except OverflowError:
            message = f"{sizes} does not fit in {dtype.name}. Pass out_type=int64."
            raise DTypeError(message) from None

    return Op(
        name,
        impl=impl,
        infer=lambda x, *, dtype: Spec(dims(x.dims), dtype),
        reads_shape=True,
        checks_itself=True,
        attributes={"dtype": Kind.DTYPE},
    )


SHAPE = _shape_query("Shape", tuple, lambda dims: (None if dims is None else len(dims),))
SIZE = _shape_query("Size", shapes.element_count)
RANK = _shape_query("Rank", len)


def _has_dense_shape(value: Any) -> bool:
    """Sparse tensors, their values from a session, and `IndexedSlices`."""
    return getattr(value, "dense_shape", None) is not None


def shape(input: TensorLike, out_type: Any = None, name: str | None = None) -> Tensor:
    """The sizes of a tensor's axes, as a vector."""
    dtype = as_dtype(out_type or dtypes.int32)
    if _has_dense_shape(input):
        return Hooks.cast(input.dense_shape, dtype)
    return apply(SHAPE, convert(input), dtype=dtype, name=name)


def shape_n(
    input: Sequence[TensorLike], out_type: Any = dtypes.int32, name: str | None = None
) -> list[Tensor]:
    """The shape of each tensor."""
    return [shape(tensor, out_type, name) for tensor in input]


@overridable
def size(input: TensorLike, out_type: Any = None, name: str | None = None) -> Tensor:
    """The number of elements."""
    dtype = as_dtype(out_type or dtypes.int32)
    if _has_dense_shape(input):
        return Hooks.cast(convert(math.prod(input.dense_shape)), dtype)
    return apply(SIZE, convert(input), dtype=dtype, name=name)


@overridable
def rank(input: TensorLike, name: str | None = None) -> Tensor:
    """The number of axes."""
    if _has_dense_shape(input):
        return size(input.dense_shape, name=name)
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


def _as_reshape(name: str, dims: Any, impl: Any, batch: Rule, **record: Any) -> Op:
    return rearrangement(
        name,
        impl=impl,
        dims=dims,
        lower=lambda out, x, **attrs: fields.reshape(x, out.dims),
        gradient=lambda g, x_shape: reshape(g, x_shape),
        batch=on_one(batch),
        **record,
    )


def _batch_reshape(x: Tensor, size: Any, *, shape: Any) -> Tensor:
    if isinstance(shape, tuple):  # An empty batch could not tell what -1 stands for.
        shape = [-1 if n is None else n for n in _reshaped(example_of(x).dims, shape=shape) or ()]
    return reshape(x, [size, *shape])


RESHAPE = _as_reshape(
    "Reshape",
    _reshaped,
    _reshape,
    _batch_reshape,
    checks_itself=True,
    attributes={"shape": Kind.INTS},
)


def reshape(tensor: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    """The same elements in another shape. One size may be -1."""
    return apply(RESHAPE, convert(tensor), shape=as_shape(shape), name=name)


def single_axis(axis: Any) -> Any:
    """An axis attribute, which may have come as a vector of one."""
    if type(axis) is int:
        return axis
    axis = as_attribute(axis)
    return axis[0] if isinstance(axis, tuple) and len(axis) == 1 else axis


def _expanded(dims: Dims, *, axis: Any) -> Dims:
    if dims is None or axis is UNKNOWN:
        return None if dims is None else (None,) * (len(dims) + 1)
    place = shapes.positive_axis(axis, len(dims) + 1)
    return (*dims[:place], 1, *dims[place:])


EXPAND_DIMS = _as_reshape(
    "ExpandDims",
    _expanded,
    lambda xp, x, *, axis: x.reshape(_expanded(x.shape, axis=axis)),
    lambda x, size, axis: (
        NotImplemented if isinstance(axis, Tensor) else expand_dims(x, past_batch(axis, 0))
    ),
    checks_itself=True,
    attributes={"axis": Kind.INTS},
)


@overridable
def expand_dims(input: TensorLike, axis: Any, name: str | None = None) -> Tensor:
    """Insert an axis of length 1."""
    return apply(EXPAND_DIMS, convert(input), axis=single_axis(axis), name=name)


def _squeezed(dims: Dims, *, axis: Any) -> Dims:
    if dims is None or axis is UNKNOWN or (axis in (None, ()) and None in dims):
        return None
    if axis in (None, ()):
        return tuple(n for n in dims if n != 1)
    axes = shapes.positive_axes(axis, len(dims))
    if any(dims[a] not in (1, None) for a in axes):
        raise ShapeError(f"axis {axis} of shape {show(dims)} does not have length 1.")
    return tuple(n for a, n in enumerate(dims) if a not in axes)


def _batch_squeeze(x: Tensor, size: Any, *, axis: Any) -> Any:
    dims = example_of(x).dims or ()
    if isinstance(axis, Tensor) or (axis in (None, ()) and None in dims):
        return NotImplemented
    if axis in (None, ()):
        return reshape(x, [size, *[n for n in dims if n != 1]])
    return squeeze(x, past_batch(axis, len(dims)))


SQUEEZE = _as_reshape(
    "Squeeze",
    _squeezed,
    lambda xp, x, *, axis: x.reshape(_squeezed(x.shape, axis=axis)),
    _batch_squeeze,
    checks_itself=True,
    attributes={"axis": Kind.INTS},
)


@overridable
def squeeze(input: TensorLike, axis: Any = None, name: str | None = None) -> Tensor:
    """Remove the given axes, which must have length 1, or else all such axes."""
    return apply(SQUEEZE, convert(input), axis=as_attribute(axis), name=name)


def _ensured(dims: Dims, *, shape: Dims) -> Dims:
    if not shapes.compatible(dims, shape):
        raise ShapeError(f"expected shape {show(shape)}, got {show(dims)}.")
    return shapes.merge(dims, shape)


ENSURE_SHAPE = _as_reshape(
    "EnsureShape",
    _ensured,
    lambda xp, x, *, shape: x,
    lambda x, size, shape: ensure_shape(x, None if shape is None else (None, *shape)),
    attributes={"shape": Kind.INTS},
)


def ensure_shape(x: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    """`x`, checked to have this shape, in which None stands for any size."""
    return apply(ENSURE_SHAPE, convert(x), shape=as_dims(shape), name=name)
