"""Assembles scheduled steps into the tables that the runtime executes."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import compress, starmap, zip_longest
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.backends.cpu import objects
from eagerflow._src.backends.cpu.codegen import CompiledKernel, compile_kernels
from eagerflow._src.backends.cpu.emitter import origins_in_bytes
from eagerflow._src.backends.cpu.jit import Target, host_target
from eagerflow._src.backends.cpu.nests import Work
from eagerflow._src.backends.cpu.runtime import Header, Opcode, Operand, runtime
from eagerflow._src.backends.cpu.shared_panels import SharedPanels
from eagerflow._src.backends.cpu.small_loops import compile_small_loop, is_small
from eagerflow._src.backends.cpu.tiling import SCRATCH_BYTES
from eagerflow._src.compiler.kernels import Kernel
from eagerflow._src.compiler.lowering import Lowered
from eagerflow._src.compiler.memory import Layout, plan_arena
from eagerflow._src.compiler.schedule import Buffer, Choose, Copy, Launch, Repeat, Step, flattened
from eagerflow._src.core.recycling import allocator
from eagerflow._src.core.storage import (
    UNSET,
    WRITE_LOCK,
    Cell,
    Slot,
    aligned_copy,
    aligned_empty,
    native_writers,
)
from eagerflow._src.core.tensor import Array
from eagerflow._src.loops.fields import CannotLowerError

_CYCLES_PER_CHUNK = 6000  # Less work than this is not worth handing to another core.
_CYCLES_TO_RELEASE_GIL = 20_000
_BYTE = np.dtype(np.uint8)


class _Label(NamedTuple):
    """Stands for the address of an instruction. The list gets its position once that is known."""

    position: list[int]


class _Inside(NamedTuple):
    """Stands for an address in a buffer."""

    buffer: Buffer
    offset: int = 0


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


def _kernels_in(steps: Sequence[Step]) -> list[Kernel]:
    """Those that are launched one by one."""
    small = [step for step in flattened(steps) if isinstance(step, Repeat) and is_small(step)]
    inlined = {step.kernel for step in flattened(small) if isinstance(step, Launch)}
    return [s.kernel for s in flattened(steps) if isinstance(s, Launch) and s.kernel not in inlined]


def _chunks(work: Work) -> int:
    return max(1, min(work.units, int(work.cycles / _CYCLES_PER_CHUNK)))


def _gains_from_threads(kernels: Sequence[Work]) -> bool:
    """A little shared work in a step of mostly serial work only moves its arrays between cores."""
    shared = sum(work.cycles for work in kernels if _chunks(work) > 1)
    return shared > min(sum(work.cycles for work in kernels) / 2, 10 * _CYCLES_PER_CHUNK)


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


class Program:
    """A compiled step. Each function that `instantiate` gives has an arena of its own."""

    def __init__(
        self,
        lowered: Lowered,
        target: Target | None = None,
        plan: Callable[[Sequence[Step]], Layout] = plan_arena,
        is_timed: bool = False,
    ) -> None:
        if not objects.are_readable():
            raise CannotLowerError("native code cannot read this Python's arrays")
        self.lowered, self.target = lowered, target or host_target()
        panels = SharedPanels(lowered.steps)
        kernels = {kernel: panels.prepacked(kernel) for kernel in _kernels_in(lowered.steps)}
        self.kernels = compile_kernels(kernels, self.target)
        steps = panels.with_packers(lowered.steps, self.kernels)
        self.layout = plan(steps)
        self._words: list[int | _Inside | _Label] = []
        self._loops = 0
        self._uses_threads = _gains_from_threads([k.work for k in self.kernels.values()])
        self._small_loops: list[CompiledKernel] = []
        # If timed, the clock ticks spent in each launch so far; and under None, in whole calls.
        self.ticks: dict[Kernel | None, Array] | None = {} if is_timed else None
        with self._timed(None):
            self.cycles = self._assemble(steps)
        self._instruction(Opcode.END, 0, 0, 0)
        buffers = {word.buffer for word in self._words if isinstance(word, _Inside)}
        self._constants = {b: aligned_copy(b.constant) for b in buffers if b.constant is not None}

    @property
    def size(self) -> int:
        """Roughly the bytes that the program and one instance hold."""
        code = 16_000 * len(set(self.kernels.values())) + 200 * len(self._words)
        return self.layout.size + code + sum(array.nbytes for array in self._constants.values())

    def _instruction(self, opcode: Opcode, *words: Any, then: _Label | None = None) -> None:
        following = _Label([len(self._words) + 2 + len(words)])
        operands = [_Inside(word) if isinstance(word, Buffer) else word for word in words]
        self._words += [int(opcode), then or following, *operands]

    @contextmanager
    def _timed(self, kernel: Kernel | None) -> Iterator[None]:
        if self.ticks is None:
            yield
            return
        counter = self.ticks[kernel] = np.zeros((), np.int64)
        self._instruction(Opcode.CLOCK, counter.ctypes.data, -1)
        yield
        self._instruction(Opcode.CLOCK, counter.ctypes.data, 1)

    def _mark(self, label: _Label) -> None:
        label.position.append(len(self._words))

    def _assemble(self, steps: Sequence[Step]) -> float:
        """Append the instructions, and give a rough count of their cycles."""
        cycles = 0.0
        for step in steps:
            if isinstance(step, Launch):
                kernel = self.kernels[step.kernel]
                chunks = _chunks(kernel.work) if self._uses_threads else 1
                starts = zip_longest(step.buffers, origins_in_bytes(step.kernel), fillvalue=0)
                with self._timed(step.kernel):
                    words = kernel.address, kernel.work.units, chunks, *starmap(_Inside, starts)
                    self._instruction(Opcode.LAUNCH, *words)
                cycles += kernel.work.cycles + 20
            elif isinstance(step, Copy):
                self._instruction(Opcode.COPY, step.target.size, step.target, step.source)
                cycles += step.target.size / 16 + 20
            elif isinstance(step, Repeat):
                cycles += self._repeat(step)
            else:
                assert isinstance(step, Choose), "no rule of the CPU's calls a library"
                cycles += self._choose(step)
        return cycles

    def _repeat(self, loop: Repeat) -> float:
        top, body, after = _Label([]), _Label([]), _Label([])
        self._loops += 1
        self._mark(top)
        if is_small(loop):
            kernel, buffers = compile_small_loop(loop, self.target)
            self._small_loops.append(kernel)
            self._instruction(Opcode.LAUNCH, kernel.address, 1, 1, *buffers)
            self._instruction(Opcode.SWITCH, loop.flag, 2, after, body)
            self._mark(body)
            self._instruction(Opcode.REPEAT, int(kernel.work.cycles), then=top)
            self._mark(after)
            return _CYCLES_PER_CHUNK / 10
        cycles = self._assemble(loop.test)
        self._instruction(Opcode.SWITCH, loop.flag, 2, after, body)
        self._mark(body)
        cycles += self._assemble(loop.body)
        self._instruction(Opcode.REPEAT, int(cycles) + 20, then=top)
        self._mark(after)
        return cycles

    def _choose(self, choice: Choose) -> float:
        starts, after, cycles = [_Label([]) for _ in choice.arms], _Label([]), 0.0
        self._instruction(Opcode.SWITCH, choice.selector, len(starts), *starts)
        for start, arm in zip(starts, choice.arms, strict=True):
            self._mark(start)
            cycles = max(cycles, self._assemble(arm))
            self._instruction(Opcode.SWITCH, choice.selector, 1, after)
        self._mark(after)
        return cycles

    def instantiate(self, cell_of: Callable[[Slot], Cell], arena: Any = None) -> Callable[..., Any]:
        """The step as a built-in function of its arguments; see `runtime`."""
        lowered = self.lowered
        arena = aligned_empty((self.layout.size,), _BYTE) if arena is None else arena
        scratch = aligned_empty((SCRATCH_BYTES,), _BYTE)  # Untouched pages cost nothing.
        code, patches = self._resolved(arena)
        cells = shared = [cell_of(slot) for slot in lowered.slots]
        if not objects.counts_are_readable():
            cells = [Cell() for _ in shared]
        # Recycling runs Python code, and so would hide from a fork a call that is about to write.
        allocations = [allocator(f.shape, f.dtype, not lowered.written) for f in lowered.results]
        sources = [None] * len(lowered.arguments) + cells + allocations
        fields = lowered.arguments + lowered.variables + lowered.results
        shapes = [np.array(field.shape, np.int64) for field in fields]
        operands = np.zeros((len(fields), len(Operand)), np.int64)
        for row, field, shape, source in zip(operands, fields, shapes, sources, strict=True):
            row[: Operand.IS_WRITTEN] = id(field.dtype), field.rank, shape.ctypes.data, id(source)
        for number, (dims, strides) in lowered.views.items():
            shapes[number] = np.array(dims + strides, np.int64)
            words = [Operand.RANK, Operand.SHAPE, Operand.IS_STRIDED]
            operands[number, words] = len(dims), shapes[number].ctypes.data, True
        for number, slot in enumerate(lowered.slots, len(lowered.arguments)):
            operands[number, Operand.IS_WRITTEN] = slot in lowered.written
        header = {
            Header.BUSY: 0,
            Header.ARGUMENTS: len(lowered.arguments),
            Header.VARIABLES: len(cells),
            Header.RESULTS: len(allocations),
            Header.OPERANDS: operands.ctypes.data,
            Header.PATCHES: patches.ctypes.data,
            Header.PATCH_COUNT: len(patches),
            Header.CODE: code.ctypes.data,
            Header.SCRATCH: scratch.ctypes.data,
            Header.RELEASES_GIL: self._loops > 0 or self.cycles > _CYCLES_TO_RELEASE_GIL,
        }
        table = np.array([header[word] for word in Header], np.int64).view(_Table)
        table.kept = [self, arena, scratch, code, patches, sources, shapes, operands]
        if self.cycles > _CYCLES_PER_CHUNK:
            runtime().pool.resize()
        native = runtime().bind(table)
        written = [slot in lowered.written for slot in lowered.slots]
        table.kept.append(_Writer(table, [*compress(cells, written)]))
        return native if cells is shared else _on_copies(native, shared, cells, written)

    def _resolved(self, arena: Any) -> tuple[Any, Any]:
        """The instructions with addresses filled in, and where those of operands will go."""
        code = np.zeros(len(self._words) + 4, np.int64)
        start, arena_start = code.ctypes.data, arena.ctypes.data
        patches, words = [], []
        for position, word in enumerate(self._words):
            if isinstance(word, _Label):
                word = start + 8 * word.position[0]
            elif isinstance(word, _Inside):
                buffer, word = word
                if buffer.operand is not None:
                    patches.append((start + 8 * position, buffer.operand, word))
                elif buffer.constant is not None:
                    word += self._constants[buffer].ctypes.data
                else:
                    word += arena_start + self.layout.offsets[buffer]
            words.append(word)
        code[: len(words)] = words
        return code, np.array(patches, np.int64)
