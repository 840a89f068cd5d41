"""How a case's result is stored as JSON, and how two stored results are compared."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

# (relative, absolute). "float" is Python's own, which usually holds a float32 result.
TOLERANCES = {
    "float16": (1e-2, 2e-3),
    "float32": (1e-4, 1e-5),
    "complex64": (1e-4, 1e-5),
    "float": (1e-4, 1e-5),
    "float64": (1e-7, 1e-9),
    "complex128": (1e-7, 1e-9),
}


@dataclass
class Raised:
    """The public exception classes that an expected error is an instance of."""

    classes: list[str]


def _element(x: Any) -> Any:
    if isinstance(x, (complex, np.complexfloating)):
        return [_element(x.real), _element(x.imag)]
    if isinstance(x, (float, np.floating)):
        return float(str(x)) if math.isfinite(x) else str(x)  # str gives the fewest digits.
    if isinstance(x, bytes):
        return x.decode("latin-1")
    if isinstance(x, (int, np.integer, np.bool_)):
        return np.asarray(x).item()
    raise TypeError(f"array element of type {type(x).__name__}; expected a number or bytes")


def _array(kind: str, dtype: str, value: Any) -> dict[str, Any]:
    array = np.asarray(value, dtype=object if isinstance(value, bytes) else None)
    values = [_element(x) for x in array.flat]
    return {"kind": kind, "dtype": dtype, "shape": list(array.shape), "values": values}


def encode(value: Any) -> Any:
    """Turn a case's result into plain JSON data. Lists and tuples are not told apart."""
    if isinstance(value, Raised):
        return {"kind": "error", "classes": value.classes}
    if isinstance(value, bytes):
        return {"kind": "bytes", "text": _element(value)}
    if value is None or isinstance(value, (int, str)):
        return value
    if isinstance(value, (np.ndarray, np.generic)):
        return _array("numpy", value.dtype.name, value)
    if isinstance(value, float):
        return _array("python", "float", value)
    if isinstance(value, Mapping):
        return {"kind": "dict", "items": {str(key): encode(x) for key, x in value.items()}}
    if isinstance(value, (list, tuple)):
        return [encode(x) for x in value]
    if hasattr(value, "numpy"):
        return _array("tensor", value.dtype.name, value.numpy())
    raise TypeError(f"a case cannot return {type(value).__name__}")


def _brief(x: Any) -> str:
    if isinstance(x, dict):
        if "dtype" in x:
            return f"{x['kind']} {x['dtype']}{x['shape']}"
        return f"{x['kind']} {x.get('classes') or x.get('text') or sorted(x.get('items', ''))!r}"
    return f"a sequence of {len(x)}" if isinstance(x, list) else repr(x)


def _close(want: Any, got: Any, dtype: str) -> bool:
    if dtype not in TOLERANCES:
        return bool(want == got)
    want, got = np.array(want, dtype=float), np.array(got, dtype=float)
    return want.shape == got.shape and np.allclose(got, want, *TOLERANCES[dtype], equal_nan=True)


def difference(want: Any, got: Any, path: str = "result") -> str | None:
    """Describe the first difference between two encoded results; None if they agree."""
    mismatch = f"{path}: expected {_brief(want)}, got {_brief(got)}"
    kind = want["kind"] if isinstance(want, dict) else None
    if type(want) is not type(got) or (kind and kind != got["kind"]):
        return mismatch
    if kind == "error":  # Whatever `except` clause catches TensorFlow's error must catch this one.
        return None if set(want["classes"]) <= set(got["classes"]) else mismatch
    if kind in (None, "bytes") and not isinstance(want, list):
        return None if want == got else mismatch
    if _brief(want) != _brief(got):  # Length, keys, or dtype and shape.
        return mismatch
    if kind in (None, "dict"):
        if kind:
            want, got = want["items"], got["items"]
        keys = list(want) if kind else range(len(want))
        return next(
            filter(None, (difference(want[k], got[k], f"{path}[{k!r}]") for k in keys)), None
        )
    for index, a, b in zip(np.ndindex(*want["shape"]), want["values"], got["values"]):
        if not _close(a, b, want["dtype"]):
            return f"{path}{f' at {list(index)}' if index else ''}: expected {a!r}, got {b!r}"
    return None
