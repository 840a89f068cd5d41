"""Comparisons, boolean operators and choosing between two tensors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection
from typing import Any

from eagerflow._src.core.convert import convert, convert_pair
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import ANY, BOOLS, REALS, DType, bool_
from eagerflow._src.core.op import Op, Spec, Typed, require_dtype
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.loops import expressions, fields
from eagerflow._src.loops.expressions import Expr
from eagerflow._src.ops.arrays.creation import zero_of
from eagerflow._src.ops.families import binary, broadcast_dims, elementwise, unary


def _predicate(
    name: str, test: Callable[[Any, Any], Any], dtypes: Collection[DType], lower: Any = None
) -> Op:
    return elementwise(
        name, dtypes=dtypes, impl=lambda xp, x, y: test(x, y), lower=lower or test, result=bool_
    )


EQUAL = _predicate("Equal", operator.eq, ANY, Expr.eq)
NOT_EQUAL = _predicate("NotEqual", operator.ne, ANY, Expr.ne)
LESS = _predicate("Less", operator.lt, REALS)
LESS_EQUAL = _predicate("LessEqual", operator.le, REALS)
GREATER = _predicate("Greater", operator.gt, REALS)
GREATER_EQUAL = _predicate("GreaterEqual", operator.ge, REALS)
LOGICAL_AND = _predicate("LogicalAnd", operator.and_, BOOLS)
LOGICAL_OR = _predicate("LogicalOr", operator.or_, BOOLS)
LOGICAL_XOR = _predicate("LogicalXor", operator.xor, BOOLS)
LOGICAL_NOT = elementwise("LogicalNot", dtypes=BOOLS, impl=lambda xp, x: ~x, lower=operator.invert)


def equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x == y` for each element."""
    return binary(EQUAL, x, y, name)


def not_equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x != y` for each element."""
    return binary(NOT_EQUAL, x, y, name)


def less(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x < y` for each element."""
    return binary(LESS, x, y, name)


def less_equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x <= y` for each element."""
    return binary(LESS_EQUAL, x, y, name)


def greater(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x > y` for each element."""
    return binary(GREATER, x, y, name)


def greater_equal(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x >= y` for each element."""
    return binary(GREATER_EQUAL, x, y, name)


def logical_and(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Whether both are true, for each element."""
    return binary(LOGICAL_AND, x, y, name)


def logical_or(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Whether either is true, for each element."""
    return binary(LOGICAL_OR, x, y, name)


def logical_xor(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Whether just one is true, for each element."""
    return binary(LOGICAL_XOR, x, y, name)


def logical_not(x: TensorLike, name: str | None = None) -> Tensor:
    """The opposite of each element."""
    return unary(LOGICAL_NOT, x, name)


def _infer_select(condition: Typed, x: Typed, y: Typed) -> Spec:
    require_dtype(BOOLS, condition)
    return Spec(broadcast_dims(condition, x, y), require_dtype(ANY, x, y))


# The reverse sweep knows this op: it carries the condition back as a mask.
SELECT = Op(
    "SelectV2",
    impl=lambda xp, condition, x, y: xp.where(condition, x, y),
    infer=_infer_select,
    gradient=(
        None,
        lambda g, condition: keep_where(condition, g),
        lambda g, condition: select(condition, zero_of(g.dtype), g),
    ),
    lower=lambda out, *inputs: fields.pointwise(expressions.select, *inputs, dtype=out.dtype.numpy),
    elementwise=True,
)


def select(condition: TensorLike, x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x` where the condition holds and `y` elsewhere: `where` with three arguments."""
    return apply(SELECT, convert(condition), *convert_pair(x, y), name=name)


def keep_where(condition: Tensor, x: Tensor) -> Tensor:
    """`x` where the condition holds and exactly 0 elsewhere."""
    return apply(SELECT, condition, x, zero_of(x.dtype))
