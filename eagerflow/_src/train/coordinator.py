"""`Coordinator`: lets threads stop together, and passes on the first error."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from eagerflow._src.core.errors import OutOfRangeError


class Coordinator:
    """An error of one of `clean_stop_exception_types` only means that the work is done."""

    def __init__(self, clean_stop_exception_types: Iterable[type] | None = None) -> None:
        given = clean_stop_exception_types
        self._clean = (OutOfRangeError,) if given is None else tuple(given)
        self._stop = threading.Event()
        self._errors: list[BaseException] = []
        self._threads: list[threading.Thread] = []

    def request_stop(self, ex: Any = None) -> None:
        """Ask every thread to stop. `join` raises `ex`, if this is the first request."""
        error = ex[1] if isinstance(ex, tuple) else ex
        if error is not None and not isinstance(error, self._clean) and not self.should_stop():
            self._errors.append(error)
        self._stop.set()

    def should_stop(self) -> bool:
        return self._stop.is_set()

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        return self._stop.wait(timeout)

    def clear_stop(self) -> None:
        self._errors.clear()
        self._stop.clear()

    @contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.request_stop(error)

    def register_thread(self, thread: threading.Thread) -> None:
        self._threads.append(thread)

    def raise_requested_exception(self) -> None:
        if self._errors:
            raise self._errors[0]

    def join(
        self,
        threads: Iterable[threading.Thread] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Wait for the threads: after a request to stop, each for the grace period at most."""
        waited = [*self._threads, *(threads or ())]
        for thread in waited:
            while thread.is_alive() and not self.should_stop():
                thread.join(0.1)
            if thread.is_alive():
                thread.join(stop_grace_period_secs)
        self.raise_requested_exception()
        if (live := [t.name for t in waited if t.is_alive()]) and not ignore_live_threads:
            raise RuntimeError(f"these threads did not stop: {', '.join(live)}")
