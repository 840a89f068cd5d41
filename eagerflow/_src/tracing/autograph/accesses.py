"""What rewritten code calls to read and write names, attributes and items. Each is recorded."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
import types
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from eagerflow._src.core.tensor import Operand, Reference, SymbolicTensor
from eagerflow._src.tracing.autograph.conversion import followed
from eagerflow._src.tracing.guards import steps
from eagerflow._src.tracing.guards.exposure import Reach, attribute, hand_over, use
from eagerflow._src.tracing.guards.recording import Recording, active
from eagerflow._src.tracing.guards.roles import Role, derives_from, is_users_function, role_of
from eagerflow._src.tracing.guards.steps import (
    CONTENTS,
    MISSING,
    PLAIN,
    WHOLE,
    Step,
    in_classes,
    is_a,
)
from eagerflow._src.tracing.guards.watching import is_plain_tensor, unobserved

_LAYOUT = {"shape", "dtype", "ndim", "size"}
_attribute = unobserved(attribute)
_SLOT = types.WrapperDescriptorType


def _place(recording: Recording, name: Any) -> tuple[Any, Step]:
    """That of a global, by its name; or that of the one variable which a function mentions."""
    if type(name) is not str and name.__closure__:
        return name.__closure__[0], CONTENTS
    recording.root(space := sys._getframe(2).f_globals, "")
    return space, Step("item", name if type(name) is str else name.__code__.co_names[0])


def reading(name: Any) -> None:
    if recording := active.recording:
        owner, step = _place(recording, name)
        if recording.read(owner, step) is MISSING and step != CONTENTS:
            given = sys._getframe(1).f_builtins
            if type(given.get(step.key)) not in (types.BuiltinFunctionType, type):
                recording.root(given, "")
                recording.read(given, step)


def binding(name: Any) -> None:
    if recording := active.recording:
        recording.write(*_place(recording, name), is_sure=False)


def imported(level: int, module: str, *names: str) -> None:
    if recording := active.recording:
        found = __import__(module, sys._getframe(1).f_globals, None, names, level)
        for name in names:
            attribute(recording, found, name)


class Aside:
    """Around a statement that may only store or log. It may store to the variable `name`."""

    def __init__(self, name: Any = None) -> None:
        self.recording, self.place = active.recording, None
        if self.recording:
            self.needs = self.recording.begin_aside()
            if name is not None:
                self.place = _place(self.recording, name)
                self.recording.write(*self.place, is_sure=False)

    def __enter__(self) -> None:
        pass

    def __exit__(self, error: Any, *_: Any) -> None:
        if self.recording and error is None and self.place:
            self.recording.write(*self.place)
        if self.recording and self.recording.aside is self.needs:
            (self.recording.commit if error else self.recording.end_aside)()


def change(recording: Recording, owner: Any) -> None:
    """Library code may read and change the object. It matters only if the trace uses that too."""
    outer, recording.aside = recording.aside, []
    if is_a(owner, steps.CONTAINERS):
        recording.write(owner, WHOLE, is_sure=False)
    if type(owner) in steps.CONTAINERS:  # A list may be long, and be appended to many times.
        recording.aside += [(scope.record(owner), WHOLE, True) for scope in recording.scopes]
    else:
        hand_over(recording, [owner], Reach.ALL)
    needs, recording.aside = recording.aside or [], outer
    targets = [(need[0], WHOLE) for need in needs if isinstance(need, tuple)]
    recording.waiting.append((targets, [n for n in needs if _is_inherited(n)]))
    recording.targets += targets if outer is not None else []


def _is_inherited(need: Any) -> bool:
    return isinstance(need, tuple) and WHOLE not in need[0].written


def updating(value: Any) -> Any:
    """`value`, which is about to get `+=` or the like."""
    if type(value) in (list, deque) and (recording := active.recording):
        change(recording, value)
        return value
    return use(value)


def sized(value: Any) -> Any:
    """`value`, of which only the truth or the length is wanted."""
    if type(value) in steps.CONTAINERS and (recording := active.recording):
        recording.read(value, steps.SIZE)
        return value
    return use(value)


def pinned(value: Any) -> Any:
    """`value`, whose identity is wanted, so that one like it will not do."""
    is_guarded = type(value) in PLAIN or (steps.is_root(value) and not is_plain_tensor(value))
    if not is_guarded and (recording := active.recording):
        recording.read(value, steps.IDENTITY)
    return value


def whole(value: Any) -> Any:
    if recording := active.recording:
        hand_over(recording, [value], Reach.ALL)
    return value


def quietly(expression: Callable[[], Any]) -> None:
    """Reads what a pattern names, which Python may never get to."""
    with contextlib.suppress(NameError, AttributeError):
        use(expression())


def _users(owner: Any, name: str) -> Any:
    """The method by which the user's class does something itself, rewritten; or None."""
    if (method := _followed(in_classes(type(owner), name))) is None:
        return None
    attribute(active.recording, type(owner), name)  # type: ignore[arg-type]
    return types.MethodType(method, owner)


def _followed(function: Any) -> Any:
    is_users = active.recording is not None and is_users_function(function)
    return followed(active.recording, function) if is_users else None  # type: ignore[arg-type]


def load(owner: Any, name: str) -> Any:
    recording, kind = active.recording, type(owner)
    if recording is None or kind in PLAIN or kind in steps.CONTAINERS:
        return getattr(owner, name)
    if kind is np.ndarray and name in _LAYOUT:
        return recording.read(owner, Step("attribute", name))
    if kind is SymbolicTensor or (kind is np.ndarray and use(owner) is owner):
        return getattr(owner, name)
    if kind is types.ModuleType and role_of(owner) is Role.FRAMEWORK:
        return getattr(owner, name)
    if name == "__dict__" and steps.own_dict(owner) is not None:
        recording.read(owner, steps.VARS)
    if kind is super and owner.__self_class__ is not None:
        bases = owner.__self_class__.__mro__
        later = bases[bases.index(owner.__thisclass__) + 1 :]
        stored = next((attribute(recording, b, name) for b in later if name in vars(b)), MISSING)
        instance = owner.__self__
    else:
        stored, instance = _attribute(recording, owner, name, tests=True), owner
    if type(stored) is property and is_users_function(stored.fget) and not is_a(instance, type):
        with contextlib.suppress(AttributeError if hasattr(kind, "__getattr__") else ()):  # type: ignore[arg-type]
            return _followed(stored.fget)(instance)
        stored = MISSING
    if stored is MISSING and (fallback := _users(owner, "__getattr__")):
        return fallback(name)
    value = getattr(owner, name)
    if value is not stored and not issubclass(kind, Operand | types.ModuleType | type):
        _note_served(recording, instance, name, value, stored)
    return value


def _note_served(recording: Recording, owner: Any, name: str, value: Any, stored: Any) -> None:
    """A library's descriptor or `__getattr__` may have made the value. A guard asks it again."""
    maker = getattr(stored, "fget", stored) if stored is not MISSING else owner
    is_method = callable(value) and stored is not MISSING and type(stored) is not property
    if is_method or (stored is not MISSING and role_of(maker) is Role.USER):
        return
    if type(stored) is functools.cached_property:  # It might as well have been there all along.
        for scope in recording.scopes if not is_a(value, SymbolicTensor) else ():
            scope.record(steps.own_dict(owner)).first[Step("item", name)] = value
    if type(stored) is functools.cached_property or name in ("__dict__", "__class__"):
        return
    is_framework = derives_from(owner, Role.FRAMEWORK)
    if steps.is_value(value) or (not is_framework and getattr(owner, name) is value):
        if role_of(owner) is not Role.OUTSIDE:
            recording.read(owner, Step("served", name))
    else:
        hand_over(recording, [owner], Reach.ITEMS if is_framework else Reach.ALL)


def store(owner: Any, name: str, value: Any, base: Any = None) -> Any:
    """Set an attribute as `base` does, or else the owner's class. `MISSING` deletes it."""
    verb, given = ("del", ()) if value is MISSING else ("set", (value,))
    method = base or in_classes(type(owner), f"__{verb}attr__")
    if recording := active.recording:
        shared = in_classes(type(owner), name)
        accessor = getattr(shared, f"f{verb}", None) if type(shared) is property else None
        if is_users_function(method):
            method = _followed(method)
        elif is_users_function(accessor):
            return _followed(accessor)(owner, *given)
        else:
            _note_store(recording, owner, name, shared, method)
    return method(owner, name, *given)


def _note_store(recording: Recording, owner: Any, name: str, shared: Any, method: Any) -> None:
    own, is_framework = steps.own_dict(owner), derives_from(owner, Role.FRAMEWORK)
    if is_a(owner, type):
        recording.write(owner, Step("shared", name))
    elif is_a(owner, types.ModuleType) and own is not None:
        recording.root(own, f"{own.get('__name__')}.")
        recording.write(own, Step("item", name))
    elif type(shared) is types.MemberDescriptorType:
        recording.write(owner, Step("attribute", name))
    elif is_framework and name not in (own or ()) and steps.is_value(getattr(owner, name, MISSING)):
        recording.write(owner, Step("served", name), is_sure=False)
    if own is not None and (is_framework or method.__name__.endswith("attr__")):
        recording.read(owner, steps.VARS)
        recording.write(own, Step("item", name), not hasattr(type(shared), "__set__"))
    is_native = type(method) is _SLOT and method.__name__.endswith("attr__")
    if not is_framework and (not is_native or type(shared) is types.GetSetDescriptorType):
        change(recording, owner)


def keyed(owner: Any, key: Any) -> Step | None:
    """The step to an item of a built-in container, if the key names one place in it."""
    if is_a(owner, dict):
        return Step("item", key) if _is_simple(key) else None
    return Step("item", key) if type(key) is int and is_a(owner, list | tuple | deque) else None


def _is_simple(key: Any) -> bool:
    """Whether it has a hash that runs none of the user's code."""
    if type(key) is tuple:
        return all(map(_is_simple, key))
    kind: Any = type(key)
    return kind.__hash__ in (object.__hash__, Reference.__hash__) or steps.is_value(key)


def _item_access(method: str, is_write: bool) -> Callable[..., Any]:
    def access(self: Access, key: Any, *value: Any) -> Any:
        owner, recording = _owner_of(self), active.recording
        if recording and (own := _users(owner, method)):
            return own(key, *value)
        if recording:
            step = keyed(owner, use(key)) if is_a(owner, dict) or method != "__contains__" else None
            if step is not None and is_write:
                recording.write(owner, step, is_sure=bool(value))
            elif step is not None:
                recording.read(owner, step)
            elif is_write:
                change(recording, owner)
                use(value)
            else:
                use(owner)
        return _OPERATIONS[method](owner, key, *value)

    return access


class Access:
    """Stands before the dot or the bracket, so that Python's own syntax does the rest."""

    __slots__ = ("owner",)

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getattribute__(self, name: str) -> Any:
        return load(_owner_of(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        store(_owner_of(self), name, value)

    def __delattr__(self, name: str) -> None:
        store(_owner_of(self), name, MISSING)

    __getitem__, __contains__ = (
        _item_access("__getitem__", False),
        _item_access("__contains__", False),
    )
    __setitem__, __delitem__ = _item_access("__setitem__", True), _item_access("__delitem__", True)


class Update(Access):
    """The target of `+=` or the like, whose value may be changed in place."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        return updating(load(_owner_of(self), name))

    def __getitem__(self, key: Any) -> Any:
        return updating(super().__getitem__(key))


class Managed:
    """The user's context manager, with its methods rewritten."""

    def __init__(self, manager: Any) -> None:
        self.manager = manager

    def __enter__(self) -> Any:
        return _users(self.manager, "__enter__")()

    def __exit__(self, *error: Any) -> Any:
        return _users(self.manager, "__exit__")(*error)


def managed(manager: Any) -> Any:
    is_users = active.recording and _users(manager, "__enter__") and _users(manager, "__exit__")
    return Managed(manager) if is_users else use(manager)


def returned(value: Any) -> Any:
    """A function's result, which may be going to code that is not rewritten."""
    recording = active.recording
    if recording and (found := recording.escaped.get(id(sys._getframe(1).f_code))):
        hand_over(recording, [value], found[1])
    return value


_owner_of = vars(Access)["owner"].__get__
_OPERATIONS = {
    f"__{n}__": getattr(operator, n) for n in ("getitem", "contains", "setitem", "delitem")
}
