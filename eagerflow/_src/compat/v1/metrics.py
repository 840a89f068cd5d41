"""`compat.v1.metrics`: each gives its value so far, and an update that gives the next value.

The totals are local variables: `local_variables_initializer` resets them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import eagerflow as v2
from eagerflow._src.compat.v1.graphs import GraphKeys, add_to_collections, name_scope
from eagerflow._src.compat.v1.losses import spread_weights, trimmed
from eagerflow._src.compat.v1.variables import GraphVariable
from eagerflow._src.core.convert import convert
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow.math import divide_no_nan

Metric = tuple[Tensor, Tensor]
Names = Sequence[str] | None
_COUNTS = ("true_positives", "false_positives", "false_negatives", "true_negatives")


def _streamed(
    name: str,
    amounts: dict[str, Tensor],
    result: Callable[..., Tensor],
    metrics_collections: Names,
    updates_collections: Names,
    update_result: Callable[..., Tensor] | None = None,
) -> Metric:
    """`result` of the running totals of `amounts`, before and after adding them."""
    if v2.executing_eagerly():
        raise RuntimeError("these metrics need a graph; in eager mode, use keras.metrics")
    local = [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES]
    with name_scope(name):
        totals = [
            GraphVariable(lambda x=x: v2.zeros(x.shape, x.dtype), False, local, name=key)
            for key, x in amounts.items()
        ]
        updated = [total.assign_add(x) for total, x in zip(totals, amounts.values(), strict=True)]
        value = v2.identity(result(*totals), "value")
        update = v2.identity((update_result or result)(*updated), "update_op")
    add_to_collections(metrics_collections or (), value)
    add_to_collections(updates_collections or (), update)
    return value, update


def _paired(
    labels: TensorLike, predictions: TensorLike, dtype: Any = None
) -> tuple[Tensor, Tensor]:
    labels = trimmed(labels, convert(predictions).ndim)
    predictions = trimmed(predictions, labels.ndim)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return v2.cast(labels, dtype or labels.dtype), v2.cast(predictions, dtype or labels.dtype)


def _weights_for(values: Tensor, weights: TensorLike) -> Tensor:
    weights = trimmed(1.0 if weights is None else weights, values.ndim)
    is_short = weights.ndim and values.ndim == weights.ndim + 1
    return spread_weights(weights[..., None] if is_short else weights, values)


def _mean_amounts(values: TensorLike, weights: TensorLike, axis: Any = None) -> dict[str, Tensor]:
    values = v2.cast(values, v2.float32)
    weights = _weights_for(values, weights)
    return {"total": v2.reduce_sum(values * weights, axis), "count": v2.reduce_sum(weights, axis)}


def mean(
    values: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Names = None,
    updates_collections: Names = None,
    name: str | None = None,
) -> Metric:
    """The weighted mean of all elements."""
    collections = metrics_collections, updates_collections
    return _streamed(name or "mean", _mean_amounts(values, weights), divide_no_nan, *collections)


def mean_tensor(
    values: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Names = None,
    updates_collections: Names = None,
    name: str | None = None,
) -> Metric:
    """The weighted mean of each element."""
    amounts, collections = (
        _mean_amounts(values, weights, ()),
        (metrics_collections, updates_collections),
    )
    return _streamed(name or "mean", amounts, divide_no_nan, *collections)


def percentage_below(values: TensorLike, threshold: Any, *args: Any, **kwargs: Any) -> Metric:
    """The fraction of values below the threshold. Other arguments are as for `mean`."""
    return mean(v2.less(values, threshold), *args, **kwargs)


def mean_relative_error(
    labels: TensorLike, predictions: TensorLike, normalizer: TensorLike, *args: Any, **kwargs: Any
) -> Metric:
    """The mean absolute error divided by `normalizer`. Other arguments are as for `mean`."""
    return mean(
        divide_no_nan(abs(v2.subtract(*_paired(labels, predictions))), normalizer), *args, **kwargs
    )


def mean_cosine_distance(
    labels: TensorLike, predictions: TensorLike, dim: int, *args: Any, **kwargs: Any
) -> Metric:
    """The mean of 1 minus the dot product along `dim`. Other arguments are as for `mean`."""
    return mean(
        1 - v2.reduce_sum(v2.multiply(*_paired(labels, predictions)), dim, True), *args, **kwargs
    )


def _metric(
    default_name: str, doc: str, amounts: Callable[..., Any], result: Callable[..., Tensor]
) -> Callable[..., Metric]:
    def metric(
        labels: TensorLike,
        predictions: TensorLike,
        weights: TensorLike = None,
        metrics_collections: Names = None,
        updates_collections: Names = None,
        name: str | None = None,
    ) -> Metric:
        batch, collections = (
            amounts(labels, predictions, weights),
            (metrics_collections, updates_collections),
        )
        return _streamed(name or default_name, batch, result, *collections)

    metric.__name__, metric.__doc__ = default_name, doc
    return metric


def _mean_of(compare: Callable[[Tensor, Tensor], Tensor], dtype: Any = None) -> Callable[..., Any]:
    return lambda y, p, weights: _mean_amounts(compare(*_paired(y, p, dtype)), weights)


_squared_errors = _mean_of(v2.math.squared_difference, v2.float32)
accuracy = _metric("accuracy", "How often they are equal.", _mean_of(v2.equal), divide_no_nan)
mean_absolute_error = _metric(
    "mean_absolute_error",
    "The mean absolute error.",
    _mean_of(lambda y, p: abs(p - y), v2.float32),
    divide_no_nan,
)
mean_squared_error = _metric(
    "mean_squared_error", "The mean squared error.", _squared_errors, divide_no_nan
)
root_mean_squared_error = _metric(
    "root_mean_squared_error",
    "The root of the mean squared error.",
    _squared_errors,
    lambda total, count: v2.sqrt(divide_no_nan(total, count)),
)


def _outcomes(
    labels: TensorLike, predictions: TensorLike, weights: TensorLike, thresholds: Any = None
) -> dict[str, Tensor]:
    """The weight of each kind of outcome; with thresholds, of scores above each of them."""
    labels, scores = _paired(labels, predictions, v2.float32)
    weights = v2.reshape(_weights_for(scores, weights), [-1])
    is_true, scores = v2.cast(v2.reshape(labels, [-1]), v2.bool), v2.reshape(scores, [-1])
    if thresholds is None:
        is_chosen = v2.cast(scores, v2.bool)
    else:
        is_valid = v2.reduce_all((scores >= 0) & (scores <= 1))
        with v2.control_dependencies([v2.Assert(is_valid, ["predictions must be in [0, 1]"])]):
            is_chosen = scores > np.array(thresholds, np.float32)[:, None]
    kinds = is_true & is_chosen, ~is_true & is_chosen, is_true & ~is_chosen, ~is_true & ~is_chosen
    return {
        key: v2.reduce_sum(v2.where(kind, weights, 0), -1)
        for key, kind in zip(_COUNTS, kinds, strict=True)
    }


def _of_outcomes(
    default_name: str, doc: str, keys: Sequence[str], result: Callable[..., Tensor]
) -> tuple[Callable[..., Metric], Callable[..., Metric]]:
    """A metric of booleans, and the same of scores at several thresholds."""

    def built(thresholds: Any) -> Callable[..., Metric]:
        def amounts(*batch: Any) -> dict[str, Tensor]:
            outcomes = _outcomes(*batch, thresholds)  # type: ignore[call-arg]
            return {key: outcomes[key] for key in keys}

        return _metric(default_name, doc, amounts, result)

    def at_thresholds(
        labels: TensorLike, predictions: TensorLike, thresholds: Any, *args: Any, **kwargs: Any
    ) -> Metric:
        return built(thresholds)(labels, predictions, *args, **kwargs)

    at_thresholds.__doc__ = f"`{default_name}`, where scores above each threshold are positive."
    return built(None), at_thresholds


def _count(key: str) -> tuple[Callable[..., Metric], Callable[..., Metric]]:
    return _of_outcomes(key, f"The weight of the {key.replace('_', ' ')}.", [key], v2.identity)


def _share(hits: Tensor, misses: Tensor) -> Tensor:
    return divide_no_nan(hits, hits + misses)


true_positives, true_positives_at_thresholds = _count("true_positives")
false_positives, false_positives_at_thresholds = _count("false_positives")
false_negatives, false_negatives_at_thresholds = _count("false_negatives")
true_negatives, true_negatives_at_thresholds = _count("true_negatives")
precision, precision_at_thresholds = _of_outcomes(
    "precision", "The share of positive predictions that are right.", _COUNTS[:2], _share
)
recall, recall_at_thresholds = _of_outcomes(
    "recall", "The share of positive labels that are found.", _COUNTS[::2], _share
)


def _at_k(default_name: str, doc: str, is_recall: bool) -> Callable[..., Metric]:
    def metric(
        labels: TensorLike,
        predictions: TensorLike,
        k: int,
        class_id: int | None = None,
        weights: TensorLike = None,
        metrics_collections: Names = None,
        updates_collections: Names = None,
        name: str | None = None,
    ) -> Metric:
        chosen, labels = v2.math.top_k(predictions, k).indices, v2.cast(labels, v2.int32)
        labels = labels if labels.ndim == chosen.ndim else labels[..., None]
        asked, answers = (labels, chosen) if is_recall else (chosen, labels)
        is_hit = v2.reduce_any(v2.equal(asked[..., None], answers[..., None, :]), -1)
        counted = _weights_for(v2.cast(is_hit, v2.float64), weights)
        counted = counted if class_id is None else v2.where(v2.equal(asked, class_id), counted, 0)
        amounts = {
            "hits": v2.reduce_sum(v2.where(is_hit, counted, 0)),
            "count": v2.reduce_sum(counted),
        }
        collections = metrics_collections, updates_collections
        return _streamed(name or f"{default_name}_at_{k}", amounts, v2.divide, *collections)

    metric.__doc__ = doc
    return metric


precision_at_k = _at_k("precision", "The share of the top `k` classes that are labels.", False)
recall_at_k = _at_k("recall", "The share of the labels that are in the top `k` classes.", True)

_HEIGHTS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "trapezoidal": lambda a, b: (a + b) / 2,
    "careful_interpolation": lambda a, b: (a + b) / 2,
    "minoring": v2.minimum,
    "majoring": v2.maximum,
}


def _interpolated_pr_area(tp: Tensor, fp: Tensor, fn: Tensor) -> Tensor:
    """Davis and Goadrich: true positives are linear in predicted positives between thresholds."""
    chosen, gained = tp + fp, tp[:-1] - tp[1:]
    slope = divide_no_nan(gained, chosen[:-1] - chosen[1:])
    ratio = v2.where(chosen[1:] > 0, divide_no_nan(chosen[:-1], chosen[1:]), 1)
    areas = slope * (gained + (tp[1:] - slope * chosen[1:]) * v2.math.log(ratio))
    return v2.reduce_sum(divide_no_nan(areas, (tp + fn)[1:]))


def auc(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = None,
    num_thresholds: int = 200,
    metrics_collections: Names = None,
    updates_collections: Names = None,
    curve: str = "ROC",
    name: str | None = None,
    summation_method: str = "trapezoidal",
    thresholds: Sequence[float] | None = None,
) -> Metric:
    """The area under the "ROC" or the "PR" curve, from counts at a set of thresholds."""
    if curve not in ("ROC", "PR") or summation_method not in _HEIGHTS:
        raise ValueError(f"unknown curve {curve!r} or summation_method {summation_method!r}")
    inner = np.linspace(0, 1, num_thresholds)[1:-1] if thresholds is None else sorted(thresholds)

    def area(tp: Tensor, fp: Tensor, fn: Tensor, tn: Tensor, tiny: float = 1e-6) -> Tensor:
        if (curve, summation_method) == ("PR", "careful_interpolation"):
            return _interpolated_pr_area(tp, fp, fn)
        found = (tp + tiny) / (tp + fn + tiny)
        x = fp / (fp + tn + tiny) if curve == "ROC" else found
        y = found if curve == "ROC" else (tp + tiny) / (tp + fp + tiny)
        return v2.reduce_sum((x[:-1] - x[1:]) * _HEIGHTS[summation_method](y[:-1], y[1:]))

    amounts = _outcomes(labels, predictions, weights, [-1e-7, *inner, 1 + 1e-7])
    return _streamed(name or "auc", amounts, area, metrics_collections, updates_collections)


def _of_confusions(
    default_name: str, doc: str, score: Callable[[Tensor], Tensor]
) -> Callable[..., Metric]:
    def metric(
        labels: TensorLike,
        predictions: TensorLike,
        num_classes: int,
        weights: TensorLike = None,
        metrics_collections: Names = None,
        updates_collections: Names = None,
        name: str | None = None,
    ) -> Metric:
        pair = _paired(labels, predictions, v2.int64)
        weights = _weights_for(v2.cast(pair[0], v2.float64), weights)
        y, p, weights = (v2.reshape(x, [-1]) for x in (*pair, weights))
        counts = v2.math.confusion_matrix(y, p, num_classes, weights, v2.float64)
        return _streamed(
            name or default_name,
            {"total_confusion_matrix": counts},
            lambda total: v2.cast(score(total), v2.float32),
            metrics_collections,
            updates_collections,
            v2.identity if score is _iou else lambda total: v2.cast(_recalls(total), v2.float32),
        )

    metric.__name__, metric.__doc__ = default_name, doc
    return metric


def _iou(counts: Tensor) -> Tensor:
    hits = v2.linalg.diag_part(counts)
    unions = v2.reduce_sum(counts, 0) + v2.reduce_sum(counts, 1) - hits
    present = v2.math.count_nonzero(unions, dtype=counts.dtype)
    return divide_no_nan(v2.reduce_sum(divide_no_nan(hits, unions)), present)


def _recalls(counts: Tensor) -> Tensor:
    return divide_no_nan(v2.linalg.diag_part(counts), v2.reduce_sum(counts, 1))


mean_iou = _of_confusions(
    "mean_iou", "The mean intersection over union. The update gives the confusion matrix.", _iou
)
mean_per_class_accuracy = _of_confusions(
    "mean_accuracy",
    "The mean of the classes' accuracies. The update gives each class's.",
    lambda counts: v2.reduce_mean(_recalls(counts)),
)
