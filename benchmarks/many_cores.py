"""Predicts a step's gain from many cores, on a machine that has few.

The step is compiled for that many threads. Each part of each kernel is then timed alone, and the
times are replayed on simulated workers. Shared caches and memory bandwidth are not modelled.

    python -m benchmarks.many_cores gpt2 resnet50 --workers 16
"""

from __future__ import annotations

import argparse
import ctypes
import dataclasses
import heapq
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

import eagerflow as tf
from benchmarks import worker
from benchmarks.workloads import SUITES
from eagerflow._src.backends.cpu import binding, jit
from eagerflow._src.backends.cpu.pool import CHUNKS_PER_THREAD
from eagerflow._src.backends.cpu.runtime import Header, Opcode
from eagerflow._src.core.settings import settings

_BARRIER_SECONDS = 2e-6  # An allowance for handing a kernel out and waiting for it.
_KERNEL = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)


def _parts(units: int, chunks: int, workers: int) -> list[tuple[int, int]]:
    """As the pool divides a launch."""
    sharers = min(workers, chunks)
    most = sharers * CHUNKS_PER_THREAD
    count = 1 if chunks == 1 else units if units <= most else min(chunks - chunks % sharers, most)
    return [(n * units // count, (n + 1) * units // count) for n in range(count)]


def _seconds(function: Any, *arguments: int) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def _timed_parts(instance: Any, workers: int) -> Iterator[tuple[int, int, list[float]]]:
    """Runs the instructions again: each one's position, its sharers and its parts' times."""
    start, scratch, position = instance.code.ctypes.data, int(instance.table[Header.SCRATCH]), 0
    while (words := instance.code[position : position + 5].tolist())[0] != Opcode.END:
        opcode, following, a, b, c = words
        if opcode == Opcode.LAUNCH:
            table, kernel = start + 8 * (position + 5), _KERNEL(a)
            parts = _parts(b, c, workers)
            yield position, min(workers, c), [_seconds(kernel, table, *p, scratch) for p in parts]
        elif opcode == Opcode.COPY:
            yield position, 1, [_seconds(ctypes.memmove, b, c, a)]
        elif opcode == Opcode.SWITCH:
            following = instance.code[
                position + 4 + min(ctypes.c_uint32.from_address(a).value, b - 1)
            ]
        position = (following - start) // 8


def _span(times: Any, sharers: int) -> float:
    """Until the last part ends, if each goes to the first worker that is free."""
    ends = [0.0] * sharers
    for seconds in times:
        heapq.heapreplace(ends, ends[0] + seconds)
    return max(ends) + _BARRIER_SECONDS * (sharers > 1)


def _instance(workload: Any, threads: int) -> tuple[Any, Any]:
    """The step's tables, and the arrays of its last call, which they point into."""
    target, calls, run = (
        dataclasses.replace(jit.host_target(), threads=threads),
        [],
        binding.Binding.run,
    )

    def noting(self: Any, arrays: Any, entry: Any) -> Any:
        calls.append((self, arrays, run(self, arrays, entry)))
        return calls[-1][2]

    with (
        mock.patch.object(binding, "host_target", lambda: target),
        mock.patch.object(binding.Binding, "run", noting),
    ):
        (step := worker.step_of("function", workload))()
    largest = max(calls, key=lambda call: call[0].program.blueprint.cycles)
    return largest[0]._idle[-1], (step, calls)


def _best_times(instance: Any, workers: int) -> list[tuple[int, int, Any]]:
    rounds = [list(_timed_parts(instance, workers)) for _ in range(3)]
    return [(*each[0][:2], np.min([x[2] for x in each], 0)) for each in zip(*rounds, strict=True)]


def report(name: str, sizes: str, workers: int, losers: int) -> None:
    instance, _kept = _instance(SUITES[sizes][name](), 1)
    alone = sum(times.sum() for _, _, times in _best_times(instance, 1))
    del instance, _kept
    instance, _kept = _instance(SUITES[sizes][name](), workers)
    summaries = {launch[0]: launch[2] for launch in instance.program.blueprint.launches}
    total, work, idle = 0.0, 0.0, Counter[str]()
    for position, sharers, times in _best_times(instance, workers):
        span = _span(times, sharers)
        total, work = total + span, work + times.sum()
        idle[f"{len(times)} parts of {summaries.get(position, 'a copy')}"] += (
            span - times.sum() / workers
        )
    print(
        f"{name}: {alone * 1e3:.1f} ms on one core; {total * 1e3:.1f} ms on {workers}, "
        f"which work for {work * 1e3:.1f} ms in all; {alone / total:.1f} times as fast"
    )
    for summary, seconds in idle.most_common(losers):
        print(f"  {seconds * 1e3:6.2f} ms idle in {summary[:110]}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.many_cores")
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--sizes", choices=SUITES, default="standard")
    parser.add_argument("--losers", type=int, default=0, help="list the kernels that idle most")
    args = parser.parse_args()
    tf.config.threading.set_intra_op_parallelism_threads(1)
    settings.tier, settings.cache_bytes = "always", 0
    for name in args.workloads:
        report(name, args.sizes, args.workers, args.losers)


if __name__ == "__main__":
    main()
