"""Works out small integer tensors, such as shapes, of which some elements are extents."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.op import Op, Spec
from eagerflow._src.core.tensor import Array
from eagerflow._src.loops.extents import Extent, Size

MOST_SIZES = 64


def _each(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arrays, **attrs: np.frompyfunc(function, len(arrays), 1)(*arrays)


def _dividing(function: Callable[[Size, Size], Size]) -> Callable[..., Any]:
    def divide(a: Size, b: Size) -> Size:
        if b == 0:
            raise InvalidArgumentError("integer division by zero.")
        return function(a, b)

    return _each(divide)


def _reducing(function: Any) -> Callable[..., Any]:
    def reduce(x: Array, *, axis: Any, keepdims: bool) -> Any:
        return function(x, shapes.positive_axes(axis, x.ndim), keepdims=bool(keepdims))

    return reduce


def _range_length(start: Size, limit: Size, delta: Size) -> Size:
    if delta == 0 or (limit < start if delta > 0 else limit > start):
        raise InvalidArgumentError(f"steps of {delta} do not lead from {start} to {limit}.")
    return -((start - limit) // delta)


# By identifier, the ops that compute shapes but do not just move elements.
_RULES: dict[str, Callable[..., Any]] = {
    "Shape": lambda x, dtype: np.array(x.shape, object),
    "Size": lambda x, dtype: shapes.element_count(x.shape),
    "Rank": lambda x, dtype: len(x.shape),
    "Cast": lambda x, dtype: x,
    "AddV2": _each(operator.add),
    "Sub": _each(operator.sub),
    "Mul": _each(operator.mul),
    "Neg": _each(operator.neg),
    "Square": _each(lambda n: n * n),
    "Abs": _each(abs),
    "FloorDiv": _dividing(operator.floordiv),
    "FloorMod": _dividing(operator.mod),
    "Maximum": _each(max),
    "Minimum": _each(min),
    "Equal": _each(operator.eq),
    "NotEqual": _each(operator.ne),
    "Less": _each(operator.lt),
    "LessEqual": _each(operator.le),
    "Greater": _each(operator.gt),
    "GreaterEqual": _each(operator.ge),
    "SelectV2": _each(lambda condition, a, b: a if condition else b),
    "Sum": _reducing(np.sum),
    "Prod": _reducing(np.prod),
    "Max": _reducing(np.max),
    "Min": _reducing(np.min),
    "RangeLength": _each(_range_length),
}


def has_extents(value: Any) -> bool:
    """For an attribute or a shape."""
    return type(value) is Extent or (type(value) is tuple and any(map(has_extents, value)))


def folded_sizes(
    op: Op, arrays: Sequence[Any], attrs: dict[str, Any], specs: Sequence[Spec]
) -> list[Array] | None:
    """An op's results as arrays of objects; None if it is not one that computes sizes.

    The arrays are constants, or hold extents, or for an op that reads shapes just have a `shape`.
    """
    counts = [shapes.element_count(spec.dims) for spec in specs]
    is_small = all(type(count) is int and count <= MOST_SIZES for count in counts)
    if not is_small or any(spec.dtype.kind not in "iub" for spec in specs):
        return None
    if op.reads_shape:
        operands = list(arrays)
    elif all(a.size <= MOST_SIZES and a.dtype.kind in "iubO" for a in arrays):
        operands = [array.astype(object) for array in arrays]
    else:
        return None
    if op.identifier in _RULES:
        found = _RULES[op.identifier](*operands, **attrs)
    elif op.identifier == "GatherV2" and not arrays[1].dtype.hasobject:
        found = op.impl(np, operands[0], arrays[1], **attrs)
    elif op.rearranges and not any(map(has_extents, attrs.values())):
        found = op.impl(np, *operands, **attrs)
    else:
        return None
    results = [np.array(x, object) for x in (found if isinstance(found, list) else [found])]
    for result, (_, dtype) in zip(results, specs, strict=True):
        if dtype.is_integer and not all(dtype.min <= size <= dtype.max for size in result.flat):
            return None  # It wraps around.
    return results
