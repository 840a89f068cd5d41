"""`ExponentialMovingAverage`, with the names that TensorFlow 1 gives inside a variable scope."""

from __future__ import annotations

from typing import Any

from eagerflow._src.compat.v1.scopes import get_variable_scope
from eagerflow._src.train import moving_average


class ExponentialMovingAverage(moving_average.ExponentialMovingAverage):
    """As in TensorFlow 2. An average's name starts with the variable scope that `apply` is in."""

    def _new_name(self, value: Any) -> str:
        return get_variable_scope().path_of(super()._new_name(value))
