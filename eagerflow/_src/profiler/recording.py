"""The spans of one profile, and the options that choose them."""

from __future__ import annotations

import itertools
import threading
import time
from collections import deque
from typing import NamedTuple

from eagerflow._src.core.profiling import Span

MOST_SPANS = 250_000
_OPS = {"kernel", "interpreted", "eager"}
_STEPS = {"user", "session", "data", "trace", "compile"}
_DEVICE = {"launch", "transfer"}


class ProfilerOptions(NamedTuple):
    """What to record. Host level 1 leaves out single ops and kernels; level 0 turns a kind off."""

    host_tracer_level: int = 2
    python_tracer_level: int = 0
    device_tracer_level: int = 1
    delay_ms: int | None = None


def _categories(options: ProfilerOptions) -> set[str]:
    """Those that the options ask for."""
    for name, highest in zip(options._fields, (3, 1, 1), strict=False):
        if (level := getattr(options, name)) not in range(highest + 1):
            raise ValueError(f"{name} must be an integer from 0 to {highest}, got {level!r}")
    return set().union(
        _STEPS if options.host_tracer_level >= 1 else (),
        _OPS if options.host_tracer_level >= 2 else (),
        ["python"] if options.python_tracer_level else (),
        _DEVICE if options.device_tracer_level else (),
    )


class Recording:
    """Keeps the latest spans. Each step is one operation on a container, so it needs no lock."""

    def __init__(self, options: ProfilerOptions) -> None:
        if not isinstance(options, ProfilerOptions):
            raise TypeError(f"options must be a ProfilerOptions, got {options!r:.80}")
        if not isinstance(delay := options.delay_ms or 0, int | float) or not delay >= 0:
            raise ValueError(f"delay_ms must be None or a number from 0 up, got {delay!r:.80}")
        self.categories = _categories(options)
        self.start = time.perf_counter_ns() + round(delay * 1e6)
        self.thread_names: dict[int, str] = {}  # Noted early, as a thread may end first.
        self._spans: deque[Span] = deque(maxlen=MOST_SPANS)
        self._counter = itertools.count()

    def append(self, span: Span) -> None:
        if span.category in self.categories and span.start >= self.start:
            if span.thread not in self.thread_names:
                self.thread_names[span.thread] = threading.current_thread().name
            self._spans.append(span)
            next(self._counter)

    def finish(self) -> tuple[list[Span], int]:
        """The spans, each before those inside it, and how many earlier ones were dropped."""
        count, spans = next(self._counter), self._spans.copy()
        ordered = sorted(spans, key=lambda span: (span.start, -span.duration))
        return ordered, max(count - len(spans), 0)
