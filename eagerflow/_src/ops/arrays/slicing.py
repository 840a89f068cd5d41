"""Basic slices, as in NumPy: integers, ranges, None and an ellipsis."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

from eagerflow._src.core import shapes
from eagerflow._src.core.convert import as_attribute
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import ANY
from eagerflow._src.core.errors import DTypeError, ShapeError, locate
from eagerflow._src.core.op import UNKNOWN, Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.shapes import Dims, show
from eagerflow._src.core.tensor import Array, Tensor
from eagerflow._src.loops import fields
from eagerflow._src.loops.extents import slice_of
from eagerflow._src.loops.fields import Field, Indices
from eagerflow._src.ops.arrays.broadcasting import sum_to_shape
from eagerflow._src.ops.arrays.creation import zeros
from eagerflow._src.ops.arrays.shaping import example_of, on_one, with_rank
from eagerflow._src.ops.batch_rules import all_batched
from eagerflow._src.ops.families import rearrangement

# In a key, this marks an integer that comes from the late attribute `bounds`.
LATE = "late"
Key = tuple[Any, ...]


def _filled(key: Key, bounds: Any) -> Key:
    if bounds is None:
        return key
    values = iter(() if bounds is UNKNOWN else bounds)

    def fill(part: Any) -> Any:
        value = next(values, None) if part == LATE else part
        return LATE if part == LATE and value is None else value

    return tuple(
        slice(fill(item.start), fill(item.stop), fill(item.step))
        if type(item) is slice
        else fill(item)
        for item in key
    )


def _per_axis(key: Key, dims: tuple[Any, ...]) -> Iterator[tuple[Any, Any]]:
    """Each item with the length of its axis, with the ellipsis written out."""
    spare = len(dims) - sum(item is not None and item is not ... for item in key)
    if spare < 0:
        raise ShapeError(f"too many indices for shape {show(dims)}.")
    if key.count(...) > 1:
        raise ShapeError("an index can have only one ellipsis.")
    place = key.index(...) if ... in key else len(key)
    sizes = iter(dims)
    for item in (*key[:place], *[slice(None)] * spare, *key[place + 1 :]):
        yield item, None if item is None else next(sizes)


def _sliced(dims: Dims, *, key: Key, bounds: Any) -> Dims:
    if dims is None:
        return None
    sizes: list[int | None] = []
    for item, size in _per_axis(_filled(key, bounds), dims):
        if item is None:
            sizes.append(1)
        elif type(item) is slice:
            if item.step == 0:
                raise ShapeError("a slice's step cannot be 0.")
            is_known = size is not None and LATE not in (item.start, item.stop, item.step)
            sizes.append(slice_of(item, size)[2] if is_known else None)
        elif item != LATE and size is not None and not -size <= item < size:
            raise ShapeError(f"index {item} is out of range for shape {show(dims)}.")
    return tuple(sizes)


def _source(shape: tuple[int, ...], key: Key, bounds: Any) -> Callable[[Indices], list[Any]]:
    """Maps an index into the slice to one into the whole."""

    def source(at: Indices) -> list[Any]:
        remaining, indices = iter(at), []
        for item, size in _per_axis(_filled(key, bounds), shape):
            if item is None:
                next(remaining)
            elif type(item) is slice:
                start, step, _ = slice_of(item, size)
                indices.append(next(remaining) * step + start)
            else:
                indices.append(item + size if item < 0 else item)
        return indices

    return source


SLICE: Op = rearrangement(
    "StridedSlice",
    impl=lambda xp, x, *, key, bounds: x[key if bounds is None else _filled(key, bounds)],
    dims=_sliced,
    lower=lambda out, x, key, bounds: fields.view(x, out.dims, _source(x.shape, key, bounds)),
    gradient=lambda g, x_shape, key, bounds: apply(
        SET_SLICE, zeros(x_shape, g.dtype), g, key=key, bounds=bounds
    ),
    batch=on_one(
        lambda x, size, key, bounds: apply(SLICE, x, key=(slice(None), *key), bounds=bounds)
    ),
    node_name="strided_slice",
    checks_itself=True,
    attributes={"key": Kind.INDEX, "bounds": Kind.INTS},
)


def _infer_set_slice(x: Typed, value: Typed, *, key: Key, bounds: Any) -> Spec:
    dims = _sliced(x.dims, key=key, bounds=bounds)
    if not shapes.compatible(shapes.broadcast(dims, value.dims), dims):
        raise ShapeError(f"the slice has shape {show(dims)}, but the value has {show(value.dims)}.")
    return Spec(x.dims, require_dtype(ANY, x, value))


def _set_slice_in_place(xp: Any, x: Array, value: Array, *, key: Key, bounds: Any) -> Array:
    x[_filled(key, bounds)] = value[()]
    return x


def _lower_set_slice(out: Spec, x: Field, value: Field, *, key: Key, bounds: Any) -> Field:
    shape = _sliced(x.shape, key=key, bounds=bounds) or ()
    return fields.patched(x, shape, _source(x.shape, key, bounds), value.broadcast_at)


def _batch_set_slice(op: Op, inputs: Any, batched: Any, size: Any, key: Key, bounds: Any) -> Tensor:
    x, value = all_batched(inputs, batched, size)
    rank = len(_sliced(example_of(x).dims, key=key, bounds=UNKNOWN) or ())
    return apply(op, x, with_rank(value, rank), key=(slice(None), *key), bounds=bounds)


SET_SLICE: Op = Op(
    "TensorStridedSliceUpdate",
    impl=lambda xp, x, value, **attrs: _set_slice_in_place(xp, x.copy(), value, **attrs),
    in_place=_set_slice_in_place,
    infer=_infer_set_slice,
    gradient=(
        lambda g, key, bounds: apply(SET_SLICE, g, zeros((), g.dtype), key=key, bounds=bounds),
        lambda g, value_shape, key, bounds: sum_to_shape(
            apply(SLICE, g, key=key, bounds=bounds), value_shape
        ),
    ),
    lower=_lower_set_slice,
    batch=_batch_set_slice,
    attributes={"key": Kind.INDEX, "bounds": Kind.INTS},
)


def slice_attributes(index: Any) -> dict[str, Any]:
    """The `key` and `bounds` for what stands between square brackets."""
    late: list[Tensor] = []

    def integer(part: Any) -> Any:
        if part is None or type(part) is int:
            return part
        value = as_attribute(part)
        if isinstance(value, Tensor) and value.dims in ((), None):
            late.append(value)
            return LATE
        if isinstance(value, tuple | Tensor):
            message = "an index must be an integer, a slice, None, ... or a mask; use gather()."
            raise locate(DTypeError(message))
        return operator.index(value)

    key = tuple(
        slice(integer(item.start), integer(item.stop), integer(item.step))
        if type(item) is slice
        else item if item is ... else integer(item)
        for item in (index if type(index) is tuple else (index,))
    )  # fmt: skip
    return {"key": key, "bounds": as_attribute(late) if late else None}
