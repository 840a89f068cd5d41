"""A compiled step bound to its variables, with an instance for each thread that is inside it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from eagerflow._src.backends.cpu.program import Program
from eagerflow._src.compiler.layouts import dense
from eagerflow._src.compiler.lowering import Lowered
from eagerflow._src.core.entries import Entry
from eagerflow._src.core.storage import COUNTS_HOLDERS, WRITE_LOCK, Cell, Slot
from eagerflow._src.core.tensor import Array


class Binding:
    def __init__(self, lowered: Lowered, cells: Mapping[Slot, Cell]) -> None:
        self.program, self._cells = Program(lowered), cells
        self.size = self.program.size
        self._instances: list[Callable[..., Any]] = []

    def run(self, arrays: Sequence[Array], entry: Entry) -> Any:
        lowered = self.program.lowered
        operands = [a if n in lowered.views else dense(a) for n, a in enumerate(arrays)]
        with WRITE_LOCK if lowered.written else nullcontext():
            for _ in range(3):  # Another thread's native call can get in between these steps.
                for slot, cell in self._cells.items():
                    if (array := cell.get()) is not (ready := dense(array)):
                        cell.array = ready
                    del array, ready  # `exclusive` counts references.
                    if COUNTS_HOLDERS and slot in lowered.written:
                        cell.exclusive()
                for instance in self._instances:
                    if (results := instance(*operands)) is not None:
                        entry.call = instance
                        return results
                try:
                    self._instances.append(self.program.instantiate(self._cells.__getitem__))
                except MemoryError:  # The interpreter names the op that needs too much.
                    break
        return None
