"""A segment at one set of shapes on one device: its program, and the retries that it may need."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from eagerflow._src.compiler.lowering import FIRST_OVERFLOW, Lowered, lower_call
from eagerflow._src.compiler.schedule import Launch, flattened
from eagerflow._src.core.backend import Backend, Program
from eagerflow._src.core.entries import Entry
from eagerflow._src.core.graph import Body
from eagerflow._src.core.storage import Cell, Slot
from eagerflow._src.core.tensor import Array
from eagerflow._src.loops.fields import SPECULATION_FAILED


@dataclass(eq=False)
class Variant:
    body: Body
    cells: Mapping[Slot, Cell]
    backend: Backend
    fixed: Sequence[int]  # The arguments whose values are built into it.
    strided: Sequence[int]  # Those that it reads where they lie, without a copy.
    calls: int = 0
    work: float = 0.0  # What interpreting it has cost.
    program: Program | None = None
    capacities: dict[Any, int] = field(default_factory=dict)  # Of lists that grow.
    may_speculate: bool = True
    # Runs the segment cut around a node that would not lower.
    fallback: Callable[[Sequence[Array]], Sequence[Array]] | None = None

    def lowered(self, arrays: Sequence[Array]) -> Lowered:
        variables = {slot: slot.value_in(cell) for slot, cell in self.cells.items()}
        rules, recomputes = self.backend.rules(self.may_speculate), self.backend.recomputes
        return lower_call(
            self.body,
            arrays,
            self.fixed,
            variables,
            self.capacities,
            self.strided,
            rules,
            recomputes,
        )

    def compile(self, arrays: Sequence[Array]) -> dict[Hashable, int]:
        """Gives the size of each distinct kernel."""
        self.program = None
        self.program = self.backend.compile(lowered := self.lowered(arrays), self.cells)
        kernels = [step.kernel for step in flattened(lowered.steps) if isinstance(step, Launch)]
        return {kernel.structure: len(kernel.nodes) for kernel in kernels}

    def run(self, arrays: Sequence[Array], entry: Entry) -> Any:
        """As `Program.run`. If the data broke an assumption, it is compiled without and retried."""
        while (program := self.program) is not None:  # Another thread may evict it.
            outcome = program.run(arrays, entry)
            if type(outcome) is not int or outcome < SPECULATION_FAILED:
                return outcome
            if outcome == SPECULATION_FAILED:
                self.may_speculate = False
            else:
                self.capacities[list(self.capacities)[outcome - FIRST_OVERFLOW]] *= 4
            self.compile(arrays)
        return None
