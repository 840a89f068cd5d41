"""Turns what a trace read into one function, which says whether all of it is still the same."""

from __future__ import annotations

import collections
import keyword
import marshal
import types
import weakref
from collections.abc import Callable, Collection, Iterator, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from eagerflow.core.convert import to_array
from eagerflow.core.subgraph import FunctionGraph
from eagerflow.core.tensor import EagerTensor, SymbolicTensor
from eagerflow.tracing.guards import steps
from eagerflow.tracing.guards.exposure import Reach, hand_over
from eagerflow.tracing.guards.recording import Record, Recording, Scope
from eagerflow.tracing.guards.roles import Role, role_of
from eagerflow.tracing.guards.steps import MISSING, PLAIN, WHOLE, Step, is_a
from eagerflow.tracing.guards.watching import feedable_constants, is_plain_tensor
from eagerflow.tracing.signature import value_key

_MOST_ITEMS = 32  # A longer container of plain values is compared in bulk.
_TENSOR = "type({0}) is not EagerTensor or {0}.dtype is not {1} or {0}.array.shape != {2}"
_ARRAY = "type({0}) is not ndarray or {0}.dtype != {1} or {0}.shape != {2}"
_WEAK = "{0} is not {1}() or {0} is None"


def _dumped(container: Any) -> bytes | None:
    """Equal only for plain values of the same types and bits, nested in the same way."""
    try:
        return marshal.dumps(steps.contents_of(container), 2)
    except ValueError:
        return None


def _keys(contents: Any) -> list[Any]:
    return [*map(value_key, contents)]


_NAMES = steps.NAMES | {"ndarray": np.ndarray, "dumped": _dumped, "keys": _keys}
_NAMES |= {f.__name__: f for f in (EagerTensor, to_array, value_key, steps.contents_of)}


@dataclass(eq=False, slots=True)
class Guard:
    """One step from the parent's value, and what it must lead to. It keeps no object alive."""

    parent: Guard | None
    step: Step  # That of a root has a function for its key, which gives the value or None.
    label: str
    was: str = ""
    differs: str = ""  # An expression of the value `{0}`, and of `expected` from `{1}` on.
    expected: tuple[Any, ...] = ()
    quickly: str = ""  # An expression for the step that holds for this kind of owner and value.
    is_whole: bool = False
    constants: Collection[SymbolicTensor] = ()  # The graph's, if the value can be fed to them.
    is_fed: bool = False

    def real_step(self) -> Step:
        is_weak = type(self.step.key) is weakref.ref
        return Step(self.step.kind, self.step.key()) if is_weak else self.step

    def value(self) -> Any:
        path: list[Guard] = [self]
        while path[-1].parent is not None:
            path.append(path[-1].parent)
        value = path.pop().step.key()
        for guard in reversed(path):
            value = steps.take(value, guard.real_step())
        return value


class _Builder:
    def __init__(self, scope: Scope, graph: FunctionGraph, on_death: Callable[[str], Any]) -> None:
        self.scope, self.graph, self.on_death = scope, graph, on_death
        watches = [w for record in scope.records.values() for _, w in record.conversions]
        watches = [
            w for w in (*watches, *scope.watches.values()) if w.readers - scope.inlined <= {graph}
        ]
        self.constants = feedable_constants(graph, {id(watch.tensor) for watch in watches})
        self.guards: list[Guard] = []
        self.places: dict[int, Guard] = {}  # For each object, the first guard that leads to it.

    def add_root(self, value: Any, label: str) -> None:
        is_weak = steps.is_root(value) and not _is_permanent(value)
        root = Guard(None, Step("root", weakref.ref(value) if is_weak else lambda: value), label)
        self.places[id(value)] = root
        pending = collections.deque([(root, value)])
        self.guards.append(root)
        if is_a(value, steps.CONTAINERS + steps.BUFFERS):
            self.expect_contents(root, value)
        while pending:
            parent, owner = pending.popleft()
            for step, held in self.needed(parent, owner):
                key = (
                    weakref.ref(step.key)
                    if steps.is_root(step.key) and step.kind == "item"
                    else step.key
                )
                guard = Guard(
                    parent, Step(step.kind, key), steps.label_of(owner, parent.label, step)
                )
                guard.was, guard.quickly = steps.brief(held), _quickly(owner, guard.step, held)
                self.guards.append(guard)
                pending += [(guard, held)] * self.expect(guard, held)

    def needed(self, guard: Guard, owner: Any) -> Iterator[tuple[Step, Any]]:
        record = self.scope.records.get(id(owner)) or Record(owner)
        if WHOLE in record.needed and "dumped" not in guard.differs and not is_a(owner, Set):
            for key, held in steps.items_of(record.first[WHOLE]):
                if (step := Step("item", key)) not in record.overwritten | record.needed:
                    yield step, held
        for step, held in record.first.items():
            if step in record.needed and step != WHOLE:
                yield step, held

    def expect(self, guard: Guard, value: Any) -> bool:
        """Say what the value must be like. Gives whether the steps from it belong here too."""
        earlier = self.places.get(id(value))
        if value is None or value is MISSING or type(value) is bool:
            guard.differs, guard.expected = "{0} is not {1}", (value,)
        elif steps.is_value(value):
            guard.differs = "{0} is not {1} and value_key({0}) != {2}"
            guard.expected = value, value_key(value)
        elif is_plain_tensor(value):
            self.expect_tensor(guard, value, earlier)
        elif _is_permanent(value):
            guard.differs, guard.expected = "{0} is not {1}", (value,)
        elif steps.is_root(value):
            label, on_death = guard.label, self.on_death
            guard.differs, guard.expected = _WEAK, (weakref.ref(value, lambda _: on_death(label)),)
        elif guard.step.kind in ("vars", "cell"):  # Any will do, so there is nothing to test.
            return self.places.setdefault(id(value), guard) is guard
        elif earlier is not None:  # Two paths led to one object, and must go on doing so.
            guard.differs, guard.expected = "{0} is not {1}", (earlier,)
        else:
            self.places[id(value)] = guard
            guard.differs, guard.expected = "type({0}) is not {1}", (type(value),)
            if is_a(value, steps.CONTAINERS + steps.BUFFERS):
                self.expect_contents(guard, value)
            elif role_of(value) is not Role.USER and id(value) not in self.scope.records:
                guard.differs, guard.expected = "{0} is not {1}", (value,)
            return True
        return False

    def expect_tensor(self, guard: Guard, value: Any, earlier: Guard | None) -> None:
        watch = self.scope.watches.get(id(value))
        guard.differs, guard.expected = _WEAK, (weakref.ref(value),)
        if steps.IDENTITY in (self.scope.records.get(id(value)) or Record(value)).needed:
            return
        if earlier is not None:
            guard.differs, guard.expected = "{0} is not {1}", (earlier,)
        elif watch is not None and not watch.readers:
            guard.differs, guard.expected = _TENSOR, (value.dtype, value.dims)
        else:
            self.places[id(value)] = guard
            guard.constants = [self.constants[id(value)]] if id(value) in self.constants else ()

    def expect_contents(self, guard: Guard, value: Any) -> None:
        record = self.scope.records.get(id(value)) or Record(value)
        if WHOLE not in record.needed:
            return
        old, guard.is_whole = record.first[WHOLE], True
        if is_a(value, np.ndarray):
            guard.differs = _ARRAY.replace("ndarray", "{4}") + " or {0}.tobytes() != {3}"
            guard.expected = value.dtype, value.shape, old, type(value)
            used = [
                (number, id(watch.tensor)) for number, watch in record.conversions if watch.readers
            ]
            is_operand = len({number for number, _ in used}) == record.mentions > 0
            if (
                is_operand
                and value.dtype.kind in "biufc"
                and all(k in self.constants for _, k in used)
            ):
                guard.constants, guard.is_fed = [self.constants[key] for _, key in used], True
            return
        is_plain = type(old) is bytes or (len(old) > _MOST_ITEMS and not record.overwritten)
        if is_plain and not any(record.changes([WHOLE])) and _is_bulk(old):
            test, expected = "dumped({0}) != {2}", _dumped(value)
        elif type(old) is dict and {str}.issuperset(map(type, old)):
            test, expected = (
                "[*{0}] != {2}" if type(value) is dict else "[*contents_of({0})] != {2}",
                [*old],
            )
        elif type(old) is dict or is_a(value, set | frozenset):
            test, expected = "keys(contents_of({0})) != {2}", _keys(old)
        else:
            test, expected = "len({0}) != {2}", len(old)
        guard.differs, guard.expected = (
            f"type({{0}}) is not {{1}} or {test}",
            (type(value), expected),
        )


def _is_bulk(contents: Any) -> bool:
    """Whether nothing is inside but containers and plain values."""
    pending, seen = [contents], set()
    while pending:
        items = [value for _, value in steps.items_of(pending.pop())]
        for item in () if PLAIN.issuperset(map(type, items)) else items:
            if type(item) in (list, tuple, dict) and id(item) not in seen:
                seen.add(id(item))
                pending.append(steps.contents_of(item))
            elif type(item) not in PLAIN and id(item) not in seen:
                return False
    return _dumped(contents) is not None if type(contents) is not bytes else True


def _is_permanent(value: Any) -> bool:
    """Whether holding it keeps no model alive."""
    is_bare = type(value) is types.FunctionType and not value.__closure__
    return is_bare or is_a(value, type | types.ModuleType | types.CodeType)


def _quickly(owner: Any, step: Step, held: Any) -> str:
    if type(step.key) is weakref.ref:
        return steps.EXPRESSIONS[step.kind].replace("{1}", "{1}()")
    if step.kind == "item" and type(owner) in (dict, list, tuple):
        return "{0}.get({1}, MISSING)" if held is MISSING and type(owner) is dict else "{0}[{1}]"
    is_bare = step.kind in ("attribute", "served") or (
        step.kind == "shared" and type(held) is types.FunctionType
    )
    if is_bare and held is not MISSING and step.key.isascii() and step.key.isidentifier():
        return f"{{0}}.{step.key}" * (not keyword.iskeyword(step.key))
    return ""


class Guards:
    """All that one trace depends on, but for its arguments and the containers in `given`."""

    def __init__(
        self,
        scope: Scope,
        graph: FunctionGraph,
        given: Collection[int],
        on_death: Callable[[str], Any],
    ) -> None:
        builder, lasting = _Builder(scope, graph, on_death), scope.lasting()
        needed = {key for key, record in scope.records.items() if record.needed} - {*given}
        reached = [pair for key, pair in lasting.items() if key in needed]
        # What is left once those have been gone through has no path to it, and is held.
        for value, label in sorted(
            reached, key=lambda p: not (steps.is_root(p[0]) or id(p[0]) in scope.roots)
        ):
            if not (
                id(value) in builder.places or steps.is_iterator(value) or steps.is_value(value)
            ):
                builder.add_root(value, label)
        # An object that only a library led to may be the trace's own, so only what stayed counts.
        builder.on_death = lambda label: None
        others = [record for key, record in scope.records.items() if key not in lasting]
        for record in others:
            if any(record.changes(record.needed)):
                record.needed.clear()
        for value in (record.value for record in others if record.needed):
            if (
                steps.is_root(value)
                and not is_a(value, types.FunctionType)
                and role_of(value) is Role.USER
            ):
                builder.add_root(value, type(value).__name__)
        self.places = builder.places
        self._guards, self._graph, self.needs_graph = builder.guards, graph, scope.needs_graph

    def all(self) -> list[Guard]:
        return self._guards

    @property
    def constants(self) -> list[SymbolicTensor]:
        """Those that the hidden inputs replace."""
        return [constant for guard in self._guards if guard.is_fed for constant in guard.constants]

    def compile(self, explains: bool = False) -> Callable[[], Any]:
        """It gives the hidden inputs, or None. If it `explains`, it gives the guard that fails."""
        names, lines, hidden, indent = dict(_NAMES), list[str](), list[str](), "  "
        variables = {guard: f"v{number}" for number, guard in enumerate(self._guards)}
        useful: set[Any] = {guard for guard in self._guards if guard.differs}
        for guard in reversed(self._guards):
            if guard in useful:
                useful.update([guard.parent], [x for x in guard.expected if type(x) is Guard])

        def named(value: Any) -> str:  # Only names made here go into the text.
            if type(value) is Guard:
                return variables[value]
            names[name := f"c{len(names)}"] = value
            return name

        for guard in filter(useful.__contains__, self._guards):
            value, differs, expected = variables[guard], guard.differs, guard.expected
            if guard.parent is not None:
                taken = guard.quickly or steps.EXPRESSIONS[guard.step.kind]
                taken = taken.format(variables[guard.parent], named(guard.step.key))
                lines += [f"{indent}at = {named([guard])}[0]"] if explains else []
                lines.append(f"{indent}{value} = {taken}")
            elif type(guard.step.key) is weakref.ref:  # What has died cannot change.
                lines += [f"  if ({value} := {named(guard.step.key)}()) is not None:", "   pass"]
                indent = "   "
            else:
                value = variables[guard] = named(guard.step.key())
                indent = "  "
            if guard.is_fed and "tobytes" in differs:
                differs, expected = _ARRAY, expected[:2]
                for dtype in (constant.dtype for constant in guard.constants):
                    is_same = dtype.numpy == expected[0]
                    hidden.append(value if is_same else f"to_array({value}, {named(dtype)})")
            elif guard.is_fed:
                (constant,) = guard.constants
                differs, expected = _TENSOR, (constant.dtype, constant.dims)
                hidden.append(value)
            if differs:
                failure = f"{named([guard])}[0]" if explains else "None"
                lines.append(
                    f"{indent}if {differs.format(value, *map(named, expected))}: return {failure}"
                )
        result = "None" if explains else f"({''.join(value + ', ' for value in hidden)})"
        start = ["def check():", *[" at = None"] * explains, " try:"]
        end = [f"  return {result}", f" except Exception: return {'at' if explains else None}"]
        exec(compile("\n".join(start + lines + end), "<eagerflow guards>", "exec"), names)
        return names.pop("check")  # type: ignore[no-any-return]

    def feed_tensors(self) -> bool:
        """Make captured tensors hidden inputs, if one of them has been replaced.

        Until then they are constants, which the compiler can fold.
        """
        waiting = [guard for guard in self._guards if guard.constants and not guard.is_fed]
        if not any(guard.value() is not guard.expected[0]() for guard in waiting):
            return False
        for guard in waiting:
            guard.is_fed = True
        return True

    def change(self) -> tuple[str, str, str] | None:
        """The name of something that has changed, with what it was and what it is."""
        if (guard := self.compile(explains=True)()) is None:
            return None
        now = steps.brief(guard.value())
        return (
            f"`{guard.label.rstrip('.')}`",
            guard.was,
            now + " (a different one)" * (now == guard.was),
        )

    def report_to(self, recording: Recording) -> None:
        """Another trace is calling this one, and so depends on the same state."""
        values: dict[Guard | None, Any] = {}
        for guard in self._guards:
            if guard.parent is None:
                recording.root(value := guard.step.key(), guard.label)
            elif (value := values[guard.parent]) is not None:
                value = recording.read(value, guard.real_step())
            values[guard] = value
            if guard.is_whole and ("dumped" in guard.differs or is_a(value, np.ndarray)):
                hand_over(recording, [value], Reach.ITEMS)
            elif guard.is_whole:
                recording.read(value, WHOLE)
            for scope in recording.scopes:
                if id(value) in scope.watches and not guard.constants and guard.differs == _WEAK:
                    scope.watches[id(value)].readers.add(None)
        for scope in recording.scopes:
            scope.inlined.add(self._graph)
            scope.needs_graph |= self.needs_graph
