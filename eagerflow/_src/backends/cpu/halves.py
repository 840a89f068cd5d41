"""Conversions between float32 and the 16 bits of a float16 or bfloat16."""

from __future__ import annotations

import numpy as np

from eagerflow._src.backends.cpu import jit
from eagerflow._src.backends.cpu.builder import Function, Value, vector_of
from eagerflow._src.loops.expressions import FLOAT32, Expr, Type
from eagerflow._src.loops.fields import CannotLowerError, compute_type


def rounded(node: Expr) -> Expr:
    """Keep values in float32: a cast to a half type only rounds."""
    if node.kind == "cast" and compute_type(node.dtype) != node.dtype:
        return Expr("round_to_half", FLOAT32, (node.args[0].astype(FLOAT32),), node.dtype)
    return node.args[0] if node.kind == "cast" and node.args[0].dtype == node.dtype else node


def _require_hardware() -> None:
    if jit.is_x86() and not jit.has_feature("f16c"):
        raise CannotLowerError("this CPU has no float16 conversions")


def _integer(code: Function, instruction: str, x: Value, y: Value | int) -> Value:
    operand = code.splat(code.coerce(y, "i32"), x.width)
    return code.pure(x.type, f"{instruction} {x}, {operand.name}")


def widen(code: Function, bits: Value, dtype: Type) -> Value:
    if dtype == np.float16:
        _require_hardware()
        return code.convert("fpext", code.convert("bitcast", bits, "half"), "float")
    wide = _integer(code, "shl", code.convert("zext", bits, "i32"), 16)
    return code.convert("bitcast", wide, "float")


def narrow(code: Function, value: Value, dtype: Type) -> Value:
    if dtype == np.float16:
        _require_hardware()
        return code.convert("bitcast", code.convert("fptrunc", value, "half"), "i16")
    # Round to nearest even with integers: LLVM's own truncation needs a helper that isn't linked.
    bits = code.convert("bitcast", value, "i32")
    is_odd = _integer(code, "and", _integer(code, "lshr", bits, 16), 1)
    nearest = _integer(code, "add", _integer(code, "add", bits, 0x7FFF), is_odd)
    is_nan = code.pure(vector_of("i1", value.width), f"fcmp uno {value}, {value.name}")
    kept = code.select(is_nan, _integer(code, "or", bits, 0x400000), nearest)
    return code.convert("trunc", _integer(code, "lshr", kept, 16), "i16")
