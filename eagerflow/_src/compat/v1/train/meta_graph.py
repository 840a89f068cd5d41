"""`MetaGraphDef`: a graph with its collections, and which of its variables are saved."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from eagerflow._src.compat.text import as_bytes
from eagerflow._src.compat.v1.graph_util.importing import Importer
from eagerflow._src.compat.v1.graphs import Graph, GraphKeys
from eagerflow._src.compat.v1.variables import GraphVariable, global_variables
from eagerflow._src.core.errors import DataLossError, locate
from eagerflow._src.core.graph import Node
from eagerflow._src.core.tensor import SymbolicTensor
from eagerflow._src.core.variable import ASSIGN
from eagerflow._src.formats import protos
from eagerflow._src.formats.attributes import attribute_of
from eagerflow._src.formats.plans.steps import source_of

Named = list[tuple[str, Any]]
# TensorFlow has ops that name the saved variables. This collection lists keys and names in turn.
_SAVED = "_saved_variables"
_OF_VARIABLES = {GraphKeys.GLOBAL_STEP} | {
    key for name, key in vars(GraphKeys).items() if name.endswith("VARIABLES")
}
_OF_OTHER_MESSAGES = {"cond_context", "while_context", GraphKeys.QUEUE_RUNNERS, GraphKeys.SAVERS}


def _variable_def(variable: GraphVariable, is_resource: bool) -> bytes:
    message = protos.VariableDef(
        variable_name=variable.name,
        initializer_name=variable.initializer.name,
        snapshot_name=variable.initialized_value().name,  # type: ignore[attr-defined]
        initial_value_name=variable.initial_value.name,  # type: ignore[attr-defined]
        trainable=variable.trainable,
        is_resource=is_resource,
    )
    return message.SerializeToString()  # type: ignore[no-any-return]


def _collection_def(key: str, items: list[Any], are_resources: bool) -> dict[str, Any] | None:
    """None for a collection of other Python objects."""
    kinds: list[tuple[Any, str, Any]] = [
        (
            GraphVariable if key in _OF_VARIABLES else (),
            "bytes_list",
            lambda v: _variable_def(v, are_resources),
        ),
        ((SymbolicTensor, Node, GraphVariable), "node_list", lambda item: item.name),
        ((str, bytes), "bytes_list", as_bytes),
        (int, "int64_list", int),
        (float, "float_list", float),
    ]
    for classes, field, encode in kinds:
        if items and all(isinstance(item, classes) for item in items):
            return {field: {"value": list(map(encode, items))}}
    return None


def collection_defs(collections: Mapping[str, Any], are_resources: bool = False) -> dict[str, Any]:
    defs = {key: _collection_def(key, items, are_resources) for key, items in collections.items()}
    return {key: protos.CollectionDef(**fields) for key, fields in defs.items() if fields}


def meta_graph_of(
    graph: Graph, named: Named, saver_def: Any, keys: Sequence[str] | None = None
) -> Any:
    keys = graph.get_all_collection_keys() if keys is None else keys
    collections = {key: graph.get_collection(key) for key in keys}
    collections[_SAVED] = [part for key, variable in named for part in (key, variable.name)]
    return protos.MetaGraphDef(
        graph_def=graph.as_graph_def(),
        saver_def=saver_def,
        collection_def=collection_defs(collections),
    )


def _parsed(path: Any) -> Any:
    content = Path(path).read_bytes()
    try:
        return protos.parse(protos.MetaGraphDef, content, os.fsdecode(path))
    except DataLossError as error:
        try:
            return protos.parse_text(protos.MetaGraphDef, content, os.fsdecode(path))
        except DataLossError:
            raise locate(error) from None


def _saved_names(meta_graph: Any) -> Iterator[tuple[str, str]]:
    """Each checkpoint key, with the name of its variable."""
    if _SAVED in meta_graph.collection_def:
        parts = [part.decode() for part in meta_graph.collection_def[_SAVED].bytes_list.value]
        yield from zip(parts[::2], parts[1::2], strict=False)
        return
    nodes = {node.name: node for node in meta_graph.graph_def.node}
    scope = meta_graph.saver_def.restore_op_name.rpartition("/")[0]
    for node in nodes.values():
        if node.op in ("Assign", "AssignVariableOp") and node.name.startswith(f"{scope}/"):
            value = node.input[1]
            if nodes[source_of(value)].op == "Identity":
                value = nodes[source_of(value)].input[0]
            if (restore := nodes[source_of(value)]).op == "RestoreV2":
                keys = attribute_of(nodes[restore.input[1]].attr["value"])
                yield keys[int(value.partition(":")[2] or 0)].decode(), f"{node.input[0]}:0"


class _Collections:
    """Fills the graph's collections, making each variable once."""

    def __init__(self, importer: Importer) -> None:
        self.importer = importer
        self.variables: dict[str, GraphVariable] = {}

    def add(self, key: str, collection: Any) -> None:
        kind = collection.WhichOneof("kind")
        for value in getattr(collection, kind).value if kind not in (None, "any_list") else ():
            if kind == "node_list":
                value = self.variables.get(value, self.importer.element(value))
            elif kind == "bytes_list" and key in _OF_VARIABLES:
                value = self._variable(protos.parse(protos.VariableDef, value, f"collection {key}"))
            if value is not None:
                self.importer.graph.add_to_collection(key, value)

    def _variable(self, message: Any) -> GraphVariable | None:
        name, element = message.variable_name, self.importer.element
        if name not in self.variables and element(name) is not None:
            variable = self.variables[name] = GraphVariable.around(element(name), message.trainable)
            last = element(source_of(message.initializer_name))  # It may only wait for the write.
            writes = [x for x in ([last, *last.control_inputs] if last else []) if x.op is ASSIGN]
            variable.adopt_nodes(next(iter(writes), None), element(message.snapshot_name))
        return self.variables.get(name)


def add_collections(importer: Importer, meta_graph: Any) -> dict[str, GraphVariable]:
    """Fill the collections of an imported graph. Gives its variables by their saved names."""
    collections = _Collections(importer)
    for key in sorted(meta_graph.collection_def, key=lambda key: key not in _OF_VARIABLES):
        if key != _SAVED and key not in _OF_OTHER_MESSAGES:
            collections.add(key, meta_graph.collection_def[key])
    return collections.variables


def read_meta_graph(
    source: Any, clear_devices: bool, scope: str, input_map: Mapping[str, Any] | None
) -> Named:
    """Import into the default graph, and give the variables to restore with their keys."""
    meta_graph = source if hasattr(source, "graph_def") else _parsed(source)
    earlier = {} if scope else {variable.name: variable for variable in global_variables()}
    importer = Importer(meta_graph.graph_def, scope, leaves_out=True)
    importer.run_all(input_map, keeps_devices=not clear_devices)
    variables = add_collections(importer, meta_graph)
    saved = list(_saved_names(meta_graph)) or [(x[:-2], x) for x in variables]
    # Scripts often build a model and then import it again. They expect both to be restored.
    found = [(key, x.get(name)) for x in (variables, earlier) for key, name in saved]
    return [(key, variable) for key, variable in found if variable is not None]
