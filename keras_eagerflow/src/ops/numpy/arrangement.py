"""Ops that move elements: reshapes, joins, splits, pads and diagonals."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from keras.src.backend.common.backend_utils import normalize_shift_and_axis, vectorize_impl

import eagerflow as tf
from keras_eagerflow.src import tensors
from keras_eagerflow.src.tensors import as_sizes, axes_of, cast, convert_to_tensor, promoted


def ndim(x: Any) -> Any:
    return convert_to_tensor(x).ndim


def size(x: Any) -> Any:
    return tf.size(convert_to_tensor(x))


def reshape(x: Any, newshape: Any) -> Any:
    return tf.reshape(convert_to_tensor(x), as_sizes(newshape))


def ravel(x: Any) -> Any:
    return reshape(x, [-1])


def along(x: Any, axis: int | None) -> tuple[Any, int]:
    """The tensor and a non-negative axis. With no axis, NumPy flattens."""
    x = convert_to_tensor(x)
    return (ravel(x), 0) if axis is None or not x.ndim else (x, axes_of(axis, x.ndim)[0])


def broadcast_to(x: Any, shape: Any) -> Any:
    return tf.broadcast_to(convert_to_tensor(x), as_sizes(shape))


def expand_dims(x: Any, axis: Any) -> Any:
    x = convert_to_tensor(x)
    for place in sorted(axes_of(axis, x.ndim + int(np.size(axis)))):
        x = tf.expand_dims(x, place)
    return x


def squeeze(x: Any, axis: Any = None) -> Any:
    x = convert_to_tensor(x)
    return tf.squeeze(x, None if axis is None else axes_of(axis, x.ndim))


def transpose(x: Any, axes: Any = None) -> Any:
    x = convert_to_tensor(x)
    return tf.transpose(x, None if axes is None else axes_of(axes, x.ndim))


def swapaxes(x: Any, axis1: int, axis2: int) -> Any:
    return moveaxis(x, *([(axis1, axis2), (axis2, axis1)] if (axis1 - axis2) % ndim(x) else [0, 0]))


def moveaxis(x: Any, source: Any, destination: Any) -> Any:
    x = convert_to_tensor(x)
    moved = dict(zip(axes_of(destination, x.ndim), axes_of(source, x.ndim), strict=True))
    others = (axis for axis in range(x.ndim) if axis not in moved.values())
    order = [moved[place] if place in moved else next(others) for place in range(x.ndim)]
    return x if order == sorted(order) else tf.transpose(x, order)


def flip(x: Any, axis: Any = None) -> Any:
    x = convert_to_tensor(x)
    return tf.reverse(x, axes_of(axis, x.ndim))


def rot90(array: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    x = convert_to_tensor(array)
    if x.ndim < 2:
        raise ValueError(f"Input array must have at least 2 dimensions. Received: {x.ndim}")
    if len(axes) != 2 or len(set(axes_of(axes, x.ndim))) != 2:
        raise ValueError(f"Invalid axes: {axes}. Axes must be two different dimensions.")
    for _ in range(k % 4):
        x = swapaxes(flip(x, axes[1]), *axes)
    return x


def roll(x: Any, shift: Any, axis: Any = None) -> Any:
    x = convert_to_tensor(x)
    if axis is None:
        return reshape(roll(ravel(x), shift, 0), tensors.shape(x))
    return tf.roll(
        x, *((shift, axis) if tf.is_tensor(shift) else normalize_shift_and_axis(shift, axis))
    )


def concatenate(xs: Any, axis: int | None = 0) -> Any:
    parts = promoted(*xs)
    return tf.concat(list(map(ravel, parts)), 0) if axis is None else tf.concat(parts, axis)


def append(x1: Any, x2: Any, axis: int | None = None) -> Any:
    return concatenate([x1, x2], axis)


def stack(x: Any, axis: int = 0) -> Any:
    return tf.stack(promoted(*x), axis)


def _with_rank(x: Any, rank: int) -> Any:
    return expand_dims(x, list(range(rank - ndim(x))))


def hstack(xs: Any) -> Any:
    return concatenate([_with_rank(x, 1) for x in xs], int(ndim(xs[0]) > 1))


def vstack(xs: Any) -> Any:
    return concatenate([_with_rank(x, 2) for x in xs])


def column_stack(xs: Any) -> Any:
    return concatenate([x if ndim(x) > 1 else reshape(x, [-1, 1]) for x in xs], 1)


def split(x: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    x, axis = along(x, axis)
    if isinstance(indices_or_sections, int | np.integer):
        return tf.split(x, int(indices_or_sections), axis)
    edges = itertools.pairwise([None, *indices_or_sections, None])
    return [x[(*[slice(None)] * axis, slice(start, stop))] for start, stop in edges]


def tile(x: Any, repeats: Any) -> Any:
    x, repeats = convert_to_tensor(x), list(as_sizes(repeats))
    return tf.tile(_with_rank(x, len(repeats)), [1] * (x.ndim - len(repeats)) + repeats)


def repeat(x: Any, repeats: Any, axis: int | None = None) -> Any:
    x, axis = along(x, axis)
    return tf.repeat(x, repeats, axis)


def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Any:
    x = convert_to_tensor(x)
    if not any(map(tf.is_tensor, tf.nest.flatten(pad_width))):
        pad_width = np.broadcast_to(pad_width, (x.ndim, 2)).tolist()
    if mode == "constant":
        fill = cast(0 if constant_values is None else constant_values, x.dtype)
        return tf.pad(x, pad_width, constant_values=fill)
    if constant_values is not None:
        raise ValueError(
            "Argument `constant_values` can only be provided when `mode == 'constant'`. "
            f"Received: mode={mode}"
        )
    return tf.pad(x, pad_width, mode.upper())


def diagonal(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    return tf.linalg.diag_part(x[..., offset:] if offset >= 0 else x[..., -offset:, :])


def diag(x: Any, k: int = 0) -> Any:
    x = convert_to_tensor(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"`x` must be 1d or 2d. Received: x.shape={x.shape}")
    return tf.linalg.diag(x, k=k) if x.ndim == 1 else diagonal(x, k)


def view(x: Any, dtype: Any = None) -> Any:
    x = convert_to_tensor(x)
    new = x.dtype if dtype is None else cast(0, dtype).dtype
    if new.size == x.dtype.size:
        return tf.bitcast(x, new)
    *batch, last = tensors.shape(x)
    if new.size > x.dtype.size:
        x = reshape(x, [*batch, -1, new.size // x.dtype.size])
    return reshape(
        tf.bitcast(x, new),
        [*batch, last * x.dtype.size // new.size if new.size < x.dtype.size else -1],
    )


def merged_last(x: Any, axis: Any) -> Any:
    """The tensor with these axes made into one, at the end."""
    axes = axes_of(axis, ndim(x))
    x = moveaxis(x, axes, range(-len(axes), 0))
    sizes, kept = tensors.shape(x), x.ndim - len(axes)
    return reshape(x, [*sizes[:kept], math.prod(sizes[kept:])])


def vectorize(pyfunc: Any, *, excluded: Any = None, signature: str | None = None) -> Any:
    def mapped(function: Any, in_axes: Any = 0) -> Any:
        def call(*args: Any) -> Any:
            axes = list(in_axes) if np.iterable(in_axes) else [in_axes] * len(args)
            places = [place for place, axis in enumerate(axes) if axis is not None]

            def on_row(row: Any) -> Any:
                found = dict(zip(places, row, strict=True))
                return function(*[found.get(place, x) for place, x in enumerate(args)])

            return tf.vectorized_map(on_row, [moveaxis(args[p], axes[p], 0) for p in places])

        return call

    return vectorize_impl(pyfunc, mapped, excluded=excluded, signature=signature)
