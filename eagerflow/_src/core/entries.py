"""The quick ways into compiled code, and the closing of them all."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

_ENTRIES: weakref.WeakSet[Entry] = weakref.WeakSet()


def _decline(*arguments: Any) -> None:
    """What a closed entry does."""


class Entry:
    """`call(*arguments)` is the compiled code that ran last for some graph.

    It takes arrays or eager tensors, and checks them itself. It gives a tuple of new arrays if it
    could run. Anything else means that nothing happened, and the caller must go the whole way.
    `away` takes its place while a device other than the host is asked for.
    """

    __slots__ = ("__weakref__", "admits", "away", "call", "is_placed")

    def __init__(self, is_placed: bool = False) -> None:
        self.call: Callable[..., Any] = _decline
        self.away: Callable[..., Any] = _decline
        self.is_placed = is_placed  # The graph names its device, so the caller's has no say.
        # A test of the arguments' shapes, for a graph that is right only for some.
        self.admits: Callable[[Any], bool] | None = None
        _ENTRIES.add(self)


def close_entries() -> None:
    for entry in list(_ENTRIES):
        entry.call = entry.away = _decline
