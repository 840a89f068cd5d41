"""Runs every check and benchmark on a card within eight minutes, and lists all that fail.

The checks run side by side, while PyTorch fills its compile cache. The benchmarks then run alone.
"""

from __future__ import annotations

import os
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import eagerflow as tf
from benchmarks.__main__ import GPU_TARGETS
from benchmarks.contest import check_losses
from benchmarks.gpu.estimate import RECORDED
from benchmarks.peers import ROOT, measure, peer_python, print_table
from benchmarks.workloads import ON_GPU, STANDARD

_CHECKING_SECONDS, _ALL_SECONDS = 210, 465
_MEAN_TARGET = 2
_RIVALS = {"function": "torch graph", "Session": "torch graph", "eager": "torch"}


def _failures_of(arguments: list[str], deadline: float, **settings: str) -> list[str]:
    command, label = [sys.executable, *arguments], " ".join(arguments)
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            output, ending = process.communicate(timeout=deadline - time.monotonic())[0], []
        except subprocess.TimeoutExpired:
            process.terminate()
            output, ending = process.communicate()[0], [f"{label}: ran out of time"]
    found = (
        re.findall(r"^(?:FAIL|ERROR|E  |.*\] (?:FAILED|ERROR)).*", output, re.MULTILINE) + ending
    )
    return found or [f"{label}: {output[-300:]}"] * bool(process.returncode)


def _timed(engine: str, name: str, deadline: float) -> dict[str, Any] | str:
    """The worker's result, or why there is none."""
    try:
        left, is_peer = deadline - time.monotonic(), engine not in _RIVALS
        return measure(
            "benchmarks.worker", engine, "gpu", name, "gpu", is_peer=is_peer, timeout=left
        )
    except subprocess.TimeoutExpired:
        return f"{name}, {engine}: ran out of time"
    except SystemExit as failure:
        return f"{name}, {engine}: {str(failure)[-400:]}"


def _checked(deadline: float) -> list[str]:
    corpus = ROOT / "tests" / "conformance"
    areas = sorted(path.stem for path in (corpus / "cases").glob("*.py"))
    tests = ["-m", "pytest", "-m", "gpu", "-n", "8", "-v", "--tb=short", "tests/cuda"]
    with ThreadPoolExecutor(32) as pool:
        jobs = [pool.submit(_failures_of, tests, deadline)]
        jobs += [
            pool.submit(
                _failures_of,
                [str(corpus / "run.py"), *areas[n::4]],
                deadline,
                EAGERFLOW_DEVICE="gpu",
            )
            for n in range(4)
        ]
        for name in ON_GPU:
            pool.submit(_timed, "torch graph", name, deadline)
    return [failure for job in jobs for failure in job.result()]


def _compared(name: str, results: dict[str, Any], failures: list[str]) -> dict[str, float]:
    """How many times faster each of ours is. A peer that did not run has its recorded time."""
    recorded = {"torch graph": RECORDED[name].peer, "torch": RECORDED[name].eager_peer}
    peers = {e: results[e]["seconds"] if e in results else us / 1e6 for e, us in recorded.items()}
    ratios = {
        e: peers[rival] / results[e]["seconds"] for e, rival in _RIVALS.items() if e in results
    }
    for engine, ratio in ratios.items():
        if ratio < (target := GPU_TARGETS[name][engine == "eager"]):
            failures.append(f"{name}, {engine}: {ratio:.2f} times its peer, under {target}")
    if name not in STANDARD and {"function", "torch graph"} <= results.keys():
        ours, theirs = (results[engine]["megabytes"] for engine in ("function", "torch graph"))
        failures += [f"{name}: {ours:,.0f} MB, over the peer's {theirs:,.0f}"] * (ours > theirs)
    try:
        check_losses(name, results) if results else None
    except SystemExit as failure:
        failures.append(str(failure))
    return ratios


def main() -> None:
    if not tf.test.is_gpu_available():
        raise SystemExit('There is no GPU to check. It needs a driver and pip install ".[gpu]".')
    peer_python()
    start = time.monotonic()
    failures = _checked(start + _CHECKING_SECONDS)
    table: dict[str, dict[str, Any]] = {name: {} for name in ON_GPU}
    engines = [
        "function",
        "eager",
        "torch graph",
        "torch",
        "Session",
    ]  # What matters most is first.
    for engine in engines:
        for name in ON_GPU if engine in ("function", "torch graph") else STANDARD:
            if isinstance(result := _timed(engine, name, start + _ALL_SECONDS), str):
                failures.append(result)
            else:
                table[name][engine] = result
    ratios = {name: _compared(name, results, failures) for name, results in table.items()}
    rows = [
        [name]
        + [f"{results[e]['seconds'] * 1e6:,.0f}" if e in results else "" for e in engines]
        + [f"{ratios[name][e]:.2f}" if e in ratios[name] else "" for e in _RIVALS]
        for name, results in table.items()
    ]
    print_table(["µs a step", *engines, *[f"{engine}, times faster" for engine in _RIVALS]], rows)
    small = [ratios[name]["function"] for name in STANDARD if "function" in ratios[name]]
    if small and (mean := statistics.geometric_mean(small)) < _MEAN_TARGET:
        failures.append(f"the small workloads' geometric mean is {mean:.2f}, under {_MEAN_TARGET}")
    print(*failures, f"{len(failures)} failures in {time.monotonic() - start:.0f} s", sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
