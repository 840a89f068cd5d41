"""Says why a tape gave no gradient, from notes that it takes off its usual path."""

from __future__ import annotations

import math
import threading
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from eagerflow._src.core.op import Effect, Op
from eagerflow._src.core.source import SourceLine, user_line
from eagerflow._src.core.tensor import next_uid
from eagerflow._src.core.variable import Variable

_MOST_CUTS_SHOWN = 3


class _Cut(NamedTuple):
    """A place where a followed value went on without its gradient."""

    uid: int
    moment: int  # Uids rise, so a fresh one tells which tensors were made before.
    reason: str
    line: SourceLine | None
    is_likely: bool


class Trail:
    """What is needed to explain a missing gradient. It holds no tensors, so it outlives records."""

    def __init__(self, tracked: set[int]) -> None:
        self.tracked = tracked
        self.cuts: dict[Hashable, _Cut] = {}
        # The targets of the last gradient, and the sources that had one.
        self.connected: tuple[list[int], set[int]] = ([], set())
        self.links: list[tuple[list[int], list[int]]] | None = None
        self.blocks: list[list[float]] = []  # When recording began and ended.
        self.line: SourceLine | None = None
        self.is_spent = False

    def opened(self) -> None:
        self.line = self.line or user_line()
        self.blocks.append([next_uid(), math.inf])

    def closed(self) -> None:
        self.blocks[-1][1] = next_uid()

    def cut(self, tensor: Any, reason: str, is_likely: bool = True, moment: int = 0) -> None:
        """Note this line once, however often it runs on this tensor."""
        line = user_line()
        cut = _Cut(tensor.uid, moment or next_uid(), reason, line, is_likely)
        self.cuts.setdefault((tensor.uid, reason, line and line.number), cut)

    def stopped_at(self, op: Op, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        if op.reads_shape or op.effect is not Effect.NONE or not outputs:
            return
        dtype = outputs[0].dtype
        kind = f"integer ({dtype.name})" if dtype.is_integer else dtype.name
        reason = f"went through {op.label}, which passes no gradient,"
        reason = reason if dtype.is_inexact else f"became {kind} through {op.label}"
        for tensor in inputs:
            if tensor.uid in self.tracked:
                self.cut(tensor, reason, not dtype.is_bool, outputs[0].uid)

    def link(self, records: Iterable[Any]) -> None:
        self.links = [([x.uid for x in use[1]], [y.uid for y in use[2]]) for use in records]

    def _reached(self, source: int) -> set[int]:
        reached = {source}
        for inputs, outputs in self.links or ():
            if not reached.isdisjoint(inputs):
                reached.update(outputs)
        return reached

    def explain(self, targets: list[int], source: Any) -> str:
        """Why `source` has no gradient of the tensors with these uids."""
        name = f"variable {source.name!r}" if isinstance(source, Variable) else "the source"
        block = f"\n  The tape starts {self.line}" if self.line else ""
        if not source.dtype.is_inexact:
            return f"{name} is {source.dtype.name}; an integer, boolean or string has none."
        reached, was_asked = self._reached(source.uid), targets == self.connected[0]
        last = max(targets, default=0)
        cuts = [cut for cut in self.cuts.values() if cut.uid in reached and cut.moment <= last]
        if source.uid not in self.tracked and not cuts:
            return f"{name} was not watched: {_why_unwatched(source)}{block}"
        if (was_asked and source.uid in self.connected[1]) or not reached.isdisjoint(targets):
            return f"the tape recorded a path from {name} to the target."
        if not any(start < uid < end for uid in targets for start, end in self.blocks):
            return f"the target was computed outside the tape's block.{block}"
        cuts.sort(key=lambda cut: not cut.is_likely)
        places = dict.fromkeys(f"\n  it {cut.reason} {cut.line or ''}".rstrip() for cut in cuts)
        if places:
            shown = "".join(list(places)[:_MOST_CUTS_SHOWN])
            return f"a value that depends on {name} went on without its gradient:{shown}"
        if self.is_spent and not was_asked:
            return "this tape has been used for another target; make it with persistent=True."
        return (
            f"the target does not depend on {name}, or only through work done outside the tape's "
            f"block or before it was watched.{block}"
        )


def _why_unwatched(source: Any) -> str:
    if not isinstance(source, Variable):
        return "it is a tensor, not a variable, so it needs tape.watch()."
    if not source.trainable:
        return "it is not trainable, so it needs tape.watch()."
    return "it was not read inside the tape's block, or watch_accessed_variables is off."


class _Latest(threading.local):
    """This thread's last gradient that lacked a source, for an optimizer's error to draw on."""

    trail: Trail | None = None
    missing: Collection[int] = ()


latest = _Latest()


def explain_latest(variable: Variable) -> str:
    """Why the last tape gave `variable` no gradient; empty if that is not what happened."""
    if latest.trail is None or variable.uid not in latest.missing:
        return ""
    return latest.trail.explain(latest.trail.connected[0], variable)
