"""`compat.v1.image`: the functions whose arguments or results differ in TensorFlow 2."""

from __future__ import annotations

from typing import Any

import eagerflow as v2
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.image.corner_resizing import resizer
from eagerflow._src.ops.image.glimpses import glimpses


class ResizeMethod:
    """The numbers that `resize_images` takes as its method."""

    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = range(4)


_RESIZERS = dict(enumerate(map(resizer, ["bilinear", "nearest", "bicubic", "area"])))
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


def extract_glimpse(
    input: TensorLike,
    size: Any,
    offsets: TensorLike,
    centered: bool = True,
    normalized: bool = True,
    uniform_noise: bool = True,
    name: str | None = None,
) -> Tensor:
    """As in TensorFlow 2, but an offset always gives the middle of its window."""
    noise = "uniform" if uniform_noise else "gaussian"
    return glimpses(input, size, offsets, centered, normalized, noise, True, name)


resize = resize_images
_MOVED = (
    "resize_image_with_crop_or_pad=image.resize_with_crop_or_pad transpose_image=image.transpose"
)
