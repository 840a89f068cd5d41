"""`compat.v1.losses`: weighted losses, which add themselves to a collection."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.losses import (
        Reduction,
        absolute_difference,
        add_loss,
        compute_weighted_loss,
        cosine_distance,
        get_losses,
        get_regularization_loss,
        get_regularization_losses,
        get_total_loss,
        hinge_loss,
        huber_loss,
        log_loss,
        mean_pairwise_squared_error,
        mean_squared_error,
        sigmoid_cross_entropy,
        softmax_cross_entropy,
        sparse_softmax_cross_entropy,
    )
else:
    __getattr__, __dir__ = lazy_names(__name__)
