"""Circular and hyperbolic functions, and their inverses."""

from __future__ import annotations

import re

from eagerflow._src.core.dtypes import FLOATS, INEXACT
from eagerflow._src.core.op import Op, Rule
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.loops import expressions as ex
from eagerflow._src.ops.arrays.conversion import stop_gradient
from eagerflow._src.ops.arrays.masking import where
from eagerflow._src.ops.families import binary, elementwise, unary
from eagerflow._src.ops.math.arithmetic import maximum, rsqrt, square
from eagerflow._src.ops.math.logic import equal


def _function(name: str, derivative: Rule, lower: Rule | None = None) -> Op:
    """An op that C knows by the same name, and NumPy too but for writing "arc" in full."""
    in_c = name.lower()
    in_numpy = re.sub("^a", "arc", in_c)
    return elementwise(
        name,
        dtypes=INEXACT,
        impl=lambda xp, x: getattr(xp, in_numpy)(x),
        lower=lower or ex.c_function(in_c),
        derivative=derivative,
    )


def _one_minus_square(x: Tensor) -> Tensor:
    return (1 - x) * (1 + x)  # Accurate near 1 too.


def _over_squared_radius(part: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """`part / (x² + y²)`, without squares that overflow or underflow. It is 0 at the origin."""
    x = where(equal(x, 0) & equal(y, 0), 1, x)
    scale = stop_gradient(maximum(abs(x), abs(y)))
    return part / scale / (square(x / scale) + square(y / scale)) / scale


SIN = _function("Sin", lambda x: cos(x), ex.sin)
COS = _function("Cos", lambda x: -sin(x), ex.cos)
TAN = _function("Tan", lambda out: 1 + square(out), lambda x: ex.sin(x) / ex.cos(x))
ASIN = _function("Asin", lambda x: rsqrt(_one_minus_square(x)))
ACOS = _function("Acos", lambda x: -rsqrt(_one_minus_square(x)))
ATAN = _function("Atan", lambda g, x: g / (1 + square(x)))
SINH = _function("Sinh", lambda x: cosh(x))
COSH = _function("Cosh", lambda x: sinh(x))
ASINH = _function("Asinh", lambda g, out: g / cosh(out))
ACOSH = _function("Acosh", lambda g, out: g / sinh(out))
ATANH = _function("Atanh", lambda g, x: g / _one_minus_square(x))
ATAN2 = elementwise(
    "Atan2",
    dtypes=FLOATS,
    impl=lambda xp, y, x: xp.arctan2(y, x),
    lower=ex.c_function("atan2"),
    derivative=(
        lambda y, x: _over_squared_radius(x, y, x),
        lambda y, x: _over_squared_radius(-y, y, x),
    ),
)


def sin(x: TensorLike, name: str | None = None) -> Tensor:
    """The sine of each element."""
    return unary(SIN, x, name)


def cos(x: TensorLike, name: str | None = None) -> Tensor:
    """The cosine of each element."""
    return unary(COS, x, name)


def tan(x: TensorLike, name: str | None = None) -> Tensor:
    """The tangent of each element."""
    return unary(TAN, x, name)


def asin(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse sine of each element."""
    return unary(ASIN, x, name)


def acos(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse cosine of each element."""
    return unary(ACOS, x, name)


def atan(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse tangent of each element."""
    return unary(ATAN, x, name)


def sinh(x: TensorLike, name: str | None = None) -> Tensor:
    """The hyperbolic sine of each element."""
    return unary(SINH, x, name)


def cosh(x: TensorLike, name: str | None = None) -> Tensor:
    """The hyperbolic cosine of each element."""
    return unary(COSH, x, name)


def asinh(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse hyperbolic sine of each element."""
    return unary(ASINH, x, name)


def acosh(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse hyperbolic cosine of each element."""
    return unary(ACOSH, x, name)


def atanh(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse hyperbolic tangent of each element."""
    return unary(ATANH, x, name)


def atan2(y: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The angle of each point (x, y), from -pi to pi."""
    return binary(ATAN2, y, x, name)
