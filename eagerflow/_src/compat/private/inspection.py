"""`tensorflow.python.util.tf_inspect`, for TensorFlow Probability."""

# ruff: noqa: F401
from __future__ import annotations

import inspect
from inspect import Parameter, getdoc, getmro, isclass, signature
from typing import Any


def _is_foreign(function: Any) -> bool:
    home = getattr(function, "__globals__", {"__name__": type(function).__module__})["__name__"]
    return not home.startswith("eagerflow.")


def getfullargspec(obj: Any) -> inspect.FullArgSpec:
    """Through eagerflow's own decorators, and without the annotations that TensorFlow lacks."""
    return inspect.getfullargspec(inspect.unwrap(obj, stop=_is_foreign))._replace(annotations={})
