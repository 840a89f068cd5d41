"""Users' functions in a pipeline: traced once, and run as compiled graphs on arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from eagerflow._src.compiler.executable import Executable
from eagerflow._src.core import dtypes, nest
from eagerflow._src.core.backend import on_host
from eagerflow._src.core.caching import cached_property
from eagerflow._src.core.context import overridden
from eagerflow._src.core.devices import Devices
from eagerflow._src.core.op import Effect, Spec
from eagerflow._src.core.settings import settings
from eagerflow._src.core.storage import Cell, Slot
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.data.block_functions import BlockFunction, block_function
from eagerflow._src.data.draws import CellSource, Draws, Lineage, Pass, mix
from eagerflow._src.data.plans import Element, boxed, held_objects
from eagerflow._src.data.structure import Structure, normalised
from eagerflow._src.ops.random.streams import NEXT_KEY
from eagerflow._src.tracing.control_flow import Hooks


def as_arguments(element: Any) -> tuple[Any, ...]:
    """A plain tuple is a function's arguments; anything else is its only one."""
    return element if type(element) is tuple else (element,)


class Traced:
    """The graph of `function`, called with elements of the structure `inputs`."""

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Structure,
        finish: Callable[[Any], Any] = lambda result: result,
    ) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, got {function!r:.80}")
        graph = FunctionGraph(getattr(function, "__name__", ""))
        with graph.tracing():
            element = inputs.pack([graph.parameter(spec) for spec in inputs.tensors])
            result = Hooks.convert(function)(*as_arguments(element))
            result = normalised(finish(tuple(result) if isinstance(result, list) else result))
            self.structure = Structure.of(result)
            graph.outputs = [graph.own(tensor) for tensor in self.structure.flatten(result)]
        self.result, self.body = result, graph.body()
        self.captured: list[Tensor] = [outer for outer, _ in graph.symbolic_captures]
        nodes = list(self.body.all_nodes())
        streams = dict.fromkeys(node.attrs["slot"] for node in nodes if node.op is NEXT_KEY)
        self.draws = Draws(list(streams)) if streams else None
        self.lineage = Lineage.of([self.draws, *nest.flatten(result)])
        self.writes_variables = any(
            node.effect in (Effect.WRITE, Effect.UPDATE) and node.op is not NEXT_KEY
            for node in nodes
        )
        # The executables that are bound to one session's variables, or to the eager ones.
        self.runners = Slot("dataset function", (), dtypes.string)
        self.runners.restart = lambda: boxed([])
        self.runners.cell.array = boxed([])
        self._is_dense = inputs.is_dense and self.structure.is_dense

    @cached_property
    def for_blocks(self) -> BlockFunction | None:
        return block_function(self.body, len(self.captured)) if self._is_dense else None

    @property
    def rows_at_once(self) -> int:
        """The elements in one call of `for_blocks`, or 0. Bits may depend on where blocks start."""
        return self.for_blocks.rows if not settings.is_deterministic and self.for_blocks else 0


def _on_host(executable: Executable) -> Callable[[Element], Element]:
    """Its `run`. A pipeline's elements are small and read by Python, so no other device pays."""

    def run(arrays: Element) -> Element:
        with overridden(device=Devices.host.name):
            return [*map(on_host, executable.run([*map(on_host, arrays)]))]

    return run if len(Devices.opened) > 1 else executable.run


class _Runner:
    """An executable with random streams of its own, so that a call's key decides its draws."""

    def __init__(self, traced: Traced, cell_of: CellSource) -> None:
        streams = traced.draws.streams if traced.draws else ()
        self.cells = cells = {stream: Cell() for stream in streams}
        self.executable = Executable(traced.body, lambda slot: cells.get(slot) or cell_of(slot))

    def run(self, arrays: Element, key: int, number: int) -> Element:
        for position, cell in enumerate(self.cells.values()):
            cell.array = np.array(mix(key, number, position), np.uint64)
        return _on_host(self.executable)(arrays)


class Bound:
    """A traced function with the values of the tensors that it captured."""

    def __init__(self, traced: Traced, captured: Element) -> None:
        self.traced, self.captured = traced, captured
        self.lineage = Lineage.of([traced, *held_objects(captured)])

    def map_block(self, rows: Element) -> Element:
        """The results for at most `rows_at_once` elements, or nothing if any of them fails."""
        function: Any = self.traced.for_blocks
        try:
            return list(_on_host(function.executable)([*rows, *self.captured]))
        except Exception:  # The element meets the same fault in its turn.
            return ()

    def caller(self, run: Pass) -> Callable[[Element, int], Element]:
        """Takes an element and its number in the pass. Any thread may call it."""
        traced, captured = self.traced, self.captured
        runners: list[_Runner] = run.cell_of(traced.runners).array.item()
        if traced.draws is None:
            if not runners:
                runners.append(_Runner(traced, run.cell_of))
            execute = _on_host(runners[0].executable)
            return lambda element, number: execute([*element, *captured] if captured else element)
        key = run.key(traced.draws)

        def call(element: Element, number: int) -> Element:
            try:
                runner = runners.pop()
            except IndexError:
                runner = _Runner(traced, run.cell_of)
            try:
                return runner.run([*element, *captured], key, number)
            finally:
                runners.append(runner)

        return call


def scalar_of(dtype: dtypes.DType, role: str) -> Callable[[Any], Any]:
    """A `finish` for a function that must give one scalar."""

    def finish(result: Any) -> Any:
        tensor = normalised(result)
        if not isinstance(tensor, Tensor) or Spec(tensor.dims or (), tensor.dtype) != ((), dtype):
            raise ValueError(f"{role} must return a scalar {dtype.name}, got {result!r:.80}")
        return tensor

    return finish
