"""Makes a span of each call of the user's own Python functions."""

from __future__ import annotations

import sys
import threading
import time
from types import FrameType
from typing import Any

from eagerflow._src.core.context import ThreadState
from eagerflow._src.core.errors import AlreadyExistsError
from eagerflow._src.core.profiling import Span
from eagerflow._src.core.source import SourceLine, is_users_frame
from eagerflow._src.profiler.recording import Recording


class _Hook:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._starts: dict[int, int] = {}  # By the id of each running frame.

    def __call__(self, frame: FrameType, event: str, argument: Any) -> None:
        if ThreadState.spans is not self._recording:  # Only this thread can remove its hook.
            sys.setprofile(None)
        elif event == "call" and is_users_frame(frame):
            self._starts[id(frame)] = time.perf_counter_ns()
        elif event == "return" and (start := self._starts.pop(id(frame), None)) is not None:
            code, duration = frame.f_code, time.perf_counter_ns() - start
            line, thread = SourceLine(code, code.co_firstlineno), threading.get_ident()
            self._recording.append(Span("python", code.co_qualname, start, duration, thread, line))


def require_free_hook() -> None:
    if sys.getprofile() is not None:
        raise AlreadyExistsError("python_tracer_level needs Python's profile hook, which is taken.")


def follow_calls(recording: Recording) -> None:
    """On this thread, for as long as `recording` is the one that collects."""
    sys.setprofile(_Hook(recording))
