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

from eagerflow._src.core.convert import to_array
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.core.tensor import EagerTensor, SymbolicTensor
from eagerflow._src.tracing.guards import steps
from eagerflow._src.tracing.guards.exposure import Reach, hand_over
from eagerflow._src.tracing.guards.recording import Record, Recording, Scope
from eagerflow._src.tracing.guards.roles import Role, role_of
from eagerflow._src.tracing.guards.steps import MISSING, PLAIN, WHOLE, Step, is_a
from eagerflow._src.tracing.guards.watching import feedable_constants, is_plain_tensor
from eagerflow._src.tracing.signature import value_key

_MOST_ITEMS = 32  # A longer container of plain values is compared in bulk.
_TENSOR = "type({0}) is not EagerTensor or {0}.dtype is not {1} or {0}.array.shape != {2}"
_ARRAY = "type({0}) is not {1} or {0}.dtype != {2} or {0}.shape != {3}"
_OTHER, _OTHER_TYPE = "{0} is not {1}", "type({0}) is not {1}"
_SEQUENCES = steps.CONTAINERS + steps.BUFFERS
_WEAK = "{0} is not {1}() or {0} is None"


def _dumped(container: Any) -> bytes | None:
    """Equal only for plain values of the same types and bits, nested in the same way."""
    is_exact = type(container) in (list, tuple, dict)
    try:
        return marshal.dumps(container if is_exact else steps.contents_of(container), 2)
    except ValueError:
        return None


def _keys(container: Any) -> list[Any]:
    return [*map(value_key, steps.contents_of(container))]


_NAMES = steps.NAMES | {"ndarray": np.ndarray, "dumped": _dumped, "keys": _keys}
_NAMES |= {f.__name__: f for f in (EagerTensor, to_array, value_key)}


@dataclass(eq=False, slots=True)
class Guard:
    """One step from the parent's value, and what it must lead to. It keeps no object alive."""

    parent: Guard | None
    step: Step  # That of a root has a function for its key, which gives the value or None.
    label: str
    was: str = ""
    quickly: str = ""  # An expression for the step that holds for this kind of owner and value.
    differs: str = ""  # An expression of the value `{0}`, and of `expected` from `{1}` on.
    expected: tuple[Any, ...] = ()
    is_whole: bool = False
    constants: Collection[SymbolicTensor] = ()  # The graph's, if the value can be fed to them.
    is_fed: bool = False

    def expect(self, differs: str, *expected: Any) -> None:
        self.differs, self.expected = differs, expected

    def path(self) -> list[Guard]:
        """From its root to itself."""
        found = [self]
        while (parent := found[-1].parent) is not None:
            found.append(parent)
        return found[::-1]

    def real_step(self) -> Step:
        is_weak = type(self.step.key) is weakref.ref
        return Step(self.step.kind, self.step.key()) if is_weak else self.step

    def value(self) -> Any:
        root, *rest = self.path()
        value = root.step.key()
        for guard in rest:
            value = steps.take(value, guard.real_step())
        return value


class _Builder:
    """Makes the guards, each after its parent and with those of one root together."""

    def __init__(self, scope: Scope, graph: FunctionGraph, on_death: Callable[[str], Any]) -> None:
        self.scope, self.on_death, graphs = scope, on_death, scope.inlined | {graph}
        captured = {id(watch.tensor) for watch in scope.all_watches() if watch.readers <= graphs}
        self.constants = feedable_constants(graph, captured)
        self.guards: list[Guard] = []
        self.places: dict[int, Guard] = {}  # For each object, the first guard that leads to it.
        self.covered: set[int] = set()  # Objects that need no root.

    def add_all(self) -> None:
        scope, lasting = self.scope, self.scope.lasting()
        reached = [pair for pair in lasting.values() if self.record(pair[0]).needed]
        # What is left after those that are roots by nature has no path to it, and is held.
        reached.sort(key=lambda pair: not (steps.is_root(pair[0]) or id(pair[0]) in scope.roots))
        for value, label in reached:
            if not (id(value) in self.places or id(value) in self.covered or steps.is_value(value)):
                self.add_root(value, label)
        # An object that only a library led to may be the trace's own, so only what stayed counts.
        self.on_death = lambda label: None
        others = [record for key, record in scope.records.items() if key not in lasting]
        for record in (record for record in others if any(record.changes(record.needed))):
            record.needed.clear()
        for value in (record.value for record in others if record.needed):
            is_object = steps.is_root(value) and type(value) is not types.FunctionType
            if is_object and (role_of(value) is Role.USER):
                self.add_root(value, type(value).__name__)

    def record(self, owner: Any) -> Record:
        return self.scope.records.get(id(owner)) or Record(owner)

    def add_root(self, value: Any, label: str) -> None:
        is_weak = steps.is_root(value) and not _is_permanent(value)
        root = Guard(None, Step("root", weakref.ref(value) if is_weak else lambda: value), label)
        self.places[id(value)] = root
        self.guards.append(root)
        self.expect_contents(root, value)
        pending = collections.deque([(root, value)])
        while pending:
            parent, owner = pending.popleft()
            for step, held in self.needed(parent, owner):
                label = steps.label_of(owner, parent.label, step)
                if step.kind == "item" and steps.is_root(step.key):
                    step = Step("item", weakref.ref(step.key))
                guard = Guard(parent, step, label, steps.brief(held), _quickly(owner, step, held))
                self.guards.append(guard)
                if self.expect(guard, held):
                    pending.append((guard, held))

    def needed(self, guard: Guard, owner: Any) -> Iterator[tuple[Step, Any]]:
        record = self.record(owner)
        if WHOLE in record.needed and "dumped" not in guard.differs and not is_a(owner, Set):
            for key, held in steps.items_of(record.first[WHOLE]):
                if (step := Step("item", key)) not in record.overwritten | record.needed:
                    yield step, held
        yield from (
            (s, held) for s, held in record.first.items() if s in record.needed and s != WHOLE
        )

    def expect(self, guard: Guard, value: Any) -> bool:
        """Say what the value must be like. Gives whether the steps from it belong here too."""
        if value is None or value is MISSING or type(value) is bool or _is_permanent(value):
            guard.expect(_OTHER, value)
        elif steps.is_value(value):
            guard.expect(_OTHER + " and value_key({0}) != {2}", value, value_key(value))
        elif steps.is_root(value) and not is_plain_tensor(value):
            label, on_death = guard.label, self.on_death
            guard.expect(_WEAK, weakref.ref(value, lambda _: on_death(label)))
        elif self.places.setdefault(id(value), guard) is not guard:
            guard.expect(_OTHER, self.places[id(value)])  # Two paths must go on leading to one.
        elif is_plain_tensor(value):
            self.expect_tensor(guard, value)
        else:
            is_known = is_a(value, _SEQUENCES) or role_of(value) is Role.USER
            if guard.step.kind not in ("vars", "cell"):
                is_known |= id(value) in self.scope.records
                guard.expect(*(_OTHER_TYPE, type(value)) if is_known else (_OTHER, value))
            self.expect_contents(guard, value)
            return True
        return False

    def expect_tensor(self, guard: Guard, value: Any) -> None:
        watch, is_pinned = self.scope.watches.get(id(value)), self.record(value).needed
        if watch is not None and not watch.readers and not is_pinned:
            return guard.expect(_TENSOR, value.dtype, value.dims)
        if id(value) in self.constants and not is_pinned:
            guard.constants = [self.constants[id(value)]]
        return guard.expect(_WEAK, weakref.ref(value))

    def expect_contents(self, guard: Guard, value: Any) -> None:
        record = self.record(value)
        guard.is_whole = WHOLE in record.needed and is_a(value, _SEQUENCES)
        if not guard.is_whole:
            return None
        old = record.first[WHOLE]
        if is_a(value, np.ndarray):
            used = [(n, id(watch.tensor)) for n, watch in record.conversions if watch.readers]
            is_operand = len(dict(used)) == record.mentions > 0 and value.dtype.kind in "biufc"
            if is_operand and all(key in self.constants for _, key in used):
                guard.constants, guard.is_fed = [self.constants[key] for _, key in used], True
                return guard.expect(_ARRAY, type(value), value.dtype, value.shape)
            differs = _ARRAY + " or ndarray.tobytes({0}) != {4}"
            return guard.expect(differs, type(value), value.dtype, value.shape, old)
        is_long = type(old) is bytes or (len(old) > _MOST_ITEMS and not record.overwritten)
        expected: Any
        if is_long and not any(record.changes([WHOLE])) and self.covers_in_bulk(value):
            test, expected = "dumped({0})", _dumped(value)
        elif type(value) is dict and {str}.issuperset(map(type, old)):
            test, expected = "[*{0}]", [*old]
        elif is_a(value, dict | Set):
            test, expected = "keys({0})", _keys(old)
        else:
            test, expected = "len({0})", len(old)
        return guard.expect(f"{_OTHER_TYPE} or {test} != {{2}}", type(value), expected)

    def covers_in_bulk(self, container: Any) -> bool:
        """Whether nothing is inside but plain values and containers, which then need no guards."""
        pending, seen = [container], set[int]()
        while pending:
            items = [value for _, value in steps.items_of(steps.contents_of(pending.pop()))]
            for item in () if PLAIN.issuperset(map(type, items)) else items:
                if type(item) not in (*PLAIN, list, tuple, dict):
                    return False
                if type(item) not in PLAIN and id(item) not in seen:
                    seen.add(id(item))
                    pending.append(item)
        if is_plain := _dumped(container) is not None:
            self.covered |= seen
        return is_plain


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
        return "" if keyword.iskeyword(step.key) else f"{{0}}.{step.key}"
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
        builder = _Builder(scope, graph, on_death)
        builder.covered.update(given)
        builder.add_all()
        self.places = builder.places
        self._guards, self._graph = builder.guards, graph

    def all(self) -> list[Guard]:
        return self._guards

    @property
    def constants(self) -> list[SymbolicTensor]:
        """Those that the hidden inputs replace."""
        return [constant for guard in self._guards if guard.is_fed for constant in guard.constants]

    def compile(self, explains: bool = False) -> Callable[[], Any]:
        """It gives the hidden inputs, or None. If it `explains`, it gives the guard that fails."""
        names: dict[str, Any] = dict(_NAMES)
        lines, hidden, indent = list[str](), list[str](), "  "
        variables = {guard: f"v{number}" for number, guard in enumerate(self._guards)}
        useful: set[Any] = {guard for guard in self._guards if guard.differs}
        for guard in reversed(self._guards):
            if guard in useful:
                useful.update([guard.parent], [x for x in guard.expected if type(x) is Guard])
        shared = {x for g in useful if g for x in (g.parent, *g.expected) if type(x) is Guard}

        def named(value: Any) -> str:
            if type(value) is Guard:
                return variables[value]
            if value is None or type(value) is bool:
                return str(value)
            names[name := f"c{len(names)}"] = value
            return name

        def literal(value: Any) -> str:  # Quicker than a name, and `repr` keeps text text.
            return repr(value) if type(value) in (str, int) else named(value)

        for guard in filter(useful.__contains__, self._guards):
            value, differs, expected = variables[guard], guard.differs, guard.expected
            if guard.parent is not None:
                taken = guard.quickly or steps.EXPRESSIONS[guard.step.kind]
                taken = taken.format(variables[guard.parent], literal(guard.step.key))
                lines += [f"{indent}at = {named([guard])}[0]"] if explains else []
                if guard in shared or guard.is_fed or differs.count("{0}") > 1:
                    lines.append(f"{indent}{value} = {taken}")
                else:
                    value = f"({taken})"
            elif type(guard.step.key) is weakref.ref:  # What has died cannot change.
                lines.append(f"  if ({value} := {named(guard.step.key)}()) is not None:")
                lines.append("   pass")
                indent = "   "
            else:
                value = variables[guard] = named(guard.step.key())
                indent = "  "
            if guard.is_fed and differs == _ARRAY:
                for dtype in (constant.dtype for constant in guard.constants):
                    is_same = dtype.numpy == expected[1]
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
        start = ["def check():", " at = None" if explains else "", " try:"]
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
