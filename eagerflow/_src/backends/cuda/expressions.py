"""Renders a kernel's expressions as CUDA C statements."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from eagerflow._src.loops.expressions import BOOL, Expr, Type, in_order
from eagerflow._src.loops.fields import compute_type
from eagerflow._src.loops.indices import Index

# No header is included, since NVRTC has none of its own.
PRELUDE = r"""
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef unsigned long long u64;
template <class To, class From> __device__ inline To bits_as(From x) {
  To y; memcpy(&y, &x, sizeof y); return y;
}
#ifdef __CUDA_ARCH__
__device__ inline float from_float16(u16 h) {
  float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x;
}
__device__ inline u16 to_float16(float x) {
  u16 h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h;
}
#endif
__device__ inline float from_bfloat16(u16 h) { return bits_as<float>((u32)h << 16); }
__device__ inline u16 to_bfloat16(float x) {
  u32 b = bits_as<u32>(x);
  return (x != x ? b | 0x400000 : b + 0x7FFF + (b >> 16 & 1)) >> 16;
}
"""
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


def memory_type(dtype: Type) -> str:
    return "u8" if dtype == BOOL else value_type(dtype) if compute_type(dtype) == dtype else "u16"


def literal(value: Any, dtype: Type) -> str:
    type = value_type(dtype)
    if dtype.kind != "f":
        return f"({type}){int(value) % 2**64}ULL"
    if math.isfinite(value):
        return f"({type}){float(value)!r}"
    return f"({type})bits_as<float>({np.float32(value).view(np.uint32)}u)"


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
    return f"{x} {_INFIX[kind]} {y}"


def affine(index: Index) -> str:
    terms = [f"i{axis.number} * {weight}LL" for axis, weight in index.terms.items()]  # type: ignore[union-attr]
    return " + ".join([*terms, f"{index.constant}LL"])


class Statements:
    """Lines of C in which each expression is a named constant."""

    def __init__(self, buffer_types: Sequence[Type]) -> None:
        self.buffer_types = buffer_types
        self.lines: list[str] = []
        self.names: dict[Expr, str] = {}
        self.on_failure = "return;"

    def define(self, roots: Iterable[Expr]) -> None:
        """Those nodes under `roots` that have no name yet."""
        for node in _unnamed(roots, self.names):
            text = self._text(node)
            self.names[node] = name = f"t{len(self.lines)}"
            type = value_type(node.dtype)
            self.lines.append(f"const {type} {name} = ({type})({text});")

    def place(self, load: Expr) -> str:
        number, index = load.detail
        return f"b{number}[{' + '.join([affine(index), *[self.names[a] for a in load.args]])}]"

    def loaded(self, load: Expr) -> str:
        dtype = self.buffer_types[load.detail[0]]
        return (
            self.place(load)
            if compute_type(dtype) == dtype
            else f"from_{dtype}({self.place(load)})"
        )

    def store(self, target: Expr, value: str) -> None:
        dtype = self.buffer_types[target.detail[0]]
        stored = value if compute_type(dtype) == dtype else f"to_{dtype}({value})"
        self.lines.append(f"{self.place(target)} = {stored};")

    def _text(self, node: Expr) -> str:
        kind, args = node.kind, [self.names[arg] for arg in node.args]
        if kind == "const":
            return literal(node.detail, node.dtype)
        if kind == "load":
            return self.loaded(node)
        if kind == "position":
            return affine(node.detail)
        if kind == "bitcast":
            return f"bits_as<{value_type(node.dtype)}>({args[0]})"
        if kind == "cast":
            if compute_type(node.dtype) != node.dtype:
                return f"from_{node.dtype}(to_{node.dtype}((float){args[0]}))"
            wraps = (
                node.args[0].dtype.kind == "f"
                and node.dtype.kind in "iu"
                and node.dtype.itemsize < 8
            )
            return f"(i64){args[0]}" if wraps else args[0]
        if kind == "check":
            failure = f"atomicCAS(status, 0, {node.detail}); {self.on_failure}"
            self.lines.append(f"if (!{args[0]}) {{ {failure} }}")
            return args[1]
        return operation(
            node.detail if kind == "call" else kind, compute_type(node.args[-1].dtype), *args
        )


def _unnamed(roots: Iterable[Expr], names: dict[Expr, str]) -> list[Expr]:
    """In order, and not looking under nodes that have a name, such as a finished reduction."""
    roots = list(roots)
    wanted = {root for root in roots if root not in names}
    order = in_order(roots)
    for node in reversed(order):
        if node in wanted:
            wanted.update(arg for arg in node.args if arg not in names)
    return [node for node in order if node in wanted]
