"""A node's attributes, to and from `AttrValue` messages."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.formats import protos
from eagerflow._src.formats.tensor_protos import (
    array_from_proto,
    array_to_proto,
    dtype_from_proto,
    shape_from_proto,
    shape_to_proto,
)


class HandleType(enum.Enum):
    """TensorFlow's dtypes for what is not an array: variables and tables, and lists."""

    resource = 20
    variant = 21


_HANDLE_TYPES = {kind.value: kind for kind in HandleType}


def type_number(dtype: DType | HandleType) -> int:
    return dtype.value if isinstance(dtype, HandleType) else dtype.as_datatype_enum


_FIELDS = {bool: "b", int: "i", float: "f", bytes: "s"}
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "s": lambda text: text.decode(errors="surrogateescape"),
    "type": lambda number: _HANDLE_TYPES.get(number) or dtype_from_proto(number),
    "shape": lambda message: TensorShape.of(shape_from_proto(message)),
    "tensor": array_from_proto,
}


def attr_value(value: Any) -> Any:
    """An `AttrValue` message."""

    def field(item: Any) -> tuple[str, Any]:
        if isinstance(item, DType | HandleType):
            return "type", type_number(item)
        if isinstance(item, protos.NameAttrList):
            return "func", item
        if isinstance(item, TensorShape):
            return "shape", shape_to_proto(item.as_list() if item else None)  # type: ignore[arg-type]
        if isinstance(item, np.ndarray):
            return "tensor", array_to_proto(item)
        item = item if type(item) in _FIELDS else str(item).encode()
        return _FIELDS[type(item)], item

    if isinstance(value, protos.AttrValue):
        return value
    if not isinstance(value, list):
        return protos.AttrValue(**dict([field(value)]))
    fields = list(map(field, value))
    return protos.AttrValue(list={fields[0][0]: [item for _, item in fields]} if fields else {})


def attribute_of(message: Any) -> Any:
    """The value of an `AttrValue` message."""
    kind = message.WhichOneof("value")
    if kind != "list":
        return kind and _DECODERS.get(kind, lambda item: item)(getattr(message, kind))
    fields = message.list.ListFields()
    return [_DECODERS.get(f.name, lambda item: item)(item) for f, items in fields for item in items]
