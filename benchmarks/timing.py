"""How every benchmark measures time and memory."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable


def seconds_per_call(
    call: Callable[[], object], duration: float = 2.0, blocks: int = 15, warm_calls: int = 3
) -> float:
    """The median over blocks of calls, after a warm-up of a quarter of the duration."""
    start, calls = time.perf_counter(), 0
    while calls < warm_calls or time.perf_counter() - start < duration / 4:
        call()
        calls += 1
    per_block = max(1, int(calls / (time.perf_counter() - start) * duration / blocks))
    times = []
    for _ in range(blocks):
        start = time.perf_counter()
        for _ in range(per_block):
            call()
        times.append((time.perf_counter() - start) / per_block)
    return statistics.median(times)


def peak_megabytes() -> float:
    """The most memory that this process has had resident."""
    import resource  # Windows has none.

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1 << 20 if sys.platform == "darwin" else 1 << 10)
