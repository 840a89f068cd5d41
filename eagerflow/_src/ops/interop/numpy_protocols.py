"""Keeps gradients and traces going through NumPy's functions."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from eagerflow._src.core import nest
from eagerflow._src.core.context import overridden, state
from eagerflow._src.core.source import user_line
from eagerflow._src.core.tensor import EagerTensor, Operand, SymbolicTensor

# What `array <operator> tensor` calls, and the tensor's method for it.
_REFLECTED = {
    np.add: "radd", np.subtract: "rsub", np.multiply: "rmul", np.divide: "rtruediv",
    np.floor_divide: "rfloordiv", np.remainder: "rmod", np.power: "rpow", np.matmul: "rmatmul",
    np.bitwise_and: "rand", np.bitwise_or: "ror", np.bitwise_xor: "rxor", np.less: "gt",
    np.less_equal: "ge", np.greater: "lt", np.greater_equal: "le", np.equal: "eq",
    np.not_equal: "ne",
}  # fmt: skip
_warned: set[tuple[str, str]] = set()
_signature = functools.cache(inspect.signature)


class WhileFollowing:
    """A method that exists only while a tape is open or a graph is being built.

    NumPy sends `array - tensor` and `np.subtract(array, tensor)` to `__array_ufunc__` alike.
    Without that method the first gives a tensor and the second an array, at no cost.
    """

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, instance: Any, owner: type) -> Any:
        if state.graph is None and not state.recorders and owner is not SymbolicTensor:
            raise AttributeError(self.method.__name__)
        return self.method.__get__(instance, owner)


def _is_followed(operand: Operand) -> bool:
    is_symbolic = type(operand) is SymbolicTensor or (
        state.graph is not None and not isinstance(operand, EagerTensor)
    )
    followers: list[Any] = [each for each in state.recorders if hasattr(each, "tracks")]
    return is_symbolic or any(follower.tracks(operand) for follower in followers)


def _in_ops(function: Any) -> Callable[..., Any] | None:
    from eagerflow._src.ops.interop.numpy_functions import IN_OPS  # Loads most of the ops.

    return IN_OPS.get(function)


def _takes(function: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _dispatch(function: Any, name: str, args: Any, kwargs: Any) -> Any:
    operands = [leaf for leaf in nest.flatten((args, kwargs)) if isinstance(leaf, Operand)]
    followed = list(filter(_is_followed, operands))
    if followed and (in_ops := _in_ops(function)) and _takes(in_ops, args, kwargs):
        return in_ops(*args, **kwargs)
    for operand in followed:
        operand.exported()  # Raises if it is symbolic.
    with overridden(graph=None, recorders=()):
        result = function(*args, **kwargs)
    if followed and function not in _SHAPE_ONLY and any(map(_is_inexact, nest.flatten(result))):
        _warn_once(name)
    return result


_SHAPE_ONLY = (np.zeros_like, np.ones_like, np.empty_like)


def _is_inexact(value: Any) -> bool:
    kind = getattr(getattr(value, "dtype", None), "kind", "")
    return isinstance(value, float | complex) or kind in ("f", "c")


def _warn_once(name: str) -> None:
    line = user_line()
    if line is not None and (name, str(line)) not in _warned:
        _warned.add((name, str(line)))
        message = f"no gradient flows through this call of NumPy's {name}. Use ops instead."
        warnings.warn_explicit(
            f"{message}\n  {line}", UserWarning, line.code.co_filename, line.number
        )


def array_ufunc(self: Operand, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if method != "__call__":
        return _dispatch(getattr(ufunc, method), f"{ufunc.__name__}.{method}", inputs, kwargs)
    if ufunc in _REFLECTED and isinstance(inputs[0], np.ndarray | np.generic):
        is_in_place = list(kwargs) == ["out"] and kwargs["out"][0] is inputs[0]  # `array += x`
        is_operator = ufunc is not np.matmul or min(inputs[0].ndim, self.ndim or 2) > 1
        if is_operator and (is_in_place or not kwargs):
            result = getattr(self, f"__{_REFLECTED[ufunc]}__")(inputs[0])
            if is_in_place and isinstance(result, EagerTensor):
                np.copyto(kwargs["out"][0], result.array, "unsafe")
            return result
    return _dispatch(ufunc, ufunc.__name__, inputs, kwargs)


def array_function(self: Operand, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    return _dispatch(function, function.__name__, args, kwargs)
