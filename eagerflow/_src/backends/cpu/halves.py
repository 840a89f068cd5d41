"""Conversions between float32 and the 16 bits of a float16 or bfloat16."""

from __future__ import annotations

import numpy as np

from eagerflow._src.backends.cpu import jit
from eagerflow._src.backends.cpu.builder import Function, Value, vector_of
from eagerflow._src.compiler.kernels import Kernel
from eagerflow._src.loops.expressions import FLOAT32, Expr, Type
from eagerflow._src.loops.fields import CannotLowerError, compute_type

_CHOOSING = frozenset(["select", "max", "min", "neg", "abs"])  # These make no new digits.


def rounded(node: Expr) -> Expr:
    """Keep values in float32: a cast to a half type only rounds."""
    if node.kind == "cast" and compute_type(node.dtype) != node.dtype:
        return Expr("round_to_half", FLOAT32, (node.args[0].astype(FLOAT32),), node.dtype)
    return node.args[0] if node.kind == "cast" and node.args[0].dtype == node.dtype else node


def already_rounded(kernel: Kernel) -> dict[Expr, Type]:
    """The nodes whose values a half type holds exactly, with that type."""
    found: dict[Expr, Type] = {}
    for node in kernel.nodes:
        if node.kind == "round_to_half":
            found[node] = node.detail
        elif node.kind == "load" and node.dtype == FLOAT32:
            found[node] = kernel.buffer_types[node.detail[0]]
        elif node.kind in _CHOOSING and node.dtype == FLOAT32:
            choices = node.args[node.kind == "select" :]
            types = {found.get(x, FLOAT32) for x in choices if x.kind != "const" or x.detail != 0}
            found[node] = types.pop() if len(types) == 1 else FLOAT32
    return {node: dtype for node, dtype in found.items() if dtype != FLOAT32}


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


def narrow(code: Function, value: Value, dtype: Type, is_exact: bool = False) -> Value:
    if dtype == np.float16:
        _require_hardware()
        return code.convert("bitcast", code.convert("fptrunc", value, "half"), "i16")
    bits = code.convert("bitcast", value, "i32")
    if is_exact:
        return code.convert("trunc", _integer(code, "lshr", bits, 16), "i16")
    # Round to nearest even with integers: LLVM's own truncation needs a helper that isn't linked.
    is_odd = _integer(code, "and", _integer(code, "lshr", bits, 16), 1)
    nearest = _integer(code, "add", _integer(code, "add", bits, 0x7FFF), is_odd)
    is_nan = code.pure(vector_of("i1", value.width), f"fcmp uno {value}, {value.name}")
    kept = code.select(is_nan, _integer(code, "or", bits, 0x400000), nearest)
    return code.convert("trunc", _integer(code, "lshr", kept, 16), "i16")
