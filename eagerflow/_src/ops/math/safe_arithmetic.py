"""Arithmetic in which a zero wins over infinity and NaN, and other variants of the basics."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from eagerflow._src.core.convert import convert, convert_all, convert_pair
from eagerflow._src.core.dtypes import INEXACT, REALS
from eagerflow._src.core.op import Op, Rule
from eagerflow._src.core.overrides import overridable, overrides, valuewise
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import expressions as ex
from eagerflow._src.ops.arrays.conversion import identity, optional_dtype
from eagerflow._src.ops.arrays.creation import zeros_like
from eagerflow._src.ops.arrays.gathering import IndexedSlices
from eagerflow._src.ops.arrays.shaping import ensure_shape
from eagerflow._src.ops.families import binary, elementwise
from eagerflow._src.ops.math.arithmetic import (
    DIVIDE,
    add_n,
    conj,
    multiply,
    nonzero_divisor,
    square,
    subtract,
    truncated_division,
    whole_division,
)
from eagerflow._src.ops.math.exponentials import log, log1p
from eagerflow._src.ops.math.logic import equal, keep_where, not_equal, select


def _zero_wins(
    name: str, formula: Callable[[Any, Any, Any], Any], guard: int, derivative: tuple[Rule, Rule]
) -> Op:
    """`formula(xp, x, y)`, but exactly 0 where the operand at position `guard` is 0."""
    return elementwise(
        name,
        dtypes=INEXACT,
        impl=lambda xp, x, y: xp.where(
            (x, y)[guard] == 0, xp.zeros((), x.dtype), formula(xp, x, y)
        ),
        lower=lambda x, y: ex.select((x, y)[guard].eq(0), 0, formula(ex, x, y)),
        derivative=derivative,
    )


def _unless_both_zero(x: Tensor, y: Tensor, zero: float = 0) -> Tensor:
    """`y`, but 1 where `x` is 0 and `y` is no more than `zero`, so that slopes there are finite."""
    is_singular = equal(y, zero) if y.dtype.is_complex else ~(y > zero)
    return select(equal(x, 0) & is_singular, zero + 1, y)


DIVIDE_NO_NAN = _zero_wins(
    "DivNoNan",
    lambda xp, x, y: x / y,
    1,
    (lambda g, y: divide_no_nan(g, y), lambda g, y, out: -g * divide_no_nan(out, y)),
)
MULTIPLY_NO_NAN = _zero_wins(
    "MulNoNan",
    lambda xp, x, y: x * y,
    1,
    (
        lambda g, y: multiply_no_nan(g, y),
        lambda g, x, y: multiply_no_nan(keep_where(not_equal(y, 0) | (abs(x) < math.inf), x), g),
    ),
)
XDIVY = _zero_wins(
    "Xdivy",
    lambda xp, x, y: x / y,
    0,
    (
        lambda g, x, y: g / select(equal(x, 0) & equal(y, 0), math.inf, y),
        lambda g, y, out: -g * xdivy(out, y),
    ),
)
XLOGY = _zero_wins(
    "Xlogy",
    lambda xp, x, y: x * xp.log(y),
    0,
    (lambda x, y: log(_unless_both_zero(x, y)), lambda x, y: xdivy(x, y)),
)
XLOG1PY = _zero_wins(
    "Xlog1py",
    lambda xp, x, y: x * xp.log1p(y),
    0,
    (lambda x, y: log1p(_unless_both_zero(x, y, -1)), lambda x, y: xdivy(x, 1 + y)),
)


def _truncate_divide(xp: Any, x: Array, y: Array) -> Array:
    if x.dtype.kind in "iu":
        return (x - xp.fmod(x, nonzero_divisor(x, y))) // y
    return xp.trunc(x / y)


TRUNCATE_DIVIDE = whole_division(
    "TruncateDiv", _truncate_divide, lambda x, y: truncated_division(x, y)[0], ex.trunc
)
TRUNCATE_MOD = elementwise(
    "TruncateMod",
    dtypes=REALS,
    impl=lambda xp, x, y: xp.fmod(x, nonzero_divisor(x, y)),
    lower=lambda x, y: (
        ex.c_function("fmod")(x, y) if x.dtype.kind == "f" else truncated_division(x, y)[1]
    ),
    derivative=(lambda g: g, lambda x, y: -truncatediv(x, y)),
)


@valuewise
def reciprocal_no_nan(x: TensorLike, name: str | None = None) -> Tensor:
    """`1 / x`, but 0 where `x` is 0."""
    return divide_no_nan(1, convert(x), name)


def realdiv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y` for each element, of floats or complex numbers."""
    return binary(DIVIDE, x, y, name)


def squared_difference(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`conj(x - y) * (x - y)` for each element."""
    difference, name = subtract(x, y), name or "SquaredDifference"
    if difference.dtype.is_complex:
        return multiply(conj(difference), difference, name)
    return square(difference, name)


@overridable
@valuewise
def scalar_mul(scalar: TensorLike, x: TensorLike, name: str | None = None) -> Any:
    """A scalar times a tensor, or times `IndexedSlices`, which stay sparse."""
    factor, tensor = convert_pair(scalar, x)
    return multiply(ensure_shape(factor, ()), tensor, name)


@overrides(IndexedSlices, scalar_mul)
def _scaled_slices(scalar: TensorLike, x: IndexedSlices, name: str | None) -> IndexedSlices:
    return x.with_values(scalar_mul(scalar, x.values, name))


def accumulate_n(
    inputs: Sequence[TensorLike],
    shape: Any = None,
    tensor_dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """`add_n`, checked to have the given shape and dtype."""
    return ensure_shape(convert(add_n(inputs), optional_dtype(tensor_dtype)), shape, name)


def polyval(coeffs: Sequence[TensorLike], x: TensorLike, name: str | None = None) -> Tensor:
    """The polynomial with these coefficients, highest power first, at each element."""
    if not isinstance(coeffs, list | tuple):
        raise ValueError(f"coeffs must be a list, got {type(coeffs).__name__}")
    if not coeffs:
        return zeros_like(x, name=name)
    point, *terms = convert_all([x, *coeffs])
    return identity(functools.reduce(lambda total, term: total * point + term, terms), name)


def divide_no_nan(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y`, but 0 where `y` is 0."""
    return binary(DIVIDE_NO_NAN, x, y, name)


def multiply_no_nan(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x * y`, but 0 where `y` is 0, even if `x` is infinite or NaN. Both slopes are then 0."""
    return binary(MULTIPLY_NO_NAN, x, y, name)


def xdivy(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y`, but 0 where `x` is 0."""
    return binary(XDIVY, x, y, name)


def xlogy(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x * log(y)`, but 0 where `x` is 0."""
    return binary(XLOGY, x, y, name)


def xlog1py(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x * log1p(y)`, but 0 where `x` is 0."""
    return binary(XLOG1PY, x, y, name)


def truncatediv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y` rounded toward zero, for each element."""
    return binary(TRUNCATE_DIVIDE, x, y, name)


def truncatemod(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The remainder of `truncatediv`, which has the sign of `x`."""
    return binary(TRUNCATE_MOD, x, y, name)
