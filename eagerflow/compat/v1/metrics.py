"""`compat.v1.metrics`: each gives its value so far, and an update that gives the next value."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.metrics import (
        accuracy,
        auc,
        false_negatives,
        false_negatives_at_thresholds,
        false_positives,
        false_positives_at_thresholds,
        mean,
        mean_absolute_error,
        mean_cosine_distance,
        mean_iou,
        mean_per_class_accuracy,
        mean_relative_error,
        mean_squared_error,
        mean_tensor,
        percentage_below,
        precision,
        precision_at_k,
        precision_at_thresholds,
        recall,
        recall_at_k,
        recall_at_thresholds,
        root_mean_squared_error,
        true_negatives,
        true_negatives_at_thresholds,
        true_positives,
        true_positives_at_thresholds,
    )
else:
    __getattr__, __dir__ = lazy_names(__name__)
