"""Python values as JSON, exactly, and back without running any code that the JSON names.

None, booleans, integers and strings stand for themselves, and a list stands for a tuple. Anything
else is `{tag: content}`.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from eagerflow._src.core.dtypes import OF_NUMPY, DType, as_dtype
from eagerflow._src.core.errors import UnimplementedError
from eagerflow._src.core.tensor import Array

_MOST_FIELDS = 1000


class Encoder:
    """Gives the JSON of values, and collects their arrays. Subclasses add kinds of values."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._numbers: dict[int, int] = {}

    def value(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is tuple:
            return [self.value(item) for item in value]
        tag, content = self.tagged(value)
        return {tag: content}

    def tagged(self, value: Any) -> tuple[str, Any]:
        match value:
            case np.ndarray():
                if self._numbers.setdefault(id(value), len(self.arrays)) == len(self.arrays):
                    self.arrays.append(value)
                return "array", self._numbers[id(value)]
            case np.generic() if not isinstance(value, str | bytes):
                return "scalar", self.value(np.asarray(value))
            case float():
                return "float", value.hex()
            case complex():
                return "complex", self.value((value.real, value.imag))
            case bytes():
                return "bytes", value.hex()
            case slice():
                return "slice", self.value((value.start, value.stop, value.step))
            case DType():
                return "dtype", value.name
            case np.dtype():
                return "numpy_dtype", OF_NUMPY[value].name
            case list():
                return "list", self.value(tuple(value))
            case Mapping():
                return "dict", self.value(tuple(value.items()))
            case tuple() if hasattr(value, "_fields"):
                return "named", self.value((type(value).__name__, value._fields, tuple(value)))
            case _ if value is Ellipsis:
                return "ellipsis", None
        raise UnimplementedError(f"{value!r:.80} is not plain data, and cannot be saved.")


@functools.lru_cache(256)
def named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    require(len(fields) <= _MOST_FIELDS, "a named tuple is too long")
    return collections.namedtuple(name, fields)  # It refuses names that are not identifiers.


def require(condition: Any, cause: str) -> None:
    """Refuse a file's content. Whoever reads the file adds its name."""
    if not condition:
        raise ValueError(cause)


def item_at(items: Any, position: Any) -> Any:
    require(type(position) is int and 0 <= position < len(items), "a reference leads nowhere")
    return items[position]


class Decoder:
    """Undoes `Encoder`. JSON of the wrong form raises whatever Python raises on meeting it."""

    def __init__(self, array: Callable[[int], Array]) -> None:
        self._array = functools.cache(array)

    def value(self, encoded: Any) -> Any:
        if isinstance(encoded, list):
            return tuple([self.value(item) for item in encoded])
        if not isinstance(encoded, dict):
            return encoded
        ((tag, content),) = encoded.items()
        return self.tagged(tag, content)

    def tagged(self, tag: str, content: Any) -> Any:
        content = self.value(content)
        match tag:
            case "array":
                return self._array(content)
            case "scalar":
                return content.reshape(())[()]
            case "float":
                return float.fromhex(content)
            case "complex":
                return complex(*content)
            case "bytes":
                return bytes.fromhex(content)
            case "slice":
                return slice(*content)
            case "dtype":
                return as_dtype(content)
            case "numpy_dtype":
                return as_dtype(content).numpy
            case "list":
                return list(content)
            case "dict":
                return dict(content)
            case "named":
                return named_tuple(content[0], content[1])(*content[2])
            case "ellipsis":
                return ...
        raise ValueError(f"{tag!r:.40} is not a kind of value")
