"""Padding a tensor, and the op that undoes it by cutting out a block."""

from __future__ import annotations

import builtins
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import as_attribute, as_shape, convert, integer_tensor
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.op import UNKNOWN, Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.shapes import Dims, show
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import Field
from eagerflow._src.ops.arrays.broadcasting import sum_to_shape
from eagerflow._src.ops.arrays.conversion import cast, identity
from eagerflow._src.ops.arrays.creation import ones, require_scalar, zero_of
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.shaping import ensure_shape
from eagerflow._src.ops.arrays.transposing import permute
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.families import rearrangement
from eagerflow._src.ops.math.logic import keep_where


def per_axis(dims: Dims, **vectors: Any) -> list[Any] | None:
    """For each axis, its length and its entry in each attribute. None if the rank is unknown."""
    known = [v for v in (dims, *vectors.values()) if v is not None and v is not UNKNOWN]
    if any(not isinstance(vector, tuple) or len(vector) != len(known[0]) for vector in known):
        listed = " and ".join(f"{name} = {vector}" for name, vector in vectors.items())
        raise ShapeError(f"{listed} must have one entry for each axis of {show(dims)}.")
    if not known:
        return None
    blank = (None,) * len(known[0])
    columns = [blank if v is None or v is UNKNOWN else v for v in (dims, *vectors.values())]
    return list(zip(*columns, strict=True))


def _block_dims(dims: Dims, *, begin: Any, size: Any) -> Dims:
    axes = per_axis(dims, begin=begin, size=size)
    if axes is None:
        return None
    for length, start, count in axes:
        end = (start or 0) + max(count or 0, 0)
        if (start or 0) < 0 or (count or 0) < -1 or (length is not None and end > length):
            raise ShapeError(f"a block of size {size} at {begin} is outside shape {show(dims)}.")
    return tuple(
        count if count != -1 else None if None in (length, start) else length - start
        for length, start, count in axes
    )


def _block(xp: Any, x: Array, *, begin: Any, size: Any) -> Array:
    spans = zip(begin, size, strict=True)
    return x[tuple([builtins.slice(a, None if n == -1 else a + n) for a, n in spans])]


def _moved(offsets: Any) -> Any:
    return lambda at: [index + offset for index, offset in zip(at, offsets, strict=True)]


def _block_gradient(g: Tensor, x_shape: Any, out_shape: Any, begin: Any) -> Tensor:
    if all(isinstance(vector, tuple) for vector in (x_shape, out_shape, begin)):
        return pad(g, [(a, n - a - m) for a, n, m in zip(begin, x_shape, out_shape, strict=True)])
    before, whole, part = (cast(vector, dtypes.int64) for vector in (begin, x_shape, out_shape))
    return pad(g, permute(integer_tensor([before, whole - before - part])))


BLOCK = rearrangement(
    "Slice",
    impl=_block,
    dims=_block_dims,
    lower=lambda out, x, begin, size: fields.view(x, out.dims, _moved(begin)),
    gradient=_block_gradient,
    batch=lambda op, inputs, batched, count, /, begin, size: apply(
        op, inputs[0], begin=as_shape([0, *begin]), size=as_shape([-1, *size])
    ),
    attributes={"begin": Kind.INTS, "size": Kind.INTS},
)


def _pairs(dims: Dims, paddings: Any) -> list[Any] | None:
    axes = per_axis(dims, paddings=paddings)
    if axes is None:
        return None
    pairs = [(length, (None, None) if pair is None else pair) for length, pair in axes]
    for _, pair in pairs:
        if not isinstance(pair, tuple) or len(pair) != 2 or any((n or 0) < 0 for n in pair):
            raise ShapeError(f"paddings must be pairs that are not negative, got {paddings}.")
    return [(length, *pair) for length, pair in pairs]


def _infer_pad(x: Typed, value: Typed, *, paddings: Any) -> Spec:
    require_scalar(constant_values=value)
    axes = _pairs(x.dims, paddings)
    dims = None if axes is None else tuple(None if None in sizes else sum(sizes) for sizes in axes)
    return Spec(dims, require_dtype(dtypes.ANY, x, value))


def _pad(xp: Any, x: Array, value: Array, *, paddings: Any) -> Array:
    axes = list(zip(x.shape, paddings, strict=True))
    padded = xp.full([n + sum(pair) for n, pair in axes], value, x.dtype)
    padded[tuple([builtins.slice(pair[0], pair[0] + n) for n, pair in axes])] = x[()]
    return padded


def _lower_pad(out: Any, x: Field, value: Field, *, paddings: Any) -> Field:
    return fields.padded(x, paddings, value[()])


def _unpadded(g: Tensor, x_shape: Any, paddings: Any) -> Tensor:
    begin = paddings[:, 0] if isinstance(paddings, Tensor) else [pair[0] for pair in paddings]
    return apply(BLOCK, g, begin=as_shape(begin), size=as_shape(x_shape))


def _pad_by_value(g: Tensor, x_shape: Any, paddings: Any) -> Tensor:
    is_inside = pad(ones(x_shape, dtypes.bool_), paddings)
    return sum_to_shape(keep_where(~is_inside, g), ())


PAD = Op(
    "PadV2",
    impl=_pad,
    infer=_infer_pad,
    gradient=(_unpadded, _pad_by_value),
    lower=_lower_pad,
    batch=lambda op, inputs, batched, size, paddings: (
        NotImplemented
        if batched[1]
        else pad(inputs[0], [(0, 0), *paddings], constant_values=inputs[1])
    ),
    node_name="Pad",
    attributes={"paddings": Kind.INTS},
)


def _infer_mirrored(*, length: Any, pair: Any, mode: str) -> Spec:
    dims, paddings = [(None if part is UNKNOWN else part,) for part in (length, pair)]
    length, before, after = (_pairs(dims, paddings) or [])[0]
    most = None if length is None else max(length - (mode == "reflect"), 0)
    if most is not None and max(before or 0, after or 0) > most:
        raise ShapeError(f"cannot pad an axis of length {length} by {pair} in {mode.upper()} mode.")
    is_known = None not in (length, before, after)
    return Spec((length + before + after if is_known else None,), dtypes.int64)


# The index that each place of a mirrored axis copies.
MIRRORED = Op(
    "MirrorPad",
    impl=lambda xp, *, length, pair, mode: xp.pad(xp.arange(length, dtype="int64"), pair, mode),
    infer=_infer_mirrored,
    attributes={"length": Kind.INTS, "pair": Kind.INTS, "mode": Kind.TEXT},
)


def pad(
    tensor: TensorLike,
    paddings: Any,
    mode: str = "CONSTANT",
    constant_values: TensorLike = 0,
    name: str | None = None,
) -> Tensor:
    """Add `paddings[axis]` elements before and after along each axis.

    `mode` is "CONSTANT", "REFLECT" or "SYMMETRIC". Only the last repeats the edge.
    """
    x, paddings, mode = convert(tensor), as_attribute(paddings), mode.lower()
    if mode == "constant":
        is_zero = type(constant_values) is int and not constant_values
        value = zero_of(x.dtype) if is_zero else convert(constant_values, x.dtype)
        return apply(PAD, x, value, paddings=paddings, name=name)
    if mode not in ("reflect", "symmetric"):
        raise ValueError(f"mode must be CONSTANT, REFLECT or SYMMETRIC, got {mode.upper()!r}")
    pairs = list(map(as_attribute, paddings))
    x = ensure_shape(x, [None] * len(pairs))
    for axis, (length, pair) in enumerate(zip(sizes_of(x), pairs, strict=True)):
        if isinstance(pair, Tensor) or pair != (0, 0):
            copied = apply(MIRRORED, length=as_attribute(length), pair=pair, mode=mode)
            x = gather(x, copied, axis=axis - len(pairs))
    return identity(x, name or "MirrorPad")
