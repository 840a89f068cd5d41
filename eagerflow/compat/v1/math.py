# ruff: noqa: F401
"""`compat.v1.math`."""

from eagerflow.compat.namespaces import forwarding
from eagerflow.compat.v1.spellings import (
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

_MOVED = "compat.v1.nn.in_top_k compat.v1.nn.log_softmax compat.v1.nn.softmax"
__getattr__, __dir__ = forwarding(__name__, "eagerflow.math", _MOVED)
