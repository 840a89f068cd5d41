"""Keeps locks usable in a forked child, which has none of the threads that could release them."""

from __future__ import annotations

import functools
import os
import sys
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


def _property_locks() -> list[Any]:
    """Up to Python 3.11, each `cached_property` has one lock for all instances."""
    modules = [m for name, m in list(sys.modules.items()) if name.startswith("eagerflow.")]
    classes = {value for m in modules for value in vars(m).values() if isinstance(value, type)}
    members = [member for kind in classes for member in vars(kind).values()]
    found = [vars(member) for member in members if type(member) is functools.cached_property]
    return [attributes["lock"] for attributes in found if "lock" in attributes]


def _in_child() -> None:
    _after()
    for lock in [*_freed, *_property_locks()]:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_in_child)
