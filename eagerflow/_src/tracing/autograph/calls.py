"""What rewritten code calls to make a call: the user's code is followed, and the rest is not."""

from __future__ import annotations

import contextvars
import functools
import operator
import types
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from eagerflow._src.core.context import state
from eagerflow._src.core.convert import Deferred
from eagerflow._src.core.tensor import SymbolicTensor
from eagerflow._src.tracing.autograph import accesses, conversion, operators
from eagerflow._src.tracing.autograph.accesses import change, keyed, load, sized, store
from eagerflow._src.tracing.guards import steps
from eagerflow._src.tracing.guards.exposure import Reach, attribute, hand_over, is_generator, use
from eagerflow._src.tracing.guards.recording import Recording, Scope, active
from eagerflow._src.tracing.guards.roles import Role, derives_from, is_users_function, role_of
from eagerflow._src.tracing.guards.scopes import entered
from eagerflow._src.tracing.guards.steps import MISSING, WHOLE, Step, in_classes, is_a
from eagerflow._src.tracing.guards.watching import unobserved
from eagerflow._src.tracing.retracing import warn_of_draw

_NATIVE_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)
_UNBOUND = (types.MethodDescriptorType, types.WrapperDescriptorType)
_ONLY_WRITES = {"append", "appendleft", "extend", "add", "insert", "update", "discard"}
_BY_KEY = {"get", "__getitem__", "__contains__", "pop", "setdefault", "__setitem__"}
# These packages look at no attributes, nor do native methods, whose module is None.
# If they call an object's methods, that is noticed by itself.
_INCURIOUS = {"builtins", "itertools", "collections", "_collections", "functools", "_functools"}
_INCURIOUS |= {"None", "math", "numpy", "contextlib", "typing"}
_STAGED = {id(builtin): staged for builtin, staged in operators.BUILTINS.items()}
_DESCRIBING = {"format", "format_map", "repr", "str", "ascii"}
_PARTIAL = ("func", "args", "keywords")
_CACHED = type(functools.cache(len))


def call(called: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The call, ready to be made. The user's own frame makes it, as `locals` or a log expects."""
    return _prepared(called, args, kwargs, False)


def command(called: Any, /, *args: Any, **kwargs: Any) -> Any:
    """As `call`, where the result is dropped."""
    return _prepared(called, args, kwargs, True)


@unobserved
def _prepared(called: Any, args: tuple[Any, ...], kwargs: dict[str, Any], is_dropped: bool) -> Any:
    recording, kind, receiver = active.recording, type(called), MISSING
    if recording is None or not callable(called):
        return partial(called, *args, **kwargs) if callable(called) else called
    if kind is partial:
        inner, given, named = (recording.read(called, Step("attribute", n)) for n in _PARTIAL)
        given, named = recording.read(given, WHOLE), recording.read(named, WHOLE)
        return _prepared(inner, (*given, *args), named | kwargs, is_dropped)
    if kind is types.MethodType:
        called, args, receiver = called.__func__, (called.__self__, *args), called.__self__
    elif kind is types.MethodWrapperType or (
        kind in _NATIVE_METHODS and not is_a(called.__self__, types.ModuleType | type(None))
    ):
        receiver = called.__self__
    elif kind in _UNBOUND and args and isinstance(args[0], called.__objclass__):
        return _prepared(called.__get__(args[0]), args[1:], kwargs, is_dropped)
    elif type(method := in_classes(kind, "__call__")) is types.FunctionType:
        attribute(recording, kind, "__call__")
        called, args, receiver = method, (called, *args), called
    if type(called) is types.FunctionType and (new := conversion.followed(recording, called)):
        if role_of(called) is not Role.USER:  # A library's decorator may look at them first.
            use([*args, *kwargs.values()])
        return partial(new, *args, **kwargs)
    if is_a(called, type) and _is_plain_class(called):
        return partial(_instance, called, args, kwargs)
    special = _SPECIAL.get(id(called)) if not kwargs else None
    ready = (
        special(*args) if special and args else _getter(recording, called, receiver, args, kwargs)
    )
    if ready is None:
        _unfollowed(recording, called, receiver, [*args, *kwargs.values()], is_dropped)
    if ready is None and active.converts:
        called = _STAGED.get(id(called), called)
    return ready or partial(called, *args, **kwargs)


def _is_plain_class(kind: Any) -> bool:
    is_plain = kind.__new__ is object.__new__ and type(kind).__call__ is type.__call__
    return is_plain and is_users_function(kind.__init__)


def _instance(kind: Any, args: Any, kwargs: Any) -> Any:
    made = _made(object.__new__(kind))
    call(kind.__init__, made, *args, **kwargs)()
    return made


def _made(value: Any) -> Any:
    if active.recording:
        active.recording.made[id(value)] = value
    return value


def _getter(recording: Recording, called: Any, receiver: Any, args: Any, kwargs: Any) -> Any:
    """A library's call that is a step to one value; or None."""
    name, kind = getattr(called, "__name__", ""), type(receiver)
    if type(called) in _NATIVE_METHODS and name in ("__setattr__", "__delattr__") and args:
        base = getattr(called.__objclass__, name)
        return partial(store, receiver, args[0], [*args, MISSING][1], base)
    if type(called) in _NATIVE_METHODS and name == "__getattribute__" and args:
        attribute(recording, receiver, args[0], tests=True)
        return None if args[0] == "__dict__" else partial(called, *args)
    is_keyed = type(called) in _NATIVE_METHODS and is_a(receiver, dict) and name in _BY_KEY
    if is_keyed and args and (step := keyed(receiver, use(args[0]))) is not None:
        recording.read(receiver, step, name != "__setitem__")
        if name in ("pop", "setdefault", "__setitem__"):
            recording.write(receiver, step, name == "__setitem__")
        return partial(called, *args, **kwargs)
    if kind in steps.CONTAINERS and name == "clear":
        recording.write(receiver, WHOLE)
        return partial(called, *args, **kwargs)
    is_variable = kind is contextvars.ContextVar
    if is_variable and name != "get":
        recording.write(receiver, Step("got", ()), is_sure=False)
    elif (is_variable or type(called) in (_CACHED, weakref.ref)) and steps.is_value(args):
        step = Step("got" if is_variable else "call", args)
        return None if kwargs else partial(_got, called, receiver if is_variable else called, step)
    if name in ("default_rng", "RandomState", "Random") and any(x is not None for x in args):
        return partial(lambda: _made(called(*use(args), **use(kwargs))))
    return None


def _got(getter: Any, owner: Any, step: Step) -> Any:
    value = getter(*step.key)
    if active.recording:
        active.recording.read(owner, step)
    return value


def _unfollowed(
    recording: Recording, called: Any, receiver: Any, args: Any, is_dropped: bool
) -> None:
    """Record what a call of code that is not rewritten may read."""
    receiver = getattr(called, "__self__", MISSING) if receiver is MISSING else receiver
    is_method = receiver is not MISSING and not is_a(receiver, types.ModuleType | type | type(None))
    role = role_of(receiver if is_method and type(called) in _NATIVE_METHODS else called)
    name, package = getattr(called, "__name__", ""), str(getattr(called, "__module__", None))
    if package.startswith(("threading", "concurrent")):
        recording.commit()
        return hand_over(recording, [receiver, *args], Reach.CODE)
    if called is print or (role is Role.OUTSIDE and is_dropped):
        recording.is_reporting = recording.aside is not None and is_dropped
        return None
    is_framework = role is Role.FRAMEWORK or (is_method and derives_from(receiver, Role.FRAMEWORK))
    is_logged = is_dropped or (is_a(receiver, steps.CONTAINERS) and name in _ONLY_WRITES)
    is_incurious = is_framework or role is Role.USER or package.partition(".")[0] in _INCURIOUS
    is_incurious &= name not in _DESCRIBING and not any(map(_is_librarys_function, args))
    if is_method and is_logged and not is_framework and not is_generator(receiver):
        change(recording, receiver)
    else:
        if is_framework or is_dropped:
            recording.commit()
        args = [called, receiver if is_method else None, *args]
    return hand_over(recording, args, Reach.ITEMS if is_incurious else Reach.ALL)


def _is_librarys_function(value: Any) -> bool:
    return callable(value) and not is_a(value, type) and role_of(value) is Role.LIBRARY


def _getattr(owner: Any, name: str, *default: Any) -> Any:
    try:
        return load(owner, name)
    except AttributeError:
        return default[0] if default else getattr(owner, name)


def _type(value: Any) -> type:
    return value.__class__ if isinstance(value, Deferred) else type(value)


def _identity(value: Any) -> int:
    return id(_made(value) if type(value) is SymbolicTensor else accesses.pinned(value))


def _ready(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: partial(function, *args)


_SPECIAL: dict[int, Any] = {
    id(getattr): _ready(_getattr),
    id(hasattr): _ready(lambda owner, name: _getattr(owner, name, MISSING) is not MISSING),
    id(setattr): _ready(store),
    id(delattr): _ready(lambda owner, name: store(owner, name, MISSING)),
    id(vars): _ready(
        lambda owner: load(owner, "__dict__") if hasattr(owner, "__dict__") else vars(owner)
    ),
    id(id): _ready(_identity),
    id(len): lambda x: partial(len, sized(x)) if type(x) in steps.CONTAINERS else None,
    id(dir): lambda x: partial(dir, accesses.whole(x)),
    id(operator.getitem): _ready(lambda owner, key: accesses.Access(owner)[key]),
    **{id(f): _ready(f) for f in (isinstance, issubclass, callable, super)},
    id(type): lambda *args: partial(_type, *args) if len(args) == 1 else None,
}


def converted(called: Any, converts: bool | None = None) -> Any:
    """`called`, for a library to call while it builds a graph. `converts` may set the mode."""

    def run(*args: Any, **kwargs: Any) -> Any:
        outer = active.converts
        if active.recording is None and state.graph is None:
            return called(*args, **kwargs)
        active.converts = outer if converts is None else converts
        try:
            if active.recording:
                return use(call(called, *args, **kwargs)())
            with entered(scope := Scope()):
                result = call(called, *args, **kwargs)()
        finally:
            active.converts = outer
        warn_of_draw(getattr(called, "__name__", "this function"), scope.draw)
        return result

    return run


def do_not_convert(func: Callable[..., Any] | None = None) -> Any:
    """Decorate a function, so that AutoGraph leaves it and all that it calls as they are."""
    return do_not_convert if func is None else _wrapping(func, False)


def to_graph(entity: Callable[..., Any]) -> Callable[..., Any]:
    """A function that runs `entity` converted, whenever a graph is being built."""
    return _wrapping(entity, True)


def _wrapping(function: Callable[..., Any], converts: bool) -> Callable[..., Any]:
    run = converted(function, converts)
    return functools.wraps(function)(lambda *args, **kwargs: run(*args, **kwargs))


vars(conversion.HOOKS).update(
    {n: v for n, v in (vars(operators) | vars(accesses)).items() if n[0] != "_"},
    call=call,
    command=command,
)
