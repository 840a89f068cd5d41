"""A run of nodes that is interpreted at first, and becomes one native call once it recurs."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from eagerflow._src.compiler import tiers
from eagerflow._src.compiler.interpreter import Interpreter, OverBudgetError
from eagerflow._src.compiler.layouts import is_plain_view
from eagerflow._src.compiler.lowering import RefusedError
from eagerflow._src.compiler.partition import Part, slots_of
from eagerflow._src.compiler.patterns import Form, Pattern
from eagerflow._src.compiler.variant import Sizes, Variant
from eagerflow._src.core import shapes
from eagerflow._src.core.context import overridden, state
from eagerflow._src.core.entries import Entry
from eagerflow._src.core.graph import Node
from eagerflow._src.core.placement import placement
from eagerflow._src.core.profiling import timing
from eagerflow._src.core.settings import settings
from eagerflow._src.core.storage import UNSET, WRITE_LOCK, Cell, Slot
from eagerflow._src.core.tensor import Array
from eagerflow._src.loops.fields import CannotLowerError

CellSource = Callable[[Slot], Cell]
# Gives an `Executable` for a part, in which these nodes are refused and these start a new part.
Cutter = Callable[[Part, Mapping[Node, str], Collection[Node]], Any]

_CACHE_BYTES = 256 << 20
MOST_SHAPES = 1024
_MOST_PATTERNS = 16
_RECENT_SHAPES = 16  # What a pattern is drawn from.


class Segment:
    def __init__(self, part: Part, cell_of: CellSource, cut: Cutter, follows_strides: bool) -> None:
        self.part, self.body, self.cell_of, self.cut = part, part.body, cell_of, cut
        self._follows_strides = follows_strides
        self.fixed = [n for n, tensor in enumerate(self.body.inputs) if tensor in part.fixed]
        slots = slots_of(self.body)
        self.cells = {slot: cell_of(slot) for slot in slots}
        self._writes = any(slots.values())
        self._reshapable = [c for slot, c in self.cells.items() if not shapes.is_static(slot.dims)]
        self.prices = tiers.SegmentPrices(self.body, slots)
        self.variants: dict[Form, Variant] = {}  # Least recently used first.
        self.general: list[Variant] = []  # Those with a pattern, narrowest first.
        self._fallbacks: dict[tuple[bool, frozenset[Node]], Any] = {}
        self.entry = Entry(bool(part.device))

    @property
    def size(self) -> int:
        """Roughly the bytes that its native code holds."""
        return sum(v.program.size for v in [*self.variants.values(), *self.general] if v.program)

    def run(self, arrays: Sequence[Array]) -> Sequence[Array]:
        enter = self.entry.away if state.is_away else self.entry.call
        if not self.fixed and state.spans is None and type(results := enter(*arrays)) is tuple:
            return results
        form, variant = self._form_and_variant(arrays)
        if not tiers.may_compile() or any(cell.get() is UNSET for cell in self.cells.values()):
            return self._interpret(arrays, variant)
        chosen, sizes = variant, ()
        if variant.program is None and variant.fallback is None:
            if general := self._general_for(form, variant, arrays):
                chosen, sizes = general
            elif not (variant.general or self._is_due(variant)):
                try:
                    return self._interpret(arrays, variant, self.prices.price - variant.work)
                except OverBudgetError:
                    pass
        outcome = self._run_compiled(arrays, chosen, sizes)
        if chosen.fallback is not None:
            return chosen.fallback(arrays)
        # After a failed check the interpreter meets the same fault, and names it.
        return outcome if type(outcome) is tuple else self._interpret(arrays, variant)

    def _is_due(self, variant: Variant) -> bool:
        is_first_call = len(self.variants) == 1 and not variant.calls
        # Where interpreting compiles each op, the first shapes wait for no second call.
        calls = variant.calls + variant.backend.compiles_each_op * self.prices.node_count
        return self.prices.is_due(calls, variant.work, is_first_call)

    def _general_for(
        self, form: Form, variant: Variant, arrays: Sequence[Array]
    ) -> tuple[Variant, Any] | None:
        """What should run shapes that have no program of their own, if not the interpreter."""
        if not variant.backend.takes_extents or variant.strided or settings.is_deterministic:
            return None
        if variant.general is None or not variant.general[0].admits(variant.general[1]):
            fitting = ((v, v.pattern.match(form)) for v in self.general if v.pattern is not None)
            variant.general = next(((v, s) for v, s in fitting if s and v.admits(s)), None)
        if variant.general is None and not variant.calls and self.prices.is_general_due():
            forms = [*[*self.variants][-_RECENT_SHAPES:], form]
            if pattern := Pattern(forms, {n: arrays[n].dtype for n in self.fixed}):
                new = Variant(self.body, self.cells, variant.backend, pattern.constant, (), pattern)
                self.general = [*self.general[1 - _MOST_PATTERNS :], new]
                self.prices.note_general(len(self.general))
                variant.general = new, pattern.match(form) or ()
        if variant.general is None or self.prices.is_special_due(variant.general[1]):
            return None
        variant.calls += 1
        return variant.general

    def run_natively(self, arrays: Sequence[Array]) -> Any:
        """Compile now if need be. Gives a tuple of results, or anything else if it cannot run."""
        return self._run_compiled(arrays, self.variant_for(arrays))

    def run_for_any_sizes(self, arrays: Sequence[Array]) -> Any:
        """As `run_natively`, but only by a program with symbols, once one is due."""
        form, variant = self._form_and_variant(arrays)
        if general := self._general_for(form, variant, arrays):
            return self._run_compiled(arrays, *general)
        variant.calls += 1
        return None

    def variant_for(self, arrays: Sequence[Array]) -> Variant:
        return self._form_and_variant(arrays)[1]

    def _form_and_variant(self, arrays: Sequence[Array]) -> tuple[Form, Variant]:
        backend = placement([*arrays, *[c.get() for c in self.cells.values()]], self.part.device)
        follows = self._follows_strides and backend.reads_views
        views = [n for n, array in enumerate(arrays) if is_plain_view(array)] if follows else []
        strided = [position for position in views if position not in self.fixed]
        context = (
            backend,
            settings.allows_tf32,
            settings.is_deterministic,
            *[(position, arrays[position].strides) for position in strided],
            *[np.shape(cell.get()) for cell in self._reshapable],
        )
        values = tuple([arrays[position].tobytes() for position in self.fixed])
        form = Form(tuple([array.shape for array in arrays]), values, context)
        found = self.variants.pop(form, None)
        self.variants[form] = found = found or Variant(
            self.body, self.cells, backend, self.fixed, strided
        )
        if len(self.variants) > MOST_SHAPES:
            self.variants.pop(next(iter(self.variants)), None)
        return form, found

    def _interpret(
        self, arrays: Sequence[Array], variant: Variant, budget: float = math.inf
    ) -> list[Array]:
        # Without control flow, every shape on the way is as it was in the variant's first run.
        is_checked = variant.work > 0 and self.prices.node_count == len(self.body.nodes)
        interpreter = Interpreter(self.cell_of, budget, is_checked)
        placed = overridden(device=self.part.device) if self.part.device else nullcontext()
        with WRITE_LOCK if self._writes else nullcontext(), placed:
            held = [cell.get() for cell in self.cells.values()]  # Keeps native writers away.
            results = interpreter.run(self.body, arrays)
            interpreter.commit()
            del held
        variant.calls += 1
        variant.work += interpreter.work
        return results

    def _run_compiled(self, arrays: Sequence[Array], variant: Variant, sizes: Sizes = ()) -> Any:
        try:
            if variant.program is None and variant.fallback is None:
                self.prices.compiled += not sizes
                with timing("compile", f"{self.prices.node_count} nodes"):
                    variant.compile(arrays, sizes)
                self._evict_for(variant)
            outcome = variant.run(arrays, self.entry, sizes)
            if sizes and type(outcome) is tuple and not self.fixed and state.spans is None:
                is_special = self.prices.is_special_due
                self.entry.call = variant.entry_for_any_sizes(self.entry, is_special)
            return outcome
        except (RefusedError, CannotLowerError) as error:
            refusal = error.with_traceback(None)
        if isinstance(refusal, RefusedError) and refusal.is_fault:
            # Raise before a first part could change variables. It may be in a dead branch.
            with overridden(device="/device:CPU:0"):
                Interpreter(self.cell_of).run(self.body, arrays)
        nodes = [refusal.node] if isinstance(refusal, RefusedError) else self.body.nodes
        # After a cut before it, the size that a node waits for is an argument.
        is_cut = bool(sizes) and getattr(refusal, "awaits_size", False) and self._is_late(nodes[0])
        if (key := (is_cut, frozenset(nodes))) not in self._fallbacks:
            refused = {} if is_cut else dict.fromkeys(nodes, str(refusal))
            self._fallbacks[key] = self.cut(self.part, refused, nodes if is_cut else ())
        variant.fallback = self._fallbacks[key].run
        return None

    def _is_late(self, node: Node) -> bool:
        """Whether one of its late attributes is computed in this segment."""
        return not {node.attrs[name] for name in node.late} <= set(self.body.inputs)

    def _evict_for(self, newest: Variant) -> None:
        total = 0
        for other in reversed([*self.variants.values(), *self.general]):
            total += other.program.size if other.program else 0
            if total > _CACHE_BYTES and other not in (newest, *self.general[-1:]) and other.program:
                other.program, other.work = None, 0.0
