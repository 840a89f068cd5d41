"""Keeps locks usable in a forked child, which has none of the threads that could release them."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

_held: list[tuple[Any, Callable[[], None] | None]] = []
_taken: list[Any] = []
_freed: weakref.WeakSet[Any] = weakref.WeakSet()


def hold_across_forks(lock: threading.RLock, then: Callable[[], None] | None = None) -> None:
    """Make a fork wait for `lock`, and call `then`. Register an outer lock before an inner one."""
    _held.append((lock, then))


def lock_freed_by_fork() -> threading.RLock:
    """A lock around work that a child can simply start again, and that no fork should wait for."""
    _freed.add(lock := threading.RLock())
    return lock


def _before() -> None:
    for lock, then in _held:
        lock.acquire()
        _taken.append(lock)
        if then is not None:
            then()


def _after() -> None:
    taken, _taken[:] = _taken[::-1], []
    for lock in taken:
        lock.release()


def _in_child() -> None:
    _after()
    for lock in list(_freed):
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_in_child)
