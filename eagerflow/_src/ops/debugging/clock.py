"""The time, read whenever a graph runs."""

from __future__ import annotations

import time

from eagerflow._src.core import dtypes
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.op import Effect, Op, Spec
from eagerflow._src.core.tensor import Tensor

TIMESTAMP = Op(
    "Timestamp",
    impl=lambda xp: xp.array(time.time()),
    infer=lambda: Spec((), dtypes.float64),
    effect=Effect.HOST,
)


def timestamp(name: str | None = None) -> Tensor:
    """Seconds since 1970, as a float64."""
    return apply(TIMESTAMP, name=name)
