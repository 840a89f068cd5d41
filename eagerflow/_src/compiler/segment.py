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
from eagerflow._src.compiler.unaffected_runs import cuts_around_unaffected_runs
from eagerflow._src.compiler.variant import Variant
from eagerflow._src.core import shapes
from eagerflow._src.core.caching import cached_property
from eagerflow._src.core.context import overridden, state
from eagerflow._src.core.entries import Entry
from eagerflow._src.core.graph import Node
from eagerflow._src.core.placement import placement
from eagerflow._src.core.settings import settings
from eagerflow._src.core.storage import UNSET, WRITE_LOCK, Cell, Slot
from eagerflow._src.core.tensor import Array
from eagerflow._src.loops.fields import CannotLowerError

CellSource = Callable[[Slot], Cell]
# Gives an `Executable` for a part, in which these nodes are refused and these start a new part.
Cutter = Callable[[Part, Mapping[Node, str], Collection[Node]], Any]

_CACHE_BYTES = 256 << 20
MOST_SHAPES = 1024
_MANY_SHAPES = 8  # With this many, the nodes that they do not affect are compiled apart.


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
        self.variants: dict[tuple[Any, ...], Variant] = {}  # Least recently used first.
        self._fallbacks: dict[frozenset[Node], Any] = {}
        self.entry = Entry(bool(part.device))

    @property
    def size(self) -> int:
        """Roughly the bytes that its native code holds."""
        return sum(v.program.size for v in list(self.variants.values()) if v.program)

    def run(self, arrays: Sequence[Array]) -> Sequence[Array]:
        enter = self.entry.away if state.is_away else self.entry.call
        if not self.fixed and type(results := enter(*arrays)) is tuple:
            return results
        variant = self.variant_for(arrays)
        if not tiers.may_compile() or any(cell.get() is UNSET for cell in self.cells.values()):
            return self._interpret(arrays, variant)
        if variant.program is None and variant.fallback is None:
            is_first_call = len(self.variants) == 1 and not variant.calls
            # Where interpreting compiles each op, the first shapes wait for no second call.
            calls = variant.calls + variant.backend.compiles_each_op * self.prices.node_count
            if not self.prices.is_due(calls, variant.work, is_first_call):
                try:
                    return self._run_uncompiled(arrays, variant)
                except OverBudgetError:
                    pass
        outcome = self._run_compiled(arrays, variant)
        if variant.fallback is not None:
            return variant.fallback(arrays)
        # After a failed check the interpreter meets the same fault, and names it.
        return outcome if type(outcome) is tuple else self._interpret(arrays, variant)

    def run_natively(self, arrays: Sequence[Array]) -> Any:
        """Compile now if need be. Gives a tuple of results, or anything else if it cannot run."""
        return self._run_compiled(arrays, self.variant_for(arrays))

    def variant_for(self, arrays: Sequence[Array]) -> Variant:
        backend = placement([*arrays, *[c.get() for c in self.cells.values()]], self.part.device)
        follows = self._follows_strides and backend.reads_views
        views = [n for n, array in enumerate(arrays) if is_plain_view(array)] if follows else []
        strided = [position for position in views if position not in self.fixed]
        forms: list[Any] = [array.shape for array in arrays]
        for position in self.fixed:
            forms[position] = forms[position], arrays[position].tobytes()
        key = (
            *forms,
            backend,
            settings.allows_tf32,
            settings.is_deterministic,
            *[(position, arrays[position].strides) for position in strided],
            *[np.shape(cell.get()) for cell in self._reshapable],
        )
        found = self.variants.pop(key, None)
        self.variants[key] = found = found or Variant(
            self.body, self.cells, backend, self.fixed, strided
        )
        if len(self.variants) > MOST_SHAPES:
            self.variants.pop(next(iter(self.variants)), None)
        return found

    @cached_property
    def _pieces(self) -> Any:
        """The body, cut around what the shapes so far have left unaffected; or None."""
        forms = zip(self.body.inputs, zip(*list(self.variants), strict=False), strict=False)
        changing = [tensor for tensor, seen in forms if len(set(seen)) > 1]
        cuts = cuts_around_unaffected_runs(self.body, changing)
        return self.cut(self.part, {}, cuts) if cuts else None

    def _run_uncompiled(self, arrays: Sequence[Array], variant: Variant) -> Sequence[Array]:
        if len(self.variants) < _MANY_SHAPES or (pieces := self._pieces) is None:
            return self._interpret(arrays, variant, self.prices.price - variant.work)
        outputs: Sequence[Array] = pieces.run(arrays)
        variant.calls += 1
        variant.work += len(pieces.steps)
        return outputs

    def _interpret(
        self, arrays: Sequence[Array], variant: Variant, budget: float = math.inf
    ) -> list[Array]:
        # Without control flow, every shape on the way is as it was in the variant's first run.
        is_checked = variant.calls > 0 and self.prices.node_count == len(self.body.nodes)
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

    def _run_compiled(self, arrays: Sequence[Array], variant: Variant) -> Any:
        try:
            if variant.program is None and variant.fallback is None:
                self.prices.note_compiled(variant.compile(arrays))
                self._evict_for(variant)
            return variant.run(arrays, self.entry)
        except (RefusedError, CannotLowerError) as error:
            self.prices.note_compiled({})
            refusal = error.with_traceback(None)
        if isinstance(refusal, RefusedError) and refusal.is_fault:
            # Raise before a first part could change variables. It may be in a dead branch.
            with overridden(device="/device:CPU:0"):
                Interpreter(self.cell_of).run(self.body, arrays)
        nodes = [refusal.node] if isinstance(refusal, RefusedError) else self.body.nodes
        if (key := frozenset(nodes)) not in self._fallbacks:
            self._fallbacks[key] = self.cut(self.part, dict.fromkeys(nodes, str(refusal)), ())
        variant.fallback = self._fallbacks[key].run
        return None

    def _evict_for(self, newest: Variant) -> None:
        total = 0
        for other in reversed(list(self.variants.values())):
            total += other.program.size if other.program else 0
            if total > _CACHE_BYTES and other is not newest and other.program:
                other.program, other.work = None, 0.0
