"""How many threads are worth starting."""

from __future__ import annotations

import ctypes
import functools
import math
import os
from pathlib import Path

from eagerflow._src.core.settings import settings


@functools.cache
def available_cores() -> int:
    """The cores that this process may use, by its affinity and its container's quota."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    return cores if quota == "max" else max(1, min(cores, math.ceil(int(quota) / int(period))))


def intra_op_threads() -> int:
    """The threads that one op or compiled step may use."""
    return settings.threads or available_cores()


@functools.cache
def one_core_key() -> int:
    """The key of a thread-local flag, which native code can read without Python's lock."""
    address = ctypes.c_void_p
    key: int = ctypes.PYFUNCTYPE(address)(("PyThread_tss_alloc", ctypes.pythonapi))()
    ctypes.PYFUNCTYPE(ctypes.c_int, address)(("PyThread_tss_create", ctypes.pythonapi))(key)
    return key


def keep_to_one_core() -> None:
    """From now on, this thread shares no kernel with the pool."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    prototype(("PyThread_tss_set", ctypes.pythonapi))(one_core_key(), 1)
