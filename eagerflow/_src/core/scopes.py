"""Blocks that change how ops are made: name scopes, control dependencies and `init_scope`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

from eagerflow._src.core.context import overridden, state


def current_name_scope() -> str:
    """The prefix of new variables' names: empty, or ending in "/"."""
    if state.graph is None or state.graph.is_function:
        return state.name_scope
    scope = state.graph.get_name_scope()
    return f"{scope}/" if scope else ""


def get_current_name_scope() -> str:
    """The names of the enclosing name scopes, joined by "/"."""
    return current_name_scope().removesuffix("/")


class name_scope:
    """Prefixes the names of the variables and graph nodes made in a block."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError(f"a name scope needs a string, got {name!r}")
        self.name = name
        self._entered: list[ExitStack] = []

    def __enter__(self) -> str:
        is_whole = not self.name or self.name.endswith("/")
        scope = self.name if is_whole else f"{state.name_scope}{self.name}/"
        with ExitStack() as stack:
            stack.enter_context(overridden(name_scope=scope))
            if state.graph is not None:
                scope = stack.enter_context(state.graph.name_scope(self.name))
            self._entered.append(stack.pop_all())
        return scope

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().close()


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[Any]:
    """In a session's graph, run the block's ops after these. Elsewhere ops run in order anyway."""
    if state.graph is None or state.graph.is_function:
        return nullcontext()
    return state.graph.control_dependencies(control_inputs)


@contextmanager
def init_scope() -> Iterator[None]:
    """Step out of any function being traced, and pause all tapes."""
    graph: Any = state.graph
    while graph is not None and graph.is_function:
        graph = graph.parent
    with overridden(graph=graph, recorders=()), control_dependencies(None):
        yield


def inside_function() -> bool:
    """Whether a function is being traced."""
    return state.graph is not None and state.graph.is_function
