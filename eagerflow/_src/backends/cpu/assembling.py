"""Assembles scheduled steps into the instructions that the runtime executes."""

from __future__ import annotations

import bisect
from collections.abc import Hashable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.backends.cpu.blueprint import Blueprint, Formula, Place
from eagerflow._src.backends.cpu.builder import Module, Routine
from eagerflow._src.backends.cpu.codegen import CompiledKernel, compile_kernels
from eagerflow._src.backends.cpu.emitter import PANEL_BUFFERS, origins_in_bytes
from eagerflow._src.backends.cpu.jit import Library, Target
from eagerflow._src.backends.cpu.linking import compile_functions
from eagerflow._src.backends.cpu.nests import Work
from eagerflow._src.backends.cpu.pool import CYCLES_PER_CHUNK
from eagerflow._src.backends.cpu.runtime import Opcode
from eagerflow._src.backends.cpu.shared_panels import SharedPanels
from eagerflow._src.backends.cpu.small_loops import compile_small_loop, is_small
from eagerflow._src.backends.cpu.triangles import Written
from eagerflow._src.compiler.kernels import Kernel
from eagerflow._src.compiler.lowering import Lowered
from eagerflow._src.compiler.memory import lifetimes
from eagerflow._src.compiler.schedule import (
    Buffer,
    Choose,
    Copy,
    Invoke,
    Launch,
    Repeat,
    Step,
    flattened,
)
from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.storage import aligned_copy
from eagerflow._src.loops.extents import Extent, Size, Symbols, source, typical


class Assembly(NamedTuple):
    blueprint: Blueprint
    libraries: list[Library]
    kernels: Sequence[CompiledKernel] = ()  # Other steps can share them while they are held.


class _Label(list[int]):
    """Stands for the address of an instruction. It holds the position once that is known."""


class _Inside(NamedTuple):
    """Stands for an address in a buffer."""

    buffer: Buffer
    offset: Size = 0


def _formula(size: Size) -> Formula:
    return source(size) if isinstance(size, Extent) else int(size)


def _kernels_in(steps: Sequence[Step]) -> list[Kernel]:
    """Those that are launched one by one."""
    small = [step for step in flattened(steps) if isinstance(step, Repeat) and is_small(step)]
    inlined = {step.kernel for step in flattened(small) if isinstance(step, Launch)}
    return [s.kernel for s in flattened(steps) if isinstance(s, Launch) and s.kernel not in inlined]


def _chunks(work: Work, points: Size = 1) -> Formula:
    """Cycles are taken to grow with the kernel's points."""
    if type(points) is int:
        return max(1, min(typical(work.units), int(work.cycles / CYCLES_PER_CHUNK)))
    points_per_chunk = int(typical(points) * CYCLES_PER_CHUNK / work.cycles) + 1
    return f"max(1, min({source(work.units)}, ({source(points)}) // {points_per_chunk}))"


def _gains_from_threads(kernels: Sequence[Work]) -> bool:
    """A little shared work in a step of mostly serial work only moves its arrays between cores."""
    shared = sum(work.cycles for work in kernels if _chunks(work) != 1)
    return shared > min(sum(work.cycles for work in kernels) / 2, 10 * CYCLES_PER_CHUNK)


def assemble(lowered: Lowered, target: Target) -> Assembly:
    return _Assembler(lowered, target).assembly()


class _Assembler:
    def __init__(self, lowered: Lowered, target: Target) -> None:
        self.lowered, self.target = lowered, target
        panels = SharedPanels(lowered.steps)
        kernels = {kernel: panels.prepacked(kernel) for kernel in _kernels_in(lowered.steps)}
        self.kernels = compile_kernels(kernels, target)
        self.steps = panels.with_packers(lowered.steps, self.kernels)
        called = [step.routine for step in flattened(self.steps) if isinstance(step, Invoke)]
        self._uses_threads = _gains_from_threads(
            [k.work for k in (*self.kernels.values(), *called)]
        )
        self._words: list[Any] = []
        self._launches: list[tuple[int, int, str, Formula]] = []
        self._summaries: dict[CompiledKernel, str] = {}
        self._libraries: dict[Library, int] = {}
        self._places: list[tuple[Any, ...]] = [(int(Place.NOWHERE),), (int(Place.CODE),)]
        self._numbers: dict[Hashable, int] = {}  # Of places.

    def assembly(self) -> Assembly:
        lowered, symbols = self.lowered, self.lowered.symbols or Symbols()
        cycles = self._assemble(self.steps)
        self._instruction(Opcode.END, 0, 0, 0)
        for buffer, span in lifetimes(self.steps).items():
            self._place(buffer, Place.TEMPORARY, *span, _formula(buffer.size))
        bases, words = map(list, zip(*map(self._resolved, self._words), strict=True))
        arguments, variables, results = (
            [(OF_NUMPY[f.dtype].name, [*map(_formula, f.shape)], list[int]()) for f in fields]
            for fields in (lowered.arguments, lowered.variables, lowered.results)
        )
        for number, (dims, strides) in lowered.views.items():
            arguments[number] = arguments[number][0], [*dims], [*strides]
        blueprint = Blueprint(
            words,
            bases,
            self._places,
            arguments,
            variables,
            results,
            [slot in lowered.written for slot in lowered.slots],
            sum(not atom.formula for atom in symbols.atoms),
            symbols.formulas(),
            symbols.condition(),
            float(cycles),
            any(isinstance(step, Repeat) for step in flattened(self.steps)),
            self._launches,
        )
        return Assembly(blueprint, [*self._libraries], [*self.kernels.values()])

    def _place(self, key: Hashable, kind: Place, *parts: Any) -> None:
        self._numbers[key] = len(self._places)
        self._places.append((int(kind), *parts))

    def _resolved(self, word: Any) -> tuple[int, Formula]:
        """The number of a word's place, and what is added to its address."""
        if isinstance(word, _Label):
            return int(Place.CODE), 8 * word[0]
        if isinstance(word, CompiledKernel | Routine):
            if word not in self._numbers:
                library = self._libraries.setdefault(word.library, len(self._libraries))
                self._place(word, Place.FUNCTION, library, word.name)
            return self._numbers[word], 0
        if isinstance(word, Buffer | _Inside):
            buffer, offset = word if isinstance(word, _Inside) else (word, 0)
            if buffer not in self._numbers and buffer.operand is not None:
                self._place(buffer, Place.OPERAND, buffer.operand)
            elif buffer not in self._numbers:
                contents = aligned_copy(buffer.constant).reshape(-1).view(np.uint8)
                self._place(buffer, Place.CONSTANT, contents)
            return self._numbers[buffer], _formula(offset)
        return int(Place.NOWHERE), word if type(word) is str else _formula(word)

    def _instruction(self, opcode: Opcode, *words: Any, then: _Label | None = None) -> None:
        following = _Label([len(self._words) + 2 + len(words)])
        self._words += [opcode, following if then is None else then, *words]

    def _mark(self, label: _Label) -> None:
        label.append(len(self._words))

    def _note_launch(self, serial: int, summary: str, products: Size = 0) -> None:
        makers = self.lowered.makers
        node = makers[bisect.bisect(makers, (serial, 0)) - 1][1] if makers else -1
        self._launches.append((len(self._words), node, summary, _formula(products)))

    def _note_copy(self, step: Copy) -> None:
        """It counts for the node of the kernel before it."""
        node = self._launches[-1][1] if self._launches else -1
        self._launches.append((len(self._words), node, f"{step.target.size} bytes: move", 0))

    def _assemble(self, steps: Sequence[Step]) -> float:
        """Append the instructions, and give a rough count of their cycles."""
        cycles = 0.0
        for step in steps:
            if isinstance(step, Launch):
                cycles += self._launch(step) + 20
            elif isinstance(step, Copy):
                self._note_copy(step)
                self._instruction(Opcode.COPY, step.target.size, step.target, step.source)
                cycles += typical(step.target.size) / 16 + 20
            elif isinstance(step, Repeat):
                cycles += self._repeat(step)
            elif isinstance(step, Invoke):
                cycles += self._invoke(step) + 20
            else:
                cycles += self._choose(step)
        return cycles

    def _launch(self, step: Launch) -> float:
        kernel, compiled = step.kernel, self.kernels[step.kernel]
        starts = zip_longest(step.buffers, origins_in_bytes(kernel), fillvalue=0)
        table: list[Any] = [_Inside(*start) for start in starts]  # type: ignore[arg-type]
        if compiled.given:
            table += [0] * (len(kernel.buffer_types) + PANEL_BUFFERS - len(table))
        if compiled not in self._summaries:
            self._summaries[compiled] = "packing for " * compiled.is_packer + kernel.summary
        is_product = kernel.densities and not compiled.is_packer
        self._note_launch(
            step.serial, self._summaries[compiled], kernel.points if is_product else 0
        )
        chunks = _chunks(compiled.work, kernel.points) if self._uses_threads else 1
        units = compiled.work.units
        self._instruction(Opcode.LAUNCH, compiled, units, chunks, *table, *compiled.given)
        return compiled.work.cycles

    def _invoke(self, step: Invoke) -> float:
        written: Written = step.routine
        compile_functions(Module(), written.routine)
        self._note_launch(step.serial, written.summary)
        units, chunks = written.work.units, _chunks(written.work) if self._uses_threads else 1
        chunks = chunks if type(units) is int else f"min({chunks}, {source(units)})"
        self._instruction(
            Opcode.LAUNCH, written.routine, units, chunks, *step.buffers, *written.sizes
        )
        return written.work.cycles

    def _repeat(self, loop: Repeat) -> float:
        top, body, after = _Label(), _Label(), _Label()
        self._mark(top)
        if is_small(loop):
            kernel, buffers = compile_small_loop(loop, self.target)
            inner = [step.serial for step in flattened([loop]) if isinstance(step, Launch)]
            self._note_launch(max(inner, default=0), "a loop of small kernels")
            self._instruction(Opcode.LAUNCH, kernel, 1, 1, *buffers)
            self._instruction(Opcode.SWITCH, loop.flag, 2, after, body)
            self._mark(body)
            self._instruction(
                Opcode.REPEAT, 0 if loop.is_sure else int(kernel.work.cycles), then=top
            )
            self._mark(after)
            return CYCLES_PER_CHUNK / 10
        cycles = self._assemble(loop.test)
        self._instruction(Opcode.SWITCH, loop.flag, 2, after, body)
        self._mark(body)
        cycles += self._assemble(loop.body)
        self._instruction(Opcode.REPEAT, 0 if loop.is_sure else int(cycles) + 20, then=top)
        self._mark(after)
        return cycles

    def _choose(self, choice: Choose) -> float:
        starts, after, cycles = [_Label() for _ in choice.arms], _Label(), 0.0
        self._instruction(Opcode.SWITCH, choice.selector, len(starts), *starts)
        for start, arm in zip(starts, choice.arms, strict=True):
            self._mark(start)
            cycles = max(cycles, self._assemble(arm))
            self._instruction(Opcode.SWITCH, choice.selector, 1, after)
        self._mark(after)
        return cycles
