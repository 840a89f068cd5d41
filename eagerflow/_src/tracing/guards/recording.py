"""The ledger of what traced code reads and writes: one for each open trace, branch and loop."""

from __future__ import annotations

import collections
import pickle
import random
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from eagerflow._src.core.context import state
from eagerflow._src.core.source import SourceLine, user_line
from eagerflow._src.core.tensor import Reference, SymbolicTensor
from eagerflow._src.tracing.guards import steps
from eagerflow._src.tracing.guards.steps import MISSING, PLAIN, WHOLE, Step, is_a
from eagerflow._src.tracing.guards.watching import Watch, is_plain_tensor, unobserved

_WIDE = {WHOLE, steps.SIZE}


@dataclass(eq=False, slots=True)
class Record:
    """What one scope has seen of one object."""

    value: Any
    first: dict[Step, Any] = field(default_factory=dict)  # What was there when the scope began.
    written: set[Step] = field(default_factory=set)  # For good, whatever a tensor decides.
    is_changed: bool = False
    used: set[Step] = field(default_factory=set)
    needed: set[Step] = field(default_factory=set)  # Used before it was written.
    overwritten: frozenset[Step] = frozenset()  # Written before it was first taken whole.
    known_before: set[Step] = field(default_factory=set)  # Used before a block began.
    line: SourceLine | None = None  # Where a block last handed it to a library.
    mentions: int = 0  # Of an array, which is only an operand if each one made it a tensor.
    conversions: list[tuple[int, Watch]] = field(default_factory=list)

    def changes(self, among: Iterable[Step]) -> Iterator[tuple[Step, Any, Any]]:
        """Each step that leads elsewhere by now, with the old and the new value."""
        for step in list(among):
            old = self.first[step]
            if step == steps.SIZE and WHOLE in self.first:
                continue  # The items say how it has changed.
            if step != WHOLE:
                if not steps.is_same(old, new := steps.take(self.value, step)):
                    yield step, old, new
                continue
            keys = steps.changed_keys(old, new := steps.contents_of(self.value))
            if keys is None or (keys and is_a(self.value, set)):
                yield WHOLE, old, new
                continue
            for item in (Step("item", key) for key in keys):
                yield item, steps.take(old, item), steps.take(new, item)


class Scope:
    """A function's trace; or a *block*, which is a branch or loop on a tensor."""

    is_block = False

    def __init__(self) -> None:
        self.roots: dict[int, tuple[Any, str]] = {}  # Where its code starts from, with labels.
        self.records: dict[int, Record] = {}
        self.watches: dict[int, Watch] = {}
        self.handed: dict[int, Any] = {}  # Objects whose settings the framework may read.
        self.searched: dict[int, Any] = {}  # Modules that were asked for their variables.
        self.generators: dict[int, tuple[Any, Any, SourceLine | None]] = {}
        self.inlined: set[Any] = set()  # The graphs of the traced functions that it called.
        self.ran: set[int] = set()  # The user's code.

    def record(self, owner: Any) -> Record:
        return self.records.get(id(owner)) or self.records.setdefault(id(owner), Record(owner))

    def watch(self, value: Any) -> None:
        if is_plain_tensor(value) and not self.is_block and id(value) not in self.watches:
            self.watches[id(value)] = Watch(value)

    def all_watches(self) -> list[Watch]:
        converted = [watch for record in self.records.values() for _, watch in record.conversions]
        return [*self.watches.values(), *converted]

    @property
    def draw(self) -> SourceLine | None:
        """Where a random number was drawn outside the graph, if one was."""
        return next((at for g, old, at in self.generators.values() if _state_of(g) != old), None)

    @unobserved
    def lasting(self) -> dict[int, tuple[Any, str]]:
        """The objects that were there before the scope, as its reads led to them; with labels."""
        found, pending = {}, collections.deque(self.roots.values())
        while pending:
            value, label = pending.popleft()
            if type(value) in PLAIN or id(value) in found:
                continue
            found[id(value)] = value, label
            pending += [(base, base.__name__) for base in type(value).__mro__[:-1]]
            if is_a(value, types.MethodType | types.BuiltinMethodType):
                pending += [(value.__self__, "self"), (getattr(value, "__func__", None), label)]
            record = self.records.get(id(value))
            for step, held in record.first.items() if record else ():
                for key, item in steps.items_of(held) if step == WHOLE else [(step.key, held)]:
                    if type(item) not in PLAIN or type(key) not in PLAIN:
                        taken = Step("item", key) if step == WHOLE else step
                        pending += [(item, steps.label_of(value, label, taken)), (key, label)]
        return found


# A read that may not count: its record and step, and whether nothing had been written there.
# Or the error for a read of something that a tensor has decided.
Need = tuple[Record, Step, bool] | Exception


class Recording:
    """The open scopes of one thread."""

    def __init__(self) -> None:
        self.scopes: list[Scope] = []
        self.graph_size = 0
        self.is_complete: Callable[[], bool] = bool  # Whether each call has been noticed.
        # The reads of a statement that has so far only logged or stored, and where they went.
        self.aside: list[Need] | None = None
        self.targets: list[tuple[Record, Step]] = []
        self.waiting: list[tuple[list[tuple[Record, Step]], list[Need]]] = []
        self.is_reporting = False  # Whether that statement is inside `print` or the like.
        self.made: dict[int, Any] = {}  # Objects known to be the trace's own.
        # Places whose value a tensor decides. With each: its owner; the error for reading it, or
        # a check to add to the graph then; and the code that may read it all the same.
        self.unsure: dict[tuple[int, Step], tuple[Any, Any, Any]] = {}
        self.twins: dict[int, list[tuple[Any, Exception]]] = {}  # Those that it may be a copy of.
        self.refusal: Exception | None = None
        self.escaped: dict[int, tuple[Any, Any]] = {}  # Rewritten code that libraries may call.
        self.functions: dict[int, dict[int, Any]] = collections.defaultdict(dict)  # By their code.

    def is_own_key(self, key: Any) -> bool:
        """Whether it stands for one of this trace's tensors or objects, which no other will."""
        if type(key) in (tuple, Step):
            return any(map(self.is_own_key, key))
        key = key.deref() if type(key) is Reference else key
        return type(key) is SymbolicTensor or (key if type(key) is int else id(key)) in self.made

    def root(self, value: Any, label: str) -> None:
        for scope in self.scopes:
            scope.roots.setdefault(id(value), (value, label))

    def read(self, owner: Any, step: Step, is_needed: bool = True) -> Any:
        """Take a step. If it `is_needed`, the trace depends on where it leads."""
        value = steps.contents_of(owner) if step == WHOLE else steps.take(owner, step)
        if self.is_own_key(step):
            return value
        was_used = False
        for scope in self.scopes:
            record, taken = scope.record(owner), step
            if step not in record.first and WHOLE not in record.written:
                taken = self._note(record, step, value)
                record.known_before.update([step] if was_used else [])
            was_used = step in record.used
            record.line = user_line() if scope.is_block and step == WHOLE else record.line
            if is_needed:
                self._need((record, taken, record.written.isdisjoint((step, WHOLE))))
                scope.watch(value)
        if self.unsure and is_needed:
            self._check_sure(owner, step)
        return value

    def _note(self, record: Record, step: Step, value: Any) -> Step:
        """Keep what was there at first. Gives the step that says so, which may be a wider one."""
        whole = record.first.get(WHOLE)
        if step == WHOLE or (step == steps.SIZE and (record.is_changed or whole is not None)):
            if whole is None:
                record.overwritten, record.first[WHOLE] = (
                    frozenset(record.written),
                    _at_first(record),
                )
            return WHOLE
        if step.kind == "item" and whole is not None:
            if type(whole) is not dict:
                return WHOLE
            value = whole.get(step.key, MISSING)
        record.first[step] = value
        return step

    def _need(self, need: Need) -> None:
        if self.aside is not None:
            self.aside.append(need)
        elif isinstance(need, Exception):
            self.refusal = self.refusal or need
        else:
            record, step, is_inherited = need
            step = WHOLE if step == steps.SIZE and WHOLE in record.first else step
            record.used.add(step)
            if is_inherited and step in record.first:
                record.needed.add(step)

    def write(self, owner: Any, step: Step, is_sure: bool = True) -> None:
        """A step is about to lead elsewhere. If it `is_sure`, the old value is gone for good."""
        if self.is_own_key(step):
            return
        is_listed = step.kind == "item" and not is_a(owner, dict)
        for scope in reversed(self.scopes):
            record, noted = scope.record(owner), WHOLE if is_listed else step
            if steps.SIZE in record.first or noted == WHOLE:
                self._note(record, WHOLE, MISSING)
                record.needed.update([WHOLE] if steps.SIZE in record.needed else [])
            if noted not in record.first:
                self._note(record, noted, steps.take(owner, step))
            record.is_changed = True
            if is_sure:
                record.written.add(step)
            record.line = user_line() if scope.is_block else None
            is_sure &= not scope.is_block
            self.targets += [(record, noted)] if self.aside is not None else []
        for twin, error in self.twins.get(id(owner), ()):
            self.unsure[id(twin), WHOLE] = twin, error, None

    def begin_aside(self) -> list[Need]:
        self.commit()
        self.aside, self.targets = [], []
        self.graph_size = len(state.graph.nodes) if state.graph else 0
        return self.aside

    def commit(self) -> None:
        """The current statement does more than log or store, so all that it has read counts."""
        needs, self.aside, self.is_reporting = self.aside or [], None, False
        for need in needs:
            self._need(need)

    def end_aside(self) -> None:
        """What the statement read counts only if the trace uses the place where it went."""
        is_idle = self.graph_size == (len(state.graph.nodes) if state.graph else 0)
        is_carried = any(s.is_block for s in self.scopes) and any(
            s != WHOLE for _, s in self.targets
        )
        if self.aside is not None and is_idle and not is_carried:
            self.waiting += [(self.targets, self.aside)] if self.targets else []
            self.aside = None
        self.commit()

    def settle(self, also: Any = lambda record, step, needs: False) -> None:
        """Count the reads that went to places which were used, or which `also` picks."""
        self.commit()
        count = -1
        while count != (count := len(self.waiting)):
            left = []
            for targets, needs in reversed(self.waiting):
                if any(_is_used(*target) or also(*target, needs) for target in targets):
                    self.aside = needs
                    self.commit()
                else:
                    left.append((targets, needs))
            self.waiting = left[::-1]

    def _check_sure(self, owner: Any, step: Step) -> None:
        found = self.unsure.get((id(owner), step)) or self.unsure.get((id(owner), WHOLE))
        if step in _WIDE:
            found = next((entry for entry in self.unsure.values() if entry[0] is owner), None)
        if found and not ((line := user_line()) and id(line.code) in (found[2] or ())):
            if not isinstance(found[1], Exception):
                return found[1]()  # type: ignore[no-any-return]
            self._need(found[1])
        return None

    def may_draw(self, generator: Any) -> None:
        """Unless it was seeded here, and so gives the same each time, its state will tell."""
        for scope in self.scopes if state.graph and id(generator) not in self.made else ():
            if id(generator) not in scope.generators:
                scope.generators[id(generator)] = generator, _state_of(generator), user_line()


def _state_of(generator: Any) -> Any:
    return (
        object()
        if is_a(generator, random.SystemRandom)
        else pickle.dumps(generator.__reduce__()[1:])
    )


def _at_first(record: Record) -> Any:
    """Its contents, with the items that a dictionary had before they were written."""
    contents = steps.contents_of(record.value)
    changed = [(s.key, v) for s, v in record.first.items() if s.kind == "item"]
    if type(contents) is not dict or not changed:
        return contents
    return {key: value for key, value in (contents | dict(changed)).items() if value is not MISSING}


def _is_used(record: Record, step: Step) -> bool:
    return bool(record.used) and (step == WHOLE or not record.used.isdisjoint(_WIDE | {step}))


class _Active(threading.local):
    recording: Recording | None = None
    converts = True  # Whether control flow is rewritten too.


active = _Active()
