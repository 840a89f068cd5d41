"""`compat.v1.losses`: weighted losses, which add themselves to a collection."""

from __future__ import annotations

from typing import Any

import eagerflow as v2
from eagerflow._src.compat.v1.graphs import GraphKeys, add_to_collection, get_collection, name_scope
from eagerflow._src.compat.v1.spellings import either
from eagerflow._src.core import shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.shaping import shape_of


class Reduction:
    """How the weighted losses of the elements become one number."""

    NONE = "none"
    SUM = "weighted_sum"
    MEAN = "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"


_DIVISORS = {
    Reduction.MEAN: v2.reduce_sum,
    Reduction.SUM_OVER_BATCH_SIZE: v2.size,
    Reduction.SUM_BY_NONZERO_WEIGHTS: v2.math.count_nonzero,
}
_LOSSES, _BY_NONZERO = GraphKeys.LOSSES, Reduction.SUM_BY_NONZERO_WEIGHTS


def spread_weights(weights: TensorLike, values: Tensor) -> Tensor:
    """A scalar, or weights of the same rank as `values`, as one weight for each value."""
    weights = v2.cast(weights, values.dtype)
    if weights.ndim and values.ndim not in (None, weights.ndim):
        shown = shapes.show(weights.dims), shapes.show(values.dims)
        raise locate(ShapeError("weights of shape {} do not suit values of {}.".format(*shown)))
    return v2.broadcast_to(weights, shape_of(values))


def compute_weighted_loss(
    losses: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """`losses * weights`, reduced. A weight of 0 leaves out even an infinite loss."""
    if reduction not in (Reduction.NONE, Reduction.SUM, *_DIVISORS):
        raise ValueError(f"{reduction!r} is not a Reduction")
    with name_scope(scope, "weighted_loss"):
        dtype = convert(losses).dtype
        losses = v2.cast(losses, v2.float64 if dtype is v2.float64 else v2.float32)
        weights = spread_weights(weights, losses)
        weighted = v2.math.multiply_no_nan(losses, weights)
        loss = weighted if reduction == Reduction.NONE else v2.reduce_sum(weighted)
        if reduction in _DIVISORS:
            divisor = v2.cast(_DIVISORS[reduction](weights), loss.dtype)  # type: ignore[operator]
            loss = v2.math.divide_no_nan(loss, divisor, "value")
        loss = v2.cast(loss, dtype)
    add_loss(loss, loss_collection)
    return loss


def _matched(labels: TensorLike, predictions: TensorLike) -> tuple[Tensor, Tensor]:
    """Both as floats. Their shapes must agree, not merely broadcast."""
    if labels is None or predictions is None:
        raise ValueError("a loss needs both labels and predictions")
    predictions = convert(predictions)
    dtype = predictions.dtype if predictions.dtype is v2.float64 else v2.float32
    labels, predictions = v2.cast(labels, dtype), v2.cast(predictions, dtype)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def _elementwise(name: str, doc: str, compute: Any) -> Any:
    def loss(
        labels: TensorLike,
        predictions: TensorLike = None,
        weights: TensorLike = 1.0,
        scope: str | None = None,
        loss_collection: str | None = _LOSSES,
        reduction: str = _BY_NONZERO,
        *,
        logits: TensorLike = None,
    ) -> Tensor:
        with name_scope(scope, name) as scope:
            losses = compute(
                *_matched(labels, either("predictions", predictions, "logits", logits))
            )
            return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)

    loss.__name__, loss.__doc__ = name, doc
    return loss


absolute_difference = _elementwise(
    "absolute_difference", "The absolute error.", lambda y, p: abs(p - y)
)
mean_squared_error = _elementwise(
    "mean_squared_error", "The squared error.", lambda y, p: v2.square(p - y)
)
hinge_loss = _elementwise(
    "hinge_loss",
    "The hinge loss, for labels 0 and 1.",
    lambda y, z: v2.nn.relu(1 - (2 * y - 1) * z),
)


def huber_loss(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    delta: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond it."""
    with name_scope(scope, "huber_loss") as scope:
        error = abs(v2.subtract(*_matched(labels, predictions)))
        near = v2.minimum(error, delta)
        losses = 0.5 * near * near + delta * (error - near)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def log_loss(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    epsilon: float = 1e-7,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The binary cross-entropy of probabilities."""
    with name_scope(scope, "log_loss") as scope:
        y, p = _matched(labels, predictions)
        losses = -v2.math.xlogy(y, p + epsilon) - v2.math.xlogy(1 - y, 1 - p + epsilon)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def cosine_distance(
    labels: TensorLike,
    predictions: TensorLike,
    axis: int | None = None,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
    dim: int | None = None,
) -> Tensor:
    """1 minus the dot product of unit vectors along `axis`."""
    if (axis := either("axis", axis, "dim", dim)) is None:
        raise ValueError("cosine_distance needs an axis")
    with name_scope(scope, "cosine_distance_loss") as scope:
        losses = 1 - v2.reduce_sum(v2.multiply(*_matched(labels, predictions)), axis, True)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def mean_pairwise_squared_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
) -> Tensor:
    """The mean squared error of the differences between each example's pairs of elements."""
    with name_scope(scope, "mean_pairwise_squared_error") as scope:
        errors = v2.subtract(*_matched(labels, predictions))
        weights = v2.cast(weights, errors.dtype)
        errors = v2.reshape(errors, [v2.shape(errors)[0], -1])
        count = v2.cast(v2.shape(errors)[1], errors.dtype)
        losses = v2.math.reduce_variance(errors, 1) * v2.math.divide_no_nan(2 * count, count - 1)
        weights = v2.reshape(weights, [-1])
        return compute_weighted_loss(losses, weights, scope, loss_collection, Reduction.SUM)


def sigmoid_cross_entropy(
    multi_class_labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The cross-entropy of each `sigmoid(logit)`."""
    with name_scope(scope, "sigmoid_cross_entropy_loss") as scope:
        labels, logits = _matched(multi_class_labels, logits)
        if label_smoothing:
            labels = labels * (1 - label_smoothing) + label_smoothing / 2
        losses = v2.nn.sigmoid_cross_entropy_with_logits(labels, logits)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def softmax_cross_entropy(
    onehot_labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The cross-entropy of `softmax(logits)`. No gradient reaches the labels."""
    with name_scope(scope, "softmax_cross_entropy_loss") as scope:
        labels, logits = _matched(onehot_labels, logits)
        if label_smoothing:
            classes = v2.cast(v2.shape(labels)[-1], labels.dtype)
            labels = labels * (1 - label_smoothing) + label_smoothing / classes
        losses = v2.nn.softmax_cross_entropy_with_logits(v2.stop_gradient(labels), logits)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def trimmed(x: TensorLike, rank: int | None) -> Tensor:
    """`x` without its last axis, if that has size 1 and is one more than `rank`."""
    x = convert(x)
    is_spare = rank is not None and x.ndim == rank + 1 and x.dims[-1] in (1, None)
    return v2.squeeze(x, [-1]) if is_spare else x


def sparse_softmax_cross_entropy(
    labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The cross-entropy of `softmax(logits)` against class numbers."""
    with name_scope(scope, "sparse_softmax_cross_entropy_loss") as scope:
        logits = convert(logits)
        rank = logits.ndim and logits.ndim - 1
        losses = v2.nn.sparse_softmax_cross_entropy_with_logits(trimmed(labels, rank), logits)
        weights = trimmed(weights, rank)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def add_loss(loss: Tensor, loss_collection: str | None = _LOSSES) -> None:
    """Add a loss to a collection. Eager mode keeps none."""
    if loss_collection and not v2.executing_eagerly() and not v2.inside_function():
        add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = _LOSSES) -> list[Tensor]:
    """The collected losses."""
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Tensor]:
    """The losses that variables' regularizers gave."""
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(
    scope: str | None = None, name: str = "total_regularization_loss"
) -> Tensor:
    """The sum of the regularization losses."""
    return v2.add_n(get_regularization_losses(scope) or [v2.constant(0.0)], name)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    """The sum of the collected losses."""
    penalties = get_regularization_losses(scope) if add_regularization_losses else []
    return v2.add_n(get_losses(scope) + penalties, name)
