"""Records all that code which is not rewritten could read of the values that it is given."""

from __future__ import annotations

import argparse
import contextvars
import enum
import functools
import gc
import itertools
import random
import re
import sys
import types
import weakref
from collections.abc import Collection, Iterable
from threading import Event, local
from typing import Any

import numpy as np

from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.module import Module, leaves_of
from eagerflow._src.core.tensor import Operand, SymbolicTensor
from eagerflow._src.core.variable import Variable
from eagerflow._src.tracing.autograph.source import nested_code
from eagerflow._src.tracing.guards import steps
from eagerflow._src.tracing.guards.recording import Recording, Scope, active
from eagerflow._src.tracing.guards.roles import (
    Role,
    derives_from,
    is_users_function,
    role_in,
    role_of,
)
from eagerflow._src.tracing.guards.steps import CLASS, MISSING, PLAIN, VARS, WHOLE, Step, is_a
from eagerflow._src.tracing.guards.watching import unobserved

_NAMESPACES = (types.SimpleNamespace, argparse.Namespace)
_DEFINITIONS = (types.ModuleType, type, types.FunctionType, np.ufunc, type(np.mean))
_INERT = PLAIN | {SymbolicTensor, Variable, DType}
_SEEDING = {"seed", "setstate", "set_state"}
_FIXED_SETTINGS = re.compile(r"(self|options|python_function|name|dtype|shape|.*initializer)$")


class Reach(enum.Enum):
    """How far into the user's objects some code looks. A set of attributes' names says so too."""

    ITEMS = enum.auto()  # Containers only. If it calls an object's methods, that is noticed apart.
    ALL = enum.auto()
    CODE = enum.auto()  # Also all that functions mention, as they will run on another thread.


_WHOLE = (Reach.ALL, Reach.CODE)


def use(value: Any) -> Any:
    """`value`, which Python's syntax is about to take apart or combine with another."""
    if type(value) not in _INERT and (recording := active.recording):
        hand_over(recording, [value], Reach.ALL if is_a(value, _NAMESPACES) else Reach.ITEMS)
    return value


@unobserved
def hand_over(recording: Recording, values: Iterable[Any], reach: Any) -> None:
    """Read all that is in reach."""
    pending, seen = list(values), {}
    while pending:
        value = pending.pop()
        if type(value) not in _INERT and id(value) not in seen:
            seen[id(value)] = value
            inner = _inside(recording, value, reach)
            pending += () if _INERT.issuperset(map(type, inner)) else inner


def is_generator(value: Any) -> bool:
    module = sys.modules.get("numpy.random")
    return is_a(value, (random.Random, *([module.RandomState, module.Generator] if module else ())))


def _inside(recording: Recording, value: Any, reach: Any) -> Collection[Any]:
    kind, names = type(value), () if isinstance(reach, Reach) else reach
    if kind in steps.CONTAINERS:
        return _items(recording, value)
    if issubclass(kind, Operand) or steps.is_value(value):
        for scope in recording.scopes:
            scope.watch(value)
        return ()
    if kind in (types.MethodType, types.BuiltinMethodType) or is_generator(_receiver(value)):
        function = getattr(value, "__func__", None)
        is_read = (not is_users_function(function) or reach is Reach.CODE) and getattr(
            value, "__name__", ""
        ) not in _SEEDING
        return [function, value.__self__] if is_read else [function]
    if is_generator(value):
        recording.may_draw(value)
        return ()
    if kind is contextvars.ContextVar or issubclass(kind, weakref.ref):
        return [
            recording.read(value, Step("got" if kind is contextvars.ContextVar else "call", ()))
        ]
    if is_users_function(value):
        note_function(recording, value)
        recording.escaped[id(value.__code__)] = value.__code__, reach
        if reach is Reach.CODE:
            return [*_everything(recording, value), *variables_of(recording, value)]
    role, is_definition = role_of(value), is_a(value, _DEFINITIONS)
    if (
        role is not Role.USER
        and (is_definition or role is Role.OUTSIDE)
        and kind not in (local, Event)
    ):
        own = vars(value) if is_a(value, types.ModuleType) else ()
        found = [attribute(recording, value, name) for name in names if name in own]
        return [item for item in found if not is_a(item, dict)]  # Such as `sys.modules`.
    is_iterator = steps.is_iterator(value)
    is_listed = is_iterator or is_a(value, steps.CONTAINERS + steps.BUFFERS)
    inner = _items(recording, value) if is_listed else []
    if kind is np.ndarray:
        for scope in recording.scopes:
            scope.record(value).mentions += 1 + bool(names)
        for item in (inner := list(value.flat) if value.dtype == object else []):
            recording.root(item, "an array's item")
    elif is_iterator:  # It may advance others.
        parts = enumerate(gc.get_referents(value))
        # `zip_longest` empties the places of its tuple as it goes, and reading those would crash.
        holder = None if kind is itertools.zip_longest else tuple
        found = [n for n, part in parts if steps.is_iterator(part) or type(part) is holder]
        inner = [recording.read(value, Step("part", number)) for number in found]
    elif derives_from(value, Role.FRAMEWORK):
        for scope in recording.scopes:
            scope.handed[id(value)] = value
        if reach in _WHOLE or "vars" in names:  # The rest is the framework's business.
            held, is_module = steps.own_dict(value) or (), is_a(value, Module)
            names = [*names, *[n for n in held if n[0] != "_" or (is_module and role is Role.USER)]]
    elif reach in _WHOLE or "vars" in names or (not is_definition and _is_read_whole(value)):
        inner += _everything(recording, value)
    return inner + [attribute(recording, value, name) for name in names if not is_iterator]


def _is_read_whole(value: Any) -> bool:
    """Whether a library's methods, or `nest`, may go through its attributes."""
    is_record = hasattr(type(value), "__attrs_attrs__")
    return is_record or (_is_librarys(value) and not is_a(value, _NAMESPACES))


def _is_librarys(value: Any) -> bool:
    return role_of(type(value)) is Role.LIBRARY or derives_from(value, Role.LIBRARY)


def _is_registry(value: Any) -> bool:
    """Whether it is a list of weak references, which says who else holds something."""
    return type(value) is list and bool(value) and all(is_a(item, weakref.ref) for item in value)


def _receiver(value: Any) -> Any:
    return getattr(value, "__self__", None) if "cython" in type(value).__name__ else None


def _items(recording: Recording, container: Any) -> list[Any]:
    contents = recording.read(container, WHOLE)
    if type(contents) is dict and ("__builtins__" in contents or "__spec__" in contents):
        is_open = role_in(contents) is Role.USER  # These are globals, which lead to everything.
        return [value for name, value in contents.items() if is_open and name[:2] != "__"]
    if type(contents) is dict:
        return [*contents, *contents.values()]
    return [*contents] if type(contents) is list else []


def _everything(recording: Recording, value: Any) -> list[Any]:
    own = steps.own_dict(value)
    if is_a(value, types.ModuleType):
        return [attribute(recording, value, name) for name in list(own or ()) if name[:2] != "__"]
    found = [] if own is None else [recording.read(value, VARS)]
    bases = value.__mro__ if is_a(value, type) else type(value).__mro__
    classes = [base for base in bases if role_of(base) is Role.USER]
    for name, shared in [item for base in classes for item in vars(base).items()]:
        if type(shared) is types.MemberDescriptorType or not hasattr(type(shared), "__get__"):
            found += [] if name.startswith(("__", "_abc_")) else [attribute(recording, value, name)]
    if _is_librarys(value) and not is_a(value, steps.CONTAINERS + _DEFINITIONS):
        known = {id(own), *map(id, (own or {}).values())}
        parts = enumerate(gc.get_referents(value))
        numbers = [n for n, part in parts if id(part) not in known and not _is_registry(part)]
        found += [recording.read(value, Step("part", number)) for number in numbers]
    return found


def attribute(recording: Recording, owner: Any, name: str, tests: bool = False) -> Any:
    """Read where Python finds an attribute, and give what is stored there, which may be a method.

    That it is absent counts only if the code `tests` for it.
    """
    is_class = is_a(owner, type)
    bases = owner.__mro__ if is_class else type(owner).__mro__
    shared = steps.in_classes(owner if is_class else type(owner), name)
    if type(shared) is types.MemberDescriptorType and not is_class:
        return recording.read(owner, Step("attribute", name))
    own = steps.own_dict(owner)
    counts = tests or shared is not MISSING or name in (own or ())
    is_users_class = role_of(bases[0]) is Role.USER
    if own is not None and not hasattr(type(shared), "__set__"):
        if is_a(owner, types.ModuleType):
            return _global(recording, owner, name, counts)
        if name in own or is_users_class or shared is MISSING:
            recording.read(owner, VARS, counts)
            if (found := recording.read(own, Step("item", name), counts)) is not MISSING:
                return found
    if counts and is_users_class:
        recording.read(owner, CLASS, not is_class)
        for base in (base for base in bases if role_of(base) is Role.USER):
            if recording.read(base, Step("shared", name)) is not MISSING:
                break
    return shared


def _global(recording: Recording, module: Any, name: str, counts: bool) -> Any:
    """Of a library's module, only data is guarded."""
    found, role = vars(module).get(name, MISSING), role_of(module)
    is_data = type(found) in PLAIN or is_a(found, steps.CONTAINERS) or role_of(found) is Role.USER
    if role is Role.USER or (role is Role.LIBRARY and is_data):
        recording.root(vars(module), f"{module.__name__}.")
        recording.read(vars(module), Step("item", name), counts)
    return np.random if module is np and name == "random" else found


def note_function(recording: Recording, function: types.FunctionType) -> None:
    """Its cells and defaults are reached through it."""
    recording.functions[id(function.__code__)][id(function)] = function
    for name in ("__code__", "__defaults__", "__kwdefaults__"):
        if (found := getattr(function, name)) is not None:
            recording.read(function, Step("attribute", name))
            if name != "__code__" and not steps.is_value(found):
                recording.read(found, WHOLE)
    for number in range(len(function.__closure__ or ())):
        recording.read(function, Step("cell", number))


def variables_of(recording: Recording, function: types.FunctionType) -> list[Any]:
    """Read its free variables, and the globals that it mentions."""
    recording.root(space := function.__globals__, "")
    names = {name for code in nested_code(function.__code__) for name in code.co_names}
    cells = [recording.read(cell, steps.CONTENTS) for cell in function.__closure__ or ()]
    return cells + [recording.read(space, Step("item", name)) for name in names & space.keys()]


@functools.lru_cache(maxsize=1024)
def _setting_names(kind: type) -> frozenset[str]:
    """The attributes that keep what a framework's constructors take, and those that it lists."""
    names = set(getattr(kind, "_guarded_attributes", ()))
    for base in (base for base in kind.__mro__ if role_of(base) is Role.FRAMEWORK):
        if code := getattr(vars(base).get("__init__"), "__code__", None):
            given = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            names.update(p + n for n in given if not _FIXED_SETTINGS.match(n) for p in ("", "_"))
    return frozenset(names)


@unobserved
def read_settings(recording: Recording, scope: Scope) -> None:
    """Read what the framework may have, once it has finished setting its objects up."""

    def need(owner: Any, step: Step) -> Any:
        value, record = recording.read(owner, step), scope.record(owner)
        record.needed |= {step} & record.first.keys()  # It may have been read before a write.
        return value

    for module in scope.searched.values():
        own = need(module, VARS)
        need(own, steps.SIZE)
        for variable in (leaf for leaf in leaves_of(own, set()) if is_a(leaf, Variable)):
            need(variable, Step("attribute", "trainable"))
        for name, value in list(own.items()):
            is_member = steps.holds_members(value)
            need(own, Step("item" if is_member else "member", name))
            if is_member and not is_a(value, Module):
                hand_over(recording, [value], Reach.ITEMS)
    done: set[int] = set()
    while waiting := [value for key, value in scope.handed.items() if key not in done]:
        done.update(map(id, waiting))
        for value in waiting:
            if names := _setting_names(value.__class__) & (steps.own_dict(value) or {}).keys():
                own = need(value, VARS)
                hand_over(
                    recording, [need(own, Step("item", n)) for n in sorted(names)], Reach.ITEMS
                )
