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

from benchmarks.peers import against_tensorflow, print_table

VARIABLES = 16
ROUNDS, TURNS = 5, 5
FIGURES = {
    "save, s": ".3f",
    "save, extra MB": ".0f",
    "restore, s": ".3f",
    "restore, extra MB": ".0f",
}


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


def work(package: str, megabytes: int, folder: str | None) -> dict[str, float]:
    tf, random = importlib.import_module(package), np.random.default_rng(0)
    size = (megabytes << 18) // VARIABLES
    weights = [tf.Variable(random.random(size, np.float32)) for _ in range(VARIABLES)]
    checkpoint, small = tf.train.Checkpoint(weights=weights), tf.train.Checkpoint(v=tf.Variable(0))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        small.read(small.write(f"{scratch}/warm"))
        saving = _seconds_and_extra_memory(lambda n: checkpoint.write(f"{scratch}/{n}"))
        restoring = _seconds_and_extra_memory(lambda n: checkpoint.read(f"{scratch}/{n}"))
    return dict(zip(FIGURES, saving + restoring, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1024)
    parser.add_argument("--folder", default=tempfile.gettempdir())
    parser.add_argument("worker", nargs="?", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        print(json.dumps(work(options.worker, options.megabytes, options.folder)))
        return
    shared = [f"--megabytes={options.megabytes}", f"--folder={options.folder}"]
    own, peer = against_tensorflow("benchmarks.checkpoints", *shared, turns=TURNS)
    rows = [[name, format(own[name], f), format(peer[name], f)] for name, f in FIGURES.items()]
    print_table(["", "eagerflow", "TensorFlow"], rows)


if __name__ == "__main__":
    main()
