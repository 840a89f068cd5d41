"""Binds Python's operators, and the other parts of `core` that are made of ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eagerflow._src.core import shapes
from eagerflow._src.core.context import state
from eagerflow._src.core.convert import Hooks, convert_pair
from eagerflow._src.core.nest import Composite
from eagerflow._src.core.overrides import is_overridden
from eagerflow._src.core.settings import settings
from eagerflow._src.core.tensor import EagerTensor, Operand, Tensor
from eagerflow._src.core.variable import Variable
from eagerflow._src.ops.arrays import conversion, variable_updates
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.indexing import get_item
from eagerflow._src.ops.arrays.joining import stack
from eagerflow._src.ops.arrays.shaping import reshape, shape
from eagerflow._src.ops.families import binary
from eagerflow._src.ops.interop.numpy_protocols import WhileFollowing, array_function, array_ufunc
from eagerflow._src.ops.linalg.matmul import matmul
from eagerflow._src.ops.math import arithmetic, bitwise, exponentials, logic

_Binary = Callable[..., Tensor]


def _bind_binary(method: str, function: _Binary, node_name: str | None = None) -> None:
    name = node_name or method
    setattr(Operand, f"__{method}__", lambda x, y: function(x, y, name))
    setattr(Operand, f"__r{method}__", lambda y, x: function(x, y, name))


def _by_dtype(on_booleans: _Binary, on_integers: _Binary) -> _Binary:
    def function(*arguments: Any) -> Tensor:
        dtype = next(x.dtype for x in arguments if isinstance(x, Operand))
        return (on_integers if dtype.is_integer else on_booleans)(*arguments)

    return function


def equality(compare: _Binary, when_unlike: bool) -> Any:
    """The method `==` or `!=`, of a tensor, a variable or a ragged tensor."""

    def method(x: Any, y: Any) -> Any:
        in_session_graph = settings.is_aliased and state.graph and not state.graph.is_function
        if in_session_graph or not settings.tensor_equality:
            return (x is y) != when_unlike
        if isinstance(y, Composite) and is_overridden(binary, y):
            return compare(x, y) if isinstance(x, Composite) else NotImplemented
        if y is None or not (hasattr(y, "__array__") or isinstance(y, _COMPARABLE)):
            return when_unlike
        if isinstance(x, Composite):
            return compare(x, y)
        left, right = convert_pair(x, y)
        try:
            shapes.broadcast(left.dims, right.dims)
        except ValueError:
            return conversion.constant(when_unlike)
        return compare(left, right)

    return method


_OPERATORS = """add sub mul truediv floordiv mod pow matmul and or xor lt le gt ge eq ne neg abs
    invert getitem""".split()  # noqa: SIM905
_COMPARABLE = (int, float, complex, str, bytes, list, tuple)


def bind() -> None:
    _bind_binary("add", arithmetic.add)
    _bind_binary("sub", arithmetic.subtract)
    _bind_binary("mul", arithmetic.multiply)
    _bind_binary("truediv", arithmetic.divide)
    _bind_binary("floordiv", arithmetic.floordiv)
    _bind_binary("mod", arithmetic.floormod)
    _bind_binary("pow", exponentials.pow)
    _bind_binary("matmul", lambda a, b, name: matmul(a, b, name=name))
    _bind_binary("and", _by_dtype(logic.logical_and, bitwise.bitwise_and))
    _bind_binary("or", _by_dtype(logic.logical_or, bitwise.bitwise_or))
    _bind_binary("xor", _by_dtype(logic.logical_xor, bitwise.bitwise_xor))
    methods = {
        "lt": logic.less,
        "le": logic.less_equal,
        "gt": logic.greater,
        "ge": logic.greater_equal,
        "eq": equality(logic.equal, False),
        "ne": equality(logic.not_equal, True),
        "neg": arithmetic.negative,
        "pos": conversion.convert_to_tensor,
        "abs": arithmetic.abs,
        "invert": _by_dtype(logic.logical_not, bitwise.invert),
        "getitem": get_item,
        "array_ufunc": WhileFollowing(array_ufunc),
        "array_function": WhileFollowing(array_function),
    }
    for name, method in methods.items():
        setattr(Operand, f"__{name}__", method)
    # Libraries read these two to give their own classes a tensor's operators.
    operators = {name for name in vars(Operand) if name[2:-2].removeprefix("r") in _OPERATORS}
    setattr(Operand, "OVERLOADABLE_OPERATORS", operators)  # noqa: B010
    setattr(Operand, "__nonzero__", Operand.__bool__)  # noqa: B010
    for name in ("copy", "deepcopy"):  # A tensor never changes, and a new one would be untracked.
        setattr(EagerTensor, f"__{name}__", lambda x, memo=None: x)
    for name, method in variable_updates.METHODS.items():
        setattr(Variable, name, method)
    Hooks.stack, Hooks.cast = stack, conversion.cast
    Hooks.shape, Hooks.reshape, Hooks.broadcast_to = shape, reshape, broadcast_to
