"""Finds what a branch or loop on a tensor changes in older objects, whichever code changes it."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterable, Sequence
from typing import Any

from eagerflow._src.core import nest
from eagerflow._src.core.context import state
from eagerflow._src.core.source import user_line
from eagerflow._src.core.tensor import SymbolicTensor
from eagerflow._src.tracing.autograph.places import Place
from eagerflow._src.tracing.guards import steps
from eagerflow._src.tracing.guards.exposure import read_settings
from eagerflow._src.tracing.guards.recording import Record, Scope, active
from eagerflow._src.tracing.guards.steps import CONTENTS, MISSING, WHOLE, Step, is_a

_ADVICE = "in a loop or branch that depends on a tensor. Use a TensorArray or a Variable."


def holds(value: Any, kind: Any) -> bool:
    items = steps.items_of(steps.contents_of(value)) if is_a(value, list | tuple | dict) else ()
    return is_a(value, kind) or any(
        is_a(x, kind) or holds(x, kind) for _, x in items if x is not value
    )


def refusal(reason: str, line: Any = None) -> ValueError:
    return ValueError(f"{reason}\n  {line or user_line()}")


def _is_unset(value: Any) -> bool:
    return value is None or value is MISSING


class Block(Scope):
    """The scope in which some functions run, which reach older objects through their variables."""

    is_block = True

    def __init__(self, functions: Iterable[Any]) -> None:
        super().__init__()
        self.set_ups: dict[tuple[int, Step], tuple[Place, bool]] = {}  # With whether it was tested.
        pending = [(function, "") for function in functions]
        while pending:
            value, label = pending.pop()
            if id(value) not in self.roots:
                self.roots[id(value)] = value, label
                if type(value) is functools.partial:
                    pending += [(part, label) for part in (value.func, *value.args)]
                elif type(value) is types.CellType:
                    pending.append((steps.take(value, CONTENTS), label))
                elif type(value) is types.FunctionType and value.__closure__:
                    pending += zip(value.__closure__, value.__code__.co_freevars, strict=True)

    def changed(self) -> Iterable[tuple[Record, str, list[tuple[Step, Any, Any]]]]:
        recording: Any = active.recording
        read_settings(recording, self)
        for key, (_, label) in self.lasting().items():
            record = self.records.get(key) or Record(None)
            found = record.changes(
                s
                for s in record.first
                if s.kind in ("whole", "got") or steps.can_put(record.value, s)
            )
            if changes := {c[0]: c for c in found if not recording.is_own_key(c[0])}:
                yield record, label, list(changes.values())

    def places(self, known: Sequence[Place], is_loop: bool) -> list[Place]:
        """The further places that the block, whose graph is the current one, has to carry."""
        skipped, found = {(id(place.owner), place.step) for place in known}, []
        for record, label, changes in list(self.changed()):
            owner = record.value
            builds = bool(getattr(state.graph, "new_variables", ())) and any(
                _is_unset(old) and not steps.is_value(new) for _, old, new in changes
            )
            for step, old, new in changes:
                if (id(owner), step) in skipped:
                    continue
                if step == WHOLE or new is MISSING or not steps.can_put(owner, step):
                    self.check_growth(record, label, old, new)
                    continue
                place = Place(steps.label_of(owner, label, step), owner, step)
                is_tested = step in record.needed and step not in record.known_before
                is_set_up = type(old) not in (int, float) if builds else _is_unset(old)
                if (
                    is_set_up
                    and (builds or is_loop or is_tested)
                    and not holds(new, SymbolicTensor)
                ):
                    self.accept(record, step, new)
                    self.set_ups |= {} if builds else {(id(owner), step): (place, is_tested)}
                elif (id(owner), step) in self.set_ups and is_loop:
                    raise refusal(f"`{place.label}` must be set before the loop that changes it.")
                else:
                    place.before = self.value_before(place, old)
                    found.append(place)
        return found

    def value_before(self, place: Place, old: Any) -> Any:
        """An attribute that an instance lacked had its class's value."""
        for record in self.records.values() if old is MISSING else ():
            if record.first.get(steps.VARS) is place.owner and type(place.step.key) is str:
                old = steps.in_classes(type(record.value), place.step.key)
        return Place(place.label, {}, place.step).before if old is MISSING else old

    def accept(self, record: Record, step: Step, new: Any) -> None:
        record.first[step] = new
        if type(record.first.get(WHOLE)) is dict and step != WHOLE:
            record.first[WHOLE][step.key] = new

    def check_growth(self, record: Record, label: str, old: Any, new: Any) -> None:
        """A block is traced once, so a container would not change each time that it runs."""
        name = f"{type(record.value).__name__} `{label.rstrip('.')}`"
        error = refusal(f"the Python {name} cannot be changed {_ADVICE}", record.line)
        kept = {id(item) for item in new} if is_a(record.value, set) else None
        is_grown = type(old) is list and type(new) is list and len(old) < len(new)
        if not is_grown or holds(new[len(old) :] if kept is None else new, SymbolicTensor):
            raise error
        if steps.changed_keys(old, new[: len(old)]) if kept is None else {*map(id, old)} - kept:
            raise error
        self.accept(record, WHOLE, new)
        if not getattr(state.graph, "new_variables", ()):  # Or it is a list of new layers.
            refuse_reading(record.value, error)  # It is harmless as a log.


def refuse_reading(owner: Any, error: Any, step: Step = WHOLE, readers: Any = None) -> None:
    if active.recording:
        active.recording.unsure[id(owner), step] = owner, error, readers


def note_twins(label: str, values: Sequence[Any]) -> None:
    """A tensor decides which of these is which, so a change to one may be one to the others."""
    kinds, recording = (list, dict), active.recording
    if recording and len({*map(id, values)}) > 1 and all(nest.is_nested(v) for v in values):
        if all(is_a(value, kinds) for value in values):
            error = refusal(
                f"a tensor decides which container `{label}` is, so it cannot be changed."
            )
            for value in values:
                others = [(other, error) for other in values if other is not value]
                recording.twins.setdefault(id(value), []).extend(others)
        for items in zip(*[nest.children(value) or () for value in values], strict=False):
            note_twins(label, items)
