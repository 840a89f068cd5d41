"""Evenly spaced values, coordinate grids and arithmetic on shapes."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_attribute, convert, convert_pair, integer_tensor
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.op import Op, Spec, Typed, require_dtype
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.gathering import require_in_range
from eagerflow._src.ops.arrays.joining import replaced
from eagerflow._src.ops.arrays.shaping import expand_dims, reshape, shape_of, size
from eagerflow._src.ops.math.arithmetic import maximum
from eagerflow._src.ops.math.logic import equal, select


def linspace(
    start: TensorLike, stop: TensorLike, num: Any, name: str | None = None, axis: int = 0
) -> Tensor:
    """`num` evenly spaced values from `start` to exactly `stop`, along a new axis."""
    start, stop = convert_pair(start, stop)
    if start.dtype.is_integer:
        start, stop = cast(start, dtypes.float64), cast(stop, dtypes.float64)
    span = expand_dims(stop - start, axis)
    start, stop = (
        expand_dims(broadcast_to(x, shape_of(stop - start)), axis) for x in (start, stop)
    )
    rank = len(span.shape)
    places = reshape(counting(as_attribute(num)), replaced([1] * rank, axis % rank, num))
    last = maximum(cast(num, places.dtype) - 1, 1)
    values = start + span / cast(last, span.dtype) * cast(places, span.dtype)
    return select(equal(places, last), stop, values, name)


def meshgrid(*args: TensorLike, indexing: str = "xy", name: str | None = None) -> list[Tensor]:
    """Each vector repeated over the grid that they span. "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', got {indexing!r}")
    vectors, order = list(map(convert, args)), list(range(len(args)))
    if indexing == "xy":
        order[:2] = order[:2][::-1]
    sizes = [size(vectors[number]) for number in order]
    return [
        broadcast_to(reshape(vector, replaced([1] * len(args), axis, sizes[axis])), sizes, name)
        for vector, axis in zip(vectors, order, strict=True)
    ]


def _infer_broadcast_shape(x: Typed, y: Typed) -> Spec:
    lengths = [(shapes.merge(vector.dims, (None,)) or ())[0] for vector in (x, y)]
    return Spec((None if None in lengths else max(lengths),), require_dtype(dtypes.INTEGERS, x, y))


BROADCAST_SHAPE = Op(
    "BroadcastArgs",
    impl=lambda xp, x, y: xp.array(shapes.broadcast(tuple(x.tolist()), tuple(y.tolist())), x.dtype),
    infer=_infer_broadcast_shape,
)


def broadcast_dynamic_shape(shape_x: TensorLike, shape_y: TensorLike) -> Tensor:
    """The shape that two shapes, given as vectors, broadcast to."""
    x, y = integer_tensor(shape_x), integer_tensor(shape_y)
    return apply(BROADCAST_SHAPE, x, cast(y, x.dtype))


def _infer_unravel(indices: Typed, dims: Typed) -> Spec:
    rank = shapes.merge(dims.dims, (None,)) or ()
    dtype = require_dtype(dtypes.INTEGERS, indices)
    return Spec(None if indices.dims is None else rank + indices.dims, dtype)


def _unravel(xp: Any, indices: Array, dims: Array) -> Array:
    require_in_range(indices, int(dims.prod(dtype="int64")))
    return xp.stack(xp.unravel_index(indices, dims.tolist())).astype(indices.dtype)


UNRAVEL_INDEX = Op("UnravelIndex", impl=_unravel, infer=_infer_unravel)


def unravel_index(indices: TensorLike, dims: TensorLike, name: str | None = None) -> Tensor:
    """The coordinates, along a new first axis, of row-major positions in a shape."""
    return apply(UNRAVEL_INDEX, integer_tensor(indices), integer_tensor(dims), name=name)
