"""Repeating, reversing and rotating elements along axes."""

from __future__ import annotations

import math
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import as_attribute, as_shape, convert, integer_tensor
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.op import UNKNOWN, Kind, Op, Spec
from eagerflow._src.core.overrides import overridable
from eagerflow._src.core.shapes import Dims, positive_axes, positive_axis
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import Field
from eagerflow._src.ops.arrays.conversion import cast, identity
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat, replaced, split
from eagerflow._src.ops.arrays.padding import per_axis
from eagerflow._src.ops.arrays.shaping import (
    expand_dims,
    on_one,
    requested_dims,
    reshape,
    shape,
    single_axis,
    size,
)
from eagerflow._src.ops.arrays.transposing import permute
from eagerflow._src.ops.batch_rules import same_op, sizes_of
from eagerflow._src.ops.families import rearrangement
from eagerflow._src.ops.math.arithmetic import maximum
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.math.reductions import reduce_sum


def length_of(x: Tensor, axis: Any) -> Any:
    """The length of an axis: an int where it is static, else a scalar tensor."""
    is_static = x.dims is not None and not isinstance(axis, Tensor)
    length = x.dims[positive_axis(axis, len(x.dims))] if x.dims is not None and is_static else None
    return shape(x)[axis] if length is None else length


def _tiled(dims: Dims, *, multiples: Any) -> Dims:
    axes = per_axis(dims, multiples=multiples)
    requested_dims(multiples)
    return None if axes is None else tuple(None if None in p else math.prod(p) for p in axes)


def _tile_gradient(g: Tensor, x_shape: Any, multiples: Any) -> Tensor:
    if isinstance(x_shape, tuple) and isinstance(multiples, tuple):
        interleaved = [n for pair in zip(multiples, x_shape, strict=True) for n in pair]
        return reduce_sum(reshape(g, interleaved), tuple(range(0, len(interleaved), 2)))
    sizes = reshape(permute(integer_tensor([multiples, x_shape])), -1)
    return reduce_sum(reshape(g, sizes), counting(0, size(sizes), 2))


TILE = rearrangement(
    "Tile",
    impl=lambda xp, x, *, multiples: xp.tile(x, multiples),
    dims=_tiled,
    lower=lambda out, x, multiples: fields.view(
        x, out.dims, lambda at: [index % n for index, n in zip(at, x.shape, strict=True)]
    ),
    gradient=_tile_gradient,
    batch=on_one(lambda x, size, multiples: tile(x, [1, *multiples])),
    attributes={"multiples": Kind.INTS},
)


@overridable
def tile(input: TensorLike, multiples: Any, name: str | None = None) -> Tensor:
    """The whole tensor repeated `multiples[axis]` times along each axis."""
    return apply(TILE, convert(input), multiples=as_attribute(multiples), name=name)


def _infer_repeated(*, length: Any, repeats: Any) -> Spec:
    if repeats is UNKNOWN:
        return Spec((None,), dtypes.int64)
    counts = repeats if isinstance(repeats, tuple) else (repeats,)
    if any(isinstance(count, tuple) or (count or 0) < 0 for count in counts):
        raise ShapeError("repeats must be a count or a vector of counts, none negative.")
    if length is not UNKNOWN and len(counts) not in (1, length):
        raise ShapeError(f"got {len(counts)} repeats for an axis of length {length}.")
    if None in counts or (length is UNKNOWN and len(counts) == 1):
        return Spec((None,), dtypes.int64)
    return Spec((counts[0] * length if len(counts) == 1 else sum(counts),), dtypes.int64)


# The index that each place of a repeated axis copies.
REPEATED = Op(
    "Repeat",
    impl=lambda xp, *, length, repeats: xp.repeat(
        xp.arange(length, dtype="int64"), xp.asarray(repeats, "int64")
    ),
    infer=_infer_repeated,
    attributes={"length": Kind.INTS, "repeats": Kind.INTS},
)


def repeat(input: TensorLike, repeats: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Each slice along `axis`, or each element, repeated by one count or by a count of its own."""
    x, repeats = convert(input), as_attribute(repeats)
    if axis is None or x.dims == ():
        x, axis = reshape(x, -1), 0
    axis = single_axis(axis)
    if isinstance(repeats, int) and isinstance(axis, int) and x.dims is not None:
        sizes, axis = sizes_of(x), positive_axis(axis, len(x.dims))
        copies = tile(expand_dims(x, axis + 1), replaced([1] * len(sizes), axis, 1, repeats))
        return reshape(copies, replaced(sizes, axis, sizes[axis] * repeats), name)
    copied = apply(REPEATED, length=as_attribute(length_of(x, axis)), repeats=repeats)
    return take(x, copied, axis, name)


def take(x: Tensor, indices: Tensor, axis: Any, name: str | None = None) -> Tensor:
    """`gather`, with a dense gradient where the rank is known."""
    if isinstance(axis, int) and axis == 0 and x.dims:
        axis = -len(x.dims)
    return gather(x, indices, axis=axis, name=name)


def _reversed_dims(dims: Dims, *, axis: Any) -> Dims:
    if dims is not None and axis is not UNKNOWN and None not in axis:
        positive_axes(axis, len(dims))
    return dims


def _reverse(xp: Any, x: Array, *, axis: Any) -> Array:
    return xp.flip(x, axis) if axis else x


def _lower_reverse(out: Spec, x: Field, *, axis: Any) -> Field:
    axes = positive_axes(axis, x.rank)
    return fields.view(
        x, x.shape, lambda at: [x.shape[a] - 1 - i if a in axes else i for a, i in enumerate(at)]
    )


REVERSE = rearrangement(
    "ReverseV2",
    impl=_reverse,
    dims=_reversed_dims,
    lower=_lower_reverse,
    gradient=lambda g, axis: reverse(g, axis),
    batch=same_op("axis"),
    attributes={"axis": Kind.INTS},
)


@overridable
def reverse(tensor: TensorLike, axis: Any, name: str | None = None) -> Tensor:
    """The elements in the opposite order along these axes."""
    return apply(REVERSE, convert(tensor), axis=as_shape(axis), name=name)


def reverse_sequence(
    input: TensorLike,
    seq_lengths: TensorLike,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
) -> Tensor:
    """For each `i` along `batch_axis`, the first `seq_lengths[i]` slices reversed."""
    x, lengths = convert(input), integer_tensor(seq_lengths)[:, None]
    if seq_axis is None:
        raise TypeError("reverse_sequence needs seq_axis")
    rank = len(x.shape)
    leading = [positive_axis(axis, rank) for axis in (batch_axis or 0, seq_axis)]
    order = leading + [axis for axis in range(rank) if axis not in leading]
    steps = length_of(x, seq_axis)
    lengths = gather(counting(steps + 1), lengths)  # Raises for a length that is out of range.
    places = counting(steps)
    copied = select(places < lengths, lengths - 1 - places, places)
    result = gather(permute(x, order), copied, batch_dims=1)
    return permute(result, [order.index(axis) for axis in range(rank)], name)


def roll(input: TensorLike, shift: Any, axis: Any, name: str | None = None) -> Tensor:
    """The elements moved `shift` places along `axis`, wrapping around. Both may be vectors."""
    x, shifts, axes = convert(input), list(as_shape(shift)), list(as_shape(axis))
    if len(shifts) != len(axes):
        raise locate(ShapeError(f"got {len(shifts)} shifts for {len(axes)} axes."), "roll")
    static = x.shape
    for places, along in zip(shifts, axes, strict=True):
        length = length_of(x, along)
        if isinstance(length, int) and isinstance(places, int):
            x = concat(split(x, [-1, places % max(length, 1)], along)[::-1], along)
        else:
            count = cast(length, dtypes.int64)
            x = take(x, (counting(count) - cast(places, count.dtype)) % maximum(count, 1), along)
    rolled = identity(x, name or "Roll")
    rolled.set_shape(static)
    return rolled
