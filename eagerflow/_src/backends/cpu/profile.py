"""Times each kernel of a step, for `explain`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from eagerflow._src.backends.cpu.binding import bound
from eagerflow._src.compiler.lowering import Lowered
from eagerflow._src.core.storage import Cell, aligned_copy
from eagerflow._src.core.tensor import Array

_TIMED_CALLS = 20


def timed_kernels(lowered: Lowered, operands: Sequence[Array], source: bool) -> Iterator[str]:
    count = len(lowered.arguments)
    copies = list(map(aligned_copy, operands))
    binding = bound(lowered, dict(zip(lowered.slots, map(Cell, copies[count:]), strict=True)))
    del copies[count:]
    runs: list[Any] = []
    binding.run_sized(copies, (), runs)
    yield f"{len(runs)} kernels, {sum(r.duration for r in runs) / 1e3:,.1f} µs, arena of {binding.program.layout.size:,} bytes"
    for run in runs:
        yield f"  {run.duration / 1e3:10,.1f} µs  {run.summary}"
