"""Operations on the bits of integers."""

from __future__ import annotations

import functools
import operator
from typing import Any

from eagerflow._src.core.dtypes import INTEGERS
from eagerflow._src.core.op import Op, Rule
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.loops import expressions as ex
from eagerflow._src.ops.families import binary, elementwise, unary


def _on_bits(name: str, function: Rule) -> Op:
    return elementwise(name, dtypes=INTEGERS, impl=lambda xp, x, y: function(x, y), lower=function)


def _shift(name: str, function: Rule) -> Op:
    def formula(xp: Any, x: Any, y: Any) -> Any:
        return function(x, xp.minimum(xp.maximum(y, 0), x.dtype.itemsize * 8 - 1))

    return elementwise(name, dtypes=INTEGERS, impl=formula, lower=functools.partial(formula, ex))


BITWISE_AND = _on_bits("BitwiseAnd", operator.and_)
BITWISE_OR = _on_bits("BitwiseOr", operator.or_)
BITWISE_XOR = _on_bits("BitwiseXor", operator.xor)
INVERT = elementwise("Invert", dtypes=INTEGERS, impl=lambda xp, x: ~x, lower=operator.invert)
LEFT_SHIFT = _shift("LeftShift", operator.lshift)
RIGHT_SHIFT = _shift("RightShift", operator.rshift)


def bitwise_and(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The bits that are set in both."""
    return binary(BITWISE_AND, x, y, name)


def bitwise_or(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The bits that are set in either."""
    return binary(BITWISE_OR, x, y, name)


def bitwise_xor(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The bits that are set in just one."""
    return binary(BITWISE_XOR, x, y, name)


def left_shift(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x << y`, with `y` brought within 0 and the width less one."""
    return binary(LEFT_SHIFT, x, y, name)


def right_shift(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x >> y`, which keeps the sign, with `y` brought within 0 and the width less one."""
    return binary(RIGHT_SHIFT, x, y, name)


def invert(x: TensorLike, name: str | None = None) -> Tensor:
    """Each bit flipped."""
    return unary(INVERT, x, name)
