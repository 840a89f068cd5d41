"""Keeps LAPACK on one thread for matrices of moderate size.

After a call, OpenBLAS's threads spin for about 0.1 s. That takes the cores from the compiled code
that follows, which costs more than they saved.
"""

from __future__ import annotations

import functools
import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

# In elements of one matrix. OpenBLAS starts no threads for smaller ones.
_MODERATE = range(1 << 10, (1 << 20) + 1)


@functools.cache
def _libraries(has_scipy: bool) -> list[Any]:
    """SciPy loads a library of its own."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _OneThread:
    """The limit is for the whole process, so the last thread to leave lifts it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._before: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        libraries = _libraries("scipy.linalg" in sys.modules)
        with self._lock:
            if not self._users:
                self._before = [(library, library.num_threads) for library in libraries]
                for library in libraries:
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            for library, count in () if self._users else self._before:
                library.set_num_threads(count)


_ONE_THREAD = _OneThread()


def threads_for(elements: int) -> AbstractContextManager[None]:
    """Enter it while holding `blas.lock`, so that no fork copies the limit."""
    return _ONE_THREAD if elements in _MODERATE else nullcontext()
