"""Holds back Ctrl-C during a change that must not be left half made."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` takes five times as long, for enums.
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

# Those that people, timers and schedulers send to stop a program or to make it save.
_NAMES = "INT BREAK TERM HUP QUIT ALRM VTALRM PROF XCPU USR1 USR2"
_SIGNALS = [number for number in signal.Signals if number.name[3:] in _NAMES.split()]


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Python's signal handlers run after the block, so they neither stop it nor see inside it."""
    if threading.current_thread() is not threading.main_thread():  # No handler runs here.
        yield
        return
    handlers: dict[int, Any] = {n: h for n in _SIGNALS if callable(h := _signal.getsignal(n))}
    arrived: dict[int, Any] = {}

    def hold(number: int, frame: Any) -> None:
        arrived[number] = frame

    def put_back() -> None:
        for number, handler in handlers.items():
            _signal.signal(number, handler)

    try:
        for number in handlers:
            _signal.signal(number, hold)
        yield
    finally:
        try:
            put_back()
        except BaseException:  # From a handler that is back already.
            put_back()
            raise
        finally:
            with ExitStack() as each_even_if_one_raises:
                for number, frame in reversed(arrived.items()):
                    each_even_if_one_raises.callback(handlers[number], number, frame)
