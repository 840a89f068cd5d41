"""A compiled step bound to its variables, with an instance for each thread that is inside it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from eagerflow._src.backends.cpu import archiving, objects
from eagerflow._src.backends.cpu.assembling import Assembly, assemble
from eagerflow._src.backends.cpu.instance import Instance
from eagerflow._src.backends.cpu.jit import host_target
from eagerflow._src.backends.cpu.program import Program
from eagerflow._src.backends.cpu.timing import timed
from eagerflow._src.compiler.layouts import dense
from eagerflow._src.compiler.lowering import Lowered
from eagerflow._src.core.backend import KernelRun
from eagerflow._src.core.entries import Entry
from eagerflow._src.core.storage import COUNTS_HOLDERS, WRITE_LOCK, Cell, Slot
from eagerflow._src.core.tensor import Array
from eagerflow._src.loops.extents import CannotLowerError


def bound(lowered: Lowered, cells: Mapping[Slot, Cell]) -> Binding:
    return Binding(assemble(lowered, host_target()), [cells[slot] for slot in lowered.slots])


class Binding:
    def __init__(self, assembly: Assembly, cells: Sequence[Cell]) -> None:
        if not objects.are_readable():
            raise CannotLowerError("native code cannot read this Python's arrays")
        self.program, self._cells, plan = Program(assembly), cells, assembly.blueprint
        self._written, self._writes = plan.written, any(plan.written)
        self._are_strided = [bool(strides) for _, _, strides in plan.arguments]
        self._idle: list[Instance] = []

    @property
    def size(self) -> int:
        return self.program.size

    def to_bytes(self) -> bytes:
        return archiving.to_bytes(self.program.assembly)

    def admits(self, sizes: tuple[int, ...]) -> bool:
        return self.program.admits(*sizes)

    def run(self, arrays: Sequence[Array], entry: Entry) -> Any:
        return self.run_sized(arrays, (), None, entry)

    def run_sized(
        self,
        arrays: Sequence[Array],
        sizes: tuple[int, ...],
        runs: list[KernelRun] | None = None,
        entry: Entry | None = None,
    ) -> Any:
        pairs = zip(arrays, self._are_strided, strict=True)
        operands = [array if is_strided else dense(array) for array, is_strided in pairs]
        taken: list[Instance] = []
        try:
            with WRITE_LOCK if self._writes else nullcontext():
                while len(taken) < 4:  # A call by way of an entry may be using an instance.
                    taken.append(instance := self._take())
                    instance.fit(sizes)
                    call = instance.call if runs is None else partial(timed, instance, runs)
                    if (results := call(*operands)) is None:
                        self._make_variables_ready()
                        results = call(*operands)
                    if results is not None:
                        if entry is not None:
                            entry.call = instance.call
                        return results
        except MemoryError:  # The interpreter names the op that needs too much.
            pass
        finally:
            self._idle += taken
        return None

    def _take(self) -> Instance:
        try:
            return self._idle.pop()
        except IndexError:
            return Instance(self.program, self._cells)

    def _make_variables_ready(self) -> None:
        for cell, is_written in zip(self._cells, self._written, strict=True):
            if (array := cell.get()) is not (ready := dense(array)):
                cell.array = ready
            del array, ready  # `exclusive` counts references.
            if COUNTS_HOLDERS and is_written:
                cell.exclusive()
