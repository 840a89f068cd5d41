"""Turns what a trace read into trees of guards, each a step to a value and a test of it."""

from __future__ import annotations

import collections
import operator
import types
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eagerflow.core.convert import to_array
from eagerflow.core.dtypes import DType
from eagerflow.core.subgraph import FunctionGraph
from eagerflow.core.tensor import EagerTensor, SymbolicTensor
from eagerflow.core.tensor_shape import TensorShape
from eagerflow.tracing.lookups import CONTAINERS, MISSING, is_python_iterator, items_of
from eagerflow.tracing.reads import ArrayUse, Owner, Reads
from eagerflow.tracing.signature import shown, value_key
from eagerflow.tracing.watching import Watch, feedable_constants

_MOST_ITEMS = 64  # A longer container is compared in bulk.
_VALUES = (int, float, complex, str, bytes, type(None), np.generic, range, DType, TensorShape)
# For each kind of step, the expression that takes it from `{0}` with the key `{1}`.
STEPS = {
    "attribute": "getattr({0}, {1})",
    "optional": "getattr({0}, {1}, MISSING)",
    "method": "getattr({0}, {1}).__func__",
    "item": "{0}[{1}]",
    "entry": "dict.get({0}, {1}, MISSING)",
    "cell": "{0}.__closure__[{1}]",
    "root": "{1}",
    "weak root": "{1}()",
}
ALWAYS = "True"
TENSOR_DIFFERS = "type({0}) is not EagerTensor or {0}.dtype is not {1} or {0}.array.shape != {2}"
ARRAY_DIFFERS = "type({0}) is not ndarray or {0}.dtype != {1} or {0}.shape != {2}"


@dataclass(eq=False)
class Guard:
    """One step from a value to another, and what that must be. Nothing keeps the value alive."""

    step: str
    key: Any
    label: str
    was: str = ""
    differs: str = ""  # An expression of the value `{0}`, and of `expected` from `{1}` on.
    expected: tuple[Any, ...] = ()
    inner: list[Guard] = field(default_factory=list)
    is_whole: bool = False
    constants: Sequence[SymbolicTensor] = ()  # The graph's, if the value can be fed to them.
    is_fed: bool = False
    is_count: bool = False  # The trace moved a number on, so it must not be made twice.

    def walk(self) -> Iterator[Guard]:
        yield self
        for guard in self.inner:
            yield from guard.walk()


def _frozen(container: Any, depth: int = 0) -> Any:
    """A copy of nested containers, for `_is_as_frozen`."""
    values = [value for _, value in items_of(container)]
    inner = [(n, value) for n, value in enumerate(values) if isinstance(value, list | dict | set)]
    keys = list(container) if isinstance(container, dict) else None
    return keys, values, [(n, _frozen(value, depth + 1)) for n, value in inner if depth < 3]


def _is_as_frozen(container: Any, frozen: Any) -> bool:
    keys, values, inner = frozen
    if len(container) != len(values) or (keys is not None and list(container) != keys):
        return False
    now = container if keys is None else container.values()
    return all(map(operator.is_, now, values)) and (
        not inner or all(_is_as_frozen(values[n], f) for n, f in inner)
    )


NAMES = {
    "EagerTensor": EagerTensor,
    "MISSING": MISSING,
    "is_as_frozen": _is_as_frozen,
    "ndarray": np.ndarray,
    "to_array": to_array,
    "value_key": value_key,
}


def take(owner: Any, step: str, key: Any) -> Any:
    """Where a step leads now."""
    try:
        return _TAKERS[step](owner, key)
    except Exception:
        return MISSING


_TAKERS = {
    step: eval(compile(f"lambda a, b: {text.format('a', 'b')}", "<eagerflow step>", "eval"), NAMES)
    for step, text in STEPS.items()
}


def _is_root(value: Any) -> bool:
    return bool(type(value).__weakrefoffset__) and not isinstance(value, CONTAINERS)


def _is_advanced(owner: Owner, step: tuple[str, Any], old: Any, new: Any) -> bool:
    """Whether the trace used a value and left the next one, so that no later call is like it.

    A number that is only counted up, such as a count of traces, has no bearing on the result.
    """
    if step not in owner.inherited or old is None or old is MISSING or old is new:
        return False
    if isinstance(new, SymbolicTensor):
        return True
    is_used = not all(owner.lines[step].values())
    return is_used and isinstance(old, _VALUES) and value_key(old) != value_key(new)


def brief(value: Any) -> str:
    """Users' own `__repr__` methods are not run."""
    if value is MISSING:
        return "missing"
    is_plain = isinstance(value, _VALUES) or hasattr(type(value), "__array__")
    return shown(value) if is_plain else f"a {type(value).__name__}"


class TreeBuilder:
    """Turns what a trace read into trees of guards, leaving out what the trace itself changed."""

    def __init__(self, reads: Reads, graph: FunctionGraph) -> None:
        self.reads, self.graph = reads, graph
        converted = [watch for use in reads.arrays.values() for _, watch in use.conversions]
        watches = [w for w in (*reads.watches.values(), *converted) if self.is_only_captured(w)]
        self.constants = feedable_constants(graph, {id(watch.tensor) for watch in watches})
        self.visits: collections.Counter[int] = collections.Counter()
        self.feedable: list[tuple[Guard, Any]] = []
        self.path: set[int] = set()
        self.labels: dict[int, str] = {}

    def is_only_captured(self, watch: Watch) -> bool:
        return watch.readers - self.reads.inlined <= {self.graph}

    def roots(self, arguments: Sequence[Any]) -> list[Guard]:
        """Each object that can be held weakly is a root, as any path to it may be temporary."""
        spaces = self.reads.namespaces.values()
        found = [Guard("root", space, "", inner=self.inside(space, "")) for space in spaces]
        given = set(map(id, arguments))
        values = [owner.value for owner in self.reads.owners.values()]
        for value in sorted(values, key=lambda value: type(value) is not types.FunctionType):
            label = self.labels.get(id(value), type(value).__name__)
            if _is_root(value):
                found.append(Guard("weak root", weakref.ref(value), ""))
            elif id(value) in given and not isinstance(value, CONTAINERS):
                found.append(Guard("root", value, ""))
            else:
                continue
            found[-1].inner = self.inside(value, label)
        for guard, value in self.feedable:  # One input cannot follow two names.
            if self.visits[id(value)] > 1:
                guard.constants = ()
            guard.is_fed = bool(guard.constants) and type(value) is np.ndarray
        return [root for root in found if root.inner]

    def inside(self, value: Any, label: str, items: Sequence[tuple[Any, Any]] = ()) -> list[Guard]:
        owner = self.reads.owners.get(id(value)) or Owner(value)
        if id(value) in self.path or len(self.path) > 50:
            return []
        self.path.add(id(value))
        guards = []
        for (step, key), first in ({("item", k): item for k, item in items} | owner.first).items():
            taken = "attribute" if step in ("method", "optional") else step, key
            if step == "item" and type(value) is not dict and isinstance(value, dict):
                step = "entry"
            guard, now = Guard(step, key, _label(value, label, step, key)), take(value, step, key)
            if taken in owner.written:
                if _is_advanced(owner, taken, first, now):
                    guard.was, guard.differs = brief(first), ALWAYS
                    guard.is_count = type(first) is not bool
                    guards.append(guard)
            elif now is first:
                self.guard(guard, first)
                guards += [guard] if guard.differs or guard.inner else []
        self.path.remove(id(value))
        return guards

    def guard(self, guard: Guard, value: Any) -> Guard:
        guard.was = brief(value)
        if value is None or type(value) is bool:
            guard.differs = f"{{0}} is not {value}"
        elif isinstance(value, _VALUES):
            guard.differs = "{0} is not {1} and value_key({0}) != {2}"
            guard.expected = value, value_key(value)
        elif type(value) is np.ndarray:
            self.array(guard, self.reads.arrays.get(id(value)) or ArrayUse(value, value.tobytes()))
        elif isinstance(value, CONTAINERS):
            self.container(guard, value)
        elif is_python_iterator(value):
            guard.differs, guard.is_count = ALWAYS, True
        elif isinstance(value, types.CellType):
            guard.inner = self.inside(value, guard.label)
        else:
            is_lasting = isinstance(value, type | types.ModuleType) or (
                isinstance(value, types.FunctionType) and not value.__closure__
            )
            if is_lasting or not type(value).__weakrefoffset__:
                guard.differs, guard.expected = "{0} is not {1}", (value,)
            else:
                guard.differs, guard.expected = (
                    "{0} is not {1}() or {0} is None",
                    (weakref.ref(value),),
                )
            self.labels.setdefault(id(value), guard.label)
            guard.inner = [] if _is_root(value) else self.inside(value, guard.label)
            if id(value) in self.constants:
                self.visits[id(value)] += 1
                guard.constants = [self.constants[id(value)]]
                self.feedable.append((guard, value))
        return guard

    def array(self, guard: Guard, use: ArrayUse) -> None:
        array = use.value
        if array.tobytes() != use.content:
            return
        self.visits[id(array)] += 1
        guard.differs = ARRAY_DIFFERS + " or {0}.tobytes() != {3}"
        guard.expected = array.dtype, array.shape, use.content
        used = [
            (mentions, id(watch.tensor)) for mentions, watch in use.conversions if watch.readers
        ]
        is_operand = len(used) == use.mentions and all(
            mentions > number and key in self.constants
            for number, (mentions, key) in enumerate(used)
        )
        if use.is_inspected or array.dtype.kind not in "biufc":
            return
        if not use.mentions and id(array) in self.reads.arrays:
            guard.differs, guard.expected = ARRAY_DIFFERS, guard.expected[:2]
        elif used and is_operand:
            guard.constants = [self.constants[key] for _, key in used]
            self.feedable.append((guard, array))

    def container(self, guard: Guard, value: Any) -> None:
        owner, now = self.reads.owners.get(id(value)) or Owner(value), items_of(value)
        if owner.items is not None and {owner.size, len(owner.items)} - {None} != {len(now)}:
            guard.differs = ALWAYS  # The trace both used it and changed its length.
            return
        guard.is_whole = (
            owner.items is not None
            and not owner.written
            and len(now) == len(owner.items)
            and all(a[1] is b[1] for a, b in zip(now, owner.items, strict=True))
        )
        is_bulk = len(now) > _MOST_ITEMS or (isinstance(value, set | frozenset) and bool(now))
        guard.inner = self.inside(value, guard.label, now if guard.is_whole and not is_bulk else ())
        if not guard.is_whole:
            return
        guard.differs, size = "type({0}) is not {1} or ", len(now)
        if is_bulk:
            self.visits.update(id(item) for _, item in now)
            guard.differs, size = guard.differs + "not is_as_frozen({0}, {2})", _frozen(value)
        elif isinstance(value, dict) and now:
            guard.differs, size = guard.differs + "list({0}) != {2}", list(value)  # type: ignore[assignment]
        else:
            guard.differs += "len({0}) != {2}"
        guard.expected = type(value), size


def _label(owner: Any, label: str, step: str, key: Any) -> str:
    """The chain as the user would write it."""
    if step == "cell":
        return str(owner.__code__.co_freevars[key])
    if isinstance(owner, types.CellType) or not label:
        return label or str(key)
    return f"{label}[{brief(key)}]" if step in ("item", "entry") else f"{label}.{key}"
