"""`compat.v1.nn`."""

from eagerflow.nn import *
from eagerflow.nn import softmax_cross_entropy_with_logits as softmax_cross_entropy_with_logits_v2

# isort: split
from eagerflow.compat.v1.spellings import dropout, softmax_cross_entropy_with_logits  # type: ignore[assignment]
