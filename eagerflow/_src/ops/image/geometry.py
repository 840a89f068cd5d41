"""Flipping, turning, cropping and padding images."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import as_attribute, convert
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays import creation, indexing
from eagerflow._src.ops.arrays.conversion import cast, get_static_value
from eagerflow._src.ops.arrays.padding import pad
from eagerflow._src.ops.arrays.repeating import length_of, reverse, take
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape
from eagerflow._src.ops.arrays.transposing import permute
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.arithmetic import maximum, minimum
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.nn.layouts import refusal


def as_images(images: TensorLike) -> Tensor:
    """One image or a batch. As in TensorFlow, a tensor of unknown rank is taken for one image."""
    x = convert(images)
    if x.ndim is None:
        return ensure_shape(x, [None] * 3)
    if x.ndim not in (3, 4):
        raise refusal(f"an image needs 3 axes, and a batch of them 4, but the shape is {x.shape}.")
    return x


def height_and_width(x: Tensor) -> tuple[Any, Any]:
    return length_of(x, -3), length_of(x, -2)


def flip_left_right(image: TensorLike) -> Tensor:
    """Mirror the columns."""
    return reverse(as_images(image), [-2])


def flip_up_down(image: TensorLike) -> Tensor:
    """Mirror the rows."""
    return reverse(as_images(image), [-3])


def transpose(image: TensorLike, name: str | None = None) -> Tensor:
    """Swap rows and columns."""
    x = as_images(image)
    return permute(x, (1, 0, 2) if x.ndim == 3 else (0, 2, 1, 3), name)


def rot90(image: TensorLike, k: TensorLike = 1, name: str | None = None) -> Tensor:
    """Turn anticlockwise by `k` quarters."""
    x, turns = as_images(image), as_attribute(k) % 4
    if isinstance(turns, int):
        x = reverse(x, [(), (-2,), (-3, -2), (-3,)][turns], name)
        return transpose(x) if turns % 2 else x
    height, width = height_and_width(x)
    is_sideways = turns % 2 > 0
    sizes = select(is_sideways, width, height), select(is_sideways, height, width)
    i, j = creation.range(sizes[0])[:, None], creation.range(sizes[1])
    rows, columns = select(is_sideways, j, i), select(is_sideways, i, j)
    rows = select(turns >= 2, height - 1 - rows, rows)
    columns = select((turns > 0) & (turns < 3), width - 1 - columns, columns)
    *batch, _, _, channels = sizes_of(x)
    return take(reshape(x, [*batch, height * width, channels]), rows * width + columns, -2, name)


def _margin(size: Any, what: str) -> Any:
    """A size that is checked not to be negative, while the graph is built if it is known."""
    size = as_attribute(size)
    message = f"the box does not fit: {what} would be {{}}."
    if isinstance(size, Tensor):
        return select(require(size >= 0, message, size), size, 0)
    if size < 0:
        raise refusal(message.format(size))
    return size


def _margins(offsets: Any, inner: Any, outer: Any) -> list[list[Any]]:
    """The space before and after a box, along the rows and along the columns."""
    names = [("top", "bottom"), ("left", "right")]
    return [
        [_margin(at, f"the {first} margin"), _margin(whole - at - part, f"the {last} margin")]
        for at, part, whole, (first, last) in zip(offsets, inner, outer, names, strict=True)
    ]


def crop_to_bounding_box(
    image: TensorLike, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """The box with this top left corner and size."""
    x, size = as_images(image), (as_attribute(target_height), as_attribute(target_width))
    if any(isinstance(n, int) and n < 1 for n in size):
        raise refusal(f"the target's height and width must be positive, got {size}.")
    (top, _), (left, _) = _margins((offset_height, offset_width), size, height_and_width(x))
    *batch, _, _, channels = sizes_of(x)
    return indexing.slice(x, [*[0] * len(batch), top, left, 0], [*batch, *size, channels])


def pad_to_bounding_box(
    image: TensorLike, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """Zeros of the target size, with the image at this top left corner."""
    x, size = as_images(image), (as_attribute(target_height), as_attribute(target_width))
    margins = _margins((offset_height, offset_width), height_and_width(x), size)
    padded = pad(x, [*[[0, 0]] * (len(x.shape) - 3), *margins, [0, 0]])
    known = [n if isinstance(n, int) else None for n in size]
    return ensure_shape(padded, [*x.shape[:-3], *known, x.shape[-1]])


def resize_with_crop_or_pad(image: TensorLike, target_height: Any, target_width: Any) -> Tensor:
    """Cut or add zeros evenly on both sides, to reach the target size."""
    x, target = as_images(image), (target_height, target_width)
    pairs = list(zip(height_and_width(x), target, strict=True))
    top, left = (maximum(have - want, 0) // 2 for have, want in pairs)
    x = crop_to_bounding_box(x, top, left, *(minimum(*pair) for pair in pairs))
    top, left = (maximum(want - have, 0) // 2 for have, want in pairs)
    return pad_to_bounding_box(x, top, left, *target)


def central_crop(image: TensorLike, central_fraction: Any) -> Tensor:
    """The middle part, with this fraction of the height and of the width."""
    x, known = as_images(image), get_static_value(central_fraction)
    if known is not None and not 0 < known <= 1:
        raise refusal(f"central_fraction must be above 0 and at most 1, got {known}.")

    def margin(size: Any) -> Any:
        if isinstance(size, int) and known is not None:
            return int((size - size * float(known)) / 2)
        length = cast(size, dtypes.float64)
        return cast((length - length * cast(central_fraction, dtypes.float64)) / 2, dtypes.int32)

    height, width = height_and_width(x)
    top, left = margin(height), margin(width)
    return crop_to_bounding_box(x, top, left, height - 2 * top, width - 2 * left)
