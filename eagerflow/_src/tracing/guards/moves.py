"""Python state that a trace both used and changed, which each call must therefore change too."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from eagerflow._src.core import nest
from eagerflow._src.core.graph import Graph
from eagerflow._src.core.tensor import EagerTensor, Tensor
from eagerflow._src.tracing.guards import steps
from eagerflow._src.tracing.guards.recording import Record, Recording, Scope, active
from eagerflow._src.tracing.guards.steps import MISSING, WHOLE, Step, is_a

_DEEPEST = 32


class Move(NamedTuple):
    step: Step
    make: Callable[[Iterator[Tensor]], Any]  # The new value, from the next of a call's results.
    has_tensors: bool


def _put(owner: Any, step: Step, value: Any) -> None:
    if active.recording:
        active.recording.write(owner, step, is_sure=False)
    steps.put(owner, step, value)


def _changes(recording: Recording, scope: Scope, lasting: Any) -> list[tuple[Any, Step, Any, Any]]:
    """Each owner and step, with the old and the new value."""

    def found(among: Callable[[Record], Any]) -> list[Any]:
        records = [record for key, record in scope.records.items() if key in lasting]
        changes = [(r.value, *change) for r in records for change in r.changes(among(r))]
        unique = {(id(change[0]), change[1]): change for change in changes}
        return [change for change in unique.values() if not recording.is_own_key(change[1])]

    def is_stored(record: Record, step: Step, needs: Any) -> bool:
        is_count = any(need[:2] == (record, step) for need in needs if type(need) is tuple)
        return step != WHOLE and not is_count and id(record.value) in lasting

    for owner, error, readers in recording.unsure.values():
        if readers is None and id(owner) in lasting and scope.record(owner).needed:
            raise error  # The next call would read it.
    if not found(lambda record: record.needed):
        return []
    # The next call may take another path, and read what this one only stored.
    recording.settle(is_stored)
    counts = {target for targets, _ in recording.waiting for target in targets}
    return found(
        lambda r: r.needed | {s for s in r.written & r.first.keys() if (r, s) not in counts}
    )


class Moves:
    """The graph gives `tensors` besides its results, and `make` puts them where they belong."""

    def __init__(self, recording: Recording, scope: Scope, graph: Graph) -> None:
        lasting = scope.lasting()
        changes = _changes(recording, scope, lasting)
        self.tensors, self.list, self.is_repeatable = list[Tensor](), list[Move](), True
        # Until the call that was traced has run: each move's owner, and the value before it.
        self.owners, self.olds = [c[0] for c in changes], [c[2] for c in changes]
        for owner, step, _, new in changes:
            count = len(self.tensors)
            self.is_repeatable &= steps.can_put(owner, step)
            make = self._maker(new, graph, lasting, 0)
            self.list.append(Move(step, make, len(self.tensors) > count))
        # Whether they only fill what was empty, as when a layer is built.
        is_empty = [o is None or o is MISSING or o is False or _is_empty(o) for o in self.olds]
        self.are_set_ups = all(is_empty) and not self.tensors

    def _maker(self, value: Any, graph: Graph, lasting: Any, depth: int) -> Any:
        is_old = id(value) in lasting and type(value) is not tuple
        if value is MISSING or steps.is_value(value) or (is_a(value, EagerTensor) and not is_old):
            return lambda _: value
        try:
            if is_a(value, Tensor):
                self.tensors.append(graph.own(value))
                return next
            if is_old and steps.is_root(value):
                reference = weakref.ref(value)
                return lambda _: reference()
            items = None if is_old or depth > _DEEPEST else nest.children(value, True)
        except TypeError:  # It is the tensor of an inner graph, or has keys that cannot be sorted.
            items = None
        if items is None:
            self.is_repeatable = False
            return lambda _: value
        parts = [self._maker(item, graph, lasting, depth + 1) for item in items]
        blank = value if is_a(value, nest.Composite) else nest.rebuild(value, [None] * len(parts))
        return lambda tensors: nest.rebuild(blank, [part(tensors) for part in parts])

    def make(self, owners: Sequence[Any], tensors: Sequence[Tensor]) -> None:
        """An owner is None where the move has been made already."""
        remaining = iter(tensors)
        for move, owner in zip(self.list, owners, strict=True):
            if owner is not None and steps.can_put(owner, move.step):
                _put(owner, move.step, move.make(remaining))

    def undo(self, only_tensors: bool) -> None:
        """The trace is not going to be run now."""
        for move, owner, old in zip(self.list, self.owners, self.olds, strict=False):
            if (move.has_tensors or not only_tensors) and steps.can_put(owner, move.step):
                _put(owner, move.step, old)
        self.owners = self.olds = []


def _is_empty(value: Any) -> bool:
    return type(value) in (list, dict) and not value
