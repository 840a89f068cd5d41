"""`tensorflow.python.util.deprecation`, for TensorFlow Probability. It prints no notices."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

silence = nullcontext


def deprecated(*notice: Any, **options: Any) -> Callable[[Any], Any]:
    return lambda function: function


deprecated_args = deprecated_arg_values = deprecated


def deprecated_alias(deprecated_name: str, name: str, func_or_class: Any, **options: Any) -> Any:
    return func_or_class
