"""Arithmetic on each element."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert, convert_all, convert_pair
from eagerflow._src.core.dtypes import FLOATS, INEXACT, NUMBERS, REALS
from eagerflow._src.core.errors import InvalidArgumentError, ShapeError, locate
from eagerflow._src.core.nest import Composite
from eagerflow._src.core.op import Op, Rule, Spec
from eagerflow._src.core.overrides import is_overridden, overridden_result, valuewise
from eagerflow._src.core.partial_values import static_value
from eagerflow._src.core.tensor import Array, Origin, Tensor, TensorLike, with_origin
from eagerflow._src.core.variable import Variable, unwrapped
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops.expressions import Expr
from eagerflow._src.loops.fields import Field
from eagerflow._src.ops.arrays.broadcasting import running_sum_dtype
from eagerflow._src.ops.arrays.conversion import cast, identity, in_float32_at_least
from eagerflow._src.ops.arrays.creation import zeros_like
from eagerflow._src.ops.families import binary, elementwise, refuse_dtypes, unary
from eagerflow._src.ops.math.logic import keep_where, not_equal, select

ADD = elementwise(
    "AddV2",
    dtypes=NUMBERS | {dtypes.string},
    impl=lambda xp, x, y: x + y,
    lower=operator.add,
    derivative=(lambda g: g, lambda g: g),
    node_name="Add",
)
SUBTRACT = elementwise(
    "Sub",
    dtypes=NUMBERS,
    impl=lambda xp, x, y: x - y,
    lower=operator.sub,
    derivative=(lambda g: g, lambda g: -g),
)
MULTIPLY = elementwise(
    "Mul",
    dtypes=NUMBERS,
    impl=lambda xp, x, y: x * y,
    lower=operator.mul,
    derivative=(lambda y: y, lambda x: x),
)
DIVIDE = elementwise(
    "RealDiv",
    dtypes=INEXACT,
    impl=lambda xp, x, y: x / y,
    lower=operator.truediv,
    derivative=(lambda g, y: g / y, lambda g, y, out: -(g * (out / y))),
    node_name="truediv",
)
NEGATIVE = elementwise(
    "Neg", dtypes=NUMBERS, impl=lambda xp, x: -x, lower=operator.neg, derivative=lambda g: -g
)
SQUARE = elementwise(
    "Square",
    dtypes=NUMBERS,
    impl=lambda xp, x: x * x,
    lower=lambda x: x * x,
    derivative=lambda x: 2 * x,
)
RECIPROCAL = elementwise(
    "Reciprocal",
    dtypes=INEXACT,
    impl=lambda xp, x: xp.reciprocal(x),
    lower=lambda x: 1 / x,
    derivative=lambda out: -square(out),
)
SQRT = elementwise(
    "Sqrt",
    dtypes=INEXACT,
    impl=lambda xp, x: xp.sqrt(x),
    lower=ex.sqrt,
    derivative=lambda g, out: 0.5 * g / out,
)
RSQRT = elementwise(
    "Rsqrt",
    dtypes=INEXACT,
    impl=lambda xp, x: xp.reciprocal(xp.sqrt(x)),
    lower=lambda x: 1 / ex.sqrt(x),
    derivative=lambda out: -0.5 * out * square(out),
)


def add(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x + y` for each element."""
    return binary(ADD, x, y, name)


def subtract(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x - y` for each element."""
    difference = binary(SUBTRACT, x, y, name)
    origin = getattr(y, "origin", None)
    if origin is not None and origin.kind == "sigmoid" and _is_one(x):
        return with_origin(difference, Origin("1-sigmoid", -1, (y, *origin.sources)))
    return difference


def _is_one(x: TensorLike) -> bool:
    value = None if isinstance(unwrapped(x), Variable) else static_value(convert(x))
    return value is not None and not value.ndim and bool(value == 1)


def multiply(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x * y` for each element."""
    return binary(MULTIPLY, x, y, name)


def divide(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y` for each element. Integers of up to 16 bits give float32, and wider ones float64."""
    if (isinstance(x, Composite) or isinstance(y, Composite)) and (
        found := overridden_result(divide, x, y, name)
    ) is not NotImplemented:
        return found  # type: ignore[no-any-return]
    x, y = convert_pair(x, y)
    if x.dtype.is_integer and x.dtype is y.dtype:
        dtype = quotient_dtype(x.dtype)
        x, y = cast(x, dtype), cast(y, dtype)
    return binary(DIVIDE, x, y, name)


def quotient_dtype(dtype: dtypes.DType) -> dtypes.DType:
    """The dtype that `divide` gives."""
    return dtype if not dtype.is_integer else dtypes.float32 if dtype.size <= 2 else dtypes.float64


def summable(x: Tensor) -> Tensor:
    """`x` in a dtype that can hold the sum behind an average."""
    return cast(x, dtypes.float64) if x.dtype.is_integer else in_float32_at_least(x)


def negative(x: TensorLike, name: str | None = None) -> Tensor:
    """`-x` for each element."""
    return unary(NEGATIVE, x, name)


def square(x: TensorLike, name: str | None = None) -> Tensor:
    """`x * x` for each element."""
    return unary(SQUARE, x, name)


def reciprocal(x: TensorLike, name: str | None = None) -> Tensor:
    """`1 / x` for each element."""
    return unary(RECIPROCAL, x, name)


def sqrt(x: TensorLike, name: str | None = None) -> Tensor:
    """The square root of each element."""
    return unary(SQRT, x, name)


def rsqrt(x: TensorLike, name: str | None = None) -> Tensor:
    """`1 / sqrt(x)` for each element."""
    return unary(RSQRT, x, name)


def add_n(inputs: Sequence[TensorLike], name: str | None = None) -> Tensor:
    """The sum of tensors that have one shape."""
    if not isinstance(inputs, list | tuple) or not inputs:
        raise ValueError("add_n needs a list of at least one tensor")
    if any(isinstance(term, Composite) and is_overridden(binary, term) for term in inputs):
        return functools.reduce(add, inputs)  # type: ignore[no-any-return]
    terms = convert_all(inputs)
    try:
        functools.reduce(shapes.merge, [term.dims for term in terms])
    except ShapeError as error:
        raise locate(error, "add_n") from None
    dtype = terms[0].dtype
    if any(term.dtype is not dtype for term in terms):
        refuse_dtypes(ADD, *terms)
    wide = running_sum_dtype(dtype, len(terms))
    total = functools.reduce(add, (cast(term, wide) for term in terms))
    return identity(cast(total, dtype), name or "AddN")


def _lower_sign(x: Expr) -> Expr:
    return ex.select(x > 0, 1, x if x.dtype.kind == "u" else ex.select(x < 0, -1, x))


def _sign_slope(g: Tensor, x: Tensor) -> Tensor:
    if not g.dtype.is_complex:
        return zeros_like(g)
    is_nonzero = not_equal(x, 0)  # A complex sign turns with its argument.
    radius = select(is_nonzero, cast(abs(x), g.dtype), 1)
    return keep_where(is_nonzero, (g - conj(square(sign(x)) * g)) / (2 * radius))


SIGN = elementwise(
    "Sign",
    dtypes=NUMBERS,
    impl=lambda xp, x: xp.sign(x),
    lower=_lower_sign,
    derivative=_sign_slope,
)
ABS = elementwise(
    "Abs",
    dtypes=NUMBERS,
    impl=lambda xp, x: xp.abs(x),
    lower=operator.abs,
    derivative=lambda g, x: cast(g, x.dtype) * sign(x),
    result=lambda dtype: dtype.real_dtype,
)
CONJ = elementwise(
    "Conj", dtypes=dtypes.COMPLEXES, impl=lambda xp, x: xp.conj(x), derivative=lambda g: conj(g)
)
# At a tie the gradient goes to the first input.
MAXIMUM = elementwise(
    "Maximum",
    dtypes=REALS,
    impl=lambda xp, x, y: xp.maximum(x, y),
    lower=ex.maximum,
    derivative=(lambda g, x, y: keep_where(x >= y, g), lambda g, x, y: keep_where(~(x >= y), g)),
)
MINIMUM = elementwise(
    "Minimum",
    dtypes=REALS,
    impl=lambda xp, x, y: xp.minimum(x, y),
    lower=ex.minimum,
    derivative=(lambda g, x, y: keep_where(x <= y, g), lambda g, x, y: keep_where(~(x <= y), g)),
)
FLOOR = elementwise("Floor", dtypes=FLOATS, impl=lambda xp, x: xp.floor(x), lower=ex.floor)


def sign(x: TensorLike, name: str | None = None) -> Tensor:
    """-1, 0 or 1 for each element; `x / abs(x)` for complex numbers."""
    return unary(SIGN, x, name)


def abs(x: TensorLike, name: str | None = None) -> Tensor:
    """The absolute value of each element."""
    return unary(ABS, x, name)


@valuewise
def conj(x: TensorLike, name: str | None = None) -> Tensor:
    """The complex conjugate of each element. Real tensors come back as they are."""
    tensor = convert(x)
    return unary(CONJ, tensor, name) if tensor.dtype.is_complex else tensor


def maximum(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The larger of each pair of elements."""
    return binary(MAXIMUM, x, y, name)


def minimum(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The smaller of each pair of elements."""
    return binary(MINIMUM, x, y, name)


def floor(x: TensorLike, name: str | None = None) -> Tensor:
    """The largest whole number not above each element."""
    return unary(FLOOR, x, name)


def nonzero_divisor(x: Array, y: Array) -> Array:
    """`y`, unless dividing `x` by it would be an integer division by zero."""
    if y.dtype.kind in "iu" and x.size and not y.all():
        raise InvalidArgumentError("integer division by zero.")
    return y


def truncated_division(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """The quotient and remainder of integers as in C, without the cases in which a CPU traps."""
    y = ex.checked(y, y.ne(0))
    if x.dtype.kind == "u":
        return x / y, x % y
    safe = ex.select(y.eq(-1), 1, y)
    return ex.select(y.eq(-1), -x, x / safe), x % safe


def _overshoots(remainder: Expr, y: Expr) -> Expr:
    """Whether the truncated quotient that left this remainder is above the true one."""
    return remainder.ne(0) & (remainder < 0).ne(y < 0)


def _floored_quotient(x: Expr, y: Expr) -> Expr:
    quotient, remainder = truncated_division(x, y)
    return quotient - _overshoots(remainder, y).astype(x.dtype)


def _floored_remainder(x: Expr, y: Expr) -> Expr:
    is_float = x.dtype.kind == "f"
    rest = ex.c_function("fmod")(x, y) if is_float else truncated_division(x, y)[1]
    rest = ex.select(_overshoots(rest, y), rest + y, rest)
    return ex.copysign(rest, y) if is_float else rest


def whole_division(
    name: str, impl: Rule, of_integers: Rule, rounding: Rule, node_name: str = ""
) -> Op:
    """A division that gives whole numbers: of floats, `rounding` of what `x / y` gives."""

    def lower(out: Spec, x: Field, y: Field) -> Field:
        dtype = out.dtype.numpy
        if out.dtype.is_integer:
            return fields.pointwise(of_integers, x, y, dtype=dtype)
        # A field of its own, so that a half type's quotient is rounded to that type first.
        quotient = fields.pointwise(operator.truediv, x, y, dtype=dtype)
        return fields.pointwise(rounding, quotient, dtype=dtype)

    return elementwise(name, dtypes=REALS, impl=impl, lower_fields=lower, node_name=node_name)


def _floor_divide(xp: Any, x: Array, y: Array) -> Array:
    return x // nonzero_divisor(x, y) if np.issubdtype(x.dtype, np.integer) else xp.floor(x / y)


FLOOR_DIVIDE = whole_division("FloorDiv", _floor_divide, _floored_quotient, ex.floor, "floordiv")
FLOOR_MOD = elementwise(
    "FloorMod",
    dtypes=REALS,
    impl=lambda xp, x, y: x % nonzero_divisor(x, y),
    lower=_floored_remainder,
    derivative=(lambda g: g, lambda x, y: -floordiv(x, y)),
)


def floordiv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y` rounded down, for each element."""
    return binary(FLOOR_DIVIDE, x, y, name)


def floormod(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The remainder of `floordiv`, which has the sign of `y`."""
    return binary(FLOOR_MOD, x, y, name)
