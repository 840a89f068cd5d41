"""Looks into the user's objects without running any of their code."""

from __future__ import annotations

import collections
import io
import random
import sys
import types
from typing import Any

from eagerflow.core.module import Module
from eagerflow.core.tensor import Operand
from eagerflow.tracing.chains import Step
from eagerflow.tracing.user_code import is_user_file

MISSING: Any = object()
CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)
_FIELDS = (types.MemberDescriptorType, type(Step.kind))  # Of slots and of named tuples.


def items_of(container: Any) -> list[tuple[Any, Any]]:
    """Keys and values, past any methods that a subclass has."""
    if isinstance(container, dict):
        return list(dict.items(container))
    base: Any = next(kind for kind in CONTAINERS if isinstance(container, kind))
    return list(enumerate(base.__iter__(container)))


def is_python_iterator(value: Any) -> bool:
    """Whether it is one whose position no code shows, such as a generator."""
    is_built_in = type(getattr(type(value), "__next__", None)) is types.WrapperDescriptorType
    return is_built_in and not issubclass(type(value), io.IOBase)


def _in_classes(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


def look(owner: Any, kind: str, key: Any) -> tuple[str, Any]:
    """The kind of a step and where it leads; `MISSING` if only running code would tell."""
    cls = type(owner)
    if kind == "item":
        if issubclass(cls, dict):
            return kind, dict.get(owner, key, MISSING)
        is_listed = cls in (list, collections.deque) or issubclass(cls, tuple)
        is_inside = is_listed and type(key) is int and -len(owner) <= key < len(owner)
        return kind, owner[key] if is_inside else MISSING
    is_class = issubclass(cls, type)
    shared = _in_classes(owner if is_class else cls, key)
    if type(shared) in _FIELDS or (is_class and type(shared) in (staticmethod, types.FunctionType)):
        return kind, getattr(owner, key, MISSING)
    has_own = not is_class and cls.__dictoffset__ and not hasattr(type(shared), "__set__")
    if has_own and key in (own := object.__getattribute__(owner, "__dict__")):
        return kind, own[key]
    if type(shared) is types.FunctionType and is_user_file(shared.__code__.co_filename):
        return "method", shared
    if shared is MISSING and issubclass(cls, dict):  # Its items may double as attributes.
        return look(owner, "item", key)
    return kind, MISSING if hasattr(type(shared), "__get__") else shared


def may_gain(owner: Any, name: str) -> bool:
    """Whether an attribute that `look` did not find is simply absent."""
    cls = type(owner)
    shared = _in_classes(owner if issubclass(cls, type) else cls, name)
    is_open = cls.__dictoffset__ and shared is MISSING and not issubclass(cls, Operand)
    return bool(is_open or type(shared) in _FIELDS) and not hasattr(cls, "__getattr__")


def is_library(value: Any) -> bool:
    """Whether this is a library's module, or an object whose inside is eagerflow's business."""
    if issubclass(type(value), types.ModuleType):
        path = vars(value).get("__file__")
        return not is_user_file(path) if path else value.__name__ in sys.builtin_module_names
    return type(value).__module__.startswith("eagerflow.") and not has_settings(value, Module)


def has_settings(value: Any, *also: type) -> bool:
    """Whether eagerflow's own code reads this object's attributes, as with an optimizer."""
    return any(
        base in also or base.__module__.startswith(("eagerflow.train", "eagerflow.compat.v1.opt"))
        for base in type(value).__mro__
    )


def is_generator(value: Any) -> bool:
    module = sys.modules.get("numpy.random")
    kinds = (random.Random, module.RandomState, module.Generator) if module else random.Random
    return issubclass(type(value), kinds)


def is_generated(frame: types.FrameType) -> bool:
    """Whether this is a method that `namedtuple` wrote, or `dataclass` for a library's class."""
    if frame.f_code.co_filename != "<string>":
        return False
    names = frame.f_globals
    is_tuple = str(names.get("__name__")).startswith("namedtuple_")
    return is_tuple or not is_user_file(names.get("__file__") or "")
