"""Times compiled steps while other processes keep every core busy, and the CPU used when idle."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.engines.tf_api import build
from benchmarks.peers import measure, print_table
from benchmarks.workloads import STANDARD
from eagerflow._src.core.cores import available_cores


@contextmanager
def _busy_cores() -> Iterator[None]:
    command = [sys.executable, "-c", "while True: pass"]
    rivals = [subprocess.Popen(command) for _ in range(available_cores())]
    try:
        yield
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()


def _seconds(name: str, threads: int) -> float:
    os.environ["EAGERFLOW_THREADS"] = str(threads)
    result = measure("benchmarks.worker", "function", "standard", name, "cpu", "2", is_peer=False)
    return float(result["seconds"])


def _idle_seconds(duration: float) -> float:
    workload = STANDARD["mlp"]()
    step = build(workload, "function", "eagerflow")
    for _ in range(100):
        step(workload.x, workload.y)
    start = time.process_time()
    time.sleep(duration)
    return time.process_time() - start


def main() -> None:
    print(f"CPU time in the 2 s after training: {_idle_seconds(2) * 1e3:.1f} ms\n")
    rows = []
    with _busy_cores():
        for name in ("small_mlp", "mlp", "lstm", "cnn"):
            one, every = (_seconds(name, threads) for threads in (1, available_cores()))
            rows.append([name, f"{one * 1e6:,.0f}", f"{every * 1e6:,.0f}", f"{every / one:.2f}"])
    print_table(["µs per step, under load", "one thread", "all threads", "ratio"], rows)


if __name__ == "__main__":
    main()
