"""Values to and from `TensorProto` messages."""

from __future__ import annotations

from typing import Any

from eagerflow._src.compat.v1.spellings import constant
from eagerflow._src.core.context import overridden
from eagerflow._src.formats.tensor_protos import array_from_proto, array_to_proto


def make_tensor_proto(
    values: Any, dtype: Any = None, shape: Any = None, verify_shape: bool = False
) -> Any:
    """The message for `constant(values, dtype, shape)`."""
    with overridden(graph=None):
        return array_to_proto(constant(values, dtype, shape, verify_shape=verify_shape).array)


def make_ndarray(tensor: Any) -> Any:
    """The array in a message."""
    return array_from_proto(tensor).copy()
