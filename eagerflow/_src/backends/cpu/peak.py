"""Measures how fast this machine can multiply and add."""

from __future__ import annotations

import ctypes
import time

from eagerflow._src.backends.cpu.builder import Function, Module, vector_of
from eagerflow._src.backends.cpu.jit import Library, host_target

_SUMS, _ROUNDS, _TRIES = 12, 200_000, 9  # That many sums hide the latency, and fit any registers.


def peak_products() -> float:
    """Multiply-adds of float32 a nanosecond: the best of one core, times the threads in use."""
    target, module = host_target(), Module()
    code = Function(module, "spin", "void", ["ptr"])
    (memory,), lanes = code.parameters, target.lanes()
    places = [code.at(memory, number * lanes, "float") for number in range(_SUMS + 1)]
    factor, *sums = [code.load(place, vector_of("float", lanes)) for place in places]
    with code.loop(0, _ROUNDS, 1, sums):
        sums[:] = [code.intrinsic("fmuladd", factor, factor, total) for total in sums]
    for total, place in zip(sums, places, strict=False):
        code.store(total, place)
    code.finish()
    library, zeros = Library(module), (ctypes.c_float * (lanes * len(places)))()
    spin, times = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library.address("spin")), []
    for _ in range(_TRIES):
        start = time.perf_counter_ns()
        spin(zeros)
        times.append(time.perf_counter_ns() - start)
    return _SUMS * _ROUNDS * lanes * target.threads / min(times)
