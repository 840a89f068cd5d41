"""Ops that find, sort, count and pick elements."""

from __future__ import annotations

import math
from typing import Any

import eagerflow as tf
from keras_eagerflow.src import tensors
from keras_eagerflow.src.ops.numpy.arrangement import along, expand_dims, moveaxis, ravel, reshape
from keras_eagerflow.src.tensors import (
    axes_of,
    cast,
    convert_to_tensor,
    countable,
    promoted,
    sparse_if,
)


def _position(op: Any) -> Any:
    def found(x: Any, axis: int | None = None, keepdims: bool = False) -> Any:
        x = countable(x)
        index = op(*along(x, axis), output_type=tf.int32)
        return expand_dims(index, axes_of(axis, x.ndim)) if keepdims else index

    return found


argmax = _position(tf.argmax)
argmin = _position(tf.argmin)


def sort(x: Any, axis: int | None = -1) -> Any:
    x = convert_to_tensor(x)
    return cast(tf.sort(*along(countable(x), axis)), x.dtype)


def argsort(x: Any, axis: int | None = -1) -> Any:
    return tf.argsort(*along(countable(x), axis), stable=True)


def nonzero(x: Any) -> Any:
    return tf.transpose(cast(tf.where(cast(x, "bool")), "int32"))


def where(condition: Any, x1: Any = None, x2: Any = None) -> Any:
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise ValueError("`x1` and `x2` either both should be `None` or both should have a value.")
    return tf.where(cast(condition, "bool"), *promoted(x1, x2))


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


def _from_start(indices: Any, length: Any) -> Any:
    """Negative indices count from the end."""
    indices = convert_to_tensor(indices)
    indices = indices if indices.dtype is tf.int64 else cast(indices, "int32")
    return tf.where(indices < 0, indices + cast(length, indices.dtype), indices)


def take(x: Any, indices: Any, axis: int | None = None) -> Any:
    x, axis = along(x, axis)
    places = tensors.on_values(lambda at: _from_start(at, tensors.shape(x)[axis]), indices)
    return tf.gather(x, places, axis=axis)


def take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Any:
    (x, place), indices = along(x, axis), along(indices, axis)[0]
    if x.ndim != indices.ndim:
        raise ValueError(
            "`x` and `indices` must have the same number of dimensions. "
            f"Received: x.shape={x.shape}, indices.shape={indices.shape}"
        )
    x, indices = moveaxis(x, place, -1), moveaxis(indices, place, -1)
    (*first, length), (*second, count) = tensors.shape(x), tensors.shape(indices)
    batch = list(map(_broadcast_size, first, second))
    indices = tf.broadcast_to(_from_start(indices, length), [*batch, count])
    found = tf.gather(tf.broadcast_to(x, [*batch, length]), indices, batch_dims=len(batch))
    return moveaxis(found, -1, place)


def _broadcast_size(a: Any, b: Any) -> Any:
    if isinstance(a, int):
        return b if a == 1 else a
    return _broadcast_size(b, a) if isinstance(b, int) else tf.where(tf.equal(a, 1), b, a)


def searchsorted(sorted_sequence: Any, values: Any, side: str = "left") -> Any:
    edges, values = promoted(sorted_sequence, values)
    if edges.ndim != 1:
        raise ValueError(f"`searchsorted` only supports 1-D sorted sequences, not {edges.shape}.")
    return reshape(tf.searchsorted(edges, ravel(values), side), tensors.shape(values))


def digitize(x: Any, bins: Any) -> Any:
    return searchsorted(bins, x, "right")


def isin(x1: Any, x2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    """`assume_unique` is a performance hint, and is ignored."""
    x1, x2 = promoted(x1, x2)
    is_found = tf.reduce_any(tf.equal(x1[..., None], ravel(x2)), -1)
    return ~is_found if invert else is_found


def bincount(x: Any, weights: Any = None, minlength: Any = 0, sparse: bool = False) -> Any:
    x, weights = cast(x, "int32"), None if weights is None else countable(weights)
    axis = -1 if x.ndim > 1 else None
    return sparse_if(sparse, tf.math.bincount(x, weights, minlength, axis=axis))


def unravel_index(indices: Any, shape: Any) -> Any:
    if None in tuple(shape):
        raise ValueError(f"`shape` argument cannot contain `None`. Received: shape={shape}")
    indices = convert_to_tensor(indices)
    found = tf.unravel_index(ravel(indices), cast(shape, indices.dtype))
    return tuple(reshape(found[axis], tensors.shape(indices)) for axis in range(len(shape)))


def unique(
    x: Any,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    """The result is always sorted, which `sorted=False` allows too."""
    original = tensors.shape(x)
    x, place = along(x, axis)
    x = moveaxis(x, place, 0)
    count = tensors.shape(x)[0]
    rows, order = reshape(x, [count, math.prod(x.dims[1:])]), tf.range(count)
    for column in reversed(tf.unstack(rows, axis=1)):
        order = tf.gather(order, argsort(tf.gather(column, order)))
    rows = tf.gather(rows, order)
    is_first = tf.concat([[True], tf.reduce_any(tf.not_equal(rows[1:], rows[:-1]), 1)], 0)[:count]
    first, groups = tf.boolean_mask(order, is_first), tf.cumsum(cast(is_first, "int32")) - 1
    inverse = tf.gather(groups, tf.argsort(order))

    def fitted(values: Any, fill: Any) -> Any:
        if size is None:
            return values
        widths = [[0, tf.maximum(size - tf.shape(values)[0], 0)]] + [[0, 0]] * (values.ndim - 1)
        return tf.pad(values[:size], widths, constant_values=cast(fill, values.dtype))

    values = moveaxis(
        fitted(tf.gather(x, first), 0 if fill_value is None else fill_value), 0, place
    )
    extras = [fitted(first, 1)] * return_index
    extras += [reshape(inverse, original) if axis is None else inverse] * return_inverse
    extras += [fitted(bincount(groups), 0)] * return_counts
    return (values, *extras) if extras else values
