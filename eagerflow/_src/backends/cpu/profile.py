"""Times each kernel of a step, for `explain`."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from eagerflow._src.backends.cpu.codegen import llvm_source
from eagerflow._src.backends.cpu.program import Program
from eagerflow._src.compiler.lowering import Lowered
from eagerflow._src.core.storage import Cell, aligned_copy
from eagerflow._src.core.tensor import Array

_TIMED_CALLS = 20


def timed_kernels(lowered: Lowered, operands: Sequence[Array], source: bool) -> Iterator[str]:
    program, count = Program(lowered, is_timed=True), len(lowered.arguments)
    copies = list(map(aligned_copy, operands))
    cells = dict(zip(lowered.slots, map(Cell, copies[count:]), strict=True))
    del copies[count:]
    native, ticks = program.instantiate(cells.__getitem__), program.ticks or {}
    native(*copies)
    for counter in ticks.values():
        counter[...] = 0
    start, calls = time.perf_counter(), 0
    while calls < _TIMED_CALLS and time.perf_counter() - start < 1:
        native(*copies)
        calls += 1
    microseconds = (time.perf_counter() - start) / calls * 1e6
    scale = microseconds / max(int(ticks[None]), 1)
    yield (
        f"{len(program.kernels)} kernels, {microseconds:,.1f} µs, "
        f"arena of {program.layout.size:,} bytes"
    )
    for kernel in program.kernels:
        yield f"  {int(ticks.get(kernel, 0)) * scale:10,.1f} µs  {kernel.summary}"
        if source:
            yield from (f"      {line}" for line in str(kernel).splitlines())
            yield from (f"      {line}" for line in llvm_source(kernel).splitlines())
