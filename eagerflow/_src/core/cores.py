"""How many threads are worth starting."""

from __future__ import annotations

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
