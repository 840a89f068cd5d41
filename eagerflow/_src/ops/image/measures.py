"""Edges in images, and measures of their quality."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert, convert_pair
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import ones, zeros_like
from eagerflow._src.ops.arrays.padding import pad
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.image.colours import convert_image_dtype
from eagerflow._src.ops.image.geometry import as_images
from eagerflow._src.ops.math.arithmetic import add, square
from eagerflow._src.ops.math.exponentials import log
from eagerflow._src.ops.math.reductions import reduce_mean, reduce_sum
from eagerflow._src.ops.nn.activations import relu
from eagerflow._src.ops.nn.convolutions import depthwise_conv2d
from eagerflow._src.ops.nn.layouts import refusal
from eagerflow._src.ops.nn.pools import avg_pool2d

_IMAGE_AXES, _PLANE = (-3, -2, -1), (-3, -2)


def _differences(x: Tensor) -> tuple[Tensor, Tensor]:
    return x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]


def total_variation(images: TensorLike, name: str | None = None) -> Tensor:
    """For each image, the sum of the absolute differences between neighbouring pixels."""
    down, across = _differences(as_images(images))
    return add(reduce_sum(abs(down), _IMAGE_AXES), reduce_sum(abs(across), _IMAGE_AXES), name)


def image_gradients(image: TensorLike) -> tuple[Tensor, Tensor]:
    """In a batch, each pixel's difference to the next row and to the next column; 0 at the edge."""
    down, across = _differences(ensure_shape(image, [None] * 4))
    return pad(down, [[0, 0], [0, 1], [0, 0], [0, 0]]), pad(
        across, [[0, 0], [0, 0], [0, 1], [0, 0]]
    )


def _filtered(x: Tensor, kernels: np.ndarray) -> Tensor:
    """Each channel under each of the kernels `[height, width, count]`."""
    filters = convert(kernels[:, :, None], x.dtype) * ones([length_of(x, -1), 1], x.dtype)
    return depthwise_conv2d(x, filters, 1, "VALID")


def sobel_edges(image: TensorLike) -> Tensor:
    """For a batch, the vertical and horizontal Sobel responses along a new last axis."""
    x, vertical = ensure_shape(image, [None] * 4), np.outer([-1.0, 0, 1], [1, 2, 1])
    padded = pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    return reshape(_filtered(padded, np.stack([vertical, vertical.T], -1)), [*sizes_of(x), 2])


def _comparable(a: TensorLike, b: TensorLike, max_val: TensorLike) -> list[Tensor]:
    """Two images and their range, as float32."""
    x, y = convert_pair(a, b)
    known = [t.dims[-3:] for t in (x, y) if t.dims is not None]
    if known and (len(known[0]) < 3 or not shapes.compatible(known[0], known[-1])):
        raise refusal(f"needs images of one size, got shapes {x.shape} and {y.shape}.")
    return [convert_image_dtype(t, dtypes.float32) for t in (x, y, cast(max_val, x.dtype))]


def psnr(a: TensorLike, b: TensorLike, max_val: TensorLike, name: str | None = None) -> Tensor:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    x, y, peak = _comparable(a, b, max_val)
    error = reduce_mean(square(x - y), _IMAGE_AXES)
    return add(log(peak) * (20 / math.log(10)), log(error) * (-10 / math.log(10)), name)


def _similarities(
    x: Tensor, y: Tensor, peak: Tensor, size: int, sigma: float, k1: float, k2: float
) -> tuple[Tensor, Tensor]:
    """Around each pixel, the agreement in brightness, and that in contrast and structure."""
    if x.dims is not None and any(n is not None and n < size for n in x.dims[-3:-1]):
        raise refusal(f"images of shape {x.shape} are smaller than the filter size, {size}.")
    bell = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / sigma) ** 2)
    bell /= bell.sum()

    def local_mean(t: Tensor) -> Tensor:
        return _filtered(_filtered(t, bell[:, None, None]), bell[None, :, None])

    mean_x, mean_y, c1, c2 = local_mean(x), local_mean(y), square(k1 * peak), square(k2 * peak)
    product, squares = 2 * mean_x * mean_y, square(mean_x) + square(mean_y)
    covariance = 2 * local_mean(x * y) - product
    variances = local_mean(square(x) + square(y)) - squares
    return (product + c1) / (squares + c1), (covariance + c2) / (variances + c2)


def _as_batch(x: Tensor) -> Tensor:
    return reshape(x, [-1, *sizes_of(x)[-3:]])


def _flat_pairs(a: TensorLike, b: TensorLike, max_val: TensorLike) -> tuple[Any, ...]:
    """Both as batches of one length, their range, and the shape that the batch had."""
    x, y, peak = _comparable(a, b, max_val)
    x, y = x + zeros_like(y), y + zeros_like(x)
    return _as_batch(x), _as_batch(y), peak, sizes_of(x)[:-3]


def ssim(
    img1: TensorLike,
    img2: TensorLike,
    max_val: TensorLike,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Tensor:
    """The structural similarity of each pair of images, or of each place in them."""
    x, y, peak, batch = _flat_pairs(img1, img2, max_val)
    brightness, structure = _similarities(x, y, peak, filter_size, filter_sigma, k1, k2)
    index = reduce_mean(brightness * structure, -1 if return_index_map else _IMAGE_AXES)
    return reshape(index, [*batch, *sizes_of(index)[1:]])


def ssim_multiscale(
    img1: TensorLike,
    img2: TensorLike,
    max_val: TensorLike,
    power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """`ssim` over repeated halvings of the images, with one exponent for each."""
    x, y, peak, batch = _flat_pairs(img1, img2, max_val)
    total = convert(1.0)
    for level, power in enumerate(power_factors, 1):
        brightness, structure = _similarities(x, y, peak, filter_size, filter_sigma, k1, k2)
        if level < len(power_factors):
            x, y = avg_pool2d(x, 2, 2, "SAME"), avg_pool2d(y, 2, 2, "SAME")
        else:
            structure *= brightness
        total *= relu(reduce_mean(structure, _PLANE)) ** power
    return reshape(reduce_mean(total, -1), batch)
