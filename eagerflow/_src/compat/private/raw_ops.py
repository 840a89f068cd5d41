"""`raw_ops`, with one more that TensorFlow Probability looks up as it loads."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core.convert import convert_pair
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.namespaces import lazy_names
from eagerflow._src.ops.families import binary
from eagerflow._src.ops.math.special import IGAMMA_BY_A, gamma_density


def RandomGammaGrad(alpha: Any, sample: Any, name: str | None = None) -> Tensor:
    """The derivative of a gamma draw by its concentration."""
    alpha, sample = convert_pair(alpha, sample)
    return -binary(IGAMMA_BY_A, alpha, sample) / gamma_density(alpha, sample)


__getattr__, __dir__ = lazy_names(__name__, "eagerflow.raw_ops")
