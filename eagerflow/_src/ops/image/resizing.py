"""Resampling images, one axis at a time, as weighted sums of nearby pixels."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.context import overridden
from eagerflow._src.core.convert import as_attribute, convert, integer_tensor
from eagerflow._src.core.dispatch import apply_multiple
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.op import UNKNOWN, Kind, Op, Spec
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.conversion import cast, identity
from eagerflow._src.ops.arrays.coordinates import gather_nd
from eagerflow._src.ops.arrays.joining import stack
from eagerflow._src.ops.arrays.repeating import length_of, take, tile
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape, shape
from eagerflow._src.ops.arrays.transposing import transpose
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.image.geometry import as_images, height_and_width, pad_to_bounding_box
from eagerflow._src.ops.math import rounding
from eagerflow._src.ops.math.arithmetic import floor, maximum, minimum
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.math.reductions import reduce_sum
from eagerflow._src.ops.nn.layouts import refusal


class ResizeMethod:
    """The names that `resize` takes as its method."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


def cubic_kernel(b: float, c: float) -> Callable[[Any, Any], Any]:
    """One of Mitchell and Netravali's family of kernels."""

    def kernel(xp: Any, x: Any) -> Any:
        near = ((12 - 9 * b - 6 * c) * x + (12 * b + 6 * c - 18)) * x * x + (6 - 2 * b)
        far = (((-b - 6 * c) * x + (6 * b + 30 * c)) * x - (12 * b + 48 * c)) * x + (8 * b + 24 * c)
        return xp.where(x < 1, near, far)

    return kernel


# The radius, and a relative weight for each distance inside it. `xp` has `where`, `exp` and `sinc`.
KERNELS: dict[str, tuple[float, Callable[[Any, Any], Any]]] = {
    "bilinear": (1, lambda xp, x: 1 - x),
    "bicubic": (2, cubic_kernel(0, 0.5)),
    "mitchellcubic": (2, cubic_kernel(1 / 3, 1 / 3)),
    "gaussian": (1.5, lambda xp, x: xp.exp(-2 * x * x)),
    "lanczos3": (3, lambda xp, x: xp.sinc(x) * xp.sinc(x / 3)),
    "lanczos5": (5, lambda xp, x: xp.sinc(x) * xp.sinc(x / 5)),
}
# TensorFlow reads its plain bicubic weights from a table with this many steps per pixel.
BICUBIC_STEPS = 1024
_LONGEST_REMEMBERED = 1024


def _area_taps(old: int, new: int) -> tuple[Array, Array]:
    starts = np.arange(new)[:, None] * old  # In units of 1 / new pixels.
    pixels = starts // new + np.arange(-(-old // new) + 1)
    overlaps = np.minimum(starts + old, (pixels + 1) * new) - np.maximum(starts, pixels * new)
    return pixels, np.maximum(overlaps, 0)


def _kernel_taps(old: int, new: int, method: str, antialias: bool) -> tuple[Array, Array]:
    centres = (np.arange(new, dtype=np.float32)[:, None] + 0.5) * (
        np.float32(old) / np.float32(new)
    )
    if method == "nearest":
        return np.minimum(centres.astype(np.int64), old - 1), np.ones((new, 1))
    centres = (centres - 0.5).astype(np.float64)
    if method == "bicubic" and not antialias:
        centres = np.rint(centres * BICUBIC_STEPS) / BICUBIC_STEPS
    (radius, kernel), stretch = KERNELS[method], max(old / new, 1) if antialias else 1
    first = np.floor(centres - radius * stretch).astype(np.int64) + 1
    pixels = first + np.arange(math.ceil(2 * radius * stretch))
    distances = abs(pixels - centres) / stretch
    return pixels, np.where(distances < radius, kernel(np, distances), 0)


def _all_taps(old: int, new: int, method: str, antialias: bool) -> tuple[Array, Array]:
    pixels, weights = (
        _area_taps(old, new) if method == "area" else _kernel_taps(old, new, method, antialias)
    )
    weights = np.where((pixels >= 0) & (pixels < old), weights, 0)
    # A tap without weight reads the heaviest pixel, so that a NaN beside it does not spread.
    heaviest = np.take_along_axis(pixels, weights.argmax(1, keepdims=True), 1)
    pixels = np.where(weights == 0, heaviest, pixels)
    return pixels.astype(np.int32), (weights / weights.sum(1)[:, None]).astype(np.float32)


_remembered_taps = functools.lru_cache(512)(_all_taps)  # Random crops come in many sizes.


def _taps(xp: Any, *, old: int, new: int, method: str, antialias: bool) -> list[Array]:
    make = _remembered_taps if max(old, new) <= _LONGEST_REMEMBERED else _all_taps
    return [*map(xp.asarray, make(old, new, method, antialias))]


def _infer_taps(*, old: Any, new: Any, method: str, antialias: bool) -> list[Spec]:
    if any(size is not UNKNOWN and size < 1 for size in (old, new)):
        raise ShapeError(f"cannot resize a length of {old} to {new}: both must be positive.")
    dims = (None if new is UNKNOWN else new, None)
    return [Spec(dims, dtypes.int32), Spec(dims, dtypes.float32)]


# For each new pixel along one axis, the old pixels that it mixes and their weights.
RESIZE_TAPS = Op(
    "ResizeTaps",
    impl=_taps,
    infer=_infer_taps,
    attributes={"old": Kind.INTS, "new": Kind.INTS, "method": Kind.TEXT, "antialias": Kind.FLAG},
)


def _at_once_if_known(*sizes: Any) -> AbstractContextManager[None]:
    """Works on known sizes eagerly, so that a graph gets constants and static shapes."""
    return overridden(graph=None) if all(isinstance(n, int) for n in sizes) else nullcontext()


def _resample(x: Tensor, axis: int, new: Any, method: str, antialias: bool) -> Tensor:
    old = length_of(x, axis)
    with _at_once_if_known(old, new):
        pixels, weights = apply_multiple(
            RESIZE_TAPS, old=old, new=new, method=method, antialias=bool(antialias)
        )
    if method == "nearest":
        return take(x, pixels[:, 0], axis)
    # With the taps outermost and a weight for each channel, NumPy's inner loops are long.
    found, weights = cast(take(x, transpose(pixels), axis), dtypes.float32), transpose(weights)
    spread = creation.ones([1, 1] if axis == -3 else [length_of(x, -1)])
    return reduce_sum(found * (weights[..., *[None] * (-1 - axis)] * spread), axis - 1)


def _neighbours(old: Tensor, new: int) -> tuple[Tensor, Tensor]:
    """The two old pixels around each new one, as `[2, new]`, and the share of the second."""
    centres = np.arange(new, dtype=np.float32) + 0.5
    at = minimum(maximum(old / new * centres - 0.5, 0), old - 1)
    return cast(stack([floor(at), rounding.ceil(at)]), dtypes.int32), at - floor(at)


def _bilinear_from_any_size(x: Tensor, height: int, width: int, depth: int) -> Tensor:
    """Only the picking of pixels depends on the old size, so the rest is compiled once."""
    old, batch = cast(shape(x), dtypes.float32), sizes_of(x)[:-3] if x.ndim == 4 else []
    (rows, down), (columns, across) = _neighbours(old[-3], height), _neighbours(old[-2], width)
    # With the channels as part of each row, the inner loops are long.
    places = reshape(columns[..., None] * depth + np.arange(depth, dtype=np.int32), [2, -1])
    down, across = down[:, None, None], reshape(tile(across[:, None], [1, depth]), [-1])
    row_length = length_of(x, -2) * depth if batch else -1  # A batch may be empty.
    lines = reshape(take(x, rows, -3), [*batch, 2, height, row_length])
    found = cast(take(lines, places, -1), dtypes.float32)
    mixed = found[..., 0, :, :, :] * (1 - down) + found[..., 1, :, :, :] * down
    flat = mixed[..., 0, :] * (1 - across) + mixed[..., 1, :] * across
    return reshape(flat, [*batch, height, width, depth])


def _two_sizes(size: Any) -> list[Any]:
    vector = integer_tensor(size)
    if not vector.shape.is_compatible_with([2]):
        raise refusal(f"size must be a height and a width, but has shape {vector.shape}.")
    return [as_attribute(vector[0]), as_attribute(vector[1])]


def resize(
    images: TensorLike,
    size: Any,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Images of a new height and width, as float32 unless the method is "nearest"."""
    if method not in (names := [*KERNELS, "nearest", "area"]):
        raise refusal(f"the method must be one of {', '.join(names)}; got {method!r}.")
    x, new = as_images(images), _two_sizes(size)
    if preserve_aspect_ratio:
        old = height_and_width(x)
        with _at_once_if_known(*old, *new):
            lengths = cast(stack(old), dtypes.float32)
            scales = cast(stack(new), dtypes.float32) / lengths
            fitted = maximum(rounding.round(minimum(scales[0], scales[1]) * lengths), 1)
            new = _two_sizes(cast(fitted, dtypes.int32))
    is_varying = None in x.shape.as_list()[-3:-1]
    is_fixed = all(isinstance(n, int) and n > 0 for n in (*new, x.shape[-1]))
    if method == "bilinear" and not antialias and is_varying and is_fixed:
        return identity(_bilinear_from_any_size(x, new[0], new[1], x.shape[-1]), name)
    x = _resample(x, -3, new[0], method, antialias)
    return identity(_resample(x, -2, new[1], method, antialias), name)


def resize_with_pad(
    image: TensorLike,
    target_height: Any,
    target_width: Any,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Tensor:
    """Resize to fit the target without distortion, and fill the rest with zeros."""
    x, target = as_images(image), _two_sizes([target_height, target_width])
    old = height_and_width(x)
    with _at_once_if_known(*old, *target):
        lengths, room = cast(stack(old), dtypes.float32), cast(stack(target), dtypes.float32)
        fitted = lengths / maximum(lengths[0] / room[0], lengths[1] / room[1])
        size = cast(maximum(fitted, 1), dtypes.int32)
        top, left = _two_sizes(cast((room - fitted) / 2, dtypes.int32))
    return pad_to_bounding_box(resize(x, size, method, antialias=antialias), top, left, *target)


def _sample_points(start: Tensor, end: Tensor, count: Any, length: Any) -> tuple[Tensor, Tensor]:
    """For each box, evenly spaced coordinates within an axis, and which lay inside it already."""
    last, gaps = cast(length - 1, dtypes.float32), cast(count - 1, dtypes.float32)
    steps = cast(creation.range(count), dtypes.float32)
    spaced = start * last + steps * ((end - start) * last / maximum(gaps, 1))
    points = select(gaps > 0, spaced, 0.5 * (start + end) * last)
    is_inside = (points >= 0) & (points <= last)
    return select(is_inside, points, 0), is_inside


def crop_and_resize(
    image: TensorLike,
    boxes: TensorLike,
    box_indices: TensorLike,
    crop_size: Any,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """Sample boxes `[y1, x1, y2, x2]`, in fractions of the size, from the images of a batch."""
    if method not in ("bilinear", "nearest"):
        raise refusal(f"the method must be 'bilinear' or 'nearest', got {method!r}.")
    x, size = ensure_shape(image, [None] * 4), _two_sizes(crop_size)
    corners = ensure_shape(convert(boxes, dtypes.float32), [None, 4])[..., None]
    (rows, has_row), (columns, has_column) = (
        _sample_points(corners[:, axis], corners[:, axis + 2], size[axis], length)
        for axis, length in enumerate(height_and_width(x))
    )
    rows, columns = rows[:, :, None], columns[:, None]
    is_inside = has_row[:, :, None] & has_column[:, None]
    zero = creation.zeros_like(is_inside, dtypes.int32)

    def pixels(row: Tensor, column: Tensor) -> Tensor:
        parts = integer_tensor(box_indices)[:, None, None], row, column
        places = stack([cast(part, dtypes.int32) + zero for part in parts], -1)
        return cast(gather_nd(x, places), dtypes.float32)

    def between(at: Tensor, read: Callable[[Tensor], Tensor]) -> Tensor:
        if method == "nearest":
            return read(floor(at + 0.5))
        low = read(floor(at))
        return low + (read(rounding.ceil(at)) - low) * (at - floor(at))[..., None]

    found = between(rows, lambda row: between(columns, lambda column: pixels(row, column)))
    return select(is_inside[..., None], found, extrapolation_value, name)
