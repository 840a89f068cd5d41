"""Collects what takes time, while the profiler is on."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

from eagerflow._src.core.context import set_defaults, state
from eagerflow._src.core.entries import close_entries
from eagerflow._src.core.source import SourceLine, user_line

_NOTHING = nullcontext()


class Span(NamedTuple):
    """Something that ran. Times are in nanoseconds of `time.perf_counter_ns`."""

    category: str  # Such as "kernel", "interpreted", "eager", "compile" or "trace".
    name: str
    start: float
    duration: float
    thread: int
    line: SourceLine | None
    scope: str = ""  # The name scope.
    products: int = 0  # Multiply-adds.


def collect_into(spans: Any) -> None:
    """From now on, every thread calls `spans.append` with each `Span`. None stops that."""
    set_defaults(spans=spans)
    close_entries()


def timing(category: str, name: str, node: Any = None) -> AbstractContextManager[Any]:
    """Makes a block a span: for a graph's node, or else at the user's current line."""
    return _NOTHING if state.spans is None else _timed(state.spans, category, name, node)


@contextmanager
def _timed(spans: Any, category: str, name: str, node: Any) -> Iterator[None]:
    origin = (user_line(), state.name_scope.rstrip("/")) if node is None else origin_of(node)
    start = time.perf_counter_ns()
    try:
        yield
    finally:
        duration = time.perf_counter_ns() - start
        spans.append(Span(category, name, start, duration, threading.get_ident(), *origin))


def origin_of(node: Any) -> tuple[SourceLine | None, str]:
    """A node's line and name scope."""
    return node.line, node.name.rpartition("/")[0]
