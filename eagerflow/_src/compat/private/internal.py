"""`tf.__internal__`, for TensorFlow Probability and the legacy functions of Keras."""

# ruff: noqa: F401
from __future__ import annotations

from types import SimpleNamespace

from eagerflow._src.compat.private import framework as eager_context
from eagerflow._src.compat.private import nest
from eagerflow._src.core.settings import settings
from eagerflow._src.core.tensor import EagerTensor, SymbolicTensor
from eagerflow._src.ops.composites.specs import CompositeTensor

tf2 = SimpleNamespace(enabled=lambda: settings.tensor_equality)
