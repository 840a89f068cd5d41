"""`compat.v1.math`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.spellings import (
        argmax,
        argmin,
        confusion_matrix,
        count_nonzero,
        reduce_all,
        reduce_any,
        reduce_logsumexp,
        reduce_max,
        reduce_mean,
        reduce_min,
        reduce_prod,
        reduce_sum,
        top_k,
    )
    from eagerflow.compat.v1.nn import in_top_k, log_softmax, softmax

__getattr__, __dir__ = lazy_names(__name__, "eagerflow.math")
