"""What a dataset's shuffle keeps from pass to pass, so that a checkpoint can resume it.

No checkpoint holds a dataset. So a shuffle is known by its label, which gives its seed and its
sizes, and among those with one label by its turn.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from eagerflow._src.core import dtypes
from eagerflow._src.core.storage import WRITE_LOCK, Slot
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.ops.random.streams import (
    GlobalStreams,
    draws_made,
    first_key,
    next_key,
    skip_draws,
)


class Progress(NamedTuple):
    """The passes that a seeded shuffle has made, and the key of its order if it has been split."""

    passes: int
    split_key: int | None


class _Orders:
    living: ClassVar[weakref.WeakKeyDictionary[ResumableOrder, None]] = weakref.WeakKeyDictionary()
    # For shuffles that were restored before they were made. A new global seed ends the wait.
    waiting: ClassVar[dict[tuple[int, str], list[Progress]]] = {}


class ResumableOrder:
    """The stream that gives each pass a key: its own if it has a seed, else the global one."""

    fixed_key: int  # For passes that must all be alike.
    is_split = False

    def __init__(self, seed: int | None, sizes: Sequence[int]) -> None:
        self.seed, self.label = seed, repr([seed, *sizes])
        self.restarts = GlobalStreams.restarts
        if seed is None:
            with (graph := FunctionGraph()).tracing():
                next_key()
            self.stream: Slot = graph.nodes[0].attrs["slot"]
        else:
            self.stream = Slot("shuffle stream", (), dtypes.uint64)
            self.stream.restart = lambda: first_key(seed)
            self.stream.cell.array = first_key(seed)

    def join_checkpoints(self) -> None:
        """Call this once it has its `fixed_key`."""
        with WRITE_LOCK:
            _Orders.living[self] = None
            if waiting := _Orders.waiting.get((self.restarts, self.label)):
                self.catch_up(waiting.pop(0))

    def progress(self) -> Progress:
        passes = 0 if self.seed is None else draws_made(self.stream, self.seed)
        return Progress(passes, self.fixed_key if self.is_split else None)

    def catch_up(self, saved: Progress) -> None:
        if self.seed is not None:
            skip_draws(self.stream, saved.passes, self.seed)
        if saved.split_key is not None:
            self.fixed_key, self.is_split = saved.split_key, True


def _by_label() -> dict[str, list[ResumableOrder]]:
    found: dict[str, list[ResumableOrder]] = {}
    with WRITE_LOCK:
        for order in list(_Orders.living):
            found.setdefault(order.label, []).append(order)
    return found


def progress_of_orders() -> dict[str, list[Progress]]:
    """By label, oldest first. Labels with nothing to resume are left out."""
    found = {label: [o.progress() for o in orders] for label, orders in _by_label().items()}
    return {label: each for label, each in found.items() if set(each) != {Progress(0, None)}}


def resume_orders(saved: Mapping[str, Sequence[Progress]]) -> None:
    """Move the newest shuffles with each label on, and then those that are still to be made."""
    living, restarts = _by_label(), GlobalStreams.restarts
    _Orders.waiting = {key: rest for key, rest in _Orders.waiting.items() if key[0] == restarts}
    for label, each in saved.items():
        orders = living.get(label, [])[-len(each) :]
        for order, progress in zip(orders, each, strict=False):
            order.catch_up(progress)
        # Those from before the global seed was set may belong to an earlier run in this process.
        is_this_run = any(order.restarts == restarts for order in orders)
        _Orders.waiting[restarts, label] = list(each[len(orders) if is_this_run else 0 :])
