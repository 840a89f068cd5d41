"""Element types, and the sets of them that ops accept."""

from __future__ import annotations

import builtins
import functools
from typing import Any

import numpy as np

from eagerflow._src.core.caching import cached_property

_BY_NAME: dict[str, DType] = {}


class DType:
    """The type of a tensor's elements. Each exists once, so `is` compares them."""

    def __init__(self, name: str, kind: str, size: int, enum: int) -> None:
        self.name, self.kind, self.size, self.as_datatype_enum = name, kind, size, enum
        self.is_bool = kind == "b"
        self.is_integer = kind in "iu"
        self.is_unsigned = kind == "u"
        self.is_floating = kind == "f"
        self.is_complex = kind == "c"
        self.is_inexact = kind in "fc"
        self.is_numeric = kind in "iufc"
        self.is_quantized, self.is_numpy_compatible = False, True
        _BY_NAME[name] = self

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy dtype that stores it. Strings are object arrays of bytes."""
        if self.name == "bfloat16":
            import ml_dtypes

            dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return dtype
        return np.dtype(object if self.kind == "O" else self.name)

    @property
    def as_numpy_dtype(self) -> Any:
        return self.numpy.type

    @property
    def base_dtype(self) -> DType:
        return self

    @property
    def real_dtype(self) -> DType:
        return _BY_NAME[f"float{self.size * 4}"] if self.is_complex else self

    @property
    def min(self) -> Any:
        return self._limits().min

    @property
    def max(self) -> Any:
        return self._limits().max

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of image intensities."""
        return (0, self.max) if self.is_integer else (0, 1)

    @functools.cache  # noqa: B019 (dtypes live for ever)
    def _limits(self) -> Any:
        if self.is_integer:
            return np.iinfo(self.numpy)
        if not self.is_floating:
            raise TypeError(f"{self.name} has no minimum or maximum")
        if self.name == "bfloat16":
            import ml_dtypes

            return ml_dtypes.finfo(self.numpy)  # type: ignore[no-untyped-call]
        return np.finfo(self.numpy)

    def is_compatible_with(self, other: Any) -> builtins.bool:
        return self is as_dtype(other)

    def __eq__(self, other: object) -> builtins.bool:
        if other is None or type(other) is DType:
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: '{self.name}'>"


float16 = half = DType("float16", "f", 2, 19)
bfloat16 = DType("bfloat16", "f", 2, 14)
float32 = DType("float32", "f", 4, 1)
float64 = double = DType("float64", "f", 8, 2)
int8 = DType("int8", "i", 1, 6)
int16 = DType("int16", "i", 2, 5)
int32 = DType("int32", "i", 4, 3)
int64 = DType("int64", "i", 8, 9)
uint8 = DType("uint8", "u", 1, 4)
uint16 = DType("uint16", "u", 2, 17)
uint32 = DType("uint32", "u", 4, 22)
uint64 = DType("uint64", "u", 8, 23)
complex64 = DType("complex64", "c", 8, 8)
complex128 = DType("complex128", "c", 16, 18)
bool_ = DType("bool", "b", 1, 10)
string = DType("string", "O", 8, 7)

HALVES = frozenset({float16, bfloat16})
FLOATS = HALVES | {float32, float64}
COMPLEXES = frozenset({complex64, complex128})
INTEGERS = frozenset({int8, int16, int32, int64, uint8, uint16, uint32, uint64})
BOOLS = frozenset({bool_})
INEXACT = FLOATS | COMPLEXES
REALS = FLOATS | INTEGERS
NUMBERS = REALS | COMPLEXES
ANY = NUMBERS | {bool_, string}

_ALIASES = {"half": float16, "float": float32, "double": float64}
_PYTHON_TYPES = {float: float32, int: int64, complex: complex128, str: string, bytes: string}


class _NumpyTable(dict[Any, DType]):
    def __missing__(self, key: np.dtype[Any]) -> DType:
        found = string if key.kind in "OSUT" else _BY_NAME.get(key.name)
        if found is None:
            raise TypeError(f"NumPy's {key} has no matching tensor dtype")
        if key == found.numpy:
            self[key] = found
        return found


OF_NUMPY = _NumpyTable()


def as_dtype(type_value: Any) -> DType:
    """The `DType` for a name, a NumPy or Python type, or TensorFlow's enum number."""
    if isinstance(type_value, DType):
        return type_value.base_dtype
    found = None
    if isinstance(type_value, str):
        found = _BY_NAME.get(type_value) or _ALIASES.get(type_value)
    elif isinstance(type_value, int):
        found = next((d for d in _BY_NAME.values() if d.as_datatype_enum == type_value), None)
    elif isinstance(type_value, type | np.dtype):
        found = _PYTHON_TYPES.get(type_value) or OF_NUMPY[np.dtype(type_value)]  # type: ignore[arg-type]
    if found is None:
        raise TypeError(f"{type_value!r} is not a dtype")
    return found
