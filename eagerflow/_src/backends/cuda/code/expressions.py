"""Types, constants and primitives in CUDA C."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eagerflow._src.loops.expressions import BOOL, Type
from eagerflow._src.loops.fields import compute_type

_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^",
    "shl": "<<", "shr": ">>", "lt": "<", "le": "<=", "eq": "==", "ne": "!=",
}  # fmt: skip
_C_NAMES = {"abs": "fabs", "rem": "fmod"}


def value_type(dtype: Type) -> str:
    dtype = compute_type(dtype)
    if dtype.kind in "iu":
        return f"{dtype.kind}{dtype.itemsize * 8}"
    return "bool" if dtype == BOOL else "float" if dtype.itemsize == 4 else "double"


def is_half(dtype: Type) -> bool:
    return bool(compute_type(dtype) != dtype)


def memory_type(dtype: Type) -> str:
    return "u8" if dtype == BOOL else "u16" if is_half(dtype) else value_type(dtype)


def widened(stored: str, dtype: Type) -> str:
    return f"from_{dtype}({stored})" if is_half(dtype) else stored


def narrowed(value: str, dtype: Type) -> str:
    return f"to_{dtype}({value})" if is_half(dtype) else value


def literal(value: Any, dtype: Type) -> str:
    type = value_type(dtype)
    if compute_type(dtype).kind != "f":
        return f"({type}){int(value) % 2**64}ULL"
    if math.isfinite(value):
        return f"({type}){float(value)!r}"
    return f"({type})bits_as<float>({np.float32(value).view(np.uint32)}u)"


def conversion(value: str, source: Type, dtype: Type) -> str:
    if is_half(dtype):
        return widened(narrowed(f"(float){value}", dtype), dtype)
    wraps = compute_type(source).kind == "f" and dtype.kind in "iu" and dtype.itemsize < 8
    return f"(i64){value}" if wraps else value


def operation(kind: str, dtype: Type, *operands: str) -> str:
    """A primitive on operands of type `dtype`."""
    x, y = operands[0], operands[-1]
    if kind == "select":
        return f"{x} ? {operands[1]} : {y}"
    if kind in ("max", "min"):
        return f"{x} {'>' if kind == 'max' else '<'} {y} || {x} != {x} ? {x} : {y}"
    if dtype.kind == "f":
        if kind in _INFIX and kind != "rem":
            return f"{x} {_INFIX[kind]} {y}"
        name = _C_NAMES.get(kind, kind) + ("f" if dtype.itemsize == 4 else "")
        return f"-{x}" if kind == "neg" else f"{name}({', '.join(operands)})"
    unsigned = "u64" if dtype.itemsize == 8 else "u32"  # Signed overflow is undefined in C.
    if kind in ("neg", "abs"):
        return f"0 - ({unsigned}){x}" if kind == "neg" else f"{x} > 0 ? {x} : 0 - ({unsigned}){x}"
    if kind in ("add", "sub", "mul", "shl"):
        return f"({unsigned}){x} {_INFIX[kind]} ({unsigned}){y}"
    if kind in ("div", "rem"):  # A kernel goes on after a failed check.
        return f"{y} ? {x} {_INFIX[kind]} {y} : 0"
    return f"{x} {_INFIX[kind]} {y}"
