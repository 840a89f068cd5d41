"""Runs a step as one launch of a CUDA graph, and talks to it through pinned memory."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from eagerflow._src.backends.cuda.backend import checked
from eagerflow._src.backends.cuda.capture import Graph, captured
from eagerflow._src.backends.cuda.card import Card
from eagerflow._src.backends.cuda.frames import CHECKED, PUBLISHED, Frame, Memory
from eagerflow._src.backends.cuda.launcher import Launcher
from eagerflow._src.compiler.lowering import Lowered
from eagerflow._src.core.backend import DeviceArray
from eagerflow._src.core.context import ThreadState
from eagerflow._src.core.profiling import transferring

_MOST_GRAPHS = 8
_POLLS = range(300)  # About as long as a small step takes to answer.


class Replay:
    """Unless a method says otherwise, the card must be in use and locked."""

    def __init__(self, launcher: Launcher, lowered: Lowered, frame: Frame) -> None:
        self._launcher, self._frame, self._card = launcher, frame, launcher.card
        _release_retired(self._card)
        self._pinned = pinned = self._card.pinned(frame.pinned_size)
        self._signals = memoryview(pinned).cast("i")
        self._signals[CHECKED] = self._signals[PUBLISHED] = 1
        self._table = memoryview(pinned[frame.pinned_table :][: frame.table_size]).cast("Q")
        fields = [*lowered.arguments, *lowered.results]

        def views(places: dict[int, int]) -> list[tuple[int, Any]]:
            return [
                (n, np.ndarray(fields[n].shape, fields[n].dtype, pinned, at))
                for n, at in places.items()
            ]

        self._staged = views(frame.staged)
        self._mirrors = [(n - frame.results.start, view) for n, view in views(frame.mirrored)]
        self._may_fail = launcher.plan.may_fail
        self._graphs: dict[tuple[int, ...], Graph | None] = {}  # By addresses; None if seen once.
        self._calls = 0
        weakref.finalize(self, self._card.retired.append, (pinned, self._graphs)).atexit = False

    def graph_for(self, scratch: int, variables: Sequence[int]) -> Graph | None:
        """None for addresses that are new: they may never recur, and libraries must warm up."""
        key = (scratch, *variables)
        if (graph := self._graphs.get(key)) is not None:
            return graph
        if key in self._graphs:
            starts = {Memory.PINNED: self._pinned.ctypes.data, Memory.SCRATCH: scratch}
            graph = captured(self._launcher, self._frame, starts, variables)
        elif len(self._graphs) >= _MOST_GRAPHS:
            oldest = next(iter(self._graphs))
            self._card.retired.append((None, {oldest: self._graphs.pop(oldest)}))
            _release_retired(self._card)
        self._graphs[key] = graph
        return graph

    def launch(
        self, graph: Graph, scratch: int, arrays: Sequence[Any], results: Sequence[DeviceArray]
    ) -> None:
        card, frame, signals, table = self._card, self._frame, self._signals, self._table
        for n in frame.uploaded:
            card.upload(scratch + frame.offsets[n], arrays[n])
        if not (signals[PUBLISHED] and signals[CHECKED]):  # The last call may need its inputs.
            self._wait_for(PUBLISHED)
            self._wait_for(CHECKED)
        for n, staged in self._staged:
            if ThreadState.spans is None:
                staged[...] = arrays[n]
            else:
                with transferring("host", card.owner.name, staged):
                    staged[...] = arrays[n]
        for n in frame.listed:
            table[n + 1] = arrays[n].address
        for n, result in enumerate(results, len(arrays) + 1):
            table[n] = result.address
        self._calls += 1
        signals[PUBLISHED], signals[CHECKED] = 0, not self._may_fail
        outcome = card.driver.cuGraphLaunch(graph.executable, card.stream)
        if outcome[0]:
            checked(outcome)
        for n, mirror in self._mirrors:
            results[n].mirror = partial(self._mirrored, self._calls, mirror)

    def verdict(self) -> int:
        """The status of the last launch's checks. The rest of that step may still be running."""
        status = -1
        try:
            status = self._wait_for(CHECKED) - 1
        finally:
            if status:
                self._card.clear_status()
        return status

    def _mirrored(self, call: int, mirror: Any) -> Any:
        """A small result, unless a later call has taken its place. Anyone may call it."""
        if call != self._calls or not (self._signals[PUBLISHED] or self._wait_for(PUBLISHED)):
            return None
        value = mirror.copy()
        return value if call == self._calls else None  # Another thread may have launched since.

    def _wait_for(self, signal: int) -> int:
        signals = self._signals
        for _ in _POLLS:
            if value := signals[signal]:
                return value
        with self._card.in_use():  # Asking the driver lets other threads run, and finds faults.
            while not signals[signal] and not self._card.is_idle():
                pass
        return signals[signal]


def _release_retired(card: Card) -> None:
    if card.retired:
        card.wait()
    while card.retired:
        for graph in filter(None, card.retired.pop()[1].values()):
            checked(card.driver.cuGraphExecDestroy(graph.executable))
            checked(card.driver.cuGraphDestroy(graph.recorded))
