"""The global step: the count of training steps that a graph keeps."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

from eagerflow._src.compat.v1.graphs import Graph, GraphKeys, outermost_graph
from eagerflow._src.compat.v1.variables import create_variable
from eagerflow._src.core.dtypes import int64
from eagerflow._src.core.scopes import name_scope


def get_global_step(graph: Graph | None = None) -> Any:
    """The graph's global step, or None."""
    graph = graph or outermost_graph()
    named = graph.get_collection(GraphKeys.GLOBAL_VARIABLES, "global_step:0$")
    return next(iter(graph.get_collection(GraphKeys.GLOBAL_STEP) + named), None)


def create_global_step(graph: Graph | None = None) -> Any:
    """A new int64 variable named "global_step"."""
    if get_global_step(graph) is not None:
        raise ValueError("the graph has a global step already")
    with graph.as_default() if graph else nullcontext(), name_scope(""):
        step = create_variable(0, None, trainable=False, name="global_step", dtype=int64)
        outermost_graph().add_to_collection(GraphKeys.GLOBAL_STEP, step)
    return step


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    """The graph's global step, made if need be."""
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def global_step(sess: Any, global_step_tensor: Any) -> int:
    """The step's value."""
    return int(global_step_tensor if sess is None else sess.run(global_step_tensor))
