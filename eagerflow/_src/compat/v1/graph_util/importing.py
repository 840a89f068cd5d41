"""Adds the nodes of a `GraphDef` to the default graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from eagerflow._src.compat.v1 import graphs
from eagerflow._src.compat.v1.graphs import control_dependencies, get_default_graph
from eagerflow._src.compat.v1.spellings import identity_n
from eagerflow._src.compat.v1.variables import VARIABLE, GraphVariable, initialization_check
from eagerflow._src.core.convert import convert
from eagerflow._src.core.devices import device
from eagerflow._src.core.errors import NotFoundError, OpError, locate
from eagerflow._src.core.graph import Node
from eagerflow._src.core.op import Op
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.tensor_shape import as_dims
from eagerflow._src.core.variable import read_slot, write_slot
from eagerflow._src.formats.graph_def import EXACT, attribute_of
from eagerflow._src.formats.graph_def_exact import replay_exact, restart_of
from eagerflow._src.formats.tensorflow_types.table import TYPES
from eagerflow._src.ops.arrays.conversion import identity

_UNSTRUCTURED = frozenset({"Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond"})
VARIABLE_TYPES = ("Variable", "VariableV2", "VarHandleOp")
_UNSHARED = ("", "cd2c89b7-88b7-44c8-ad83-06c2a9158347")  # TensorFlow's name for "anonymous".
_FIRST_WITH_SCALAR_PLACEHOLDERS = 22  # Earlier producers wrote an unknown shape as [].


def source_of(input_name: str) -> str:
    """The node that an input such as "^a" or "a:1" comes from."""
    return input_name.removeprefix("^").partition(":")[0]


def _tensor_name(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def _in_order(nodes: Sequence[Any]) -> Iterator[Any]:
    """Each node after its inputs, and otherwise in the given order."""
    by_name = {node.name: node for node in nodes}
    if len(by_name) < len(nodes):
        raise ValueError("the GraphDef has two nodes with one name")
    is_done: dict[str, bool] = {}
    pending = [(node, False) for node in reversed(nodes)]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            is_done[node.name] = True
            yield node
        elif node.name not in is_done:
            is_done[node.name] = False
            pending.append((node, True))
            for name in map(source_of, reversed(node.input)):
                if name not in by_name:
                    raise ValueError(f"node {node.name!r} has the unknown input {name!r}")
                pending.append((by_name[name], False))
        elif not is_done[node.name]:
            raise ValueError(f"node {node.name!r} depends on itself")


def _obstacle(node: Any) -> str:
    if EXACT in node.attr:
        is_saved = node.attr[EXACT].WhichOneof("value") == "list"
        return "" if is_saved else f"{node.name} ({node.op}) holds Python code or state"
    return "" if node.op in TYPES else f"{node.name} has the unsupported type {node.op}"


class Importer:
    """One import. Nodes that cannot be built are refused, or else left out with their users."""

    def __init__(self, graph_def: Any, name: str, leaves_out: bool = False) -> None:
        if type(graph_def).__name__ != "GraphDef":
            raise TypeError(f"expected a GraphDef, got {type(graph_def).__name__}")
        for node in graph_def.node:
            if node.op.removeprefix("Ref") in _UNSTRUCTURED:
                raise ValueError(
                    f"cannot import node {node.name!r}: {node.op} nodes are not supported. Export "
                    "it without cond and while_loop, or build it here and restore its values."
                )
        self.graph, self.name = get_default_graph(), name
        self.node_defs = list(_in_order(graph_def.node))
        if not leaves_out and (reason := next(filter(None, map(_obstacle, self.node_defs)), "")):
            raise locate(NotFoundError(f"cannot import the graph: {reason}."))
        self._leaves_out, self._producer = leaves_out, graph_def.versions.producer
        self._node_name = ""  # Of the node that is being built.
        self.nodes: dict[str, Node] = {}
        self.tensors: dict[str, Tensor] = {}
        self._constant_slots: dict[int, Slot] = {}
        self._shared_slots: dict[tuple[str, str], Slot] = {}

    def run(self, input_map: Mapping[str, Any] | None = None, keeps_devices: bool = True) -> None:
        mapped = {_tensor_name(key): convert(value) for key, value in (input_map or {}).items()}
        self.require_known(mapped, "input_map")
        with self.graph.name_scope(self.name) if self.name else nullcontext():
            names = {node.name: self.graph.unique_name(node.name) for node in self.node_defs}
        reasons: dict[str, str] = {}
        for node in self.node_defs:
            inherited = (reasons.get(source_of(name)) for name in node.input)
            reason = _obstacle(node) or next(filter(None, inherited), "")
            try:
                if not reason:
                    with device(node.device) if keeps_devices and node.device else nullcontext():
                        self._add(node, names[node.name], mapped)
            except (OpError, ValueError, TypeError, LookupError) as error:
                reason = f"cannot import node {node.name!r} ({node.op}): {error!r}"
                if not self._leaves_out:
                    raise ValueError(reason) from error
            if reason:
                reasons[node.name] = self.graph.left_out[names[node.name]] = reason

    def require_known(self, names: Iterable[str], argument: str) -> None:
        known = {node.name for node in self.node_defs}
        if unknown := [name for name in names if source_of(name) not in known]:
            raise ValueError(f"{argument} names {unknown}, which the GraphDef does not have")

    def element(self, name: str) -> Any:
        """What a tensor or a node of the GraphDef became, or None."""
        return self.tensors.get(name) if ":" in name else self.nodes.get(name)

    def _add(self, node_def: Any, name: str, mapped: Mapping[str, Tensor]) -> None:
        keys = [_tensor_name(x) for x in node_def.input if not x.startswith("^")]
        inputs = [mapped[key] if key in mapped else self.tensors[key] for key in keys]
        before = [self.nodes[x[1:]] for x in node_def.input if x.startswith("^")]
        count = len(self.graph.nodes)
        with self.graph.name_scope(f"{name}/"), control_dependencies(before):
            result = self._build(node_def, name, inputs, bool(before))
            outputs: Any = result.outputs if isinstance(result, Node) else result
            outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
            node = getattr(outputs[0], "op", None) if outputs else result
            if (
                node is None
                or node.position < count
                or list(map(id, node.outputs)) != list(map(id, outputs))
            ):
                outputs = identity_n(outputs) if len(outputs) > 1 else [identity(outputs[0])]
                node = outputs[0].op
        node.name = name
        self.nodes[node_def.name] = node
        self.tensors.update({f"{node_def.name}:{n}": x for n, x in enumerate(outputs)})

    def _build(self, node_def: Any, name: str, inputs: list[Any], is_ordered: bool) -> Any:
        if EXACT in node_def.attr:
            return (
                replay_exact(node_def.attr[EXACT], inputs, self._state_of) or self.graph.nodes[-1]
            )
        # A name that starts with an underscore is a note, and no part of the op's definition.
        attrs = {k: attribute_of(v) for k, v in node_def.attr.items() if not k.startswith("_")}
        self._node_name, row = name, TYPES[node_def.op]
        if is_ordered and "target" not in row.parameters:  # Read after the nodes waited for.
            inputs = [read_slot(self._slot_of(x)) if _is_variable(x) else x for x in inputs]
        return row.built(self, inputs, attrs)

    group = staticmethod(graphs.group)

    def constant(self, value: Any) -> Tensor:
        constant: Tensor = self.graph.constant(value)
        return constant

    def placeholder(self, dtype: Any, shape: Any) -> Tensor:
        is_old = self._producer < _FIRST_WITH_SCALAR_PLACEHOLDERS
        return graphs.placeholder(dtype, None if is_old and as_dims(shape) == () else shape)

    def placeholder_with_default(self, default: Tensor, shape: Any) -> Tensor:
        return graphs.placeholder_with_default(default, shape)

    def variable(self, dtype: Any, shape: Any, shared: tuple[str, str], restarts: Any) -> Node:
        slot = Slot(f"{self._node_name}:0", as_dims(shape), dtype)
        slot.restart = restart_of(restarts)
        if shared[1] not in _UNSHARED:
            slot = self._shared_slots.setdefault(shared, slot)
        node: Node = self.graph.add(VARIABLE, (), {"slot": slot})
        node.outputs[0].uid = slot.uid
        return node

    def assign(self, op: Op, variable: Tensor, value: Tensor, may_reshape: bool = False) -> Tensor:
        slot = self._slot_of(variable)
        slot.dims = None if may_reshape else slot.dims
        return write_slot(op, slot, value)

    def is_initialized(self, variable: Any) -> Tensor:
        return initialization_check(self._slot_of(variable), variable)

    def _state_of(self, holder: Any) -> Any:
        """Control flow needs the variable itself, to give it a gradient."""
        is_variable = _is_variable(holder) and self._slot_of(holder).restart is None
        return GraphVariable.around(holder) if is_variable else self._slot_of(holder)

    def _slot_of(self, holder: Any) -> Slot:
        """A variable that was frozen may still be read by slot, inside a loop or a branch."""
        if _is_variable(holder):
            return holder.op.attrs["slot"]  # type: ignore[no-any-return]
        if holder.known is None:
            raise ValueError(f"{holder.name} is not a variable")
        if holder.uid not in self._constant_slots:
            slot = self._constant_slots[holder.uid] = Slot(holder.name, holder.dims, holder.dtype)
            slot.restart = holder.known.copy
            slot.cell.array = holder.known.copy()
        return self._constant_slots[holder.uid]


def _is_variable(tensor: Any) -> bool:
    return getattr(getattr(tensor, "op", None), "op", None) is VARIABLE


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Sequence[str] | None = None,
    name: str | None = None,
) -> list[Any] | None:
    """Add a `GraphDef`'s nodes to the default graph, under the prefix `name` or "import".

    `input_map` replaces tensors by name. Gives the tensors and ops named in `return_elements`.
    """
    importer = Importer(graph_def, "import" if name is None else name)
    importer.require_known(return_elements or (), "return_elements")
    importer.run(input_map)
    if return_elements is None:
        return None
    if unknown := [name for name in return_elements if importer.element(name) is None]:
        raise ValueError(f"return_elements names {unknown}, which the GraphDef does not have")
    return [importer.element(name) for name in return_elements]
