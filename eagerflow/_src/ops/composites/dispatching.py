"""Lets users give public functions a meaning for their own types."""

from __future__ import annotations

import inspect
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

from eagerflow._src.core.nest import Composite
from eagerflow._src.core.source import signature_of
from eagerflow._src.ops.arrays.conversion import cast, identity, stop_gradient
from eagerflow._src.ops.arrays.creation import ones_like, zeros_like
from eagerflow._src.ops.families import binary, unary
from eagerflow._src.ops.math.arithmetic import divide
from eagerflow._src.ops.math.clipping import clip_by_value

_Function = Callable[..., Any]
_Rule = tuple[Mapping[str, Any], _Function]
_RULES: dict[_Function, list[_Rule]] = {}


def _is_instance(value: Any, kind: Any) -> bool:
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return any(_is_instance(value, option) for option in options)
    if origin is list:
        return isinstance(value, list | tuple) and all(_is_instance(x, options[0]) for x in value)
    return value is None if kind is None else isinstance(value, kind)


def _has_composite(values: Any) -> bool:
    return any(
        isinstance(x, Composite) or (isinstance(x, list | tuple) and _has_composite(x))
        for x in values
    )


def _intercept(api: Any) -> list[_Rule]:
    """Changes the function itself, so every reference sees it, and only its callers pay."""
    if api in _RULES:
        return _RULES[api]
    signature, rules = signature_of(api), _RULES.setdefault(api, [])
    plain = types.FunctionType(
        api.__code__, api.__globals__, None, api.__defaults__, api.__closure__
    )
    plain.__kwdefaults__ = api.__kwdefaults__

    def choose(*args: Any, **kwargs: Any) -> Any:
        if _has_composite((*args, *kwargs.values())):
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            for kinds, handler in rules:
                if all(_is_instance(bound.arguments[name], kinds[name]) for name in kinds):
                    return handler(signature.bind(*args, **kwargs))
        return plain(*args, **kwargs)

    def forward(*args: Any, _choose: Any, **kwargs: Any) -> Any:
        return _choose(*args, **kwargs)

    api.__code__ = forward.__code__.replace(co_freevars=api.__code__.co_freevars)
    api.__defaults__, api.__kwdefaults__ = None, {"_choose": choose}
    vars(api)["__signature__"] = signature
    return rules


def _register(api: Any, kinds: Mapping[str, Any], call: _Function, target: _Function) -> None:
    vars(call)["target"] = target
    _intercept(api).append((kinds, call))


def dispatch_for_api(api: _Function, *signatures: Mapping[Any, Any]) -> Callable[..., Any]:
    """Decorates what `api` does for arguments of the annotated types, or those in `signatures`."""
    if not isinstance(api, types.FunctionType):
        raise ValueError(f"{api!r} does not support dispatch, since it is not a Python function")
    names = list(signature_of(api).parameters)

    def register(target: _Function) -> _Function:
        takes_name = "name" in signature_of(target).parameters

        def call(bound: inspect.BoundArguments) -> Any:
            if not takes_name:
                bound.arguments.pop("name", None)
            return target(*bound.args, **bound.kwargs)

        hints = {} if signatures else typing.get_type_hints(target)
        for given in signatures or [{k: v for k, v in hints.items() if k != "return"}]:
            kinds = {names[k] if isinstance(k, int) else k: v for k, v in given.items()}
            if not kinds or not kinds.keys() <= set(names):
                raise ValueError(f"give types for some of {api.__name__}'s arguments, {names}")
            _register(api, kinds, call, target)
        return target

    return register


def dispatch_for_unary_elementwise_apis(x_type: Any) -> Callable[..., Any]:
    """Decorates `handler(api_func, x)`, which then serves every elementwise function of one `x`."""

    def register(handler: _Function) -> _Function:
        for api in (unary, cast, identity, stop_gradient, ones_like, zeros_like, clip_by_value):
            name = "x" if api is unary else next(iter(signature_of(api).parameters))
            _register(api, {name: x_type}, _with_operands(api, handler, name), handler)
        return handler

    return register


def dispatch_for_binary_elementwise_apis(x_type: Any, y_type: Any) -> Callable[..., Any]:
    """Decorates `handler(api_func, x, y)`, which then serves every elementwise function of two."""

    def register(handler: _Function) -> _Function:
        for api in (binary, divide):
            kinds = {"x": x_type, "y": y_type}
            _register(api, kinds, _with_operands(api, handler, "x", "y"), handler)
        return handler

    return register


def _with_operands(api: _Function, handler: _Function, *names: str) -> _Function:
    def call(bound: inspect.BoundArguments) -> Any:
        def api_func(*operands: Any) -> Any:
            changed = {**bound.arguments, **dict(zip(names, operands, strict=True))}
            again = inspect.BoundArguments(bound.signature, changed)
            return api(*again.args, **again.kwargs)

        return handler(api_func, *[bound.arguments[name] for name in names])

    return call


def unregister_dispatch_for(dispatch_target: _Function) -> None:
    """Undo the decorator that registered this function."""
    found = [
        (rules, rule)
        for rules in _RULES.values()
        for rule in rules
        if vars(rule[1])["target"] is dispatch_target
    ]
    if not found:
        raise ValueError(f"{dispatch_target!r} was not registered for dispatch")
    for rules, rule in found:
        rules.remove(rule)
