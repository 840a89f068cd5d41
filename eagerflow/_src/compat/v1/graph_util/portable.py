"""A session's graph with only TensorFlow's op types, for a SavedModel. Nodes keep their names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from eagerflow._src.compat.v1.graphs import GraphKeys
from eagerflow._src.compat.v1.session import Session
from eagerflow._src.compat.v1.train.meta_graph import collection_defs
from eagerflow._src.compat.v1.variables import VARIABLE
from eagerflow._src.core.errors import OpError, UnimplementedError, locate
from eagerflow._src.core.graph import Body, Node
from eagerflow._src.core.op import Effect
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import Array
from eagerflow._src.formats.graph_def_exact import restart_attributes
from eagerflow._src.formats.plans.steps import source_of
from eagerflow._src.formats.portable.scopes import Library, Scope
from eagerflow._src.formats.portable.translating import NodeWriter, Translator
from eagerflow._src.saving.random_state import seeded_streams
from eagerflow._src.saving.serving import add_initializer, add_saver, new_meta_graph


class PortableGraph:
    """Nodes that call Python or use files are left out, with those that depend on them."""

    def __init__(self, graph: Any, session: Session | None, saver: Any) -> None:
        self._graph, self._session = graph, session
        self._streams, self._fixed = seeded_streams(), _table_contents(graph)
        library = Library(keeps_large_constants=True)
        self._scope = Scope(library, [node.name for node in graph.nodes])
        writer = NodeWriter(Translator(library, self._describe), self._scope, {}, True)
        self._left_out: dict[str, str] = {}
        self._lacking: dict[str, set[str]] = {}  # For each node and all that it depends on.
        self.lacking: set[str] = set()
        for node in graph.nodes:
            if node.op is VARIABLE and self._describe(node.attrs["slot"]) is None:
                self._add_variable(node, writer)
        for node in sorted(graph.nodes, key=lambda node: node.position):
            if not (node.outputs and node.outputs[0] in writer.values):
                self._add(node, writer)
        listed = graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
        self._saved = self._variables(
            dict(saver._named) if saver else {v.op.name: v for v in listed}
        )

    def _describe(self, slot: Slot) -> dict[str, Any] | None:
        if slot in self._streams:
            return {"stream": self._streams[slot]}
        if slot in self._fixed:
            return {"value": self._fixed[slot], "shape": None}
        return restart_attributes(slot) or None

    def _add_variable(self, node: Node, writer: NodeWriter) -> None:
        writer.values[node.outputs[0]] = slot = node.attrs["slot"]
        handle = self._scope.handle(slot, node.name)
        if handle.name != node.name:  # Two nodes can stand for one variable.
            self._scope.emit("Identity", [handle], {}, node.name)

    def _add(self, node: Node, writer: NodeWriter) -> None:
        sources = [other.name for other in [*[t.op for t in node.operands], *node.control_inputs]]
        lacking = self._scope.library.lacking
        lacking.clear()
        try:
            if reason := next(filter(None, map(self._left_out.get, sources)), ""):
                self._left_out[node.name] = reason
            else:
                writer.write(node, node.name, [other.name for other in node.control_inputs])
        except OpError as error:
            self._left_out[node.name] = error.message
        self._lacking[node.name] = lacking.union(*[self._lacking.get(name, ()) for name in sources])

    def _variables(self, named: Mapping[str, Any]) -> dict[str, Slot]:
        """These, and any other state that has no initialiser of its own."""
        saved = {key: variable.slot for key, variable in named.items()}
        known = {*saved.values(), *self._graph.initializers}
        held = self._scope.resources.items()
        return saved | {x.name: s for s, x in held if isinstance(s, Slot) and s not in known}

    def arrays(self) -> dict[str, Array]:
        assert self._session is not None
        cell_of = self._session.cell_of
        return {key: slot.value_in(cell_of(slot)) for key, slot in self._saved.items()}

    def meta_graph(self, tags: Collection[str], signatures: Mapping[str, Any], main: Any) -> Any:
        meta_graph, scope = new_meta_graph(tags), self._scope
        steps = [main.name] if main is not None else []
        for key, signature in signatures.items():
            meta_graph.signature_def[key].CopyFrom(signature)
        for name in [
            *steps,
            *[x.name for each in signatures.values() for x in each.outputs.values()],
        ]:
            if reason := self._left_out.get(source_of(name)):
                raise locate(UnimplementedError(f"cannot save what {name} needs: {reason}"))
            self.lacking |= self._lacking.get(source_of(name), set())
        for table in scope.library.tables.values():
            steps.append(scope.unique("fill_table"))
            inputs = [scope.handle(table), table.keys, table.values]
            scope.emit("LookupTableImportV2", inputs, {}, steps[-1])
        if steps:
            add_initializer(scope, meta_graph, steps)
        meta_graph.saver_def.CopyFrom(add_saver(scope, self._saved))
        collections = {
            key: list(filter(self._is_written, self._graph.get_collection(key)))
            for key in self._graph.get_all_collection_keys()
        }
        for key, message in collection_defs(collections, are_resources=True).items():
            meta_graph.collection_def[key].CopyFrom(message)
        meta_graph.graph_def.CopyFrom(scope.library.graph_def)
        return meta_graph

    def _is_written(self, item: Any) -> bool:
        node = getattr(item, "initializer", item)
        return source_of(getattr(node, "name", "")) not in self._left_out


def _table_contents(graph: Any) -> dict[Slot, Array]:
    """The keys and values of the tables that only their initialisers write, once those have run."""
    nodes = list(Body(graph.nodes, [], []).all_nodes())
    writes = [node for node in nodes if node.effect is Effect.WRITE and node.attrs["slot"].restart]
    counts = Counter(node.attrs["slot"] for node in writes)
    fills = [
        n
        for n in writes
        if counts[n.attrs["slot"]] == 1
        and n.inputs[0].op.type == "InitializeTableV2"
        and n.graph is graph
    ]
    if not fills:
        return {}
    arrays = Session(graph=graph).run([node.inputs[0] for node in fills])
    return {node.attrs["slot"]: array for node, array in zip(fills, arrays, strict=True)}
