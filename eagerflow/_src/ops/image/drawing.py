"""Outlines of boxes on images."""

from __future__ import annotations

from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.op import Op, Spec, Typed, require_dtype
from eagerflow._src.core.tensor import Array, Tensor, TensorLike


def _draw(xp: Any, images: Array, boxes: Array, colours: Array) -> Array:
    result, (height, width, depth) = images.copy(), images.shape[1:]
    if not len(colours) or colours.shape[1] < depth:
        raise ShapeError(f"needs colours with {depth} channels, got shape {list(colours.shape)}.")
    sides = np.array([height, width] * 2, np.float32) - 1
    edges = np.nan_to_num(boxes * sides, nan=-1).clip(-1, sides + 1).astype(np.int64).tolist()
    for image, own in zip(result, edges, strict=True):
        for number, (top, left, bottom, right) in enumerate(own):
            if top <= bottom and left <= right:
                colour = colours[number % len(colours), :depth]
                rows, columns = slice(max(top, 0), bottom + 1), slice(max(left, 0), right + 1)
                image[[row for row in (top, bottom) if 0 <= row < height], columns] = colour
                image[rows, [column for column in (left, right) if 0 <= column < width]] = colour
    return result


def _infer(images: Typed, boxes: Typed, colours: Typed) -> Spec:
    dims = shapes.merge(images.dims, (None,) * 4) or ()
    shapes.merge(boxes.dims, (dims[0], None, 4))
    shapes.merge(colours.dims, (None, None))
    return Spec(dims, require_dtype(dtypes.FLOATS, images))


DRAW_BOXES = Op("DrawBoundingBoxesV2", impl=_draw, infer=_infer)


def draw_bounding_boxes(
    images: TensorLike, boxes: TensorLike, colors: TensorLike, name: str | None = None
) -> Tensor:
    """The images with outlines of their boxes `[y1, x1, y2, x2]`, in each colour in turn."""
    if colors is None:
        raise ValueError("give colors: a list of [red, green, blue, alpha]")
    floats = (convert(x, dtypes.float32) for x in (boxes, colors))
    return apply(DRAW_BOXES, convert(images), *floats, name=name)
