"""Steps from an object to what it holds, which run none of the user's code.

An instance's attribute is an item of its `__dict__`, and a global one of its module's. So each
place has one name, however it is spelled.
"""

from __future__ import annotations

import array
import collections
import enum
import gc
import threading
import types
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.module import Module
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.core.variable import Variable
from eagerflow._src.tracing.guards.roles import Role, derives_from
from eagerflow._src.tracing.signature import shown, value_key

MISSING: Any = type("Missing", (), {})()
PLAIN = frozenset([int, float, complex, bool, str, bytes, type(None)])
CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)
BUFFERS = (np.ndarray, bytearray, array.array, memoryview)
_VALUES = (*PLAIN, np.generic, range, enum.Enum, DType, TensorShape)


class Step(NamedTuple):
    kind: str
    key: Any = None


WHOLE, SIZE, IDENTITY = Step("whole"), Step("size"), Step("identity")
VARS, CLASS, CONTENTS = Step("vars"), Step("class"), Step("attribute", "cell_contents")
# For each kind of step, the expression that takes it from `{0}` with the key `{1}`.
EXPRESSIONS = {
    "item": "item_of({0}, {1})",
    "attribute": "getattr({0}, {1}, MISSING)",
    "served": "getattr({0}, {1}, MISSING)",  # By a library's property or `__getattr__`.
    "shared": "{0}.__dict__.get({1}, MISSING)",  # What a class itself defines.
    "vars": "{0}.__dict__",
    "class": "type({0})",
    "cell": "{0}.__closure__[{1}]",
    "size": "len({0})",
    "identity": "id({0})",
    "call": "{0}(*{1})",  # Of a cached function or a weak reference.
    "got": "{0}.get(*{1})",  # Of a context variable.
    "part": "get_referents({0})[{1}]",  # What only native code can name.
    "member": "type(held := {0}.get({1})) not in PLAIN and holds_members(held)",
}


def is_a(value: Any, kinds: Any) -> bool:
    """As `isinstance`, which would ask the value's `__class__`."""
    return issubclass(type(value), kinds)


def is_value(value: Any, depth: int = 8) -> bool:
    """Whether it cannot change, so that an equal one will do."""
    if type(value) is tuple:
        return depth > 0 and all(type(x) in PLAIN or is_value(x, depth - 1) for x in value)
    return is_a(value, _VALUES)


def is_root(value: Any) -> bool:
    """Whether guards hold it weakly. Others they know by path, so that a like one will do."""
    return bool(type(value).__weakrefoffset__) and not is_a(value, CONTAINERS + BUFFERS)


def is_same(old: Any, new: Any) -> bool:
    return old is new or (is_value(old) and is_value(new) and value_key(old) == value_key(new))


def is_iterator(value: Any) -> bool:
    """Whether it is one whose position no attribute shows, such as a generator."""
    return type(in_classes(type(value), "__next__")) is types.WrapperDescriptorType


def in_classes(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


def own_dict(value: Any) -> dict[str, Any] | None:
    if is_a(value, threading.local):
        return threading.local.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    getter = in_classes(type(value), "__dict__")  # A property would be the user's code.
    is_native = type(getter) in (types.GetSetDescriptorType, types.MemberDescriptorType)
    return getter.__get__(value) if is_native and not is_a(value, type) else None


def item_of(owner: Any, key: Any) -> Any:
    if is_a(owner, dict):
        return dict.get(owner, key, MISSING)
    base: Any = next(kind for kind in CONTAINERS if is_a(owner, kind))
    return base.__getitem__(owner, key)


def contents_of(owner: Any) -> Any:
    """A shallow copy: a dictionary, a list or bytes. That of an iterator is like no other."""
    if type(owner) is dict:
        return owner.copy()
    base: Any
    for base in (collections.OrderedDict, *CONTAINERS):
        if is_a(owner, base):
            return dict(base.items(owner)) if hasattr(base, "items") else [*base.__iter__(owner)]
    if is_a(owner, np.ndarray):
        return np.ndarray.tobytes(owner)
    return bytes(owner) if is_a(owner, BUFFERS) else object()


def items_of(contents: Any) -> Any:
    """The keys and values in what `contents_of` gave."""
    kind = type(contents)
    return contents.items() if kind is dict else enumerate(contents if kind is list else ())


def changed_keys(old: Any, new: Any) -> list[Any] | None:
    """The keys at which two `contents_of` differ; None if no keys can say how they do."""
    if type(old) is dict:
        keys = [k for k in old | new if not is_same(old.get(k, MISSING), new.get(k, MISSING))]
        return None if not keys and [*map(id, old)] != [*map(id, new)] else keys
    if type(old) is list and len(old) == len(new):
        return [n for n, item in enumerate(old) if not is_same(item, new[n])]
    return [] if type(old) is bytes and old == new else None


def holds_members(value: Any) -> bool:
    """Whether a `Module` that had this attribute would look for variables in it."""
    if not is_a(value, list | tuple | dict):
        return is_a(value, Module | Variable) or hasattr(type(value), "_module_members")
    items = dict.values(value) if is_a(value, dict) else value
    return not PLAIN.issuperset(map(type, items)) and any(map(holds_members, items))


NAMES = {"__name__": "eagerflow", "get_referents": gc.get_referents} | {
    name: globals()[name] for name in ("MISSING", "PLAIN", "item_of", "holds_members")
}
_TAKERS = {
    k: eval(f"lambda a, b: {text.format('a', 'b')}", NAMES) for k, text in EXPRESSIONS.items()
}


def take(owner: Any, step: Step) -> Any:
    """Where a step leads now."""
    try:
        return own_dict(owner) if step == VARS else _TAKERS[step.kind](owner, step.key)
    except Exception:
        return MISSING


def can_put(owner: Any, step: Step) -> bool:
    if step.kind == "served":
        return derives_from(owner, Role.FRAMEWORK)  # Else other steps lead to where it is kept.
    return (
        is_a(owner, CONTAINERS) if step == WHOLE else step.kind in ("item", "attribute", "shared")
    )


def put(owner: Any, step: Step, value: Any) -> None:
    """Make a step lead to a value. The user's own methods have had their say already."""
    kinds = (collections.OrderedDict, *CONTAINERS) * (step.kind in ("item", "whole"))
    base: Any = next(kind for kind in (*kinds, type, object) if is_a(owner, kind))
    base = type(owner) if step.kind == "served" else base
    noun = "item" if step.kind == "item" else "attr"
    if step == WHOLE:
        base.clear(owner)
        (base.extend if hasattr(base, "extend") else base.update)(owner, value)
    elif value is not MISSING:
        getattr(base, f"__set{noun}__")(owner, step.key, value)
    elif take(owner, step) is not MISSING:
        getattr(base, f"__del{noun}__")(owner, step.key)


def label_of(owner: Any, label: str, step: Step) -> str:
    """The path as the user would write it. That of a `__dict__` ends in a dot."""
    if step.kind == "cell":
        return str(owner.__code__.co_freevars[step.key])
    if step.kind in ("item", "member"):
        is_named = not label or label.endswith(".")
        return f"{label}{step.key}" if is_named else f"{label}[{brief(step.key)}]"
    if step.kind in ("attribute", "served", "shared") and step != CONTENTS:
        return f"{label}.{step.key}"
    return {"vars": f"{label}.", "size": f"len({label})", "call": f"{label}()"}.get(
        step.kind, label
    )


def brief(value: Any) -> str:
    """Users' own `__repr__` methods are not run."""
    if value is MISSING:
        return "missing"
    is_shown = is_value(value) or type(value) is np.ndarray or hasattr(type(value), "uid")
    return shown(value) if is_shown else f"a {type(value).__name__}"
