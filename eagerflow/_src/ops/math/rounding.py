"""Rounding floats, and telling their kinds apart."""

from __future__ import annotations

import math

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dtypes import FLOATS, HALVES
from eagerflow._src.core.op import Op, Rule
from eagerflow._src.core.overrides import valuewise
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.loops import expressions as ex
from eagerflow._src.ops.arrays.conversion import identity
from eagerflow._src.ops.arrays.creation import zeros_like
from eagerflow._src.ops.families import binary, elementwise, unary


def _test(name: str, in_numpy: str, lower: Rule) -> Op:
    return elementwise(
        name,
        dtypes=FLOATS,
        impl=lambda xp, x: getattr(xp, in_numpy)(x),
        lower=lower,
        result=dtypes.bool_,
    )


CEIL = elementwise("Ceil", dtypes=FLOATS, impl=lambda xp, x: xp.ceil(x), lower=ex.ceil)
RINT = elementwise("Rint", dtypes=FLOATS, impl=lambda xp, x: xp.rint(x), lower=ex.rint)
NEXT_AFTER = elementwise(
    "NextAfter",
    dtypes=FLOATS - HALVES,
    impl=lambda xp, x, y: xp.nextafter(x, y),
    lower=ex.c_function("nextafter"),
    derivative=(lambda g: g, lambda g: zeros_like(g)),
)
IS_NAN = _test("IsNan", "isnan", lambda x: x.ne(x))
IS_INF = _test("IsInf", "isinf", lambda x: abs(x).eq(math.inf))
IS_FINITE = _test("IsFinite", "isfinite", lambda x: abs(x) < math.inf)


@valuewise
def round(x: TensorLike, name: str | None = None) -> Tensor:
    """The nearest whole number to each element; of two, the even one. Integers stay as they are."""
    tensor = convert(x)
    return identity(tensor, name) if tensor.dtype.is_integer else rint(tensor, name or "Round")


def rint(x: TensorLike, name: str | None = None) -> Tensor:
    """The nearest whole number to each float; of two, the even one."""
    return unary(RINT, x, name)


def ceil(x: TensorLike, name: str | None = None) -> Tensor:
    """The smallest whole number not below each element."""
    return unary(CEIL, x, name)


def nextafter(x1: TensorLike, x2: TensorLike, name: str | None = None) -> Tensor:
    """The float next to `x1` in the direction of `x2`."""
    return binary(NEXT_AFTER, x1, x2, name)


def is_nan(x: TensorLike, name: str | None = None) -> Tensor:
    """Whether each element is NaN."""
    return unary(IS_NAN, x, name)


def is_inf(x: TensorLike, name: str | None = None) -> Tensor:
    """Whether each element is infinite."""
    return unary(IS_INF, x, name)


def is_finite(x: TensorLike, name: str | None = None) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    return unary(IS_FINITE, x, name)
