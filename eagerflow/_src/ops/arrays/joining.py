"""Joining tensors along an axis, and cutting them apart."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from eagerflow._src.core import shapes
from eagerflow._src.core.convert import as_attribute, convert, convert_all
from eagerflow._src.core.dispatch import apply, apply_multiple
from eagerflow._src.core.dtypes import ANY
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.op import UNKNOWN, Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.overrides import overridable
from eagerflow._src.core.shapes import positive_axis, show
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import Field, Indices
from eagerflow._src.loops.indices import counters
from eagerflow._src.ops.arrays.creation import zeros
from eagerflow._src.ops.arrays.shaping import single_axis
from eagerflow._src.ops.batch_rules import same_op


def replaced(items: Sequence[Any], axis: int, *new: Any) -> tuple[Any, ...]:
    """`items` with the one at a non-negative `axis` replaced by any number of others."""
    return (*items[:axis], *new, *items[axis + 1 :])


def _infer_concat(*values: Typed, axis: Any) -> Spec:
    dtype = require_dtype(ANY, *values)
    known: list[Any] = [value.dims for value in values if value.dims is not None]
    if not known or axis is UNKNOWN:
        return Spec((None,) * len(known[0]) if known else None, dtype)
    axis = positive_axis(axis, len(known[0]))
    others: list[Any] = [replaced(dims, axis, None) for dims in known]
    try:
        dims: Any = functools.reduce(shapes.merge, others)
        lengths: list[Any] = [None if value.dims is None else value.dims[axis] for value in values]
    except (ShapeError, IndexError):
        listed = ", ".join(show(value.dims) for value in values[:8])
        raise ShapeError(f"shapes must agree except along axis {axis}: {listed}.") from None
    return Spec(replaced(dims, axis, None if None in lengths else sum(lengths)), dtype)


def _shifted(axis: int, start: int) -> Any:
    return lambda at: replaced(at, axis, at[axis] + start)


def _as_rotation(shape: Any, values: Sequence[Field], axis: int) -> Field | None:
    """The end of an array and then its start, as one formula, which its reader can fuse."""
    if len(values) != 2 or not all(v.is_free and v.body and v.body.kind == "read" for v in values):
        return None
    (source, end), (other, start) = (value.body.detail for value in values)  # type: ignore[union-attr]
    turn = values[1].shape[axis]
    wanted = _shifted(axis, turn)(counters(values[0].shape)), counters(values[1].shape)
    if source is not other or source.shape != shape or (end, start) != wanted:
        return None
    rotated = fields.view(
        source, shape, lambda at: replaced(at, axis, (at[axis] + turn) % shape[axis])
    )
    rotated.is_free = False
    return rotated


def _lower_concat(out: Any, *values: Field, axis: int) -> Field:
    axis %= len(out.dims)
    if rotated := _as_rotation(out.dims, values, axis):
        return rotated
    result, start = fields.blank(out.dims, values[0].dtype), 0
    for value in values:
        result = fields.patched(result, value.shape, _shifted(axis, start), value.__getitem__)
        start += value.shape[axis]
    return result


CONCAT = Op(
    "ConcatV2",
    impl=lambda xp, *values, axis: xp.concatenate(values, axis),
    infer=_infer_concat,
    gradient=lambda g, values_shape, axis: split(g, [shape[axis] for shape in values_shape], axis),
    lower=_lower_concat,
    batch=same_op("axis"),
    rearranges=True,
    node_name="concat",
    attributes={"axis": Kind.INTS},
)


@overridable
def concat(values: Sequence[TensorLike], axis: Any, name: str | None = "concat") -> Tensor:
    """Join tensors along an axis that they have."""
    values = values if isinstance(values, (list, tuple)) else [values]
    tensors = convert_all(values)
    if not tensors:
        raise locate(ShapeError("needs at least one tensor."), "concat")
    return apply(CONCAT, *tensors, axis=single_axis(axis), name=name)


def _infer_stack(*values: Typed, axis: int) -> Spec:
    dtype = require_dtype(ANY, *values)
    dims = functools.reduce(shapes.merge, [value.dims for value in values])
    if dims is None:
        return Spec(None, dtype)
    axis = positive_axis(axis, len(dims) + 1)
    return Spec((*dims[:axis], len(values), *dims[axis:]), dtype)


def _lower_stack(out: Any, *values: Field, axis: int) -> Field:
    shape = replaced(out.dims, axis % len(out.dims), 1)
    return _lower_concat(out, *[fields.reshape(value, shape) for value in values], axis=axis)


STACK = Op(
    "Pack",
    impl=lambda xp, *values, axis: xp.stack(values, axis),
    infer=_infer_stack,
    gradient=lambda g, needed, axis: unstack(g, len(needed), axis),
    lower=_lower_stack,
    batch=same_op("axis"),
    rearranges=True,
    node_name="stack",
    attributes={"axis": Kind.INTS},
)


@overridable
def stack(values: Sequence[TensorLike], axis: int = 0, name: str | None = "stack") -> Tensor:
    """Join tensors of one shape along a new axis."""
    if axis == 0 and isinstance(values, Tensor):  # Its length may be unknown.
        return values
    tensors = convert_all(list(values))
    return apply(STACK, *tensors, axis=axis, name=name) if tensors else zeros((0,))


def parallel_stack(values: Sequence[TensorLike], name: str | None = "parallel_stack") -> Tensor:
    """`stack` along the first axis."""
    return stack(values, 0, name)


def _or_zeros(g: list[Tensor | None], out_shape: list[Any]) -> list[Tensor]:
    dtype = next(part.dtype for part in g if part is not None)
    return [zeros(s, dtype) if part is None else part for part, s in zip(g, out_shape, strict=True)]


def _infer_unstack(x: Typed, *, count: int, axis: int) -> list[Spec]:
    if x.dims is None:
        return [Spec(None, x.dtype)] * count
    axis = positive_axis(axis, len(x.dims))
    if x.dims[axis] not in (None, count):
        raise ShapeError(f"axis {axis} of shape {show(x.dims)} does not have length {count}.")
    return [Spec(replaced(x.dims, axis), x.dtype)] * count


def _lower_unstack(out: list[Any], x: Field, *, count: int, axis: int) -> list[Field]:
    axis %= x.rank

    def row(number: int) -> Field:
        def source(at: Indices) -> tuple[Any, ...]:
            return (*at[:axis], number, *at[axis:])

        return fields.view(x, out[0].dims, source)

    return [row(number) for number in range(count)]


UNSTACK = Op(
    "Unpack",
    impl=lambda xp, x, *, count, axis: list(xp.moveaxis(x, axis, 0)),
    infer=_infer_unstack,
    gradient=lambda g, out_shape, axis: stack(_or_zeros(g, out_shape), axis),
    lower=_lower_unstack,
    batch=same_op("axis", is_multiple=True),
    rearranges=True,
    node_name="unstack",
    attributes={"count": Kind.INTS, "axis": Kind.INTS},
)


def unstack(
    value: TensorLike, num: int | None = None, axis: int = 0, name: str | None = "unstack"
) -> list[Tensor]:
    """The slices of a tensor along an axis, whose length must be known or given as `num`."""
    tensor = convert(value)
    if num is None and tensor.dims is not None:
        num = tensor.dims[positive_axis(axis, len(tensor.dims))]
    if num is None:
        raise ValueError(f"cannot tell the length of axis {axis} of {show(tensor.dims)}; pass num")
    return apply_multiple(UNSTACK, tensor, count=int(num), axis=axis, name=name)


def _lengths(total: int | None, sizes: Any, count: int) -> list[Any]:
    if sizes is UNKNOWN or (sizes is None and total is None):
        return [None] * count
    if sizes is None:
        assert total is not None
        if count < 1 or total % count:
            raise ShapeError(f"a length of {total} does not divide into {count} equal parts.")
        return [total // count] * count
    if total is None or None in sizes:
        return [None if size == -1 else size for size in sizes]
    rest = total - sum(size for size in sizes if size != -1)
    if sizes.count(-1) > 1 or min(*sizes, rest - 1) < -1 or (rest and -1 not in sizes):
        raise ShapeError(f"sizes {list(sizes)} do not add up to {total}.")
    return [rest if size == -1 else size for size in sizes]


def _infer_split(x: Typed, *, sizes: Any, count: int, axis: Any) -> list[Spec]:
    if x.dims is None or axis is UNKNOWN:
        return [Spec(x.dims and (None,) * len(x.dims), x.dtype)] * count
    axis = positive_axis(axis, len(x.dims))
    return [Spec(replaced(x.dims, axis, n), x.dtype) for n in _lengths(x.dims[axis], sizes, count)]


@functools.lru_cache(maxsize=64)
def _cuts(shape: tuple[int, ...], sizes: Any, count: int, axis: int) -> list[tuple[slice, ...]]:
    before = (slice(None),) * positive_axis(axis, len(shape))
    ends = itertools.accumulate(_lengths(shape[axis], sizes, count), initial=0)
    return [(*before, slice(*span)) for span in itertools.pairwise(ends)]


def _split(xp: Any, x: Array, *, sizes: Any, count: int, axis: int) -> list[Array]:
    return [x[cut] for cut in _cuts(x.shape, sizes, count, axis)]


def _lower_split(out: list[Any], x: Field, *, sizes: Any, count: int, axis: int) -> list[Field]:
    starts = itertools.accumulate([part.dims[axis] for part in out], initial=0)
    pairs = zip(out, starts, strict=False)
    return [fields.view(x, part.dims, _shifted(axis % x.rank, start)) for part, start in pairs]


SPLIT = Op(
    "Split",
    impl=_split,
    infer=_infer_split,
    gradient=lambda g, out_shape, axis: concat(_or_zeros(g, out_shape), axis),
    lower=_lower_split,
    batch=same_op("axis", is_multiple=True),
    rearranges=True,
    checks_itself=True,
    node_name="split",
    attributes={"sizes": Kind.INTS, "count": Kind.INTS, "axis": Kind.INTS},
)


@overridable
def split(
    value: TensorLike,
    num_or_size_splits: Any,
    axis: Any = 0,
    num: int | None = None,
    name: str | None = "split",
) -> list[Tensor]:
    """Cut a tensor into equal parts, or parts of given sizes, one of which may be -1."""
    sizes = as_attribute(num_or_size_splits)
    if isinstance(sizes, int):
        sizes, num = None, sizes
    elif num is None:
        num = len(sizes) if isinstance(sizes, tuple) else (sizes.dims or (None,))[0]
    if num is None:
        raise ValueError("cannot tell how many parts to split into; pass num")
    axis = single_axis(axis)
    return apply_multiple(SPLIT, convert(value), sizes=sizes, count=num, axis=axis, name=name)
