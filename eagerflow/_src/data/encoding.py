"""Elements and cursors' states as bytes: a JSON outline, and then the arrays that it names."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, errors
from eagerflow._src.core.errors import DataLossError, OpError, UnimplementedError
from eagerflow._src.data.plans import Plan, boxed
from eagerflow._src.data.sources import Listed


def encode(value: Any) -> bytes:
    """Lists of numbers, text, None, arrays, windows and errors."""
    payload: list[bytes] = []

    def outline(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return [outline(inner) for inner in item]
        if isinstance(item, BaseException):
            kind = next((c for c in type(item).__mro__ if c.__module__ == errors.__name__), OpError)
            return {"error": kind.__name__, "message": str(item)}
        if not isinstance(item, np.ndarray):
            return item
        if item.dtype != object:
            payload.append(item.tobytes())
            return {"dtype": item.dtype.name, "shape": item.shape}
        items = item.ravel().tolist()
        if all(isinstance(text, bytes) for text in items):
            payload.extend(items)
            return {"lengths": list(map(len, items)), "shape": item.shape}
        if item.ndim or getattr(items[0], "kind", None) is not Listed:
            raise UnimplementedError("an element that is a dataset cannot be saved.")
        return {"window": outline(items[0].args)}

    head = json.dumps(outline(value), separators=(",", ":")).encode()
    return b"".join([head, b"\n", *payload])


def decode(data: bytes, source: str) -> Any:
    """What `encode` was given, with lists for tuples. Errors name `source`."""
    position = data.find(b"\n") + 1

    def take(size: int) -> bytes:
        nonlocal position
        if not 0 <= size <= len(data) - position:
            raise ValueError("an array runs past the end")
        position += size
        return data[position - size : position]

    def built(item: dict[str, Any]) -> Any:
        if "error" in item:
            kind = vars(errors)[item["error"]]
            if not issubclass(kind, OpError):
                raise ValueError("an error is of no known class")
            return kind(str(item["message"]))
        if "window" in item:
            return boxed(Plan(Listed, *item["window"]))
        if "lengths" in item:
            return np.array(list(map(take, item["lengths"])), object).reshape(item["shape"])
        dtype = dtypes.as_dtype(item["dtype"]).numpy
        size = math.prod(map(int.__index__, item["shape"])) * dtype.itemsize
        return np.frombuffer(take(size), dtype).reshape(item["shape"])

    try:
        return json.loads(data[:position], object_hook=built)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise DataLossError(f"{source} is damaged: {error}.") from None
