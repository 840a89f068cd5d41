"""Exponentials, logarithms, powers and the functions built directly on them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import FLOATS, INEXACT, NUMBERS
from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.op import Kind, Op, Spec
from eagerflow._src.core.overrides import valuewise
from eagerflow._src.core.tensor import Array, Origin, Tensor, TensorLike, with_origin
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops.expressions import Expr
from eagerflow._src.loops.fields import CannotLowerError
from eagerflow._src.ops.families import binary, elementwise, unary
from eagerflow._src.ops.math.arithmetic import square
from eagerflow._src.ops.math.logic import keep_where, not_equal, select

_FEW_COMPLEX, _LARGEST_TAME_EXPONENT = 256, 80
_MOST_FACTORS = 8


def _exp(xp: Any, x: Array) -> Array:
    is_many = x.dtype == np.complex64 and x.size > _FEW_COMPLEX and xp is np
    if not (is_many and abs(x.real).max() < _LARGEST_TAME_EXPONENT):
        return xp.exp(x)
    # NumPy vectorises only the real functions, which makes this ten times as fast.
    size, angle, result = xp.exp(x.real.copy()), x.imag.copy(), xp.empty_like(x)
    result.real, result.imag = size * xp.cos(angle), size * xp.sin(angle)
    return result


EXP = elementwise("Exp", dtypes=INEXACT, impl=_exp, lower=ex.exp, derivative=lambda out: out)
EXPM1 = elementwise(
    "Expm1",
    dtypes=INEXACT,
    impl=lambda xp, x: xp.expm1(x),
    lower=ex.expm1,
    derivative=lambda x: exp(x),
)
LOG = elementwise(
    "Log", dtypes=INEXACT, impl=lambda xp, x: xp.log(x), lower=ex.log, derivative=lambda g, x: g / x
)
LOG1P = elementwise(
    "Log1p",
    dtypes=INEXACT,
    impl=lambda xp, x: xp.log1p(x),
    lower=ex.log1p,
    derivative=lambda g, x: g / (1 + x),
)
TANH = elementwise(
    "Tanh",
    dtypes=INEXACT,
    impl=lambda xp, x: xp.tanh(x),
    lower=ex.tanh,
    derivative=lambda out: 1 - square(out),  # Asks for the output only, so a tape can free x.
)
SIGMOID = elementwise(
    "Sigmoid",
    dtypes=INEXACT,
    impl=lambda xp, x: xp.reciprocal(1 + xp.exp(-widened(x))).astype(x.dtype, copy=False),
    lower=lambda x: 1 / (1 + ex.exp(-x)),
    derivative=lambda out: out * (1 - out),
)


def widened(x: Array) -> Array:
    """Half types as float32, so that a formula of several steps rounds once."""
    return x.astype(np.float32) if x.dtype.itemsize == 2 else x


def softplus_array(xp: Any, x: Array) -> Array:
    wide = widened(x)
    return (xp.maximum(wide, 0) + xp.log1p(xp.exp(-xp.abs(wide)))).astype(x.dtype, copy=False)


def softplus_formula(x: Expr) -> Expr:
    return ex.maximum(x, 0) + ex.log1p(ex.exp(-abs(x)))


SOFTPLUS = elementwise(
    "Softplus",
    dtypes=FLOATS,
    impl=softplus_array,
    lower=softplus_formula,
    derivative=lambda x: sigmoid(x),
)


def from_scipy(function: str, *arrays: Array) -> Array:
    """A function of `scipy.special`, with the result in the arrays' dtype."""
    from scipy import special

    return np.asarray(getattr(special, function)(*map(widened, arrays)), arrays[0].dtype)


ERF = elementwise(
    "Erf",
    dtypes=FLOATS,
    impl=lambda xp, x: from_scipy("erf", x),
    lower=ex.erf,
    derivative=lambda x: 2 / math.sqrt(math.pi) * exp(-square(x)),
)


def exp(x: TensorLike, name: str | None = None) -> Tensor:
    """e to the power of each element."""
    return unary(EXP, x, name)


def expm1(x: TensorLike, name: str | None = None) -> Tensor:
    """`exp(x) - 1`, accurate near 0."""
    return unary(EXPM1, x, name)


def log1p(x: TensorLike, name: str | None = None) -> Tensor:
    """`log(1 + x)`, accurate near 0."""
    return unary(LOG1P, x, name)


def tanh(x: TensorLike, name: str | None = None) -> Tensor:
    """The hyperbolic tangent of each element."""
    return unary(TANH, x, name)


@valuewise
def sigmoid(x: TensorLike, name: str | None = None) -> Tensor:
    """`1 / (1 + exp(-x))` for each element."""
    logits = x if isinstance(x, Tensor) else convert(x)
    result = unary(SIGMOID, logits, name)
    return (
        result if logits.dtype.is_complex else with_origin(result, Origin("sigmoid", -1, (logits,)))
    )


def softplus(features: TensorLike, name: str | None = None) -> Tensor:
    """`log(1 + exp(x))`, which does not overflow."""
    return unary(SOFTPLUS, features, name)


@valuewise
def log_sigmoid(x: TensorLike, name: str | None = None) -> Tensor:
    """`log(sigmoid(x))`, which does not underflow."""
    return log(sigmoid(x), name)


def erf(x: TensorLike, name: str | None = None) -> Tensor:
    """The Gauss error function of each element."""
    return unary(ERF, x, name)


def _log_of_sigmoid(sign: int, impl: Any) -> Op:
    """`log(sigmoid(sign * logits))`, where the logits are the last input."""
    return Op(
        "Log",
        impl=impl,
        infer=lambda p, *sources, axis: Spec(p.dims, p.dtype),
        gradient=lambda g, logits: sign * g * sigmoid(-sign * logits),
        lower=lambda out, *inputs, axis: fields.pointwise(
            lambda z: -softplus_formula(-sign * z), inputs[-1], dtype=out.dtype.numpy
        ),
        plain=LOG,
        variant="sigmoid" if sign == 1 else "1-sigmoid",
        checks_itself=True,
        attributes={"axis": Kind.INTS},
    )


# The logarithm of each kind of probability, by `Origin.kind`. `ops.softmax` adds its own.
LOG_OF = {
    "sigmoid": _log_of_sigmoid(1, lambda xp, p, logits, *, axis: -softplus_array(xp, -logits)),
    "1-sigmoid": _log_of_sigmoid(-1, lambda xp, q, p, logits, *, axis: -softplus_array(xp, logits)),
}


def log(x: TensorLike, name: str | None = None) -> Tensor:
    """The natural logarithm of each element.

    That of a softmax, a sigmoid or 1 - sigmoid is computed from the logits, as is its gradient, so
    neither is lost when the probability underflows.
    """
    origin = getattr(x, "origin", None)
    if origin is None:
        return unary(LOG, x, name)
    return apply(LOG_OF[origin.kind], x, *origin.sources, axis=origin.axis, name=name)


def _power(xp: Any, x: Array, y: Array) -> Array:
    if y.dtype.kind == "i" and x.size and (y < 0).any():
        raise InvalidArgumentError("integers cannot be raised to negative powers.")
    if not y.ndim and y in (2, 3):  # Far quicker than the general routine.
        return x * x if y == 2 else x * x * x
    if not y.ndim and y == 0.5 and y.dtype.kind == "f":  # NumPy would give a plain `sqrt`.
        return xp.where(x == -math.inf, -x, abs(xp.sqrt(x)))
    return xp.power(x, y)


def _multiplied_out(x: Expr, count: int) -> Expr:
    if count < 2:
        return x if count else ex.const(1, x.dtype)
    half = _multiplied_out(x, count // 2)
    return half * half * x if count % 2 else half * half


def _lower_power(x: Expr, y: Expr) -> Expr:
    """The C library's routine is not vectorised, so the usual constant exponents avoid it."""
    exponent = float(y.detail) if y.kind == "const" else math.nan
    if exponent in range(_MOST_FACTORS + 1):
        return _multiplied_out(x, int(exponent))
    if x.dtype.kind != "f":
        raise CannotLowerError("integer powers have no native form")
    if -exponent in range(_MOST_FACTORS + 1):
        return _multiplied_out(1 / x, int(-exponent))
    if abs(exponent) in (0.5, 1.5):
        root = ex.select(x.eq(-math.inf), math.inf, abs(ex.sqrt(x)))  # As `pow` at -0 and -inf.
        return _multiplied_out(root if exponent > 0 else 1 / root, int(abs(2 * exponent)))
    return ex.c_function("pow")(x, y)


def _power_by_base(x: Tensor, y: Tensor) -> Tensor:
    # x ** 0 is constant, even at x = 0.
    return y * pow(x, select(not_equal(y, 0), y - 1, 1))


def _power_by_exponent(x: Tensor, out: Tensor) -> Tensor:
    has_logarithm = not_equal(x, 0) if x.dtype in dtypes.COMPLEXES else x > 0
    return keep_where(has_logarithm, out * log(select(has_logarithm, x, 1)))


POW = elementwise(
    "Pow",
    dtypes=NUMBERS,
    impl=_power,
    lower=_lower_power,
    derivative=(_power_by_base, _power_by_exponent),
)


def pow(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x` to the power `y`, for each element."""
    return binary(POW, x, y, name)
