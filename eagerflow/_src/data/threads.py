"""The threads of an iterator.

Ctrl-C can leave the locks of `concurrent.futures` held, as they are taken in Python code. So these
threads share only queues and deques, whose methods it cannot interrupt halfway.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from eagerflow._src.core.cores import available_cores, keep_to_one_core
from eagerflow._src.core.interrupts import uninterrupted

_Jobs = SimpleQueue[Callable[[], None] | None]


def _work(jobs: _Jobs, has_one_core: bool) -> None:
    if has_one_core:
        keep_to_one_core()
    while (job := jobs.get()) is not None:
        job()
        del job  # It may hold a whole pipeline.


def _stop(jobs: _Jobs, threads: list[threading.Thread], cancel: Callable[[], None]) -> None:
    cancel()
    for _ in threads:
        jobs.put(None)
    # At exit, let a native call finish before its code is freed.
    for thread in () if threading.main_thread().is_alive() else threads:
        with suppress(RuntimeError):
            thread.join(1.0)


class Threads:
    """Up to `most` threads. They run jobs until this object dies, so no job may refer to it.

    `cancel` is called then, to cut a long job short.
    """

    def __init__(self, most: int, name: str, cancel: Callable[[], None] = lambda: None) -> None:
        self.most, self.name, self.process = most, name, os.getpid()
        self.jobs: _Jobs = SimpleQueue()
        self._started: list[threading.Thread] = []
        weakref.finalize(self, _stop, self.jobs, self._started, cancel)

    def run(self, job: Callable[[], None]) -> None:
        if len(self._started) < self.most:
            with uninterrupted():
                # With a thread for each core, the pool's workers would only take their time.
                arguments = self.jobs, self.most >= available_cores()
                thread = threading.Thread(None, _work, self.name, arguments, daemon=True)
                thread.start()
                self._started.append(thread)
        self.jobs.put(job)


class Call:
    """A job with a result. Waiting for it can be interrupted, and taken up again."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments
        self.outcome: Any = None  # The result or the error.
        self.done: SimpleQueue[None] = SimpleQueue()

    def __call__(self) -> None:
        try:
            self.outcome = self.function(*self.arguments)
        except BaseException as error:  # Raised on the reader's thread, in its turn.
            self.outcome = error
        self.done.put(None)

    def wait(self) -> Any:
        if self.outcome is None:
            self.done.get()
        return self.outcome
