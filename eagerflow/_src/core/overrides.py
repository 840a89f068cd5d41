"""The dispatch table: what a function does when an operand is a composite tensor."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from eagerflow._src.core.nest import Composite
from eagerflow._src.core.source import signature_of

_Function = TypeVar("_Function", bound=Callable[..., Any])
_TABLE: dict[tuple[Callable[..., Any], type], Callable[..., Any]] = {}
_signature = functools.cache(signature_of)


def overrides(kind: type, *functions: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Registers a handler. It gets all the arguments by position, and may give NotImplemented."""

    def register(handler: _Function) -> _Function:
        _TABLE.update({(function, kind): handler for function in functions})
        return handler

    return register


def on_values(kind: type[Any], *functions: Callable[..., Any]) -> None:
    """The functions apply to the `values` of their first argument, which keeps its structure."""

    def handle(function: Callable[..., Any], x: Any, *rest: Any) -> Any:
        return x.with_values(function(x.values, *rest)) if isinstance(x, kind) else NotImplemented

    for function in functions:
        overrides(kind, function)(functools.partial(handle, function))


def is_overridden(function: Callable[..., Any], operand: Any) -> bool:
    return any((function, kind) in _TABLE for kind in type(operand).__mro__)


def _composites(arguments: Iterable[Any]) -> list[Any]:
    found = []
    for argument in arguments:
        if isinstance(argument, Composite):
            found.append(argument)
        elif type(argument) is list or type(argument) is tuple:
            found += [item for item in argument if isinstance(item, Composite)]
    return found


def overridden_result(function: Callable[..., Any], *arguments: Any) -> Any:
    """What the handler for the first composite among the arguments gives, or NotImplemented."""
    for operand in _composites(arguments):
        for kind in type(operand).__mro__:
            handler = _TABLE.get((function, kind))
            if handler and (result := handler(*arguments)) is not NotImplemented:
                return result
    return NotImplemented


def overridable(function: _Function) -> _Function:
    """Looks in the table first. The commonest functions do so themselves, to spare this call."""

    @functools.wraps(function)
    def dispatching(*args: Any, **kwargs: Any) -> Any:
        if _TABLE and _composites((*args, *kwargs.values())):
            bound = _signature(function).bind(*args, **kwargs)
            bound.apply_defaults()
            result = overridden_result(dispatching, *bound.arguments.values())
            if result is not NotImplemented:
                return result
        return function(*args, **kwargs)

    return cast(_Function, dispatching)


def valuewise(function: _Function) -> _Function:
    """For an elementwise function of several ops: ragged arguments give it their values."""

    @functools.wraps(function)
    def dispatching(*args: Any, **kwargs: Any) -> Any:
        for operand in (*args, *kwargs.values()) if kwargs else args:
            if isinstance(operand, Composite):
                for kind in type(operand).__mro__:
                    if handler := _TABLE.get((valuewise, kind)):
                        return handler(function, *args, **kwargs)
        return function(*args, **kwargs)

    return cast(_Function, dispatching)
