"""The activation functions of neural networks."""

from __future__ import annotations

import math
from typing import Any

from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import graph_for
from eagerflow._src.core.dtypes import FLOATS, REALS
from eagerflow._src.core.op import Kind, Rule
from eagerflow._src.core.overrides import valuewise
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import expressions as ex
from eagerflow._src.ops.arrays.conversion import cast, in_float32_at_least
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.families import elementwise, unary
from eagerflow._src.ops.math.arithmetic import divide, multiply, square
from eagerflow._src.ops.math.exponentials import erf, exp, from_scipy, sigmoid, tanh, widened
from eagerflow._src.ops.math.logic import keep_where, select

RELU = elementwise(
    "Relu",
    dtypes=REALS,
    impl=lambda xp, x: xp.maximum(x, x.dtype.type(0)),
    lower=lambda x: ex.select(x < 0, 0, x),
    derivative=lambda g, out: keep_where(out > 0, g),
)
RELU6 = elementwise(
    "Relu6",
    dtypes=REALS,
    impl=lambda xp, x: xp.clip(x, x.dtype.type(0), x.dtype.type(6)).astype(x.dtype, copy=False),
    lower=lambda x: ex.select(x < 0, 0, ex.select(x > 6, 6, x)),
    derivative=lambda g, out: keep_where((out > 0) & (out < 6), g),
)
LEAKY_RELU = elementwise(
    "LeakyRelu",
    dtypes=FLOATS,
    impl=lambda xp, x, *, alpha: xp.where(x > 0, x, x * x.dtype.type(alpha)),
    lower=lambda x, alpha: ex.select(x > 0, x, x * alpha),
    derivative=lambda g, x, alpha: select(x > 0, g, g * alpha),
    attributes={"alpha": Kind.NUMBER},
)
ELU = elementwise(
    "Elu",
    dtypes=FLOATS,
    impl=lambda xp, x: xp.where(x > 0, x, xp.expm1(x)),
    lower=lambda x: ex.select(x > 0, x, ex.expm1(x)),
    derivative=lambda g, out: select(out > 0, g, g * (out + 1)),
)
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _spread(x: Any, approximate: bool, erf: Rule, tanh: Rule) -> Any:
    """`erf(x / sqrt(2))` or its approximation, for arrays, expressions or tensors."""
    if approximate:
        return tanh(x * (x * x * _GELU_CUBIC + 1) * _GELU_SCALE)
    return erf(x * math.sqrt(0.5))


def _gelu(xp: Any, x: Array, *, approximate: bool) -> Array:
    wide = widened(x)
    # Not `1 + spread`, which cancels in the left tail.
    if approximate:
        share = 1 / (1 + xp.exp(_spread(wide, True, erf, lambda inner: inner * -2)))
    else:
        share = from_scipy("ndtr", wide)
    return (wide * share).astype(x.dtype, copy=False)


def _gelu_derivative(x: Tensor, approximate: bool) -> Tensor:
    dtype, x = x.dtype, in_float32_at_least(x)  # The square of a float16 overflows from 256.
    spread: Tensor = _spread(x, approximate, erf, tanh)
    if approximate:
        slope = (1 - square(spread)) * (square(x) * (3 * _GELU_CUBIC) + 1)
    else:
        slope = exp(square(x) * -0.5)
    return cast((spread + 1 + x * slope * _GELU_SCALE) * 0.5, dtype)


# For eager mode, which then makes one pass. A graph fuses the parts, and its gradient reuses them.
GELU = elementwise(
    "Gelu",
    dtypes=FLOATS,
    impl=_gelu,
    lower=lambda x, approximate: x * 0.5 * (_spread(x, approximate, ex.erf, ex.tanh) + 1),
    derivative=_gelu_derivative,
    attributes={"approximate": Kind.FLAG},
)


def relu(features: TensorLike, name: str | None = None) -> Tensor:
    """`maximum(x, 0)` for each element."""
    return unary(RELU, features, name)


def relu6(features: TensorLike, name: str | None = None) -> Tensor:
    """Each element, clipped to between 0 and 6."""
    return unary(RELU6, features, name)


def crelu(features: TensorLike, axis: int = -1, name: str | None = None) -> Tensor:
    """`relu(x)` and `relu(-x)`, joined along an axis."""
    x = convert(features)
    return relu(concat([x, -x], axis), name)


@valuewise
def leaky_relu(features: TensorLike, alpha: TensorLike = 0.2, name: str | None = None) -> Tensor:
    """`x` where it is positive and `alpha * x` elsewhere."""
    x = convert(features)
    x = x / 1 if x.dtype.is_integer else x
    if isinstance(alpha, int | float):
        return unary(LEAKY_RELU, x, name, alpha=float(alpha))
    return select(x > 0, x, x * alpha, name)


def elu(features: TensorLike, name: str | None = None) -> Tensor:
    """`x` where it is positive and `exp(x) - 1` elsewhere."""
    return unary(ELU, features, name)


@valuewise
def selu(features: TensorLike, name: str | None = None) -> Tensor:
    """The scaled `elu` of self-normalising networks."""
    y = elu(features)
    return multiply(select(y >= 0, y, y * _SELU_ALPHA), _SELU_SCALE, name)


@valuewise
def softsign(features: TensorLike, name: str | None = None) -> Tensor:
    """`x / (1 + abs(x))` for each element."""
    x = convert(features)
    return divide(x, 1 + abs(x), name)


@valuewise
def silu(features: TensorLike, beta: TensorLike = 1.0, name: str | None = None) -> Tensor:
    """`x * sigmoid(beta * x)` for each element."""
    x = convert(features)
    return multiply(x, sigmoid(x if isinstance(beta, float) and beta == 1 else x * beta), name)


@valuewise
def gelu(features: TensorLike, approximate: bool = False, name: str | None = None) -> Tensor:
    """`x` times the normal distribution function of `x`, or its approximation by `tanh`."""
    x = convert(features)
    if graph_for([x]) is None:
        return unary(GELU, x, name, approximate=bool(approximate))
    wide = in_float32_at_least(x)
    return cast(multiply(wide * 0.5, _spread(wide, approximate, erf, tanh) + 1, name), x.dtype)
