"""The tables and memory with which one thread at a time runs a compiled step."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import compress
from typing import Any

import numpy as np

from eagerflow._src.backends.cpu import objects
from eagerflow._src.backends.cpu.pool import CYCLES_PER_CHUNK
from eagerflow._src.backends.cpu.program import Layout, Program
from eagerflow._src.backends.cpu.runtime import Header, Operand, runtime
from eagerflow._src.backends.cpu.tiling import SCRATCH_BYTES
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.recycling import allocator
from eagerflow._src.core.storage import (
    UNSET,
    WRITE_LOCK,
    Cell,
    aligned_copy,
    aligned_empty,
    native_writers,
)

_CYCLES_TO_RELEASE_GIL = 20_000


class _Table(np.ndarray[Any, Any]):
    """A step's header, which also keeps alive all that its addresses point to."""

    kept: list[Any]


class _Writer:
    """A `storage.NativeWriter`, which lives as long as its table."""

    def __init__(self, table: _Table, cells: list[Cell]) -> None:
        self._table, self.cells = weakref.ref(table), cells
        native_writers.add(self)

    def is_running_here(self) -> bool:
        table = self._table()
        return table is not None and bool(table[Header.BUSY] == threading.get_ident())


def _on_copies(
    native: Callable[..., Any], shared: list[Cell], own: list[Cell], written: list[bool]
) -> Callable[..., Any]:
    """The step for a Python that cannot tell who holds an array. It writes to copies."""
    busy = threading.Lock()

    def step(*arguments: Any) -> Any:
        if not busy.acquire(blocking=False):
            return None
        try:
            with WRITE_LOCK if any(written) else nullcontext():
                for source, cell, is_written in zip(shared, own, written, strict=True):
                    array = source.get()
                    cell.array = aligned_copy(array) if is_written else array
                if type(results := native(*arguments)) is tuple:
                    for source, cell in compress(zip(shared, own, strict=True), written):
                        source.array = cell.array
                return results
        finally:
            for cell in own:
                cell.array = UNSET
            busy.release()

    return step


class Instance:
    """`call` is the step as a built-in function of its arguments; see `runtime`."""

    def __init__(self, program: Program, shared: Sequence[Cell]) -> None:
        self.program, plan = program, program.blueprint
        self.sizes: tuple[int, ...] | None = None
        self._layout: Layout | None = None
        is_direct = objects.counts_are_readable()
        cells = list(shared) if is_direct else [Cell() for _ in shared]
        self.code = program.new_code()
        self._start = start = self.code.ctypes.data
        self._patches = np.zeros((len(program.patched), 3), np.int64)
        self._patches[:, 0], self._patches[:, 1] = (
            start + 8 * program.patched,
            program.patched_operands,
        )
        self._dtypes = [as_dtype(name).numpy for name, _, _ in program.operands]
        self._first_result = len(plan.arguments) + len(cells)
        self._operands = np.zeros((len(program.operands), len(Operand)), np.int64)
        for row, dtype, (_, shape, strides), place in zip(
            self._operands, self._dtypes, program.operands, program.shape_starts, strict=True
        ):
            row[: Operand.SOURCE] = id(dtype), len(shape), start + 8 * place
            row[Operand.IS_STRIDED] = bool(strides)
        variables = self._operands[len(plan.arguments) : self._first_result]
        variables[:, Operand.SOURCE] = [*map(id, cells)]
        variables[:, Operand.IS_WRITTEN] = plan.written
        scratch = aligned_empty((SCRATCH_BYTES,), np.dtype(np.uint8))  # Untouched pages are free.
        header = {
            Header.ARGUMENTS: len(plan.arguments),
            Header.VARIABLES: len(cells),
            Header.RESULTS: len(plan.results),
            Header.OPERANDS: self._operands.ctypes.data,
            Header.PATCHES: self._patches.ctypes.data,
            Header.PATCH_COUNT: len(self._patches),
            Header.CODE: start,
            Header.SCRATCH: scratch.ctypes.data,
            Header.RELEASES_GIL: plan.has_loops or plan.cycles > _CYCLES_TO_RELEASE_GIL,
        }
        self.table = table = np.array([header.get(w, 0) for w in Header], np.int64).view(_Table)
        self._changing: dict[str, Any] = {}  # The arena, and what allocates the results.
        writer = _Writer(table, [*compress(cells, plan.written)])
        table.kept = [program, self.code, self._patches, self._operands, self._changing]
        table.kept += [scratch, cells, writer]
        if plan.cycles > CYCLES_PER_CHUNK:
            runtime().pool.resize()
        native = runtime().bind(table)
        self.call = native if is_direct else _on_copies(native, list(shared), cells, plan.written)

    def fit(self, sizes: tuple[int, ...]) -> None:
        """Make ready for calls with these sizes. No call may be under way."""
        if sizes == self.sizes:
            return
        program, numbers, self.sizes = self.program, self.program.numbers(*sizes), None
        if (layout := program.layout_for(numbers)) is not self._layout:
            self._layout = self._changing["arena"] = None
            arena = self._changing["arena"] = program.new_arena(layout)
            self._addresses, self._layout = program.addresses(self._start, arena, layout), layout
        np.add(self._addresses, numbers, out=self.code)
        self._patches[:, 2] = numbers[program.patched]
        # Recycling runs Python code, and so would hide from a fork a call that is about to write.
        recycles, allocators = not any(program.blueprint.written), []
        for number in range(self._first_result, len(program.operands)):
            start = program.shape_starts[number]
            shape = numbers[start : start + len(program.operands[number][1])].tolist()
            allocators.append(allocator(tuple(shape), self._dtypes[number], recycles))
        self._operands[self._first_result :, Operand.SOURCE] = [*map(id, allocators)]
        self._changing["allocators"], self.sizes = allocators, sizes
