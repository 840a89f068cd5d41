"""`Dimension`: how shapes hold their sizes when TensorFlow 2 behaviour is off."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from eagerflow._src.core.tensor import Operand
from eagerflow._src.core.tensor_shape import TensorShape


def dimension_value(dimension: Any) -> Any:
    """A size as an integer or None, whether or not it is a `Dimension`."""
    return dimension.value if isinstance(dimension, Dimension) else dimension


def _operator(apply: Callable[[Any, Any], Any], is_reflected: bool = False) -> Any:
    """Unknown if either size is. Integer results are sizes again."""

    def method(self: Dimension, other: Any) -> Any:
        if isinstance(other, Operand):
            return NotImplemented
        operands = [self.value, dimension_value(other)]
        if any(operand is None for operand in operands):
            return None if type(apply(1, 1)) is bool else Dimension(None)
        result = apply(*(reversed(operands) if is_reflected else operands))
        return Dimension(result) if type(result) is int and result >= 0 else result

    return method


class Dimension:
    """One size of a shape, which may be unknown."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        value = dimension_value(value)
        self.value = None if value is None else operator.index(value)
        if self.value is not None and self.value < 0:
            raise ValueError(f"a dimension cannot be negative, got {value}")

    def __index__(self) -> int:
        if self.value is None:
            raise TypeError("this dimension is unknown; use shape(tensor) to get it at run time")
        return self.value

    def is_compatible_with(self, other: Any) -> bool:
        return TensorShape([self]).is_compatible_with([other])

    def assert_is_compatible_with(self, other: Any) -> None:
        self.merge_with(other)

    def merge_with(self, other: Any) -> Dimension:
        return Dimension(TensorShape([self]).merge_with([other])[0])

    __add__, __radd__ = _operator(operator.add), _operator(operator.add, True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, True)
    __mod__, __rmod__ = _operator(operator.mod), _operator(operator.mod, True)
    __floordiv__, __rfloordiv__ = _operator(operator.floordiv), _operator(operator.floordiv, True)
    __truediv__, __rtruediv__ = _operator(operator.truediv), _operator(operator.truediv, True)
    __pow__ = _operator(operator.pow)
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)


def dimension_at_index(shape: TensorShape, index: int) -> Dimension:
    """One size of a shape, as a `Dimension`."""
    return Dimension(shape[index])


def disable_v2_tensorshape() -> None:
    """Make shapes give their sizes as `Dimension` objects."""
    TensorShape.size_class = Dimension


def enable_v2_tensorshape() -> None:
    """Make shapes give their sizes as integers and None."""
    TensorShape.size_class = None
