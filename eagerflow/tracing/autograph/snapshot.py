"""Finds what a block changes in the objects that it can reach, whichever code makes the change."""

from __future__ import annotations

import argparse
import functools
import gc
import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from eagerflow.core import nest
from eagerflow.core.context import state
from eagerflow.core.module import Module
from eagerflow.core.source import SourceLine, user_line
from eagerflow.core.tensor import Operand, SymbolicTensor
from eagerflow.core.variable import Variable
from eagerflow.tracing.autograph.places import Place
from eagerflow.tracing.autograph.source import nested_code
from eagerflow.tracing.autograph.syntax import PREFIX
from eagerflow.tracing.lookups import MISSING, is_python_iterator
from eagerflow.tracing.reads import active
from eagerflow.tracing.signature import value_key
from eagerflow.tracing.user_code import is_user_file

_MOST_ITEMS = 1000  # The items of a longer container are compared, but not looked into.
_MOST_BYTES = 1 << 20
_PLAIN = (int, float, complex, str, bytes, np.generic)
_RECORDS = (types.SimpleNamespace, argparse.Namespace, Module)
_WRAPPERS = (
    tuple, types.MethodType, types.BuiltinMethodType, types.GeneratorType, functools.partial,
    property, staticmethod, classmethod,
)  # fmt: skip
_CALLS: dict[int, SourceLine | None] = {}


def note_call(owner: Any) -> None:
    """A container's method is being called here, or an iterator is being advanced."""
    if len(_CALLS) > 100 * _MOST_ITEMS:
        _CALLS.clear()
    _CALLS[id(owner)] = user_line()


def _is_users(value: Any) -> bool:
    """Whether this is the user's module or class, or an instance of such a class."""
    if not isinstance(value, types.ModuleType):
        name = (value if isinstance(value, type) else type(value)).__module__
        if name == "__main__" or name not in sys.modules:
            return True
        value = sys.modules[name]
    return is_user_file(vars(value).get("__file__") or "<frozen >")


def _contents(value: Any) -> dict[Any, Any]:
    if isinstance(value, types.CellType):
        return dict(zip(["cell_contents"], gc.get_referents(value), strict=False))  # Or empty.
    if isinstance(value, dict):
        return dict(dict.items(value))
    if isinstance(value, list | deque):
        return dict(enumerate(value))
    if isinstance(value, set):
        return {item: item for item in value}
    if is_python_iterator(value):
        return {0: _CALLS.get(id(value))}
    if isinstance(value, np.ndarray):
        return {0: value.tobytes()} if value.nbytes <= _MOST_BYTES else {}
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
    own = vars(value) if type(value).__dictoffset__ else {}
    return {name: getattr(value, name, MISSING) for name in slots} | dict(own)


def _holds(value: Any, kind: Any) -> bool:
    return any(isinstance(leaf, kind) for leaf in nest.flatten(value, expand_composites=True))


def _differs(old: Any, new: Any) -> bool:
    def keys(value: Any) -> list[Any]:
        return list(map(value_key, nest.flatten(value)))

    return old is not new and keys(old) != keys(new)


class Snapshot:
    """The contents of all that some functions can reach, from before they run."""

    def __init__(self, functions: Iterable[Any]) -> None:
        self.owners: dict[int, tuple[Any, str, dict[Any, Any]]] = {}
        self.names: set[str] = set()  # All that the user's code mentions.
        self.settings: set[tuple[int, Any]] = set()  # Python values that were set up on first use.
        self.assumed: list[str] = []  # Those of them that the block sets without looking.
        pending, seen = deque((function, "") for function in functions), {}
        while pending:
            value, label = pending.popleft()
            if id(value) not in seen and not issubclass(type(value), (*_PLAIN, Operand)):
                seen[id(value)] = value
                pending += self.inside(value, label)

    def note(self, owner: Any, label: str) -> dict[Any, Any]:
        return self.owners.setdefault(id(owner), (owner, label, _contents(owner)))[2]

    def inside(self, value: Any, label: str) -> Iterator[tuple[Any, str]]:
        kind = type(value)
        if is_python_iterator(value):
            self.note(value, label)
        if kind is types.FunctionType:
            code = value.__code__
            is_users = is_user_file(code.co_filename)
            for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
                contents = self.note(cell, name) if is_users else _contents(cell)
                yield from ((held, name) for held in contents.values() if name != PREFIX)
            if is_users:
                names = {name for inner in nested_code(code) for name in inner.co_names}
                self.names |= names
                space = self.note(value.__globals__, "")
                yield from ((space[name], name) for name in names & space.keys())
                yield value.__defaults__, label
        elif issubclass(kind, _WRAPPERS):
            yield from ((held, label) for held in gc.get_referents(value)[:_MOST_ITEMS])
        elif issubclass(kind, dict | list | deque | set | np.ndarray):
            if len(contents := self.note(value, label)) <= _MOST_ITEMS:
                yield from ((held, _label(value, label, key)) for key, held in contents.items())
        elif issubclass(kind, _RECORDS) or _is_users(value):
            owner = vars(value) if kind is types.ModuleType else value
            for name, held in self.note(owner, label).items():
                if name not in ("__builtins__", "__annotations__"):
                    yield held, f"{label}.{name}"
            classes = value.__mro__ if issubclass(kind, type) else [kind]
            yield from ((base, base.__name__) for base in classes)

    def changes(self, known: Sequence[Place], is_loop: bool) -> list[Place]:
        """The further places that the block, whose graph is the current one, has to carry."""
        skipped, changed = {(id(place.owner), place.key) for place in known}, list[Any]()
        old: Any
        new: Any
        for owner, label, old in list(self.owners.values()):
            new = _contents(owner)
            keys = [key for key in old | new if old.get(key, MISSING) is not new.get(key, MISSING)]
            if keys and (isinstance(owner, set | np.ndarray) or is_python_iterator(owner)):
                _check_growth(owner, label, old, new)
            elif len(old) > len(new) or (len(old) < len(new) and isinstance(owner, list | deque)):
                if not isinstance(owner, types.CellType):
                    _check_growth(owner, label, old, new)
            else:
                changed += [(owner, label, k, old.get(k, MISSING), new.get(k)) for k in keys]
        builds = bool(getattr(state.graph, "new_variables", ())) or any(
            old is MISSING and _holds(new, Variable) for *_, old, new in changed
        )
        found = []
        for owner, label, key, old, new in changed:
            if old is MISSING and not isinstance(owner, dict | types.CellType):
                old = getattr(type(owner), key, old)
            if (id(owner), key) in skipped or not _differs(old, new):
                continue
            place = Place(_label(owner, label, key), owner, key)
            if not _holds(new, SymbolicTensor) and self.is_set_up(place, old, builds, is_loop):
                self.owners[id(owner)][2][key] = new
                continue
            if is_loop and (id(owner), key) in self.settings:
                raise _refusal(f"`{place.label}` must be set before the loop that changes it.")
            place.before = Place(place.label, {}).before if old is MISSING else old
            found.append(place)
        return found

    def is_set_up(self, place: Place, old: Any, builds: bool, is_loop: bool) -> bool:
        """Whether a new Python value is there to stay, as when a layer is built on first use."""
        new, is_attribute = place.before, not place.is_item and place.key != "cell_contents"
        is_private = is_attribute and place.key not in self.names and place.key.startswith("_")
        if is_private or isinstance(old, functools.cached_property):
            return True  # A library's own business.
        if old is not MISSING and old is not None:
            return builds and type(old) not in (int, float)
        if builds or not isinstance(new, _PLAIN):
            return True
        was_tested = active.reads is None or active.reads.has_tested(place.owner, place.key)
        if is_loop:
            self.settings.add((id(place.owner), place.key))
            self.assumed += [] if was_tested else [place.label]
        return is_loop or (was_tested and is_attribute)


def _label(owner: Any, label: str, key: Any) -> str:
    if isinstance(owner, types.CellType) or not label:
        return label or str(key)
    if isinstance(owner, dict | list | deque | set | np.ndarray):
        return f"{label}[{key!r:.40}]" if isinstance(key, str | int) else f"{label}[…]"
    return f"{label}.{key}"


def _refusal(reason: str, owner: Any = None) -> ValueError:
    return ValueError(f"{reason}\n  {_CALLS.get(id(owner)) or user_line()}")


def _check_growth(owner: Any, label: str, old: dict[Any, Any], new: dict[Any, Any]) -> None:
    """A block is traced once, so a container would not change each time that it runs."""
    if isinstance(owner, np.ndarray) and old == new:
        return
    added = [item for key, item in new.items() if key not in old]
    refusal = _refusal(
        f"the Python {type(owner).__name__} `{label}` cannot be changed in a loop or branch that "
        "depends on a tensor. Use a TensorArray or a Variable.",
        owner,
    )
    if any(new.get(key, MISSING) is not old[key] for key in old) or _holds(added, SymbolicTensor):
        raise refusal
    old.update(new)
    if all(isinstance(leaf, _PLAIN) for leaf in nest.flatten(added)):
        refuse_reading(owner, refusal)  # It is harmless as a log.


def refuse_reading(owner: Any, refusal: Exception) -> None:
    """A tensor decides what the container holds, so the rest of the trace must not ask."""
    if active.reads:
        active.reads.unsure[id(owner)] = owner, refusal
