"""Starts and stops the profiler, and marks the user's own spans."""

from __future__ import annotations

import math
import os
from typing import Any, Self

from eagerflow._src.core.context import ThreadState
from eagerflow._src.core.errors import AlreadyExistsError, UnavailableError
from eagerflow._src.core.forking import lock_freed_by_fork
from eagerflow._src.core.profiling import collect_into, marking
from eagerflow._src.formats.streams import file_errors, local_path
from eagerflow._src.profiler import python_calls
from eagerflow._src.profiler.recording import ProfilerOptions, Recording
from eagerflow._src.profiler.trace_file import write_trace

_LONGEST_TEXT = 256

_lock = lock_freed_by_fork()
_running: list[tuple[Recording, str]] = []  # At most one, with its logdir.


def start(logdir: Any, options: ProfilerOptions | None = None) -> None:
    """Record what every thread runs, until `stop`."""
    folder = os.path.abspath(local_path(logdir))
    with _lock:
        if _running:
            raise AlreadyExistsError("Another profiler is running. Stop it first.")
        recording = Recording(ProfilerOptions() if options is None else options)
        if follows_python := "python" in recording.categories:
            python_calls.require_free_hook()
        with file_errors(folder):  # Better now than after a long run.
            os.makedirs(folder, exist_ok=True)
        _running.append((recording, folder))
        collect_into(recording)
        if follows_python:
            python_calls.follow_calls(recording)


def stop(save: bool = True) -> None:
    """End the profile, and write it under its logdir as a trace that Perfetto opens."""
    with _lock:
        if not _running:
            raise UnavailableError("Cannot export profiling results. No profiler is running.")
        collect_into(None)
        recording, folder = _running.pop()
    if save:
        write_trace(recording, folder)


class Profile:
    """Profiles a block, as `start` and `stop` do."""

    def __init__(self, logdir: Any, options: ProfilerOptions | None = None) -> None:
        self._logdir, self._options = logdir, options

    def __enter__(self) -> None:
        start(self._logdir, self._options)

    def __exit__(self, *exception: Any) -> None:
        stop()


def _plain(value: Any) -> Any:
    """Small, fit for JSON, and holding no tensor alive."""
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_number else str(value)[:_LONGEST_TEXT]


class Trace:
    """Makes a block a span of the running profile, if there is one, with these values."""

    def __init__(self, name: str, **kwargs: Any) -> None:
        self._name, self._details = name, kwargs

    def __enter__(self) -> Self:
        self.set_metadata(**self._details)
        self._span = marking("user", str(self._name)[:_LONGEST_TEXT], self._details)
        self._span.__enter__()
        return self

    def set_metadata(self, **kwargs: Any) -> None:
        """Add values that were not known at the start of the block."""
        if ThreadState.spans is not None:
            self._details.update({name: _plain(value) for name, value in kwargs.items()})

    def __exit__(self, *exception: Any) -> None:
        self._span.__exit__(None, None, None)
