"""Converters of the ops that make, reshape, cut and join tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.formats.onnx.arithmetic import select
from eagerflow._src.formats.onnx.builder import (
    Builder,
    Converter,
    UnsupportedError,
    Value,
    constant,
    static,
)
from eagerflow._src.ops.arrays.slicing import LATE
from eagerflow._src.ops.arrays.transposing import permutation

_FAR = np.iinfo(np.int64).max
_COMBINING = {None: "none", "add": "add", "mul": "mul", "max": "max", "min": "min"}


def _transpose(g: Builder, x: Value, *, perm: Any, inverse: bool) -> Value:
    rank = x.rank if static(perm, "permutation") is None else len(perm)
    order = permutation(perm, rank)
    return g.Transpose(x, perm=np.argsort(order).tolist() if inverse else order) if rank else x


def _stack(g: Builder, *values: Value, axis: int) -> Value:
    return g.Concat(*[g.Unsqueeze(value, [axis]) for value in values], axis=axis)


def _split(g: Builder, x: Value, *, sizes: Any, count: int, axis: Any) -> Any:
    axis, outputs = static(axis, "axis"), [g.new_value(x.dtype) for _ in range(count)]
    lengths: Any = [part.dims and part.dims[axis] for part in g.out]
    if None in lengths:
        total = g.Gather(g.Shape(x), [axis])
        if sizes is None:
            lengths = g.Expand(g.Div(total, count), [count])
        else:
            sizes = g.int64(sizes)
            lengths = g.Where(g.Less(sizes, 0), g.Sub(total, g.ReduceSum(g.Max(sizes, 0))), sizes)
    return g.add("Split", [x, lengths], outputs, axis=axis)


def _strided_slice(g: Builder, x: Value, *, key: Any, bounds: Any) -> Value:
    numbers = iter(range(3 * len(key)))

    def filled(part: Any, default: Any = None) -> Any:
        if part != LATE:
            return default if part is None else part
        number = next(numbers)
        return g.Gather(g.int64(bounds), number) if isinstance(bounds, Value) else bounds[number]

    # Axes after an ellipsis count from the end, so the rank need not be known.
    middle = key.index(...) if ... in key else len(key)
    ranges, picks, added = [], [], []
    for place, item in enumerate(key):
        side, sign = (key[:place], 1) if place < middle else (key[place:], -1)
        axis = sign * sum(other is not None for other in side)
        if item is None:
            added.append(sign * sum(other is None or type(other) is slice for other in side))
        elif type(item) is slice and item != slice(None):
            start, stop, step = filled(item.start), filled(item.stop), filled(item.step, 1)
            if start is None or stop is None:
                is_forward = static(step, "step") > 0
                start = (0 if is_forward else -1) if start is None else start
                stop = (_FAR if is_forward else -_FAR) if stop is None else stop
            ranges.append((start, stop, axis, step))
        elif type(item) is not slice and item is not ...:
            picks.append((filled(item), axis))
    if ranges:
        x = g.Slice(x, *[g.vector(*column) for column in zip(*ranges, strict=True)])
    # The innermost go first, so that the others keep their numbers.
    for index, axis in sorted(picks, key=lambda pick: -abs(pick[1])):
        x = g.Gather(x, g.int64(index), axis=axis)
    return g.Unsqueeze(x, added) if added else x


def _block(g: Builder, x: Value, *, begin: Any, size: Any) -> Value:
    if x.dims == ():
        return x
    begin, size = g.int64(begin), g.int64(size)
    return g.Slice(x, begin, g.Where(g.Less(size, 0), _FAR, g.Add(begin, size)))


def _reverse(g: Builder, x: Value, *, axis: Any) -> Value:
    count = len(static(axis, "axis"))
    return g.Slice(x, [-1] * count, [-_FAR] * count, axis, [-1] * count) if count else x


def _pad(g: Builder, x: Value, value: Value, *, paddings: Any) -> Value:
    if isinstance(paddings, Value):
        return g.Pad(x, g.vector(g.Transpose(paddings)), value)
    return g.Pad(x, g.vector(np.transpose(paddings)), value) if paddings else x


def _counting(g: Builder, length: Any) -> Value:
    return g.Range(0, g.int64(length), 1)


def _one_hot(g: Builder, indices: Value, on: Value, off: Value, *, depth: Any, axis: int) -> Value:
    """ONNX's own would wrap negative indices."""
    later = -1 - axis if axis < 0 else indices.rank - axis
    places = g.Reshape(_counting(g, depth), [-1] + [1] * later)
    return select(g, g.Equal(g.Unsqueeze(g.int64(indices), [axis]), places), on, off)


def _gather(g: Builder, x: Value, indices: Value, *, axis: Any, batch_dims: int) -> Value:
    if not batch_dims:
        return g.Gather(x, g.int64(indices), axis=static(axis, "axis"))
    # Axes between the batch and the picked one wait at the end.
    axis, rank, picks = static(axis, "axis") % x.rank, x.rank, indices.rank - batch_dims
    batch, between = list(range(batch_dims)), axis - batch_dims
    x = g.Transpose(x, perm=[*batch, *range(axis, rank), *range(batch_dims, axis)])
    picked = g.GatherND(x, g.Unsqueeze(g.int64(indices), [-1]), batch_dims=batch_dims)
    end = rank + picks - 1
    order = [*batch, *range(end - between, end), *range(batch_dims, end - between)]
    return g.Transpose(picked, perm=order)


def _scatter_nd(
    g: Builder, x: Value, indices: Value, updates: Value, *, combine: Any, batch_dims: int
) -> Value:
    if batch_dims or combine == "div":
        raise UnsupportedError("ONNX has no such scatter")
    indices = g.int64(indices)
    updates = g.Expand(updates, g.Shape(g.GatherND(x, indices))) if updates.dims == () else updates
    if combine == "sub":
        updates, combine = g.Neg(updates), "add"
    return g.ScatterND(x, indices, updates, reduction=_COMBINING[combine])


def _scatter(
    g: Builder, x: Value, indices: Value, updates: Value, *, axis: Any, **attrs: Any
) -> Value:
    if static(axis, "axis") and axis % x.rank:
        raise UnsupportedError("ONNX only scatters along the first axis")
    return _scatter_nd(g, x, g.Unsqueeze(indices, [-1]), updates, **attrs)


def _segment_sum(g: Builder, data: Value, ids: Value, *, combine: str, count: Any) -> Value:
    """Negative ids go to a spare last row."""
    shape = g.vector(g.Add(g.int64(count), 1), g.Shape(data, start=ids.rank))
    rows = g.Unsqueeze(g.Max(g.int64(ids), -1), [-1])
    totals = g.ScatterND(g.Expand(constant(0, data.dtype), shape), rows, data, reduction="add")
    return g.Slice(totals, [0], [-1])


def _sum_to_shape(g: Builder, x: Value, *, shape: Any) -> Value:
    shape, whole = g.int64(shape), g.Shape(x)
    padded = g.Pad(shape, g.vector(g.Sub(g.Size(whole), g.Size(shape)), 0), 1)
    axes = g.vector(g.NonZero(g.Not(g.Equal(padded, whole))))
    return g.reshape(g.ReduceSum(x, axes, noop_with_empty_axes=1), shape)


def _unreduce(g: Builder, x: Value, *, shape: Any, axis: Any) -> Value:
    shape = g.int64(shape)
    if axis is None:
        return g.Expand(g.reshape(x, ()), shape)
    axes = g.vector(axis)
    kept = g.ScatterElements(shape, axes, g.Expand(1, g.Shape(axes)))
    return g.Expand(g.reshape(x, kept), shape)


def _mirrored(g: Builder, *, length: Any, pair: Any, mode: str) -> Value:
    length, (before, after) = g.int64(length), static(pair, "padding")
    places, edge = g.Range(-before, g.Add(length, after), 1), int(mode == "symmetric")
    places = g.Where(g.Less(places, 0), g.Sub(-edge, places), places)
    return g.Min(places, g.Sub(g.Add(g.Mul(length, 2), edge - 2), places))


def _range_length(g: Builder, start: Value, limit: Value, delta: Value) -> Value:
    wide = dtypes.float64 if start.dtype.is_integer else start.dtype
    return g.int64(g.Ceil(g.Div(g.cast(g.Sub(limit, start), wide), g.cast(delta, wide))))


CONVERTERS: dict[str, Converter] = {
    "Shape": lambda g, x, dtype: g.cast(g.Shape(x), dtype),
    "Size": lambda g, x, dtype: g.cast(g.Size(x), dtype),
    "Rank": lambda g, x, dtype: g.cast(g.Size(g.Shape(x)), dtype),
    "Reshape": lambda g, x, shape: g.reshape(x, shape),
    "ExpandDims": lambda g, x, axis: g.Unsqueeze(x, g.vector(axis)),
    "Squeeze": lambda g, x, axis: g.Squeeze(x, *([] if axis in (None, ()) else [g.vector(axis)])),
    "Transpose": _transpose,
    "BroadcastTo": lambda g, x, shape: g.Expand(x, g.int64(shape)),
    "BroadcastArgs": lambda g, x, y: g.cast(
        g.Shape(g.Expand(g.Expand(constant(False), g.int64(x)), g.int64(y))), x.dtype
    ),
    "SumToShape": _sum_to_shape,
    "Unreduce": _unreduce,
    "Fill": lambda g, value, shape: g.Expand(value, g.int64(shape)),
    "RangeLength": _range_length,
    "Range": lambda g, start, delta, length: g.Add(
        start, g.Mul(g.cast(_counting(g, length), start.dtype), delta)
    ),
    "OneHot": _one_hot,
    "ConcatV2": lambda g, *values, axis: g.Concat(*values, axis=static(axis, "axis")),
    "Pack": _stack,
    "Unpack": lambda g, x, count, axis: [g.Gather(x, g.int64(n), axis=axis) for n in range(count)],
    "Split": _split,
    "StridedSlice": _strided_slice,
    "Slice": _block,
    "ReverseV2": _reverse,
    "Tile": lambda g, x, multiples: g.Tile(x, g.int64(multiples)),
    "PadV2": _pad,
    "MirrorPad": _mirrored,
    "GatherV2": _gather,
    "GatherNd": lambda g, x, indices, batch_dims: g.GatherND(
        x, g.int64(indices), batch_dims=batch_dims
    ),
    "Scatter": _scatter,
    "TensorScatter": _scatter_nd,
    "TensorScatterExtremum": _scatter_nd,
    "UnsortedSegmentSum": _segment_sum,
    "Where": lambda g, condition: g.Transpose(g.NonZero(condition)),
}
