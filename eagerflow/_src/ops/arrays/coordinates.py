"""Reading and writing at coordinates: index vectors along the last axis of an integer tensor."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert, convert_pair, integer_tensor
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import InvalidArgumentError, ShapeError
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.overrides import overridable
from eagerflow._src.core.shapes import show
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import Field, Indices
from eagerflow._src.ops.arrays.broadcasting import sum_to_shape
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import zeros
from eagerflow._src.ops.arrays.gathering import scatter_op
from eagerflow._src.ops.arrays.shaping import shape_of
from eagerflow._src.ops.batch_rules import all_batched
from eagerflow._src.ops.math.logic import equal, keep_where
from eagerflow._src.ops.math.reductions import shared_among


def _infer_gather_nd(x: Typed, indices: Typed, *, batch_dims: int) -> Spec:
    require_dtype(dtypes.INTEGERS, indices)
    if indices.dims is not None and not 0 <= batch_dims < len(indices.dims):
        raise ShapeError(f"indices of shape {show(indices.dims)} need rank {batch_dims + 1}.")
    if x.dims is None or indices.dims is None or indices.dims[-1] is None:
        return Spec(None, x.dtype)
    end = batch_dims + indices.dims[-1]
    if end > len(x.dims):
        raise ShapeError(f"indices of shape {show(indices.dims)} are too deep for {show(x.dims)}.")
    batch = shapes.merge(x.dims[:batch_dims], indices.dims[:batch_dims]) or ()
    return Spec((*batch, *indices.dims[batch_dims:-1], *x.dims[end:]), x.dtype)


def require_inside(indices: Array, extents: tuple[int, ...]) -> None:
    """Raise unless each index vector lies in a box of these extents."""
    is_outside = (indices < 0) | (indices >= np.array(extents, np.int64))
    if is_outside.any():
        place = tuple(np.argwhere(is_outside)[0, :-1].tolist())
        raise InvalidArgumentError(
            f"indices{list(place)} = {indices[place].tolist()} is outside shape {show(extents)}."
        )


def _selector(xp: Any, x: Array, indices: Array, batch_dims: int) -> tuple[Any, ...]:
    *outer, depth = indices.shape
    require_inside(indices, x.shape[batch_dims : batch_dims + depth])
    if not depth and not batch_dims:
        raise ShapeError(f"indices of shape {show(indices.shape)} hold no coordinates.")
    grid = xp.indices(outer, sparse=bool(depth))[:batch_dims] if batch_dims else ()
    return (*grid, *xp.moveaxis(indices, -1, 0))


def _gather_nd(xp: Any, x: Array, indices: Array, *, batch_dims: int) -> Array:
    if not indices.shape[-1] and not batch_dims:
        return xp.broadcast_to(x, indices.shape[:-1] + x.shape)
    return x[_selector(xp, x, indices, batch_dims)]


def _source(x: Field, indices: Field, batch_dims: int) -> Any:
    *outer, depth = indices.shape

    def table(column: int) -> Any:
        picks = fields.view(indices, outer, lambda at: (*at, column))
        return fields.index_table(picks, x.shape[batch_dims + column])

    tables, end = [table(column) for column in range(depth)], len(outer)

    def source(at: Indices) -> Indices:
        return (*at[:batch_dims], *[table(at[:end]) for table in tables], *at[end:])

    return source


GATHER_ND: Op = Op(
    "GatherNd",
    impl=_gather_nd,
    infer=_infer_gather_nd,
    gradient=(
        lambda g, indices, x_shape, batch_dims: apply(
            SCATTER_ND, zeros(x_shape, g.dtype), indices, g, combine="add", batch_dims=batch_dims
        ),
        None,
    ),
    lower=lambda out, x, indices, **attrs: fields.view(x, out.dims, _source(x, indices, **attrs)),
    batch=lambda op, inputs, batched, size, batch_dims: (
        apply(op, *all_batched(inputs, batched, size), batch_dims=batch_dims + 1)
        if batched[0] or batch_dims
        else apply(op, *inputs, batch_dims=0)
    ),
    attributes={"batch_dims": Kind.INTS},
)
SCATTER_ND: Op = scatter_op("TensorScatter", GATHER_ND, _selector, _source)


def _extremum_gradient(
    g: Tensor, x: Tensor, indices: Tensor, updates: Tensor, out: Tensor, batch_dims: int
) -> list[Tensor | None]:
    """Ties share the gradient equally."""
    kept = equal(x, out)
    taken = equal(updates, gather_nd(out, indices, batch_dims))
    counts = cast(kept, dtypes.int32), indices, cast(taken, dtypes.int32)
    share = shared_among(g, apply(SCATTER_ND, *counts, combine="add", batch_dims=batch_dims))
    by_updates = keep_where(taken, gather_nd(share, indices, batch_dims))
    return [keep_where(kept, share), None, sum_to_shape(by_updates, shape_of(updates))]


# An op of its own, so that tapes keep the operands only for this one.
SCATTER_ND_EXTREMUM = dataclasses.replace(
    SCATTER_ND, name="TensorScatterExtremum", gradient=_extremum_gradient
)


@overridable
def gather_nd(
    params: TensorLike, indices: TensorLike, batch_dims: int = 0, name: str | None = None
) -> Tensor:
    """The elements or slices of `params` at the coordinates along the last axis of `indices`."""
    picks = integer_tensor(indices)
    return apply(GATHER_ND, convert(params), picks, batch_dims=int(batch_dims), name=name)


def _scattered(
    op: Op, combine: str | None, x: Any, indices: Any, updates: Any, name: str | None
) -> Tensor:
    x, updates = convert_pair(x, updates)
    picks = integer_tensor(indices)
    if x.dtype.is_bool and combine in ("add", "max", "min"):
        counts = _scattered(op, combine, cast(x, "int32"), picks, cast(updates, "int32"), name)
        return counts > 0
    return apply(op, x, picks, updates, combine=combine, batch_dims=0, name=name)


def scatter_nd(
    indices: TensorLike, updates: TensorLike, shape: Any, name: str | None = None
) -> Tensor:
    """Zeros of `shape`, with `updates` added at the coordinates `indices`."""
    updates = convert(updates)
    combine = None if updates.dtype is dtypes.string else "add"
    return _scattered(SCATTER_ND, combine, zeros(shape, updates.dtype), indices, updates, name)


def tensor_scatter_nd_update(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
) -> Tensor:
    """`tensor` with `updates` at the coordinates `indices`. Of repeats, the last wins."""
    return _scattered(SCATTER_ND, None, tensor, indices, updates, name)


def tensor_scatter_nd_add(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
) -> Tensor:
    """`tensor` with `updates` added at the coordinates `indices`."""
    return _scattered(SCATTER_ND, "add", tensor, indices, updates, name)


def tensor_scatter_nd_sub(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
) -> Tensor:
    """`tensor` with `updates` subtracted at the coordinates `indices`."""
    return _scattered(SCATTER_ND, "sub", tensor, indices, updates, name)


def tensor_scatter_nd_max(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
) -> Tensor:
    """`tensor`, raised to at least `updates` at the coordinates `indices`."""
    return _scattered(SCATTER_ND_EXTREMUM, "max", tensor, indices, updates, name)


def tensor_scatter_nd_min(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
) -> Tensor:
    """`tensor`, lowered to at most `updates` at the coordinates `indices`."""
    return _scattered(SCATTER_ND_EXTREMUM, "min", tensor, indices, updates, name)
