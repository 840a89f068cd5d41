"""Runs nodes one at a time through their `impl`: the first tier, and the compiler's oracle."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eagerflow._src.compiler.control import run_control
from eagerflow._src.core.context import QUIET, state
from eagerflow._src.core.dispatch import as_array, raise_explained, run_impl, spec_of
from eagerflow._src.core.graph import CONST, Body, Node
from eagerflow._src.core.op import Effect
from eagerflow._src.core.partial_values import python_value
from eagerflow._src.core.profiling import timing
from eagerflow._src.core.settings import settings
from eagerflow._src.core.storage import Cell, Slot
from eagerflow._src.core.tensor import Array, SymbolicTensor

ELEMENTS_PER_NODE = 3000  # An op on this many elements takes about as long as dispatching one.


class OverBudgetError(Exception):
    """A loop has run for long enough that compiling it is the quicker way to finish."""


def last_uses(
    reads: Sequence[Sequence[SymbolicTensor]], kept: Sequence[SymbolicTensor]
) -> list[list[SymbolicTensor]]:
    """For each step, the tensors that no later step reads."""
    seen, dying = set(kept), []
    for operands in reversed(reads):
        dying.append([tensor for tensor in dict.fromkeys(operands) if tensor not in seen])
        seen.update(operands)
    return dying[::-1]


class Interpreter:
    """One run. Writes to variables wait in `written`, so a run that fails changes nothing."""

    def __init__(
        self,
        cell_of: Callable[[Slot], Cell],
        budget: float = math.inf,
        are_shapes_checked: bool = False,
    ) -> None:
        self.cell_of, self.budget, self.are_shapes_checked = cell_of, budget, are_shapes_checked
        self.work = 0.0  # In units of one small op.
        self.written: dict[Slot, Array] = {}

    def commit(self) -> None:
        for slot, array in self.written.items():
            self.cell_of(slot).array = array

    def run(self, body: Body, arrays: Sequence[Array]) -> list[Array]:
        """Run a body that calls no user code."""
        return QUIET.copy().run(self._run, body, arrays)

    def _run(self, body: Body, arrays: Sequence[Array]) -> list[Array]:
        if body.last_uses is None:
            body.last_uses = last_uses([node.operands for node in body.nodes], body.outputs)
        values = dict(zip(body.inputs, arrays, strict=True))
        for node, dying in zip(body.nodes, body.last_uses, strict=True):
            self.execute(node, values, self._run_inner)
            for tensor in dying:
                del values[tensor]
        return [values[output] for output in body.outputs]

    def _run_inner(self, body: Body, arrays: Sequence[Array]) -> list[Array]:
        if self.work > self.budget:
            raise OverBudgetError
        return self._run(body, arrays)

    def execute(
        self,
        node: Node,
        values: dict[SymbolicTensor, Array],
        run_body: Callable[[Body, Sequence[Array]], list[Array]],
    ) -> None:
        """Run one node, adding its outputs to `values`."""
        op, attrs, effect = node.op, node.attrs, node.effect
        arrays = [values[tensor] for tensor in node.inputs]
        if node.late:
            attrs = attrs | {name: python_value(values[attrs[name]]) for name in node.late}
        try:
            if op is CONST:
                result: Any = attrs["value"]
            elif effect is Effect.READ:
                result = self._current(attrs["slot"])
            elif "bodies" in attrs:
                result = run_control(node, arrays, run_body)
            else:
                if effect is Effect.UPDATE:
                    arrays.insert(0, self._current(attrs["slot"]))
                if not (op.checks_itself or self.are_shapes_checked):
                    op.infer(*map(spec_of, arrays), **attrs)
                if "cell_of" in attrs:  # The op runs graphs of its own, on the same variables.
                    attrs = attrs | {"cell_of": self.cell_of}
                if state.spans is None:
                    result = run_impl(op, arrays, attrs)
                else:
                    with timing("interpreted", op.label, node):
                        result = run_impl(op, arrays, attrs)
        except Exception as error:
            if "bodies" in attrs:  # It comes from a node inside, and is explained already.
                raise
            raise_explained(error, op, list(map(spec_of, arrays)), attrs, node.line)
        for output, array in zip(
            node.outputs, result if node.is_multiple else [result], strict=False
        ):
            if type(array) is not np.ndarray:
                array = as_array(array)
            values.setdefault(output, array)  # A fed output keeps the fed value.
            self.work += 1 + array.size / ELEMENTS_PER_NODE
        if settings.inspector is not None and node.inputs and "bodies" not in attrs:
            settings.inspector(op, arrays, [values[t] for t in node.outputs], node.line)
        if effect is Effect.WRITE or effect is Effect.UPDATE:
            self.written[attrs["slot"]] = as_array(result)

    def _current(self, slot: Slot) -> Array:
        return self.written[slot] if slot in self.written else slot.value_in(self.cell_of(slot))
