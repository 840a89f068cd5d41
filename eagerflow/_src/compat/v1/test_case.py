"""`test.TestCase`, with the sessions that evaluate symbolic tensors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

from eagerflow._src.compat.v1.graphs import default_sessions, outermost_graph, reset_default_graph
from eagerflow._src.compat.v1.session import Session
from eagerflow._src.compat.v1.values import packed
from eagerflow._src.compat.v1.variables import GraphVariable
from eagerflow._src.core import nest
from eagerflow._src.core.context import state
from eagerflow._src.core.graph import Node
from eagerflow._src.core.tensor import SymbolicTensor
from eagerflow._src.testing import test_case


class TestCase(test_case.TestCase):
    """An `absltest.TestCase` with seeded random numbers, and assertions that take tensors."""

    def setUp(self) -> None:
        if state.graph is not None and vars(state).get("graph") is None:
            reset_default_graph()
        super().setUp()

    @contextmanager
    def session(self, graph: Any = None, config: Any = None, use_gpu: bool = True) -> Iterator[Any]:
        """A new default session; in eager mode, something whose `run` is `evaluate`."""
        if state.graph is None and graph is None:
            yield SimpleNamespace(run=self.evaluate)
        else:
            with Session(graph=graph, config=config) as session:
                yield session

    @contextmanager
    def cached_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = True
    ) -> Iterator[Any]:
        """As `session`, but one for each graph, which lasts as long as the test."""
        if state.graph is None and graph is None:
            yield SimpleNamespace(run=self.evaluate)
            return
        graph, sessions = graph or outermost_graph(), vars(self).setdefault("_sessions", {})
        if graph not in sessions:
            sessions[graph] = Session(graph=graph, config=config)
            self.addCleanup(sessions[graph].close)
        with graph.as_default(), sessions[graph].as_default():
            yield sessions[graph]

    def evaluate(self, tensors: Any) -> Any:
        """The values of a structure of tensors, from the default session or the cached one."""
        leaves = nest.flatten(tensors, True)
        wanted = [x for x in leaves if _is_symbolic(x)]
        with self.cached_session() if wanted and not default_sessions.stack else nullcontext():
            found = iter(default_sessions.stack[-1].run(wanted) if wanted else ())
        values = (
            next(found) if _is_symbolic(x) else super(TestCase, self).evaluate(x) for x in leaves
        )
        return packed(tensors, values)


def _is_symbolic(leaf: Any) -> bool:
    return isinstance(leaf, SymbolicTensor | Node | GraphVariable)
