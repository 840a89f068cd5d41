"""A plan with its kernels compiled, which it launches one by one."""

from __future__ import annotations

import ctypes
from collections.abc import Collection, Sequence
from typing import Any

from eagerflow._src.backends.cuda.backend import checked
from eagerflow._src.backends.cuda.card import Card
from eagerflow._src.backends.cuda.code.kernels import source_of
from eagerflow._src.backends.cuda.planning.plans import Plan
from eagerflow._src.backends.cuda.planning.tasks import Generated, Task, accesses_of
from eagerflow._src.compiler.schedule import Buffer, Choose, Invoke, Repeat, flattened

# A buffer is at an offset from one of the *bases*: 0, the arena, and then each operand.
_ABSOLUTE, _ARENA, _FIRST_OPERAND = range(3)


class KernelCall:
    """A kernel and its parameters, all of 8 bytes. Those in `moving` are offsets from a base."""

    def __init__(
        self,
        card: Card,
        function: Any,
        shape: tuple[int, int],
        words: Sequence[int],
        moving: Sequence[tuple[int, int, int]] = (),
    ) -> None:
        self._launch, self._function, self._moving = card.driver.cuLaunchKernel, function, moving
        self._blocks, self._threads = shape
        self._words = (ctypes.c_uint64 * len(words))(*words)
        first = ctypes.addressof(self._words)
        self._pointers = (ctypes.c_uint64 * len(words))(*range(first, first + 8 * len(words), 8))
        self._table = ctypes.addressof(self._pointers)

    def __call__(self, bases: Sequence[int], stream: Any) -> None:
        words = self._words
        for place, base, offset in self._moving:
            words[place] = bases[base] + offset
        outcome = self._launch(
            self._function, self._blocks, 1, 1, self._threads, 1, 1, 0, stream, self._table, 0
        )
        if outcome[0]:
            checked(outcome)


class Launcher:
    """The card must be in use and locked. See `source_of` for `is_general` and `scalars`."""

    def __init__(
        self, card: Card, plan: Plan, is_general: bool = False, scalars: Collection[int] = ()
    ) -> None:
        self.card, self.plan = card, plan
        tasks: list[Task] = list(flattened(plan.tasks))
        buffers = dict.fromkeys(a.buffer for task in plan.tasks for a in accesses_of(task))
        self._constants = {b: card.holding(b.constant) for b in buffers if b.constant is not None}
        self.size = sum(constant.nbytes for constant in self._constants.values())
        self.has_control = any(isinstance(task, Repeat | Choose) for task in tasks)
        self.count = len(tasks)
        kernels: list[Generated] = [task for task in tasks if isinstance(task, Generated)]
        sources = [source_of(kernel, plan.guarded, is_general, scalars) for kernel in kernels]
        functions = card.functions(source.text for source in sources)
        self._calls: dict[Generated, KernelCall] = {}
        for kernel, source, function in zip(kernels, sources, functions, strict=True):
            places = [(*self._place(buffer), shift) for buffer, shift in source.buffers]
            moving = [(n, base, start + shift) for n, (base, start, shift) in enumerate(places, 1)]
            words = [card.status.address, *[0] * len(moving), *source.numbers]
            shape = kernel.blocks, kernel.threads
            self._calls[kernel] = KernelCall(card, function, shape, words, moving)

    def _place(self, buffer: Buffer) -> tuple[int, int]:
        if buffer.operand is not None:
            return _FIRST_OPERAND + buffer.operand, 0
        if buffer.constant is not None:
            return _ABSOLUTE, self._constants[buffer].address
        return _ARENA, self.plan.arena.offsets[buffer]

    def address(self, buffer: Buffer, bases: Sequence[int]) -> int:
        base, offset = self._place(buffer)
        return bases[base] + offset

    def launch(self, task: Task, bases: Sequence[int], stream: Any) -> None:
        """A kernel or a library call."""
        if type(task) is Invoke:
            addresses = [self.address(buffer, bases) for buffer in task.buffers]
            self.card.routines[task.routine].call(addresses, int(stream))
        else:
            self._calls[task](bases, stream)

    def run(self, operands: Sequence[int]) -> int:
        """Gives the status of a failed check, or 0."""
        card, plan = self.card, self.plan
        arena = card.scratch(plan.arena.size) if plan.arena.size else None
        bases = [0, 0 if arena is None else arena.address, *operands]
        if not plan.may_fail:
            self._run(plan.tasks, bases)
            return 0
        status = -1
        try:
            self._run(plan.tasks, bases)
            status = card.read_word(card.status.address)
        finally:
            if status:
                card.clear_status()
        return status

    def _run(self, tasks: Sequence[Task], bases: Sequence[int]) -> None:
        for task in tasks:
            if type(task) is Repeat:
                self._run(task.test, bases)
                while self._decision(task.flag, bases):
                    self._run(task.body + task.test, bases)
            elif type(task) is Choose:
                arm = min(self._decision(task.selector, bases), len(task.arms) - 1)
                self._run(task.arms[arm], bases)
            else:
                self.launch(task, bases, self.card.stream)

    def _decision(self, buffer: Buffer, bases: Sequence[int]) -> int:
        """After a failed check it is 0, which ends any loop."""
        has_failed = self.plan.may_fail and self.card.read_word(self.card.status.address)
        return 0 if has_failed else self.card.read_word(self.address(buffer, bases))
