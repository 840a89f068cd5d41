"""`compat.v1.image`: resizing that lines up the first pixels' centres, not the images' edges."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import eagerflow as v2
from eagerflow._src.core.convert import as_attribute, convert
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.repeating import length_of, take
from eagerflow._src.ops.image import resizing


class ResizeMethod:
    """The numbers that `resize_images` takes as its method."""

    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = range(4)


def _resampled(x: Tensor, axis: int, new: Any, is_linear: bool, align_corners: bool) -> Tensor:
    last = length_of(x, axis) - 1
    spans = (last, v2.maximum(new - 1, 1)) if align_corners else (last + 1, new)
    old_span, new_span = (v2.cast(span, v2.float32) for span in spans)
    at = v2.cast(v2.range(new), v2.float32) * (old_span / new_span)

    def pixels(places: Tensor) -> Tensor:
        return take(x, v2.minimum(v2.cast(places, v2.int32), last), axis)

    if not is_linear:
        return pixels(at + 0.5 * align_corners)
    low, high = v2.cast(pixels(at), v2.float32), v2.cast(pixels(at + 1), v2.float32)
    return low + (high - low) * (at % 1)[(..., *[None] * (-1 - axis))]


def _resizer(method: str) -> Callable[..., Tensor]:
    def resize(
        images: TensorLike,
        size: Any,
        align_corners: bool = False,
        name: str | None = None,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        """Images of a new height and width."""
        if not align_corners and (half_pixel_centers or method == "area"):
            return resizing.resize(images, size, method, name=name)
        if half_pixel_centers or method not in ("bilinear", "nearest"):
            raise ValueError(f"{method} resizing needs half_pixel_centers without align_corners")
        x = convert(images)
        for axis, new in ((-3, size[0]), (-2, size[1])):
            x = _resampled(x, axis, as_attribute(new), method == "bilinear", align_corners)
        return v2.identity(x, name)

    return resize


_RESIZERS = dict(enumerate(map(_resizer, ["bilinear", "nearest", "bicubic", "area"])))
resize_bilinear, resize_nearest_neighbor, resize_bicubic, resize_area = _RESIZERS.values()


def resize_images(
    images: TensorLike,
    size: Any,
    method: int = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """An image, or a batch of them, with a new height and width."""
    if method not in _RESIZERS:
        raise ValueError(f"the method must be a ResizeMethod, got {method!r}")
    return _RESIZERS[method](images, size, align_corners, name)


def sample_distorted_bounding_box(
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    seed: int | None = None,
    seed2: int | None = None,
    *limits: Any,
    **options: Any,
) -> Any:
    """A random crop that holds some of one of the boxes. Either seed makes it repeatable."""
    seed = hash((seed or 0, seed2)) % 2**31 if seed2 else seed
    return v2.image.sample_distorted_bounding_box(
        image_size, bounding_boxes, seed, *limits, **options
    )


def draw_bounding_boxes(
    images: TensorLike, boxes: TensorLike, name: str | None = None, colors: TensorLike = None
) -> Tensor:
    """The images with outlines of their boxes, which are yellow unless colours are given."""
    colours = [[1.0, 1.0, 0.0, 1.0]] if colors is None else colors
    return v2.image.draw_bounding_boxes(images, boxes, colours, name)


resize = resize_images
_MOVED = (
    "resize_image_with_crop_or_pad=image.resize_with_crop_or_pad transpose_image=image.transpose"
)
