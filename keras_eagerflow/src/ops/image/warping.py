"""Ops that sample images at computed coordinates."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import eagerflow as tf
from keras_eagerflow.src.ops import numpy as knp
from keras_eagerflow.src.ops.image.filters import gaussian_blur
from keras_eagerflow.src.ops.image.layout import on_batch
from keras_eagerflow.src.random import draw_seed
from keras_eagerflow.src.tensors import cast, convert_to_tensor, require_choice, shape, widened

_ORDERS = {"nearest": 0, "bilinear": 1}


def _mirrored(index: Any, length: Any) -> Any:
    period = tf.maximum(2 * length - 2, 1)
    return tf.minimum(index % period, period - index % period) % length


# How an index outside the image is brought inside.
_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    "constant": lambda index, length: tf.clip_by_value(index, 0, length - 1),
    "nearest": lambda index, length: tf.clip_by_value(index, 0, length - 1),
    "wrap": lambda index, length: index % length,
    "mirror": _mirrored,
    "reflect": lambda index, length: tf.minimum(index % (2 * length), (-1 - index) % (2 * length)),
}


def _neighbours(place: Any, order: int) -> list[tuple[Any, Any]]:
    """The indices around a coordinate, with their weights."""
    if order == 0:
        return [(cast(knp.trunc(place + 0.5 * tf.sign(place)), "int32"), 1.0)]
    below = tf.floor(place)
    index = cast(below, "int32")
    return [(index, 1 - (place - below)), (index + 1, place - below)]


def _sampled(
    x: Any, places: Sequence[Any], order: int, fill_mode: str, fill_value: Any, batch_dims: int = 0
) -> Any:
    """`x` has batch axes, an axis for each of `places`, and channels."""
    require_choice("fill_mode", fill_mode, _FOLDS)
    sizes = shape(x)
    rows, total = tf.reshape(x, [*sizes[:batch_dims], -1, sizes[-1]]), 0
    for corner in itertools.product(*[_neighbours(cast(p, x.dtype), order) for p in places]):
        row, weight, is_inside = 0, cast(1, x.dtype), convert_to_tensor(True)
        for (index, share), length in zip(corner, sizes[batch_dims:-1], strict=True):
            row, weight = row * length + _FOLDS[fill_mode](index, length), weight * share
            is_inside &= (index >= 0) & (index < length)
        values = tf.gather(rows, row, axis=batch_dims, batch_dims=batch_dims)
        if fill_mode == "constant":
            values = tf.where(is_inside[..., None], values, cast(fill_value, x.dtype))
        total += values * weight[..., None]
    return total


def map_coordinates(
    inputs: Any, coordinates: Any, order: int, fill_mode: str = "constant", fill_value: Any = 0.0
) -> Any:
    inputs, coordinates = convert_to_tensor(inputs), convert_to_tensor(coordinates)
    if coordinates.dims[0] != inputs.ndim:
        raise ValueError(
            "First dim of `coordinates` must be the same as the rank of `inputs`. "
            f"Received inputs with shape: {inputs.shape} and coordinates: {coordinates.shape}"
        )
    if coordinates.ndim < 2:
        raise ValueError(f"Invalid coordinates rank: expected at least rank 2: {coordinates.shape}")
    require_choice("order", order, (0, 1))
    x = widened(inputs)[..., None]
    found = _sampled(x, tf.unstack(coordinates), order, fill_mode, fill_value)[..., 0]
    return cast(tf.round(found) if inputs.dtype.is_integer else found, inputs.dtype)


def _grid(x: Any) -> tuple[Any, Any]:
    """The row and the column of each pixel."""
    _, height, width, _ = shape(x)
    return knp.arange(height, dtype=x.dtype)[:, None], knp.arange(width, dtype=x.dtype)


def _warped(x: Any, places: Sequence[Any], interpolation: str, *fill: Any) -> Any:
    require_choice("interpolation", interpolation, _ORDERS)
    places = [tf.broadcast_to(place, shape(x)[:3]) for place in places]
    return _sampled(x, places, _ORDERS[interpolation], *fill, batch_dims=1)  # type: ignore[misc]


def affine_transform(
    images: Any,
    transform: Any,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: Any = 0,
    data_format: str | None = None,
) -> Any:
    transform = convert_to_tensor(transform)
    if transform.ndim not in (1, 2) or transform.dims[-1] not in (8, None):
        raise ValueError(
            "Invalid transform rank or size: expected shape (8,) or (batch, 8). "
            f"Received input with shape: transform.shape={transform.shape}"
        )

    def projected(x: Any) -> Any:
        terms = tf.unstack(tf.reshape(cast(transform, x.dtype), [-1, 8, 1, 1]), axis=1)
        (row, column), (a0, a1, a2, b0, b1, b2, c0, c1) = _grid(x), terms
        depth = c0 * column + c1 * row + 1
        places = (b0 * column + b1 * row + b2) / depth, (a0 * column + a1 * row + a2) / depth
        return _warped(x, places, interpolation, fill_mode, fill_value)

    return on_batch(projected, images, data_format)


def compute_homography_matrix(start_points: Any, end_points: Any) -> Any:
    start, end = cast(start_points, "float64"), cast(end_points, "float64")
    for name, points in (("start_points", start), ("end_points", end)):
        if points.ndim not in (2, 3) or points.dims[-2:] != (4, 2):
            raise ValueError(f"Invalid {name} shape: expected (4,2) or (N,4,2), not {points.shape}")
    if start.dims != end.dims:
        raise ValueError("start_points and end_points must have the same shape.")
    # Each corner gives two linear equations in the transform that takes its end to its start.
    lifted = tf.concat([end, tf.ones_like(end[..., :1])], -1)
    zeros = tf.zeros_like(lifted)
    for_x = tf.concat([lifted, zeros, -start[..., :1] * end], -1)
    for_y = tf.concat([zeros, lifted, -start[..., 1:] * end], -1)
    targets = tf.concat([start[..., :1], start[..., 1:]], -2)
    return tf.linalg.solve(tf.concat([for_x, for_y], -2), targets)[..., 0]


def perspective_transform(
    images: Any,
    start_points: Any,
    end_points: Any,
    interpolation: str = "bilinear",
    fill_value: Any = 0,
    data_format: str | None = None,
) -> Any:
    transform = compute_homography_matrix(start_points, end_points)
    return affine_transform(images, transform, interpolation, "constant", fill_value, data_format)


def elastic_transform(
    images: Any,
    alpha: Any = 20.0,
    sigma: Any = 5.0,
    interpolation: str = "bilinear",
    fill_mode: str = "reflect",
    fill_value: Any = 0.0,
    seed: Any = None,
    data_format: str | None = None,
) -> Any:
    def displaced(x: Any) -> Any:
        noise = tf.random.stateless_normal([*shape(x)[:3], 2], draw_seed(seed), dtype=x.dtype)
        size = int(6 * sigma) | 1
        shifts = gaussian_blur(noise, (size, size), (sigma, sigma), "channels_last")
        row, column = _grid(x)
        shifts = shifts * cast(alpha, x.dtype) * cast(sigma, x.dtype)
        places = row + shifts[..., 0], column + shifts[..., 1]
        return _warped(x, places, interpolation, fill_mode, fill_value)

    return on_batch(displaced, images, data_format)
