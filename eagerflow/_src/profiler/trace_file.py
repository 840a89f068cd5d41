"""Writes a profile in Chrome's trace-event format, which Perfetto opens."""

from __future__ import annotations

import functools
import itertools
import json
import linecache
import os
import platform
import time
from collections.abc import Callable, Iterator
from typing import Any

from eagerflow._src.core.profiling import Span
from eagerflow._src.core.source import SourceLine
from eagerflow._src.formats.streams import file_errors
from eagerflow._src.profiler.recording import Recording

_numbers = itertools.count()


def _place(line: SourceLine | None) -> dict[str, str]:
    if line is None:
        return {}
    path = line.code.co_filename
    return {
        "line": f"{path}:{line.number}",
        "function": line.code.co_name,
        "source": linecache.getline(path, line.number).strip(),
        "layer": line.part,
        "gradient_of": line.gradient_of,
    }


def _arguments(span: Span, place: Callable[[SourceLine | None], dict[str, str]]) -> dict[str, Any]:
    known = {**place(span.line), "scope": span.scope, "multiply_adds": int(span.products)}
    return {name: value for name, value in known.items() if value} | dict(span.details or {})


def _events(recording: Recording) -> Iterator[dict[str, Any]]:
    spans, dropped = recording.finish()
    process, place = {"pid": os.getpid()}, functools.cache(_place)
    yield {"ph": "M", "name": "process_name", **process, "args": {"name": "eagerflow"}}
    tracks = {}  # Python's numbers for threads are too large for Perfetto.
    for track, (thread, name) in enumerate(recording.thread_names.copy().items(), 1):
        tracks[thread] = {**process, "tid": track}
        yield {"ph": "M", "name": "thread_name", **tracks[thread], "args": {"name": name}}
    if dropped:
        yield {
            "ph": "i",
            "s": "g",
            "cat": "profiler",
            "name": f"{dropped:,} earlier spans were dropped",
            "ts": 0,
            **process,
            "tid": 1,
            "args": {"dropped": dropped, "kept": len(spans)},
        }
    for span in spans:
        start, end = round(span.start), round(span.start + span.duration)
        yield {
            "ph": "X",
            "cat": span.category,
            "name": span.name,
            "ts": (start - recording.start) / 1e3,
            "dur": (end - start) / 1e3,
            **tracks[span.thread],
            "args": _arguments(span, place),
        }


def write_trace(recording: Recording, logdir: str) -> None:
    """Into a new file, in the folder where TensorFlow puts its profiles."""
    folder = os.path.join(logdir, "plugins", "profile", time.strftime("%Y_%m_%d_%H_%M_%S"))
    path = os.path.join(folder, f"{platform.node()}.{os.getpid()}.{next(_numbers)}.trace.json")
    with file_errors(path):
        os.makedirs(folder, exist_ok=True)
        with open(path, "w", encoding="ascii") as file:
            file.write('{"displayTimeUnit": "ns", "traceEvents": [')
            for number, event in enumerate(_events(recording)):  # Never all in memory at once.
                file.write(f"{',' if number else ''}\n{json.dumps(event)}")
            file.write("\n]}\n")
