"""The `TrackableObjectGraph` in a checkpoint, which says whose value each tensor is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core.errors import DataLossError, locate
from eagerflow._src.core.tensor import Array
from eagerflow._src.core.variable import Variable
from eagerflow._src.formats import protos
from eagerflow._src.formats.bundle import BundleReader
from eagerflow._src.saving.random_state import record_streams
from eagerflow._src.saving.trackables import (
    OBJECT_GRAPH_KEY,
    VARIABLE_VALUE,
    Tracked,
    is_optional,
    joined,
    values_of,
)

_TENSORFLOW_ITERATORS = {"ITERATOR", "_STATE"}  # What it calls the state of each kind.


class SavedNode(NamedTuple):
    """An object in a checkpoint: its children that lead to values, and the keys of its own."""

    children: dict[str, int]
    keys: dict[str, str]
    is_optional: bool = False
    is_foreign: bool = False  # Its state is in a form that only TensorFlow reads.
    width: int = 0  # The number of its children, with those that lead to no values.


def _with_values(nodes: Sequence[SavedNode]) -> set[int]:
    """The nodes that have values or lead to some."""
    parents: list[list[int]] = [[] for _ in nodes]
    for number, node in enumerate(nodes):
        for child in node.children.values():
            parents[child].append(number)
    found, pending = set(), [number for number, node in enumerate(nodes) if node.keys]
    while pending:
        if (number := pending.pop()) not in found:
            found.add(number)
            pending += parents[number]
    return found


def _plain_name(value: Any) -> str:
    return value.name.removesuffix(":0") if isinstance(value, Variable) else ""


def value_key(path: str, name: str) -> str:
    """Where a checkpoint keeps one value of the object at `path`."""
    return joined(f"{path}/.ATTRIBUTES", name)


def arrays_to_save(
    objects: Sequence[Tracked], all_for_tensorflow: bool = False
) -> dict[str, Array]:
    """The objects' own arrays, uncopied, and the graph that describes them."""
    arrays, nodes, graph = {}, [], protos.TrackableObjectGraph()
    for value, path, children in objects:
        own = values_of(value)
        keys = {name: value_key(path, name) for name in own}
        arrays.update({keys[name]: array for name, array in own.items()})
        nodes.append(SavedNode(children, keys))
    with_values = _with_values(nodes)
    for number, (value, _, children) in enumerate(objects):
        node = graph.nodes.add(
            children=[{"local_name": name, "node_id": child} for name, child in children.items()],
            has_checkpoint_values={"value": number in with_values},
        )
        is_hidden = is_optional(value) and not all_for_tensorflow
        attributes = node.optional_attributes if is_hidden else node.attributes
        for name, key in nodes[number].keys.items():
            attributes.add(name=name, full_name=_plain_name(value), checkpoint_key=key)
    record_streams(graph.random_streams)
    return arrays | {OBJECT_GRAPH_KEY: np.array(graph.SerializeToString(), object)}


def _pruned(nodes: list[SavedNode]) -> list[SavedNode]:
    kept = _with_values(nodes)
    return [
        node._replace(
            children={name: child for name, child in node.children.items() if child in kept},
            width=len(node.children),
        )
        for node in nodes
    ]


def _saved_node(message: Any) -> SavedNode:
    attributes = [*message.attributes, *message.optional_attributes]
    # Keras 2 adds each layer's configuration, which is not state.
    keys = {a.name: a.checkpoint_key for a in attributes if a.name != "OBJECT_CONFIG_JSON"}
    children = {child.local_name: child.node_id for child in message.children}
    is_foreign = not _TENSORFLOW_ITERATORS.isdisjoint(keys)
    return SavedNode(children, keys, bool(message.optional_attributes), is_foreign)


def read_object_graph(reader: BundleReader) -> tuple[list[SavedNode], Any]:
    """A checkpoint's objects, the root first, and its `RandomStreams`."""
    source = f"{reader.prefix}: the object graph"
    encoded = reader.read(OBJECT_GRAPH_KEY)
    if encoded.shape or encoded.dtype != object:
        raise locate(DataLossError(f"{source} is not one string."))
    graph = protos.parse(protos.TrackableObjectGraph, encoded.item(), source)
    nodes = list(map(_saved_node, graph.nodes))
    children = [child for node in nodes for child in node.children.values()]
    if not nodes or not all(0 <= child < len(nodes) for child in children):
        raise locate(DataLossError(f"{source} refers to objects that it does not have."))
    return _pruned(nodes), graph.random_streams


def graph_by_names(reader: BundleReader, objects: Sequence[Tracked]) -> list[SavedNode]:
    """A graph for a checkpoint of TensorFlow 1's `Saver`, whose keys are variables' names."""
    names = [_plain_name(value) for value, _, _ in objects]
    nodes = [
        SavedNode(tracked.children, {VARIABLE_VALUE: name} if name in reader else {})
        for tracked, name in zip(objects, names, strict=True)
    ]
    unclaimed = sorted(set(reader.keys()) - set(names))
    return _pruned(nodes + [SavedNode({}, {VARIABLE_VALUE: key}) for key in unclaimed])
