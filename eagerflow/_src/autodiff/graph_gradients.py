"""`gradients`: differentiates a graph that has been built already."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eagerflow._src.autodiff.custom import CUSTOM_GRADIENT
from eagerflow._src.autodiff.jacobians import jacobians
from eagerflow._src.autodiff.results import UnconnectedGradients, in_order_of, seeds_for
from eagerflow._src.autodiff.sweep import Record, backpropagate
from eagerflow._src.core import nest
from eagerflow._src.core.context import state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import graph_for
from eagerflow._src.core.graph import Graph, Node, ancestors
from eagerflow._src.core.tensor import Tensor


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _overridden(node: Node, rule: Callable[..., Any]) -> Record:
    """The node, with `rule(node, *cotangents)` as its gradient."""
    count = len(node.outputs)
    attrs = {
        "count": count,
        "targets": tuple(range(count, count + len(node.inputs))),
        "backward": lambda *seeds: _listed(rule(node, *seeds)),
    }
    return Record(CUSTOM_GRADIENT, [*node.outputs, *node.inputs], node.outputs, attrs, True)


def _uses_behind(graph: Graph, targets: list[Tensor]) -> list[Any]:
    """In order, starting with those of the enclosing graphs, whose tensors this one captures."""
    overrides = getattr(graph, "gradient_overrides", {})
    nodes = ancestors(graph.own(target).op for target in targets)
    used, parent = set(nodes), getattr(graph, "parent", None)
    captured = [
        outer for outer, inner in getattr(graph, "symbolic_captures", ()) if inner.op in used
    ]
    outside = _uses_behind(parent, captured) if parent is not None and captured else []
    return outside + [_overridden(x, overrides[x]) if x in overrides else x for x in nodes]


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
) -> list[Any]:
    """The gradient of the sum of `ys` for each of `xs`, inside a function or a session's graph.

    `gate_gradients` and `aggregation_method` are performance hints, and are ignored.
    """
    targets, sources = [convert(y) for y in _listed(ys)], _listed(xs)
    graph = graph_for(targets)
    if graph is None or state.graph is None:
        raise RuntimeError("gradients() needs a graph. In eager mode, use GradientTape.")
    stops = {tensor.uid for tensor in _listed([] if stop_gradients is None else stop_gradients)}
    with graph.as_default(), graph.name_scope(name):
        nodes = _uses_behind(graph, targets)
        seeds = seeds_for(targets, None if grad_ys is None else _listed(grad_ys))
        found = backpropagate(nodes, seeds, {source.uid for source in sources}, stops)
        return in_order_of(sources, found, unconnected_gradients)


def hessians(
    ys: Any,
    xs: Any,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    name: str = "hessians",
) -> list[Any]:
    """The second derivatives of the sum of `ys` for each of `xs`, with that source's axes twice.

    `gate_gradients` and `aggregation_method` are performance hints, and are ignored.
    """
    sources, zero, results = _listed(xs), UnconnectedGradients.ZERO, []
    for x, slope in zip(sources, gradients(ys, sources, name=name), strict=True):
        if slope is None:
            raise ValueError(f"hessians: the target does not depend on {x!r}")
        graph = graph_for(nest.flatten(slope, expand_composites=True))
        assert graph is not None
        with graph.as_default(), graph.name_scope(name):
            slope = convert(slope)
            results += jacobians(_uses_behind(graph, [slope]), slope, [x], {x.uid}, zero)
    return results
