"""Keeps locks usable in a forked child, which has none of the threads that could release them."""

from __future__ import annotations

import enum
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any


class Depth(enum.IntEnum):
    """How locks nest. A thread that holds one may take a deeper one, and never the reverse."""

    VARIABLES = enum.auto()
    COMPILER = enum.auto()
    BLAS = enum.auto()
    LLVM = enum.auto()  # Freeing compiled code takes it, which can happen anywhere.


_held: dict[Depth, tuple[Any, Callable[[], None] | None]] = {}
_taken: list[Any] = []
_freed: weakref.WeakSet[Any] = weakref.WeakSet()


def hold_across_forks(
    lock: threading.RLock, depth: Depth, then: Callable[[], None] | None = None
) -> None:
    """Make a fork wait for `lock`, and call `then`."""
    _held[depth] = lock, then


def lock_freed_by_fork() -> threading.RLock:
    """A lock around work that a child can simply start again, and that no fork should wait for."""
    _freed.add(lock := threading.RLock())
    return lock


def _take(lock: threading.RLock) -> None:
    lock.acquire()
    _taken.append(lock)


_blas_locks: weakref.WeakSet[Any] = weakref.WeakSet()
_adding_blas_lock = threading.RLock()


class _BlasGuard(threading.local):
    """Hold `blas.lock` around each call of BLAS or LAPACK: OpenBLAS hangs if a fork interrupts one.

    Each thread has a lock of its own, so threads never wait for each other. A fork takes them all.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        with _adding_blas_lock:
            _blas_locks.add(self.lock)


def _wait_for_blas() -> None:
    for lock in list(_blas_locks):
        _take(lock)


blas = _BlasGuard()
hold_across_forks(_adding_blas_lock, Depth.BLAS, then=_wait_for_blas)


def _before() -> None:
    for depth in Depth:
        if depth in _held:
            lock, then = _held[depth]
            _take(lock)
            if then is not None:
                then()


def _after() -> None:
    taken, _taken[:] = _taken[::-1], []
    for lock in taken:
        lock.release()


def _in_child() -> None:
    _after()
    for lock in _freed:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_in_child)
