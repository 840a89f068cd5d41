"""Runs a body as a chain of segments, and of the nodes between them that stay interpreted."""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import nullcontext
from itertools import compress, count
from typing import Any

import numpy as np

from eagerflow._src.compiler.interpreter import Interpreter, last_uses
from eagerflow._src.compiler.partition import NATIVE_DTYPES, Part, partition
from eagerflow._src.compiler.segment import MOST_SHAPES, CellSource, Segment
from eagerflow._src.core.context import state
from eagerflow._src.core.dispatch import as_array, run_impl
from eagerflow._src.core.entries import Entry
from eagerflow._src.core.graph import Body, Node
from eagerflow._src.core.op import Effect
from eagerflow._src.core.settings import settings
from eagerflow._src.core.storage import WRITE_LOCK, Cell, Slot
from eagerflow._src.core.tensor import Array

_CLOSED = Entry()


def own_cell(slot: Slot) -> Cell:
    return slot.cell


def _are_same(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """By identity, as `==` on tensors is an op."""
    return [*map(id, first)] == [*map(id, second)]


class HostStep:
    """A node that stays in the interpreter. Its bodies, if it has any, may still be compiled."""

    def __init__(self, part: Part, cell_of: CellSource) -> None:
        self.body, self.reason, self.cell_of = part.body, part.reason, cell_of
        (self.node,) = part.body.nodes
        self.is_pure = self.node.effect in (Effect.NONE, Effect.READ, Effect.CHECK)
        self.inner: dict[Body, Executable] = {}
        node = self.node
        # All that the interpreter would do for it is to check the shapes and call `impl`.
        self.is_simple = (
            node.effect is Effect.NONE
            and not (node.late or node.bodies or "cell_of" in node.attrs)
            and _are_same(node.inputs, self.body.inputs)
        )
        kept = set(self.body.outputs)
        self._is_kept = [output in kept for output in node.outputs]
        self._checked: set[Hashable] = set()  # The shapes of calls that succeeded.

    def _run_body(self, body: Body, arrays: Sequence[Array]) -> list[Array]:
        if body not in self.inner:
            self.inner[body] = Executable(body, self.cell_of)
        return list(self.inner[body].run(arrays))

    def run(self, arrays: Sequence[Array]) -> Sequence[Array]:
        node = self.node
        has_check = self.is_simple and not node.op.checks_itself
        given = tuple([array.shape for array in arrays]) if has_check else ()
        if self.is_simple and given in self._checked and settings.inspector is state.spans is None:
            try:
                result = run_impl(node.op, arrays, node.attrs)
                results = compress(result if node.is_multiple else [result], self._is_kept)
                return [r if type(r) is np.ndarray else as_array(r) for r in results]
            except Exception:  # The interpreter meets the same fault, and names it.
                pass
        values = dict(zip(self.body.inputs, arrays, strict=True))
        interpreter = Interpreter(self.cell_of)
        slot = self.node.attrs.get("slot")
        with nullcontext() if slot is None else WRITE_LOCK:
            held = slot and self.cell_of(slot).get()  # Keeps native writers away.
            interpreter.execute(self.node, values, self._run_body)
            interpreter.commit()
            del held
        if len(self._checked) < MOST_SHAPES:
            self._checked.add(given)
        return [values[output] for output in self.body.outputs]


class Executable:
    """A body bound to the cells of its variables. `function` and `Session` both run one.

    If it `follows_strides`, it is compiled for the layout of each view, instead of copying it.
    """

    def __init__(
        self,
        body: Body,
        cell_of: CellSource = own_cell,
        refused: Mapping[Node, str] | None = None,
        follows_strides: bool = False,
        cuts: Collection[Node] = (),
    ) -> None:
        self.body = body
        parts = partition(body, refused or {}, cuts)
        is_whole = len(parts) == 1 and not parts[0].reason and not parts[0].fixed
        if is_whole := is_whole and all(t.dtype in NATIVE_DTYPES for t in body.inputs):
            parts[0].body.inputs, parts[0].body.outputs = body.inputs, body.outputs
        cut = functools.partial(_cut, cell_of, refused or {})
        self.steps = [
            HostStep(part, cell_of) if part.reason else Segment(part, cell_of, cut, follows_strides)
            for part in parts
        ]
        # With one native part, callers can go straight to its code.
        self.whole: Segment | None = self.steps[0] if is_whole else None  # type: ignore[assignment]
        self.entry = self.whole.entry if self.whole else _CLOSED
        if self.whole:
            self.run = self.whole.run  # type: ignore[method-assign]
        dying = last_uses([step.body.inputs for step in self.steps], body.outputs)
        # A run keeps its values in a list, in the order in which they are made.
        places = count()
        place_of = {tensor: next(places) for tensor in body.inputs}
        self._plan: list[tuple[Any, ...]] = []
        for step, dead in zip(self.steps, dying, strict=True):
            reads = [[place_of[tensor] for tensor in some] for some in (step.body.inputs, dead)]
            self._plan.append((step.run, *reads))
            place_of.update(zip(step.body.outputs, places, strict=False))  # Constants are remade.
        self._outputs = [place_of[tensor] for tensor in body.outputs]

    def run(self, arrays: Sequence[Array]) -> Sequence[Array]:
        """The outputs, which may share memory with the inputs, constants and variables."""
        values: list[Any] = [*arrays]
        value_at = values.__getitem__
        for run, places, dying in self._plan:
            values += run([*map(value_at, places)])
            for place in dying:
                values[place] = None
        return [*map(value_at, self._outputs)]


def _cut(
    cell_of: CellSource,
    refused: Mapping[Node, str],
    part: Part,
    more: Mapping[Node, str],
    cuts: Collection[Node],
) -> Executable:
    return Executable(part.body, cell_of, {**refused, **more}, cuts=cuts)
