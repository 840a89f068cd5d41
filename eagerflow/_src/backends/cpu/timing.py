"""Times each kernel of one call."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from eagerflow._src.backends.cpu.instance import Instance
from eagerflow._src.backends.cpu.runtime import Header
from eagerflow._src.core.backend import KernelRun

_MOST_INSTRUCTIONS = 1 << 16  # Of a longer call, the rest counts as one run.
_FIRST_ENTRY = 2


def timed(instance: Instance, runs: list[KernelRun], *operands: Any) -> Any:
    """Call the instance. Each kernel that it runs joins `runs`."""
    log = np.empty(_FIRST_ENTRY + 2 * _MOST_INSTRUCTIONS, np.int64)
    log[:_FIRST_ENTRY] = _FIRST_ENTRY, len(log)
    instance.table[Header.LOG] = log.ctypes.data
    began = time.perf_counter_ns()
    try:
        results = instance.call(*operands)
    finally:
        ended = time.perf_counter_ns()
        instance.table[Header.LOG] = 0
    addresses, ticks = log[_FIRST_ENTRY : log[0]].reshape(-1, 2).T
    if len(ticks) > 1:
        times = began + (ticks - ticks[0]) * ((ended - began) / max(ticks[-1] - ticks[0], 1))
        runs += _runs(instance, addresses, times.tolist())
    return results


def _runs(instance: Instance, addresses: Any, times: list[float]) -> list[KernelRun]:
    program = instance.program
    launches = {launch[0]: number for number, launch in enumerate(program.blueprint.launches)}
    products = program.products(*instance.sizes or ()).tolist()
    found = []
    positions = ((addresses - instance.code.ctypes.data) // 8).tolist()
    if len(positions) == _MOST_INSTRUCTIONS:
        positions.pop(-2)
        found.append(KernelRun(-1, "the rest of a long call", times[-2], times[-1] - times[-2], 0))
    for position, start, end in zip(positions[:-1], times, times[1:], strict=False):
        if (number := launches.get(position)) is not None:
            _, node, summary, _ = program.blueprint.launches[number]
            found.append(KernelRun(node, summary, start, end - start, products[number]))
    return found
