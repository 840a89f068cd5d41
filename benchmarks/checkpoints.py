"""Saves and restores a checkpoint of 1 GB, in eagerflow and in TensorFlow.

    python -m benchmarks.checkpoints [--megabytes N] [--folder DIR]

Extra memory is how far the process's peak rose above its size once the variables existed. It is
read from /proc, so this runs on Linux.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.peers import measure, print_table

VARIABLES = 16
ROUNDS, TURNS = 5, 5


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _seconds_and_extra_memory(call: Callable[[int], object]) -> tuple[float, float]:
    Path("/proc/self/clear_refs").write_text("5")  # Restarts the peak.
    before, times = _megabytes("VmRSS"), []
    for number in range(ROUNDS):
        os.sync()  # Each round starts with nothing waiting for the disk.
        start = time.perf_counter()
        call(number)
        times.append(time.perf_counter() - start)
    return statistics.median(times), _megabytes("VmHWM") - before


def work(package: str, megabytes: int, folder: str | None) -> list[float]:
    tf, random = importlib.import_module(package), np.random.default_rng(0)
    size = (megabytes << 18) // VARIABLES
    weights = [tf.Variable(random.random(size, np.float32)) for _ in range(VARIABLES)]
    checkpoint, small = tf.train.Checkpoint(weights=weights), tf.train.Checkpoint(v=tf.Variable(0))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        small.read(small.write(f"{scratch}/warm"))
        saving = _seconds_and_extra_memory(lambda n: checkpoint.write(f"{scratch}/{n}"))
        restoring = _seconds_and_extra_memory(lambda n: checkpoint.read(f"{scratch}/{n}"))
    return [*saving, *restoring]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1024)
    parser.add_argument("--folder", default=tempfile.gettempdir())
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        print(json.dumps(work(options.worker, options.megabytes, options.folder)))
        return
    shared = [f"--megabytes={options.megabytes}", f"--folder={options.folder}"]
    runs: dict[str, list[list[float]]] = {"eagerflow": [], "tensorflow": []}
    # In turns, because a virtual machine is slow to fill its page cache for the first time.
    for package in [*runs] * TURNS:
        arguments, is_peer = (f"--worker={package}", *shared), package != "eagerflow"
        runs[package].append(measure("benchmarks.checkpoints", *arguments, is_peer=is_peer))
    rows = [[p, *map(format, np.median(found, 0), [".3f", ".0f"] * 2)] for p, found in runs.items()]
    print_table(["", "save, s", "extra MB", "restore, s", "extra MB"], rows)


if __name__ == "__main__":
    main()
