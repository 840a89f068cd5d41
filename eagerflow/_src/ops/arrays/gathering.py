"""Picking slices by integer indices, and writing them back."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert, integer_tensor
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import InvalidArgumentError, ShapeError, locate
from eagerflow._src.core.nest import Composite
from eagerflow._src.core.op import UNKNOWN, Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.overrides import on_values, overridable
from eagerflow._src.core.shapes import Dims, positive_axis, show
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.core.tensor_spec import CompositeSpec, TensorSpec
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import Field, Indices
from eagerflow._src.ops.arrays.broadcasting import broadcast_batch, sum_to_shape
from eagerflow._src.ops.arrays.conversion import cast, convert_to_tensor, get_static_value
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.creation import zeros
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.scattered_sums import Scattering, accurately, add_at
from eagerflow._src.ops.arrays.shaping import reshape, shape_of, single_axis, size
from eagerflow._src.ops.batch_rules import all_batched, past_batch, sizes_of
from eagerflow._src.ops.math.logic import equal, keep_where


class IndexedSlices(Composite):
    """Some rows of a tensor that is zero elsewhere, as a gradient of `gather`. Repeats add up."""

    is_tensor_like = True

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self.values, self.indices, self.dense_shape = values, indices, dense_shape

    @property
    def dtype(self) -> dtypes.DType:
        return convert(self.values).dtype

    @property
    def shape(self) -> TensorShape:
        return TensorShape(get_static_value(self.dense_shape, partial=True))

    @property
    def device(self) -> str:
        return convert(self.values).device

    @property
    def type_spec(self) -> Any:
        return IndexedSlicesSpec.from_value(self)

    def components(self) -> tuple[Any, ...]:
        return self.values, self.indices, self.dense_shape

    def with_components(self, components: Sequence[Any]) -> IndexedSlices:
        return IndexedSlices(*components)

    def with_values(self, values: Any) -> IndexedSlices:
        return IndexedSlices(values, self.indices, self.dense_shape)

    def __neg__(self) -> IndexedSlices:
        return self.with_values(-self.values)

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        if self.dense_shape is None:
            raise ValueError("IndexedSlices need a dense_shape to become a tensor")
        return self.added_to(zeros(self.dense_shape, self.dtype))

    def added_to(self, dense: Tensor) -> Tensor:
        return scatter(dense, integer_tensor(self.indices), convert(self.values), "add")

    def __repr__(self) -> str:
        parts = f"indices={self.indices}, values={self.values}, dense_shape={self.dense_shape}"
        return f"IndexedSlices({parts})"


def require_in_range(indices: Array, extent: int) -> None:
    if indices.size and (indices.min() < 0 or indices.max() >= extent):
        place = tuple(np.argwhere((indices < 0) | (indices >= extent))[0].tolist())
        label = f"indices{list(place)}" if place else "index"
        raise InvalidArgumentError(f"{label} = {indices[place]} is not in [0, {extent}).")


def _picked_dims(x: Typed, indices: Typed, axis: Any, batch_dims: int) -> Dims:
    require_dtype(dtypes.INTEGERS, indices)
    if x.dims is None or indices.dims is None:
        return None
    if axis is UNKNOWN:
        return (None,) * (len(x.dims) + len(indices.dims) - batch_dims - 1)
    axis = positive_axis(axis, len(x.dims))
    if batch_dims > min(axis, len(indices.dims)):
        raise ShapeError(f"batch_dims = {batch_dims} is more than the axis or the indices' rank.")
    batch = shapes.merge(x.dims[:batch_dims], indices.dims[:batch_dims]) or ()
    return (*batch, *x.dims[batch_dims:axis], *indices.dims[batch_dims:], *x.dims[axis + 1 :])


def _selector(xp: Any, x: Array, indices: Array, axis: int, batch_dims: int) -> tuple[Any, ...]:
    """A NumPy index that picks what `gather` does."""
    axis %= x.ndim
    require_in_range(indices, x.shape[axis])
    if not batch_dims:
        return (*[slice(None)] * axis, indices)
    trailing = indices.shape[batch_dims:]
    grid = xp.ix_(*map(xp.arange, x.shape[:axis]))
    spread = indices.reshape(*indices.shape[:batch_dims], *[1] * (axis - batch_dims), *trailing)
    return (*[g.reshape(*g.shape, *[1] * len(trailing)) for g in grid], spread)


def _source(x: Field, indices: Field, axis: int, batch_dims: int) -> Any:
    axis %= x.rank
    table, end = fields.index_table(indices, x.shape[axis]), axis + indices.rank - batch_dims

    def source(at: Indices) -> Indices:
        return (*at[:axis], table(at[:batch_dims] + at[axis:end]), *at[end:])

    return source


def _gather(xp: Any, x: Array, indices: Array, *, axis: int, batch_dims: int) -> Array:
    selector = _selector(xp, x, indices, axis, batch_dims)
    return x[selector] if batch_dims else x.take(indices, axis)


def _gather_gradient(
    g: Tensor, indices: Tensor, x_shape: Any, axis: Any, batch_dims: int
) -> Tensor | IndexedSlices:
    if isinstance(axis, Tensor) or axis != 0 or batch_dims:
        return scatter(zeros(x_shape, g.dtype), indices, g, "add", axis, batch_dims)
    count: Any = shapes.element_count(indices.dims)
    count = size(indices) if count is None else count  # Empty rows would not tell it.
    rows = (
        (count, *x_shape[1:]) if isinstance(x_shape, tuple) else concat([[count], x_shape[1:]], 0)
    )
    dense_shape = convert_to_tensor(x_shape, None, dtypes.int32)
    return IndexedSlices(reshape(g, rows), reshape(indices, -1), dense_shape)


def _batch_gather(op: Op, inputs: Any, batched: Any, size: Any, axis: Any, batch_dims: int) -> Any:
    if isinstance(axis, Tensor):
        return NotImplemented
    if not batch_dims and not batched[1]:
        return apply(op, *inputs, axis=past_batch(axis, 0), batch_dims=0)
    if not batch_dims and not batched[0] and axis % len(inputs[0].shape) == 0:
        return apply(op, *inputs, axis=axis, batch_dims=0)
    inputs = all_batched(inputs, batched, size)
    return apply(op, *inputs, axis=past_batch(axis, 0), batch_dims=batch_dims + 1)


GATHER = Op(
    "GatherV2",
    impl=_gather,
    infer=lambda x, indices, *, axis, batch_dims: Spec(
        _picked_dims(x, indices, axis, batch_dims), x.dtype
    ),
    gradient=(_gather_gradient, None),
    lower=lambda out, x, indices, **attrs: fields.view(x, out.dims, _source(x, indices, **attrs)),
    batch=_batch_gather,
    attributes={"axis": Kind.INTS, "batch_dims": Kind.INTS},
)


@overridable
def gather(
    params: TensorLike,
    indices: TensorLike,
    validate_indices: bool | None = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Tensor:
    """The slices of `params` at `indices` along an axis. Indices are always checked."""
    picks = integer_tensor(indices)
    if type(batch_dims) is not int:
        if (known := get_static_value(batch_dims)) is None:
            raise locate(ShapeError("batch_dims must be known when the graph is built."), "gather")
        batch_dims = int(known)
    if batch_dims < 0:
        batch_dims += len(picks.shape)
    axis = batch_dims if axis is None else single_axis(axis)
    return apply(GATHER, convert(params), picks, axis=axis, batch_dims=batch_dims, name=name)


_UFUNCS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "div": "divide",
    "max": "maximum", "min": "minimum",
}  # fmt: skip


def _scatter_gradients(picking: Op, scattering: Callable[[], Op]) -> tuple[Any, ...]:
    def pick(x: Tensor, indices: Tensor, attrs: dict[str, Any]) -> Tensor:
        return apply(picking, x, indices, **{k: v for k, v in attrs.items() if k != "combine"})

    def put(x: Tensor, indices: Tensor, updates: Tensor, attrs: dict[str, Any]) -> Tensor:
        return apply(scattering(), x, indices, updates, **attrs)

    def require_linear(combine: str | None) -> None:
        if combine not in (None, "add", "sub"):
            raise LookupError(f"scattering with {combine!r} has no gradient")

    def by_x(g: Tensor, indices: Tensor, combine: Any, attrs: Any) -> Tensor:
        require_linear(combine)
        return g if combine else put(g, indices, zeros((), g.dtype), attrs)

    def by_updates(
        g: Tensor, indices: Tensor, updates_shape: Any, combine: Any, attrs: Any
    ) -> Tensor:
        require_linear(combine)
        picked = pick(g, indices, attrs)
        if combine is None:  # Of the updates to one place, only the last has an effect.
            tags = reshape(counting(size(picked, dtypes.int64)), shape_of(picked))
            written = put(zeros(shape_of(g), tags.dtype), indices, tags, attrs)
            picked = keep_where(equal(pick(written, indices, attrs), tags), picked)
        return sum_to_shape(-picked if combine == "sub" else picked, updates_shape)

    return by_x, None, by_updates


def scatter_op(
    name: str, picking: Op, selector: Callable[..., Any], source: Callable[..., Any]
) -> Op:
    """The op that combines updates into the places that `picking` reads.

    `selector` gives those places as a NumPy index, and `source` as a map of loop indices.
    """

    def infer(x: Typed, indices: Typed, updates: Typed, *, combine: Any, **attrs: Any) -> Spec:
        dims = picking.infer(x, indices, **attrs).dims
        if updates.dims != () and not shapes.compatible(dims, updates.dims):
            given = show(updates.dims)
            raise ShapeError(f"updates must have shape {show(dims)}, but have {given}.")
        allowed = dtypes.INEXACT if combine == "div" else dtypes.NUMBERS if combine else dtypes.ANY
        return Spec(x.dims, require_dtype(allowed, x, updates))

    def in_place(
        xp: Any, x: Array, indices: Array, updates: Array, *, combine: Any, **attrs: Any
    ) -> Array:
        places = selector(xp, x, indices, **attrs)
        if combine is None:
            x[places] = updates[()]
        elif indices.size == 1:
            x[places] = getattr(xp, _UFUNCS[combine])(x[places], updates)
        elif combine in ("add", "sub"):
            add_at(xp, getattr(xp, _UFUNCS[combine]), x, places, updates)
        else:
            getattr(xp, _UFUNCS[combine]).at(x, places, updates)
        return x

    def scattering(
        x: Field, indices: Field, updates: Field, *, combine: Any, **attrs: Any
    ) -> Scattering:
        specs = [Spec(field.shape, dtypes.OF_NUMPY[field.dtype]) for field in (x, indices)]
        shape = picking.infer(*specs, **attrs).dims
        batch_dims = attrs["batch_dims"]
        if "axis" in attrs:
            depth, repeats = attrs["axis"] % x.rank + 1, math.prod(indices.shape[batch_dims:])
        else:
            depth, repeats = batch_dims + indices.shape[-1], math.prod(indices.shape[batch_dims:-1])
        return Scattering(x, shape, source(x, indices, **attrs), updates, combine, depth, repeats)

    def batch(op: Op, inputs: Any, batched: Any, size: Any, *, combine: Any, **attrs: Any) -> Any:
        if isinstance(attrs.get("axis"), Tensor):
            return NotImplemented
        x, indices, updates = all_batched(inputs, batched, size)
        attrs["batch_dims"] += 1
        if "axis" in attrs:
            attrs["axis"] = past_batch(attrs["axis"], 0)
        if len(updates.shape) == 1:
            picked = apply(picking, x, indices, **attrs)
            updates = broadcast_batch(updates, size, sizes_of(picked)[1:])
        return apply(op, x, indices, updates, combine=combine, **attrs)

    op: Op = Op(
        name,
        impl=lambda xp, x, indices, updates, **attrs: in_place(
            xp, x.copy(), indices, updates, **attrs
        ),
        in_place=in_place,
        infer=infer,
        gradient=_scatter_gradients(picking, lambda: op),
        lower=lambda out, *inputs, method=accurately, **attrs: method(scattering(*inputs, **attrs)),
        batch=batch,
        attributes={**picking.attributes, "combine": Kind.TEXT},
    )
    return op


SCATTER = scatter_op("Scatter", GATHER, _selector, _source)


def scatter(
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    combine: str | None = None,
    axis: Any = 0,
    batch_dims: int = 0,
) -> Tensor:
    """`x` with `updates` combined, in order, into the places that `gather` would pick.

    `combine` is "add", "sub", "mul", "div", "max" or "min"; None replaces.
    """
    return apply(SCATTER, x, indices, updates, combine=combine, axis=axis, batch_dims=batch_dims)


class IndexedSlicesSpec(CompositeSpec):
    """Describes `IndexedSlices`."""

    value_type = IndexedSlices

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        indices_dtype: Any = dtypes.int64,
        dense_shape_dtype: Any = None,
    ) -> None:
        super().__init__(shape, dtype)
        self.indices_dtype, self.dense_shape_dtype = indices_dtype, dense_shape_dtype

    @classmethod
    def from_value(cls, value: Any) -> IndexedSlicesSpec:
        sizes = None if value.dense_shape is None else convert(value.dense_shape).dtype
        return cls(value.shape, value.dtype, convert(value.indices).dtype, sizes)

    def components(self) -> tuple[Any, ...]:
        return (
            TensorSpec(TensorShape([None]) + self.shape[1:], self.dtype),
            TensorSpec([None], self.indices_dtype),
            self.dense_shape_dtype and TensorSpec([self.shape.rank], self.dense_shape_dtype),
        )

    def with_components(self, components: Sequence[Any]) -> Any:
        return self if isinstance(components[0], TensorSpec) else IndexedSlices(*components)


on_values(IndexedSlices, cast)
