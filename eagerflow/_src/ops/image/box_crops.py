"""Random crops that keep some of an object in view."""

from __future__ import annotations

from typing import Any, NamedTuple

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert, integer_tensor
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.joining import concat, stack, unstack
from eagerflow._src.ops.arrays.repeating import length_of, take
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.arithmetic import floor, maximum, minimum, sqrt
from eagerflow._src.ops.math.logic import equal
from eagerflow._src.ops.math.reductions import argmax, reduce_all, reduce_any
from eagerflow._src.ops.nn.layouts import refusal
from eagerflow._src.ops.random.draws import uniform_from
from eagerflow._src.ops.random.stateless import key_of
from eagerflow._src.ops.random.streams import next_key

_WHOLE = [[0.0, 0.0, 1.0, 1.0]]


class SampleDistortedBoundingBox(NamedTuple):
    """The arguments of `slice`, and the crop as a box for `draw_bounding_boxes`."""

    begin: Tensor
    size: Tensor
    bboxes: Tensor


def _area(low: Tensor, high: Tensor) -> Any:
    sides = maximum(high - low, 0)
    return sides[..., 0] * sides[..., 1]


def _attempts(key: Tensor, count: int, whole: Any, ratios: Any, areas: Any) -> tuple[Any, Any]:
    """The corners and sizes of crops. The height is uniform among those that suit a ratio."""
    draws = uniform_from(key, [count, 4], 0, 1, dtypes.float32, "crops")
    height, width = unstack(whole, 2)
    ratio = ratios[0] + draws[:, 0] * (ratios[1] - ratios[0])
    least, most = (floor(sqrt(area * height * width / ratio) + 0.5) for area in areas)
    most = minimum(minimum(most, height), floor((width + 0.499) / ratio))
    least = minimum(least, most)
    rows = minimum(least + floor(draws[:, 1] * (most - least + 1)), most)
    sizes = stack([rows, minimum(floor(rows * ratio + 0.5), width)], 1)
    return minimum(floor(draws[:, 2:] * (whole - sizes + 1)), whole - sizes), sizes


def _sample(
    key: Tensor,
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    covered: TensorLike,
    ratios: Any,
    areas: Any,
    count: int | None,
    may_lack_boxes: bool | None,
) -> SampleDistortedBoundingBox:
    ratios, areas = (
        (0.75, 1.33) if ratios is None else ratios,
        (0.05, 1) if areas is None else areas,
    )
    count = 100 if count is None else count
    if not (0 < ratios[0] <= ratios[1] and 0 < areas[0] <= areas[1] <= 1 and count > 0):
        raise refusal(f"bad aspect ratios {ratios}, areas {areas} or number of attempts {count}.")
    image_size = ensure_shape(integer_tensor(image_size), [3])
    whole: Any = cast(image_size[:2], dtypes.float32)
    boxes = reshape(ensure_shape(convert(bounding_boxes, dtypes.float32), [None, None, 4]), [-1, 4])
    has_none = equal(length_of(boxes, 0), 0)
    is_valid = require(~has_none | bool(may_lack_boxes), "needs use_image_if_no_bounding_boxes.")
    is_valid &= require(reduce_all((boxes >= 0) & (boxes <= 1)), "boxes must be from 0 to 1.")
    counts = concat([cast(boxes[:, 0], dtypes.bool_) | True, has_none[None]], 0)
    boxes = concat([boxes, _WHOLE], 0)
    low, high = floor(boxes[:, :2] * whole), floor(boxes[:, 2:] * whole)
    corners, sizes = _attempts(key, count, whole, ratios, areas)
    shared = _area(maximum(corners[:, None], low), minimum((corners + sizes)[:, None], high))
    objects, share = _area(low, high), _area(corners, corners + sizes) / (whole[0] * whole[1])
    covers = reduce_any(counts & (objects >= 1) & (shared >= covered * objects), 1)
    suits = covers & (share >= areas[0]) & (share <= areas[1])
    # If no attempt suits, the crop is the whole image.
    choice = argmax(cast(concat([suits, is_valid[None]], 0), dtypes.int32), 0)
    corner = take(concat([corners, [[0.0, 0.0]]], 0), choice, 0)
    size = take(concat([sizes, whole[None]], 0), choice, 0)
    # The channels' entries are constants, so that the crop keeps its static depth.
    return SampleDistortedBoundingBox(
        concat([cast(corner, image_size.dtype), [0]], 0),
        concat([cast(size, image_size.dtype), cast([-1], image_size.dtype)], 0),
        reshape(stack([corner, corner + size]) / whole, [1, 1, 4]),
    )


def sample_distorted_bounding_box(
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    seed: int | None = 0,
    min_object_covered: TensorLike = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> SampleDistortedBoundingBox:
    """A random crop that holds this share of one of the boxes. A seed of 0 means none."""
    limits = min_object_covered, aspect_ratio_range, area_range, max_attempts
    key = next_key(seed or None)
    return _sample(key, image_size, bounding_boxes, *limits, use_image_if_no_bounding_boxes)


def stateless_sample_distorted_bounding_box(
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    seed: TensorLike,
    min_object_covered: TensorLike = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> SampleDistortedBoundingBox:
    """`sample_distorted_bounding_box` as a function of a seed of two integers."""
    limits = min_object_covered, aspect_ratio_range, area_range, max_attempts
    key = key_of(seed)
    return _sample(key, image_size, bounding_boxes, *limits, use_image_if_no_bounding_boxes)
