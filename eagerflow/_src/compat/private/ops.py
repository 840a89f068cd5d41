"""The modules of `tensorflow.python` that have public names, and a few private ones."""

# ruff: noqa: F401
from eagerflow._src.compat.private.framework import parameterized_truncated_normal, prevent_gradient
from eagerflow._src.core.tensor import EagerTensor
from eagerflow._src.namespaces import lazy_names

__getattr__, __dir__ = lazy_names(__name__, "eagerflow.compat.v1")
