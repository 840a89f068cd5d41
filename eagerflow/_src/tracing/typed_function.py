"""How type checkers see a `Function`: with the signature of the Python function that it runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    Self,
    TypeVar,
    overload,
)

from eagerflow._src.tracing.function import Function

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
_Rest = ParamSpec("_Rest")

if TYPE_CHECKING:

    class TypedFunction(Function, Generic[Parameters, Result]):
        def __call__(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result: ...

        @overload
        def __get__(self, instance: None, owner: type | None = None) -> Self: ...
        @overload
        def __get__(
            self: TypedFunction[Concatenate[Any, _Rest], Result],
            instance: object,
            owner: type | None = None,
        ) -> TypedFunction[_Rest, Result]: ...
        def __get__(self, instance: object, owner: type | None = None) -> Any: ...

    class Decorator(Protocol):
        def __call__(
            self, func: Callable[Parameters, Result], /
        ) -> TypedFunction[Parameters, Result]: ...
