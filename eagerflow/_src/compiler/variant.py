"""A segment's program for one device, and the retries that it may need."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eagerflow._src.compiler import cache
from eagerflow._src.compiler.digests import digest
from eagerflow._src.compiler.lowering import (
    FIRST_OVERFLOW,
    Lowered,
    LoweredFields,
    lower_body,
    scheduled,
)
from eagerflow._src.compiler.patterns import Pattern
from eagerflow._src.core.backend import Backend, KernelRun
from eagerflow._src.core.context import state
from eagerflow._src.core.entries import Entry
from eagerflow._src.core.graph import Body
from eagerflow._src.core.profiling import Span, origin_of, timing
from eagerflow._src.core.settings import settings
from eagerflow._src.core.storage import Cell, Slot
from eagerflow._src.core.tensor import Array, EagerTensor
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
        key = self._cache_key(arrays, sizes) if settings.cache_bytes > 0 else None
        if key is not None and (archive := cache.load(key)) is not None:
            self.program = self.backend.restore(archive, self.cells)
            return
        self.program = program = self.backend.compile(self.lowered(arrays, sizes), self.cells)
        if key is not None:
            cache.store(key, program.to_bytes())  # type: ignore[attr-defined]

    def _cache_key(self, arrays: Sequence[Array], sizes: Sizes) -> bytes | None:
        """It covers all that `lowered` reads, so the cache gives just what compiling would."""
        if (identity := self.backend.code_identity()) is None:
            return None
        variables = [slot.value_in(cell) for slot, cell in self.cells.items()]
        conditions = (
            [(array.dtype, array.shape) for array in (*arrays, *variables)],
            [(position, arrays[position]) for position in self.fixed],
            [(position, arrays[position].strides) for position in self.strided],
            [(n, growth) for n, growth in enumerate(self.capacities.values()) if growth > 1],
            self.pattern and (self.pattern.description, sizes),
            (identity, self.may_speculate, settings.is_deterministic),
        )
        return digest(self.body, [*self.cells], conditions)

    def run(self, arrays: Sequence[Array], entry: Entry, sizes: Sizes = ()) -> Any:
        """As `Program.run`. If the data broke an assumption, it is compiled without and retried."""
        while (program := self.program) is not None:  # Another thread may evict it.
            if (spans := state.spans) is not None:  # Another thread may stop the profiler.
                outcome = self._run_timed(program, arrays, sizes, spans)
            else:
                outcome = program.run_sized(arrays, sizes) if sizes else program.run(arrays, entry)
            if type(outcome) is not int or outcome < SPECULATION_FAILED:
                return outcome
            self.drop_assumption(outcome, arrays, sizes)
            self.compile(arrays, sizes)
        return None

    def drop_assumption(self, status: int, arrays: Sequence[Array], sizes: Sizes) -> None:
        """The next program will do without the assumption whose failure gave `status`."""
        if status == SPECULATION_FAILED:
            self.may_speculate = False
        else:
            self.lowered(arrays, sizes)  # A program from the cache has not named its lists.
            self.capacities[list(self.capacities)[status - FIRST_OVERFLOW]] *= 4

    def entry_for_any_sizes(
        self, entry: Entry, is_special: Callable[[Sizes], bool]
    ) -> Callable[..., Any]:
        """An `Entry.call` that reads the sizes from its arguments. Native code checks the rest."""
        assert self.pattern is not None
        program, reaches, spots = self.program, self.pattern.reaches, self.pattern.spots
        owner, ranks = weakref.ref(entry), self.pattern.ranks

        def call(*operands: Any) -> Any:
            arrays = [x.array if type(x) is EagerTensor else x for x in operands]
            if {*map(type, arrays)} != {np.ndarray} or [x.ndim for x in arrays] != ranks:
                return None
            sizes = tuple([arrays[position].shape[axis] for position, axis in spots])
            if not reaches(sizes) or not program.admits(sizes) or is_special(sizes):
                return None
            admits = getattr(owner(), "admits", None)
            if admits is not None and not admits([x.shape for x in arrays]):
                return None
            return program.run_if_ready(arrays, sizes)

        return call

    def _run_timed(self, program: Any, arrays: Sequence[Array], sizes: Sizes, spans: Any) -> Any:
        """It opens no entry, by which later calls would pass the profiler."""
        if not self.backend.times_kernels:
            with timing("launch", f"a step on {self.backend.name}"):
                return program.run(arrays, Entry())
        runs: list[KernelRun] = []
        outcome = program.run_sized(arrays, sizes, runs)
        nodes, thread = [*self.body.all_nodes()], threading.get_ident()
        for number, summary, start, duration, products in runs:
            line, scope = origin_of(nodes[number]) if number >= 0 else (None, "")
            spans.append(Span("kernel", summary, start, duration, thread, line, scope, products))
        return outcome

    def admits(self, sizes: Sizes) -> bool:
        """Whether sizes that fit its pattern also meet the conditions of its program."""
        program = self.program
        return self.fallback is not None or (program is not None and program.admits(sizes))
