"""Choosing among overlapping boxes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_attribute, convert
from eagerflow._src.core.dispatch import apply_multiple
from eagerflow._src.core.errors import InvalidArgumentError, ShapeError
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.shapes import show
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.math.clipping import clip_by_value


def _infer(boxes: Typed, scores: Typed, *settings: Typed, most: Any) -> list[Spec]:
    rows = (None, 4) if scores.dims is None else (*scores.dims, 4)
    if len(rows) != 2 or not shapes.compatible(rows, boxes.dims):
        raise ShapeError(
            f"needs boxes [n, 4] and n scores: {show(boxes.dims)}, {show(scores.dims)}."
        )
    return [Spec((None,), dtypes.int32), Spec((None,), require_dtype(dtypes.FLOATS, scores))]


def _require_limits(overlap: Array, sigma: Any, most: int) -> None:
    if not 0 <= overlap <= 1 or sigma < 0 or most < 0:
        raise InvalidArgumentError(
            f"needs an iou_threshold from 0 to 1, and a sigma and an output size that are not "
            f"negative; got {overlap}, {sigma} and {most}."
        )


def _overlaps(xp: Any, boxes: Array) -> Callable[[int, Array], Array]:
    """A function that gives the intersection over union of one box with each of some others."""
    low, high = xp.minimum(boxes[:, :2], boxes[:, 2:]), xp.maximum(boxes[:, :2], boxes[:, 2:])
    areas = (high - low).prod(1)

    def of(box: int, others: Array) -> Array:
        sides = xp.minimum(high[others], high[box]) - xp.maximum(low[others], low[box])
        shared = xp.maximum(sides, 0).prod(1)
        return xp.where(shared > 0, shared / (areas[others] + areas[box] - shared), 0)

    return of


def _suppress(
    xp: Any, boxes: Array, scores: Array, overlap: Array, least: Array, sigma: Array, *, most: int
) -> list[Array]:
    _require_limits(overlap, sigma, most)
    overlaps, scores = _overlaps(xp, boxes), scores.copy()
    left, chosen = xp.flatnonzero(scores > least), list[int]()
    while len(left) and len(chosen) < most:
        chosen.append(best := int(left[scores[left].argmax()]))
        iou = overlaps(best, left := left[left != best])
        if sigma > 0:
            scores[left] *= xp.exp(-0.5 * iou * iou / sigma)
        left = left[scores[left] > least if sigma > 0 else iou <= overlap]
    return [xp.array(chosen, "int32"), scores[chosen]]


NON_MAX_SUPPRESSION = Op(
    "NonMaxSuppressionV5", impl=_suppress, infer=_infer, attributes={"most": Kind.INTS}
)


def non_max_suppression_with_scores(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: Any,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    soft_nms_sigma: TensorLike = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`non_max_suppression` and the scores. With a sigma, overlaps lower scores instead."""
    settings = [cast(x, dtypes.float32) for x in (iou_threshold, score_threshold, soft_nms_sigma)]
    inputs = cast(boxes, dtypes.float32), convert(scores, None, dtypes.float32), *settings
    most = as_attribute(max_output_size)
    indices, kept = apply_multiple(NON_MAX_SUPPRESSION, *inputs, most=most, name=name)
    return indices, kept


def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: Any,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    name: str | None = None,
) -> Tensor:
    """The indices of the best boxes `[y1, x1, y2, x2]`, without those that overlap a better one."""
    return non_max_suppression_with_scores(
        boxes, scores, max_output_size, iou_threshold, score_threshold, name=name
    )[0]


class CombinedNonMaxSuppression(NamedTuple):
    """Each image's detections, best first and padded with zeros, and how many are real."""

    nmsed_boxes: Tensor
    nmsed_scores: Tensor
    nmsed_classes: Tensor
    valid_detections: Tensor


def _infer_combined(boxes: Typed, scores: Typed, *settings: Typed, **attrs: Any) -> list[Spec]:
    images, count, classes = shapes.merge(scores.dims, (None,) * 3) or ()
    per_box = (shapes.merge(boxes.dims, (images, count, None, 4)) or ())[2]
    if classes is not None and per_box not in (None, 1, classes):
        raise ShapeError(f"needs 1 box or {classes} for each row of scores, got {per_box}.")
    kept = _detections(classes, **attrs)
    floats = [Spec(dims, dtypes.float32) for dims in [(images, kept, 4), *[(images, kept)] * 2]]
    return [*floats, Spec((images,), dtypes.int32)]


def _detections(classes: int | None, *, each: Any, most: Any, pads_by_class: bool) -> int | None:
    if not isinstance(most, int) or not pads_by_class:
        return most if isinstance(most, int) else None
    return min(most, each * classes) if isinstance(each, int) and classes is not None else None


def _best_of_classes(
    xp: Any, boxes: Array, kinds: Array, overlap: Array, each: int, most: int
) -> list[int]:
    """Which boxes, in order of score, no earlier one of their class suppresses."""
    overlaps, is_left, chosen = _overlaps(xp, boxes), xp.ones(len(boxes), bool), list[int]()
    counts: Counter[int] = Counter()
    while each and len(chosen) < most and is_left.any():
        chosen.append(best := int(is_left.argmax()))
        is_left[best] = False
        counts[kind := int(kinds[best])] += 1
        rivals = xp.flatnonzero(is_left & (kinds == kind))
        is_left[rivals] = counts[kind] < each and overlaps(best, rivals) <= overlap
    return chosen


def _suppress_combined(
    xp: Any, boxes: Array, scores: Array, overlap: Array, least: Array, **attrs: Any
) -> list[Array]:
    _require_limits(overlap, 0, min(attrs["each"], attrs["most"]))
    images, _, classes = scores.shape
    boxes, counts = xp.broadcast_to(boxes, (*scores.shape, 4)), xp.zeros(images, "int32")
    table = xp.zeros((images, _detections(classes, **attrs), 6), "float32")
    for image, own in enumerate(scores):
        places = xp.flatnonzero(own > least)
        rows, kinds = divmod(places[xp.argsort(-own.take(places), kind="stable")], classes)
        found = xp.column_stack(
            [boxes[image, rows, kinds], own[rows, kinds], kinds.astype("float32")]
        )
        chosen = _best_of_classes(xp, found[:, :4], kinds, overlap, attrs["each"], table.shape[1])
        table[image, : len(chosen)], counts[image] = found[chosen], len(chosen)
    return [table[..., :4], table[..., 4], table[..., 5], counts]


COMBINED_SUPPRESSION = Op(
    "CombinedNonMaxSuppression",
    impl=_suppress_combined,
    infer=_infer_combined,
    attributes={"pads_by_class": Kind.FLAG, "each": Kind.INTS, "most": Kind.INTS},
)


def combined_non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size_per_class: Any,
    max_total_size: Any,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> CombinedNonMaxSuppression:
    """`non_max_suppression` for each image and class, of scores `[image, box, class]`."""
    inputs = [cast(x, dtypes.float32) for x in (boxes, scores, iou_threshold, score_threshold)]
    sizes = {"each": as_attribute(max_output_size_per_class), "most": as_attribute(max_total_size)}
    kept, *rest = apply_multiple(
        COMBINED_SUPPRESSION, *inputs, pads_by_class=bool(pad_per_class), name=name, **sizes
    )
    return CombinedNonMaxSuppression(clip_by_value(kept, 0, 1) if clip_boxes else kept, *rest)
