"""Cutting, freezing and writing `GraphDef`s."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from eagerflow._src.formats import files, protos
from eagerflow._src.formats.attributes import attr_value
from eagerflow._src.formats.graph_def_exact import RESTARTS
from eagerflow._src.formats.plans.steps import VARIABLE_TYPES, source_of


def extract_sub_graph(graph_def: Any, dest_nodes: Sequence[str]) -> Any:
    """The named nodes and all that they depend on."""
    if isinstance(dest_nodes, str):
        raise TypeError("dest_nodes must be a list of names")
    by_name = {node.name: node for node in graph_def.node}
    kept, pending = set(), list(dest_nodes)
    while pending:
        name = pending.pop()
        if name not in by_name:
            raise AssertionError(f"{name!r} is not the name of a node in the graph")
        if name not in kept:
            kept.add(name)
            pending += map(source_of, by_name[name].input)
    nodes = [node for node in graph_def.node if node.name in kept]
    return protos.GraphDef(node=nodes, library=graph_def.library, versions=graph_def.versions)


def convert_variables_to_constants(
    sess: Any,
    input_graph_def: Any,
    output_node_names: Sequence[str],
    variable_names_whitelist: Collection[str] | None = None,
    variable_names_blacklist: Collection[str] | None = None,
) -> Any:
    """What the outputs need, with each variable replaced by its value in the session."""
    frozen = extract_sub_graph(input_graph_def, output_node_names)
    variables = [
        node
        for node in frozen.node
        if node.op in VARIABLE_TYPES
        and RESTARTS not in node.attr
        and (variable_names_whitelist is None or node.name in variable_names_whitelist)
        and node.name not in (variable_names_blacklist or ())
    ]
    for node, value in zip(variables, sess.run([f"{x.name}:0" for x in variables]), strict=True):
        array = np.array(value, object if isinstance(value, bytes) else None)
        attrs = {"dtype": node.attr["dtype"], "value": attr_value(array)}
        node.CopyFrom(protos.NodeDef(name=node.name, op="Const", attr=attrs))
    return frozen


def remove_training_nodes(input_graph: Any, protected_nodes: Collection[str] | None = None) -> Any:
    """The graph without its Identity and CheckNumerics nodes, except those that order others."""
    nodes = input_graph.node
    kept = {*(protected_nodes or ()), *[x[1:] for node in nodes for x in node.input if x[0] == "^"]}
    skipped = {
        node.name: node.input[0]
        for node in nodes
        if node.op in ("Identity", "CheckNumerics")
        and len(node.input) == 1
        and node.name not in kept
    }
    left = [node for node in nodes if node.name not in skipped]
    result = protos.GraphDef(node=left, library=input_graph.library, versions=input_graph.versions)
    for node in result.node:
        for position, name in enumerate(node.input):
            for _ in skipped:
                if name.removesuffix(":0") not in skipped:
                    break
                name = node.input[position] = skipped[name.removesuffix(":0")]
    return result


def write_graph(graph_or_graph_def: Any, logdir: Any, name: str, as_text: bool = True) -> str:
    """Write a graph, or any other message, to a file in `logdir`. Gives its path."""
    message = graph_or_graph_def
    message = message.as_graph_def() if hasattr(message, "as_graph_def") else message
    path = os.path.join(logdir, name)
    files.write_whole(path, str(message).encode() if as_text else message.SerializeToString())
    return path
