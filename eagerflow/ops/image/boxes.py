"""Choosing among overlapping boxes."""

from __future__ import annotations

import math
from typing import Any

from eagerflow.core import dtypes, shapes
from eagerflow.core.convert import as_attribute, convert
from eagerflow.core.dispatch import apply_multiple
from eagerflow.core.errors import InvalidArgumentError, ShapeError
from eagerflow.core.op import Op, Spec, Typed, require_dtype
from eagerflow.core.shapes import show
from eagerflow.core.tensor import Array, Tensor, TensorLike
from eagerflow.ops.conversion import cast


def _infer(boxes: Typed, scores: Typed, *settings: Typed, most: Any) -> list[Spec]:
    rows = (None, 4) if scores.dims is None else (*scores.dims, 4)
    if len(rows) != 2 or not shapes.compatible(rows, boxes.dims):
        raise ShapeError(
            f"needs boxes [n, 4] and n scores: {show(boxes.dims)}, {show(scores.dims)}."
        )
    return [Spec((None,), dtypes.int32), Spec((None,), require_dtype(dtypes.FLOATS, scores))]


def _suppress(
    xp: Any, boxes: Array, scores: Array, overlap: Array, least: Array, sigma: Array, *, most: int
) -> list[Array]:
    if not 0 <= overlap <= 1 or sigma < 0 or most < 0:
        raise InvalidArgumentError(
            f"needs an iou_threshold from 0 to 1, and a sigma and an output size that are not "
            f"negative; got {overlap}, {sigma} and {most}."
        )
    low, high = xp.minimum(boxes[:, :2], boxes[:, 2:]), xp.maximum(boxes[:, :2], boxes[:, 2:])
    areas, scores = (high - low).prod(1), scores.copy()
    left, chosen = xp.flatnonzero(scores > least), list[int]()
    while len(left) and len(chosen) < most:
        chosen.append(best := int(left[scores[left].argmax()]))
        left = left[left != best]
        sides = xp.minimum(high[left], high[best]) - xp.maximum(low[left], low[best])
        shared = xp.maximum(sides, 0).prod(1)
        iou = xp.where(shared > 0, shared / (areas[left] + areas[best] - shared), 0)
        if sigma > 0:
            scores[left] *= xp.exp(-0.5 * iou * iou / sigma)
        left = left[scores[left] > least if sigma > 0 else iou <= overlap]
    return [xp.array(chosen, "int32"), scores[chosen]]


NON_MAX_SUPPRESSION = Op("NonMaxSuppressionV5", impl=_suppress, infer=_infer)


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
