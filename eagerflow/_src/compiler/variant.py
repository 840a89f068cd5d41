"""A segment's program for one device, and the retries that it may need."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from eagerflow._src.compiler.lowering import (
    FIRST_OVERFLOW,
    Lowered,
    LoweredFields,
    lower_body,
    scheduled,
)
from eagerflow._src.compiler.patterns import Pattern
from eagerflow._src.core.backend import Backend
from eagerflow._src.core.entries import Entry
from eagerflow._src.core.graph import Body
from eagerflow._src.core.storage import Cell, Slot
from eagerflow._src.core.tensor import Array
from eagerflow._src.loops.fields import SPECULATION_FAILED

Sizes = tuple[int, ...]  # The values of a pattern's symbols.


@dataclass(eq=False)
class Variant:
    """For one set of shapes; or with a `pattern`, for all that fit it and its conditions."""

    body: Body
    cells: Mapping[Slot, Cell]
    backend: Backend
    fixed: Sequence[int]  # The arguments whose values are built into it.
    strided: Sequence[int]  # Those that it reads where they lie, without a copy.
    pattern: Pattern | None = None
    calls: int = 0
    work: float = 0.0  # What interpreting it has cost.
    program: Any = None  # A `Program`; with a pattern, a `SizedProgram`.
    capacities: dict[Any, int] = field(default_factory=dict)  # Of lists that grow.
    may_speculate: bool = True
    # Runs the segment cut around a node that would not lower.
    fallback: Callable[[Sequence[Array]], Sequence[Array]] | None = None
    # The variant with a pattern that has served these shapes, and their sizes in it.
    general: tuple[Variant, Sizes] | None = None

    def _lowered_fields(self, arrays: Sequence[Any]) -> LoweredFields:
        variables = {slot: slot.value_in(cell) for slot, cell in self.cells.items()}
        rules = self.backend.rules(self.may_speculate)
        return lower_body(
            self.body, arrays, self.fixed, variables, self.capacities, self.strided, rules
        )

    def lowered(self, arrays: Sequence[Array], sizes: Sizes = ()) -> Lowered:
        if self.pattern is None:
            return scheduled(self._lowered_fields(arrays), self.backend.recomputes)
        symbols, extents = self.pattern.symbols(sizes)
        fields = self._lowered_fields(self.pattern.stand_ins(arrays, extents))
        if solved := symbols.solved():  # Indices simplify only where equal sizes are one extent.
            extents = [solved.get(number, extent) for number, extent in enumerate(extents)]
            fields = self._lowered_fields(self.pattern.stand_ins(arrays, extents))
        return scheduled(fields, self.backend.recomputes, symbols)

    def compile(self, arrays: Sequence[Array], sizes: Sizes = ()) -> None:
        self.program = None
        self.program = self.backend.compile(self.lowered(arrays, sizes), self.cells)

    def run(self, arrays: Sequence[Array], entry: Entry, sizes: Sizes = ()) -> Any:
        """As `Program.run`. If the data broke an assumption, it is compiled without and retried."""
        while (program := self.program) is not None:  # Another thread may evict it.
            outcome = program.run_sized(arrays, sizes) if sizes else program.run(arrays, entry)
            if type(outcome) is not int or outcome < SPECULATION_FAILED:
                return outcome
            if outcome == SPECULATION_FAILED:
                self.may_speculate = False
            else:
                self.capacities[list(self.capacities)[outcome - FIRST_OVERFLOW]] *= 4
            self.compile(arrays, sizes)
        return None

    def admits(self, sizes: Sizes) -> bool:
        """Whether sizes that fit its pattern also meet the conditions of its program."""
        program = self.program
        return self.fallback is not None or (program is not None and program.admits(sizes))
