"""Scalar expressions: the bodies of loops.

Types are NumPy dtypes. Operators build expressions, and Python numbers take the type of the other
operand, so one formula can serve NumPy arrays and this IR alike.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, cast

import numpy as np

from eagerflow._src.loops.extents import Extent, Size
from eagerflow._src.loops.indices import Axis, Index, of

Type: TypeAlias = np.dtype[Any]
BOOL: Type = np.dtype(bool)
INT64: Type = np.dtype(np.int64)
FLOAT32: Type = np.dtype(np.float32)
FLOAT64: Type = np.dtype(np.float64)


def _operator(kind: str, swapped: bool = False) -> Callable[[Expr, Any], Expr]:
    return lambda x, y: primitive(kind, y, x) if swapped else primitive(kind, x, y)


class Expr:
    """A node of an expression. `detail` depends on `kind`:

    - "const": the value.
    - "position": an `Index`, whose value this is.
    - "read": a field and the indices of one element; in a kernel, "load": a buffer number and an
      affine `Index`, plus an optional argument to add to it.
    - "reduce": how to combine ("add", "mul", "max", "min") and the axes to run over.
    - "scan": the same, for one of a field's own axes. In a kernel it is a "reduce" that is stored
      inside its loop.
    - "contract": the axes over which the product of the two arguments is summed.
    - "call": the name of a C math function.
    """

    __slots__ = ("args", "detail", "dtype", "kind")

    def __init__(self, kind: str, dtype: Type, args: tuple[Expr, ...] = (), detail: Any = None):
        self.kind, self.dtype, self.args, self.detail = kind, dtype, args, detail

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    # Division and remainder truncate, as in C. An integer divisor must not be 0 or, if signed, -1.
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __mod__ = _operator("rem")
    __and__, __rand__ = _operator("and"), _operator("and", True)
    __or__, __ror__ = _operator("or"), _operator("or", True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", True)
    # The count must be less than the width.
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __gt__ = _operator("lt"), _operator("lt", True)
    __le__, __ge__ = _operator("le"), _operator("le", True)
    eq, ne = _operator("eq"), _operator("ne")

    def __neg__(self) -> Expr:
        return primitive("neg", self)

    def __abs__(self) -> Expr:
        return primitive("abs", self)

    def __invert__(self) -> Expr:
        return self ^ const(~np.zeros((), self.dtype), self.dtype)

    def astype(self, dtype: Any) -> Expr:
        """Convert by value. Floats outside an integer type's range give unspecified values."""
        dtype = np.dtype(dtype)
        return self if dtype == self.dtype else Expr("cast", dtype, (self,))

    def view(self, dtype: Any) -> Expr:
        """Reinterpret the bits."""
        return Expr("bitcast", np.dtype(dtype), (self,))

    def with_args(self, args: tuple[Expr, ...]) -> Expr:
        return Expr(self.kind, self.dtype, args, self.detail)

    @property
    def reduced_axes(self) -> tuple[Axis, ...]:
        """The axes that a "reduce" or "contract" runs over."""
        return self.detail[1] if self.kind == "reduce" else self.detail  # type: ignore[no-any-return]


def const(value: Any, dtype: Any) -> Expr:
    dtype = np.dtype(dtype)
    if isinstance(value, Extent):
        return position(of(cast(Size, value))).astype(dtype)
    with np.errstate(over="ignore"):
        return Expr("const", dtype, (), np.array(value, dtype).item())


def _is_const(x: Expr, value: int) -> bool:
    return x.kind == "const" and x.detail == value


def primitive(kind: str, *operands: Any, detail: Any = None) -> Expr:
    """An operation whose operands all have one type."""
    dtype = next(x.dtype for x in operands if isinstance(x, Expr))
    args = tuple([x if isinstance(x, Expr) else const(x, dtype) for x in operands])
    if kind in ("mul", "div") and _is_const(args[1], 1):
        return args[0]
    if kind == "mul" and _is_const(args[0], 1):
        return args[1]
    if kind == "div" and args[1].kind == "const" and dtype.kind == "f":
        mantissa, exponent = math.frexp(args[1].detail)
        if abs(mantissa) == 0.5 and abs(exponent) < 100:  # The reciprocal is exact.
            return primitive("mul", args[0], 1 / args[1].detail)
    return Expr(kind, BOOL if kind in ("lt", "le", "eq", "ne") else dtype, args, detail)


def function(kind: str) -> Callable[..., Expr]:
    return lambda *operands: primitive(kind, *operands)


def c_function(name: str) -> Callable[..., Expr]:
    """A function of the C math library, by its name for doubles. CPUs run it a lane at a time."""
    return lambda *operands: primitive("call", *operands, detail=name)


# As in NumPy, a NaN operand gives NaN.
maximum, minimum = function("max"), function("min")
sqrt, floor, ceil, trunc, rint = map(function, ("sqrt", "floor", "ceil", "trunc", "rint"))
copysign, fma = function("copysign"), function("fma")
exp, expm1, log, log1p = map(function, ("exp", "expm1", "log", "log1p"))
tanh, erf, sin, cos = map(function, ("tanh", "erf", "sin", "cos"))


def select(condition: Expr, chosen: Any, otherwise: Any) -> Expr:
    both = primitive("select", chosen, otherwise)
    if condition.kind == "const":
        return both.args[0 if condition.detail else 1]
    return both.with_args((condition, *both.args))


def position(index: Index) -> Expr:
    """The value of an index, as an int64."""
    if index.terms or isinstance(index.constant, Extent):
        return Expr("position", INT64, (), index)
    return const(index.constant, INT64)


def checked(value: Expr, is_valid: Expr, failure: int = 1) -> Expr:
    """`value`; but where it is not valid, the step stops with the status `failure`."""
    return Expr("check", value.dtype, (is_valid, value), failure)


def in_order(roots: Iterable[Expr]) -> list[Expr]:
    """Every node under `roots` once, each after its arguments."""
    seen: set[Expr] = set()
    order: list[Expr] = []
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            pending += [(arg, False) for arg in reversed(node.args)]
    return order


def rewrite(roots: Iterable[Expr], change: Callable[[Expr], Expr]) -> dict[Expr, Expr]:
    """Map each node to `change` of it, once its arguments have been rewritten."""
    done: dict[Expr, Expr] = {}
    for node in in_order(roots):
        done[node] = change(
            node.with_args(tuple([done[a] for a in node.args])) if node.args else node
        )
    return done
