"""Rewrites of the ops that move elements, and of those that make up lists and sparse tensors."""

from __future__ import annotations

from typing import Any

import eagerflow as tf
from eagerflow._src.core import shapes
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.formats.rewrites.foreign import (
    REWRITES,
    counting,
    joined,
    longs,
    positions,
    raw,
    rewrites,
    sizes,
)
from eagerflow._src.formats.tensorflow_types.writing import slice_parts
from eagerflow._src.ops.arrays import coordinates, lists, slicing
from eagerflow._src.ops.arrays.creation import zero_of

_SCATTERS = {None: "Update", "add": "Add", "sub": "Sub", "max": "Max", "min": "Min"}

REWRITES.update(
    {
        "BroadcastArgs": lambda x, y: raw("BroadcastArgs", x, y),
        "BroadcastTo": lambda x, shape: raw("BroadcastTo", x, longs(shape)),
        "ConcatV2": lambda *xs, axis: xs[0] if len(xs) == 1 else raw("ConcatV2", xs, longs(axis)),
        "Fill": lambda value, shape: raw("Fill", longs(shape), value),
        "IdentityN": lambda *xs: xs,
        "IdentityN:custom": lambda *xs, count, **rule: xs[:count],
        "OptionalGetValue": lambda has, *xs: [
            raw("Assert", has, ["the optional has no value"]),
            xs,
        ],
        "PadV2": lambda x, value, paddings: (
            x if x.dims == () else raw("PadV2", x, longs(paddings), value)
        ),
        "Reshape": lambda x, shape: raw("Reshape", x, longs(shape)),
        "Slice": lambda x, begin, size: raw("Slice", x, longs(begin), longs(size)),
        "Tie": lambda x, *others: x,
        "UniqueWithCounts": lambda x, dtype: raw("UniqueWithCounts", x, out_idx=dtype),
        "UnravelIndex": lambda at, dims: raw("UnravelIndex", at, tf.cast(dims, at.dtype)),
        "TensorListAddToItem": lambda rows, at, x: raw("TensorScatterAdd", rows, [[at]], x[None]),
        "TensorListGetItem": lambda rows, at, dims, dtype: raw("GatherV2", rows, at, 0, dims=dims),
        "TensorListZerosLike": lambda x: raw("ZerosLike", x),
        "RaggedCheckSplits": lambda splits, count: splits,
        "RaggedRowSplits": lambda rows, count: longs(tf.searchsorted(rows, counting(count + 1))),
        "SparseCheckOrder": lambda indices: indices,
        "SparseReshape": lambda *parts: raw("SparseReshape", *parts),
    }
)


@rewrites("SumToShape")
def _sum_to_shape(x: Tensor, shape: Any) -> Tensor:
    if isinstance(shape, tuple) and x.ndim is not None:
        padded = (1,) * (x.ndim - len(shape)) + shape
        axes = [axis for axis, size in enumerate(padded) if size == 1]
    else:
        axes = raw("BroadcastGradientArgs", longs(shape), sizes(x), dims=(None,))[0]
    return tf.reshape(tf.reduce_sum(x, axes), shape)


def _marked(axis: Any, rank: Any) -> Tensor:
    """For each axis, whether it is among these."""
    axes = tf.reshape(longs(axis), [-1, 1]) % tf.maximum(longs(rank), 1)
    return tf.reduce_any(tf.equal(axes, counting(rank)), 0)


@rewrites("Unreduce")
def _unreduce(x: Tensor, shape: Any, axis: Any) -> Tensor:
    full = longs(shape)
    kept: Any = [] if axis is None else tf.where(_marked(axis, tf.size(full)), 1, full)
    return tf.broadcast_to(tf.reshape(x, kept), shape)


@rewrites("Squeeze")
def _squeeze(x: Tensor, axis: Any) -> Tensor:
    is_dropped = tf.where(
        tf.size(longs(axis)) > 0, _marked(axis, tf.rank(x)), tf.equal(sizes(x), 1)
    )
    return tf.reshape(x, tf.boolean_mask(sizes(x), ~is_dropped))


@rewrites("Transpose")
def _transpose(x: Tensor, perm: Any, inverse: bool) -> Any:
    rank = longs(tf.rank(x))
    order = rank - 1 - counting(rank) if perm is None else longs(perm) % tf.maximum(rank, 1)
    return raw("Transpose", x, raw("InvertPermutation", order) if inverse else order)


@rewrites("RangeLength")
def _range_length(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    if start.dtype.is_integer:
        return -((longs(start) - longs(limit)) // longs(delta))
    return tf.cast(tf.math.ceil(abs((limit - start) / delta)), tf.int64)


@rewrites("Range")
def _range(start: Tensor, delta: Tensor, length: Any) -> Tensor:
    return start + tf.cast(counting(length), start.dtype) * delta


@rewrites("OneHot")
def _one_hot(indices: Tensor, on: Tensor, off: Tensor, depth: Any, axis: int) -> Tensor:
    places = tf.one_hot(indices, tf.cast(depth, tf.int32), on, off)
    last = longs(tf.rank(places)) - 1
    axes, own = counting(last + 1), axis % (last + 1)
    return tf.transpose(
        places, tf.where(tf.equal(axes, own), last, axes - longs(tf.cast(axes > own, tf.int32)))
    )


@rewrites("MirrorPad")
def _mirrored(length: Any, pair: Any, mode: str) -> Any:
    return raw("MirrorPad", counting(length), longs(pair)[None], mode=mode.upper())


@rewrites("Repeat")
def _repeated(length: Any, repeats: Any) -> Tensor:
    ends = tf.cumsum(tf.broadcast_to(longs(repeats), [length]))
    return longs(tf.searchsorted(ends, counting(tf.reduce_sum(ends[-1:])), "right"))


def _slice_inputs(key: Any, bounds: Any) -> tuple[list[Tensor], dict[str, int]]:
    late = iter([] if bounds is None else tf.unstack(longs(bounds)))

    def filled(part: Any) -> Any:
        return next(late) if part == slicing.LATE else part

    def item(own: Any) -> Any:
        is_range = isinstance(own, slice)
        return slice(*map(filled, (own.start, own.stop, own.step))) if is_range else filled(own)

    vectors, masks = slice_parts(tuple(map(item, key)))
    return list(map(longs, vectors.values())), masks


@rewrites("StridedSlice")
def _slice(x: Tensor, key: Any, bounds: Any) -> Any:
    vectors, masks = _slice_inputs(key, bounds)
    return raw("StridedSlice", x, *vectors, **masks)


@rewrites("TensorStridedSliceUpdate")
def _set_slice(x: Tensor, value: Tensor, key: Any, bounds: Any) -> Tensor:
    return _scattered(x, _slice(positions(x), key, bounds), value, None)


def _at_coordinates(x: Tensor, indices: Tensor, updates: Tensor, combine: str | None) -> Any:
    wanted = joined(sizes(indices)[:-1], sizes(x)[sizes(indices)[-1] :])
    updates = tf.broadcast_to(updates, wanted) if updates.dims in ((), None) else updates
    rows = tf.reshape(indices, [tf.reduce_prod(sizes(indices)[:-1]), sizes(indices)[-1]])
    updates = tf.reshape(updates, joined(sizes(rows)[:1], sizes(x)[sizes(rows)[1] :]))
    return raw(f"TensorScatter{_SCATTERS[combine]}", x, rows, updates, dims=x.dims)


def _scattered(x: Tensor, places: Tensor, updates: Tensor, combine: str | None) -> Tensor:
    """At the elements with these numbers."""
    flat, updates = tf.reshape(x, [-1]), tf.reshape(tf.broadcast_to(updates, sizes(places)), [-1])
    places = tf.reshape(places, [-1])
    if combine in _SCATTERS:
        return tf.reshape(_at_coordinates(flat, places[:, None], updates, combine), sizes(x))
    factors = raw("UnsortedSegmentProd", updates, places, tf.size(flat))
    return tf.reshape(flat * factors if combine == "mul" else flat / factors, sizes(x))


@rewrites("Scatter")
def _scatter(x: Tensor, indices: Tensor, updates: Tensor, combine: Any, **picking: Any) -> Any:
    if combine in _SCATTERS and all(type(n) is int and not n for n in picking.values()):
        return _at_coordinates(x, indices[..., None], updates, combine)
    return _scattered(x, tf.gather(positions(x), indices, **picking), updates, combine)


@rewrites("TensorScatter", "TensorScatterExtremum")
def _scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, combine: Any, batch_dims: int) -> Any:
    if combine in _SCATTERS and not batch_dims:
        return _at_coordinates(x, indices, updates, combine)
    places = apply(coordinates.GATHER_ND, positions(x), indices, batch_dims=batch_dims)
    return _scattered(x, places, updates, combine)


@rewrites("GatherNd")
def _gather_nd(x: Tensor, indices: Tensor, batch_dims: int) -> Any:
    """The batch's axes become one, whose number is put before each index."""
    outer, count = sizes(indices)[:-1], tf.reduce_prod(sizes(x)[:batch_dims])
    batch = joined(outer[:batch_dims], tf.ones_like(outer[batch_dims:]), [1])
    numbers = tf.broadcast_to(tf.reshape(counting(count), batch), joined(outer, [1]))
    rows = tf.reshape(x, joined([count], sizes(x)[batch_dims:]))
    return raw("GatherNd", rows, tf.concat([numbers, longs(indices)], -1))


def _with_room(buffer: Tensor, length: Any, row_shape: Tensor) -> Tensor:
    """As `lists.with_room`. TensorFlow copies nothing if the size stays the same."""
    shape, flat = joined([length], row_shape), tf.reshape(buffer, [-1])
    missing = tf.reduce_prod(shape) - tf.size(flat, tf.int64)
    return tf.reshape(raw("PadV2", flat, longs([[0, missing]]), zero_of(buffer.dtype)), shape)


@rewrites("TensorListSetItem")
def _write_item(buffer: Tensor, index: Tensor, value: Tensor, growth_key: Any) -> Any:
    length, row = sizes(buffer)[0], longs(index)
    if growth_key is not None:
        length = tf.where(row < length, length, 2 * row + 1)
    if growth_key is not None or buffer.dims is None or lists.is_unshaped(buffer.dims):
        buffer = _with_room(buffer, length, sizes(value))
    at, rows = tf.reshape(row, [1, 1]), value[None]
    if not shapes.element_count(value.dims):  # TensorFlow refuses to write an empty row.
        at, rows = (x[: tf.minimum(tf.size(value), 1)] for x in (at, rows))
    return raw("TensorScatterUpdate", buffer, at, rows)


def kept_row(buffer: Tensor, index: Tensor, value: Tensor, is_list: bool) -> Any:
    """A loop's list of one value from each round, with this round's.

    A branch that is skipped gives an empty value, and an inner loop a list of any length. Then the
    smaller rows are padded.
    """
    if not shapes.is_static(value.dims):
        old, new = tf.reduce_prod(sizes(buffer)[1:]), tf.size(value, tf.int64)
        if not is_list:
            is_even = tf.equal(old * new, 0) | tf.equal(old, new)
            raw("Assert", is_even, ["only eagerflow can differentiate a loop whose shapes change"])
        shape = tf.cond(old > new, lambda: sizes(buffer)[1:], lambda: sizes(value))
        width, length = tf.maximum(old, new), sizes(buffer)[:1]
        rows = tf.pad(tf.reshape(buffer, joined(length, [old])), [[0, 0], [0, width - old]])
        buffer = tf.reshape(rows, joined(length, shape))
        value = tf.reshape(tf.pad(tf.reshape(value, [-1]), [[0, width - new]]), shape)
    return _write_item(buffer, index, value, growth_key=0)


def _row_shape(buffer: Tensor, otherwise: Any) -> Any:
    """No real tensor has the rank of a list that was never written."""
    is_unshaped = tf.equal(tf.rank(buffer), len(lists.UNSHAPED) + 1)
    return tf.cond(is_unshaped, lambda: longs(otherwise), lambda: sizes(buffer)[1:])


@rewrites("TensorListAdd")
def _add_lists(a: Tensor, b: Tensor) -> Tensor:
    if a.dims == ():
        return a + b
    length, row = tf.maximum(sizes(a)[0], sizes(b)[0]), _row_shape(a, sizes(b)[1:])
    return _with_room(a, length, row) + _with_room(b, length, row)


@rewrites("TensorListStack")
def _stacked(x: Tensor, row_dims: Any) -> Tensor:
    if x.dims is not None and not lists.is_unshaped(x.dims):
        return x
    return _with_room(x, sizes(x)[0], _row_shape(x, [size or 0 for size in row_dims or ()]))


@rewrites("SparseReorder")
def _sparse_order(indices: Tensor) -> Any:
    bounds = tf.maximum(tf.reduce_max(indices, 0), 0) + 1
    return raw("SparseReorder", indices, counting(sizes(indices)[0]), bounds, dims=None)[1]


@rewrites("SparseGroups")
def _sparse_groups(indices: Tensor) -> list[Tensor]:
    order = tf.ensure_shape(_sparse_order(indices), [None])
    rows = tf.gather(indices, order)
    is_first = tf.reduce_any(tf.not_equal(rows, tf.concat([rows[:1], rows[:-1]], 0)), 1)
    is_first |= tf.equal(counting(sizes(rows)[0]), 0)
    groups = tf.cumsum(tf.cast(is_first, tf.int64)) - 1
    return [tf.boolean_mask(rows, is_first), tf.gather(groups, raw("InvertPermutation", order))]
