"""Summary writers, and each thread's defaults: its writer, step and condition."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from eagerflow._src.summary.events import EventWriter


class _Defaults(threading.local):
    writer: SummaryWriter | None = None
    step: Any = None
    condition: Any = True


defaults = _Defaults()


@contextmanager
def _changed(**changes: Any) -> Iterator[None]:
    before = {name: getattr(defaults, name) for name in changes}
    vars(defaults).update(changes)
    try:
        yield
    finally:
        vars(defaults).update(before)


class SummaryWriter:
    """Where summaries go while it is the default. Without a file, it drops them."""

    def __init__(self, events: EventWriter | None) -> None:
        self.events = events

    def _require_open(self) -> None:
        if self.events is not None and self.events.is_closed:
            raise RuntimeError(f"the summary writer for {self.events.logdir} is closed")

    @contextmanager
    def as_default(self, step: Any = None) -> Iterator[SummaryWriter]:
        """Be the default writer in a block. `step` is then the default step."""
        self._require_open()
        with _changed(writer=self, **({} if step is None else {"step": step})):
            yield self

    def set_as_default(self, step: Any = None) -> None:
        """Be this thread's default writer from now on."""
        self._require_open()
        defaults.writer = self
        if step is not None:
            set_step(step)

    def init(self) -> None:
        """Does nothing but check that the writer is open."""
        self._require_open()

    def flush(self) -> None:
        """Does nothing: each summary is in the file as soon as it is written."""

    def close(self) -> None:
        if self.events is not None:
            self.events.close()


def create_file_writer(
    logdir: Any,
    max_queue: int | None = None,
    flush_millis: int | None = None,
    filename_suffix: str | None = None,
    name: str | None = None,
) -> SummaryWriter:
    """A writer to a new event file. `max_queue` and `flush_millis` are hints, and are ignored."""
    if logdir is None:
        raise ValueError("a summary writer needs a logdir")
    return SummaryWriter(EventWriter(logdir, ".v2" if filename_suffix is None else filename_suffix))


def create_noop_writer() -> SummaryWriter:
    """A writer that drops everything."""
    return SummaryWriter(None)


def flush(writer: SummaryWriter | None = None, name: str | None = None) -> None:
    """Does nothing: each summary is in its file as soon as it is written."""


def record_if(condition: Any) -> AbstractContextManager[None]:
    """In a block, write only if `condition` holds: a bool, a tensor, or a function giving one."""
    return _changed(condition=condition)


def set_step(step: Any) -> None:
    """Set the step of summaries that name none. A variable is read each time."""
    defaults.step = step


def get_step() -> Any:
    """The default step, or None."""
    return defaults.step
