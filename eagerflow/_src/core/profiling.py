"""Collects what takes time, while the profiler is on."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

from eagerflow._src.core.context import ThreadState, set_defaults, state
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
    details: Mapping[str, Any] | None = None


def collect_into(spans: Any) -> None:
    """From now on, every thread calls `spans.append` with each `Span`. None stops that."""
    set_defaults(spans=spans)
    close_entries()


def timing(category: str, name: str, node: Any = None) -> AbstractContextManager[Any]:
    """Makes a block a span: for a graph's node, or else at the user's current line."""
    spans = state.spans  # Another thread may stop the profiler.
    return _NOTHING if spans is None else _timed(spans, category, name, node, None)


def marking(
    category: str, name: str, details: Mapping[str, Any] | None = None
) -> AbstractContextManager[Any]:
    """As `timing`, but also inside an eager op, and never for `explain`, which adds spans up."""
    spans = ThreadState.spans
    return _NOTHING if spans is None else _timed(spans, category, name, None, details)


def transferring(source: str, target: str, array: Any) -> AbstractContextManager[Any]:
    """Marks a copy between the host and a device."""
    if ThreadState.spans is None:
        return _NOTHING
    return marking("transfer", f"{source} to {target}", {"bytes": array.nbytes})


def with_waits_marked(batches: Iterable[Any]) -> Iterator[Any]:
    iterator, end = iter(batches), object()
    while True:
        with marking("data", "wait for a batch"):
            batch = next(iterator, end)
        if batch is end:
            return
        yield batch


@contextmanager
def _timed(spans: Any, category: str, name: str, node: Any, details: Any) -> Iterator[None]:
    origin = (user_line(), state.name_scope.rstrip("/")) if node is None else origin_of(node)
    start = time.perf_counter_ns()
    try:
        yield
    finally:
        duration, thread = time.perf_counter_ns() - start, threading.get_ident()
        spans.append(Span(category, name, start, duration, thread, *origin, 0, details))


def origin_of(node: Any) -> tuple[SourceLine | None, str]:
    """A node's line and name scope."""
    return node.line, node.name.rpartition("/")[0]
