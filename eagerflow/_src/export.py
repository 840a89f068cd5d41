"""Writes traced functions and sessions' graphs as ONNX models."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import onnx

from eagerflow._src.compat.v1.graph_util.importing import import_graph_def
from eagerflow._src.compat.v1.graphs import Graph
from eagerflow._src.compat.v1.pruning import prune
from eagerflow._src.compat.v1.session import Session
from eagerflow._src.compiler.executable import own_cell
from eagerflow._src.core import nest
from eagerflow._src.core.convert import to_array
from eagerflow._src.core.graph import Body
from eagerflow._src.core.replicas import on_first_worker
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.formats import files
from eagerflow._src.formats.onnx.conversion import to_model
from eagerflow._src.tracing.concrete import ConcreteFunction
from eagerflow._src.tracing.function import Function
from eagerflow._src.tracing.signature import tensors_in


def to_onnx(
    source: Any,
    path: Any = None,
    inputs: Sequence[Any] | None = None,
    outputs: Sequence[Any] | None = None,
    feed_dict: Mapping[Any, Any] | None = None,
) -> onnx.ModelProto:
    """`source` as an ONNX model with its variables' present values, also written to `path`.

    For a function, `inputs` are its arguments, with `TensorSpec`s for the tensors. For a `Session`,
    or a frozen `Graph` or `GraphDef`, `inputs` and `outputs` are tensors or their names, and
    `feed_dict` fixes the values of other tensors.
    """
    if not callable(source):
        model = _from_session(_as_session(source), inputs or (), outputs, feed_dict or {})
    elif outputs is None and feed_dict is None:
        model = _from_function(source, inputs)
    else:
        raise ValueError("outputs and feed_dict are for a session's graph, not for a function")
    if path is not None:
        on_first_worker(files.write_whole)(os.fsdecode(path), model.SerializeToString())
    return model


def _from_function(source: Any, inputs: Sequence[Any] | None) -> onnx.ModelProto:
    if inputs is not None and (isinstance(source, ConcreteFunction) or not nest.is_nested(inputs)):
        raise ValueError("inputs must be a list of arguments, and a concrete function takes none")
    if not isinstance(source, ConcreteFunction):
        traced = source if isinstance(source, Function) else Function(source)
        source = traced.get_concrete_function(*inputs or ())
    if source.graph.symbolic_captures:
        raise ValueError(f"{source.name} uses tensors of a graph; export that graph instead")
    # A probability is followed by the logits that it came from, which are not wanted here.
    remaining, named = iter(source.body.outputs), {}
    for name, leaf in _leaves(source.structured_outputs, ""):
        for tensor in [next(remaining) for _ in tensors_in(leaf) or ()][:1]:
            named[name] = tensor
    if not named:
        raise ValueError(f"{source.name} returns no tensors")
    body = Body(source.body.nodes, source.body.inputs, list(named.values()))
    return to_model(source.name, body, [t.op.name for t in body.inputs], list(named), own_cell)


def _leaves(structure: Any, name: str) -> list[tuple[str, Any]]:
    """The leaves in order, named by the keys and positions that lead to them."""
    items = nest.children(structure, expand_composites=True)
    if items is None:
        return [(name or "output", structure)]
    keys = (
        sorted(structure) if isinstance(structure, Mapping) else getattr(structure, "_fields", ())
    )
    labels = [f"{name}_{key}" if name else str(key) for key in keys]
    labels = labels or [f"{name or 'output'}_{n}" for n in range(len(items))]
    return [leaf for pair in zip(items, labels, strict=True) for leaf in _leaves(*pair)]


def _as_session(source: Any) -> Session:
    if isinstance(source, Session | Graph):
        return source if isinstance(source, Session) else Session(graph=source)
    if type(source).__name__ != "GraphDef":
        raise TypeError(f"expected a function, Session, Graph or GraphDef, got {source!r:.80}")
    with Graph().as_default() as graph:
        import_graph_def(source, name="")
    return Session(graph=graph)


def _from_session(
    session: Session, inputs: Any, outputs: Any, feed_dict: Mapping[Any, Any]
) -> onnx.ModelProto:
    fetches = [session.fetched_element(output) for output in nest.flatten(outputs or ())]
    tensors = [fetch for fetch in fetches if isinstance(fetch, Tensor)]
    if not fetches or len(tensors) < len(fetches):
        raise ValueError('outputs must be tensors, or names such as "logits:0"')
    given = [session.fed_tensor(key) for key in nest.flatten(inputs)]
    fixed = [session.fed_tensor(key) for key in feed_dict]
    values = [to_array(value, t.dtype) for t, value in zip(fixed, feed_dict.values(), strict=True)]
    body = prune(session.graph, fetches, given + fixed)
    names = [tensor.name.removesuffix(":0") for tensor in given + tensors]
    return to_model(
        "graph", body, names[: len(given)] + values, names[len(given) :], session.cell_of
    )
