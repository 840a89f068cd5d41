"""Writes a graph as a `GraphDef`.

Common ops take TensorFlow's own form, so that TensorFlow can load the result. Any other node keeps
its type and inputs, for display, and holds its exact form in the attribute `EXACT`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from eagerflow._src.core.dtypes import DType, int32
from eagerflow._src.core.graph import CONST, Body, Graph, Node
from eagerflow._src.core.op import Effect
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import SymbolicTensor
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.formats import protos
from eagerflow._src.formats.graph_def_exact import exact_attribute, restart_attributes
from eagerflow._src.formats.tensor_protos import (
    array_from_proto,
    array_to_proto,
    dtype_from_proto,
    shape_from_proto,
    shape_to_proto,
)
from eagerflow._src.formats.tensorflow_types.rows import Form
from eagerflow._src.formats.tensorflow_types.table import form_of

EXACT = "_eagerflow"
_PRODUCER = 134  # The GraphDef version of TensorFlow 1.15.
_FIELDS = {bool: "b", int: "i", float: "f", bytes: "s"}
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "s": lambda text: text.decode(errors="replace"),
    "type": dtype_from_proto,
    "shape": lambda message: TensorShape.of(shape_from_proto(message)),
    "tensor": array_from_proto,
}


def attr_value(value: Any) -> Any:
    """An `AttrValue` message."""

    def field(item: Any) -> tuple[str, Any]:
        if isinstance(item, DType):
            return "type", item.as_datatype_enum
        if isinstance(item, TensorShape):
            return "shape", shape_to_proto(item.as_list() if item else None)  # type: ignore[arg-type]
        if isinstance(item, np.ndarray):
            return "tensor", array_to_proto(item)
        item = item if type(item) in _FIELDS else str(item).encode()
        return _FIELDS[type(item)], item

    if isinstance(value, protos.AttrValue):
        return value
    if not isinstance(value, list):
        return protos.AttrValue(**dict([field(value)]))
    fields = list(map(field, value))
    return protos.AttrValue(list={fields[0][0]: [item for _, item in fields]} if fields else {})


def attribute_of(message: Any) -> Any:
    """The value of an `AttrValue` message."""
    kind = message.WhichOneof("value")
    if kind != "list":
        return kind and _DECODERS.get(kind, lambda item: item)(getattr(message, kind))
    fields = message.list.ListFields()
    return [_DECODERS.get(f.name, lambda item: item)(item) for f, items in fields for item in items]


def input_name(tensor: SymbolicTensor) -> str:
    return tensor.name if tensor.value_index else tensor.op.name


def slots_used(node: Node) -> list[Slot]:
    """The state that a node reads or writes, in its bodies too."""
    inner = Body([node], [], []).all_nodes()
    kinds = Effect.READ, Effect.WRITE, Effect.UPDATE
    return list(dict.fromkeys(x.attrs["slot"] for x in inner if x.effect in kinds))


class _Writer:
    def __init__(self, graph: Graph, add_shapes: bool) -> None:
        self.add_shapes = add_shapes
        self.graph_def = protos.GraphDef(versions={"producer": _PRODUCER})
        self.taken = {node.name for node in graph.nodes}
        self.uses: Counter[str] = Counter()
        self.holders = {n.attrs["slot"]: n.name for n in graph.nodes if n.type == "VariableV2"}

    def write(self, name: str, type: str, form: Form, control_inputs: Iterable[Node] = ()) -> Any:
        inputs = [self._input(f"{name}/{key}", value) for key, value in form.inputs.items()]
        inputs += [f"^{node.name}" for node in control_inputs]
        attrs = {key: attr_value(value) for key, value in sorted(form.attrs.items())}
        return self.graph_def.node.add(name=name, op=type, input=inputs, attr=attrs)

    def _unique(self, name: str) -> str:
        unique = name
        while unique in self.taken:
            self.uses[name] += 1
            unique = f"{name}_{self.uses[name]}"
        self.taken.add(unique)
        return unique

    def _input(self, name: str, value: Any) -> str:
        if isinstance(value, SymbolicTensor):
            return input_name(value)
        if isinstance(value, Slot):
            return self._holder(value)
        array = np.array(value, np.int32)
        name = self._unique(name)
        self.write(name, CONST.name, Form({}, {"dtype": int32, "value": array}))
        return name

    def _holder(self, slot: Slot) -> str:
        """The node that stands for a slot. Eager variables and random streams get one here."""
        if slot not in self.holders:
            name = self.holders[slot] = self._unique(slot.name.partition(":")[0].replace(" ", "_"))
            attrs = {"dtype": slot.dtype, "shape": TensorShape.of(slot.dims)}
            self.write(name, "VarHandleOp", Form({}, attrs | restart_attributes(slot)))
        return self.holders[slot]

    def add(self, node: Node) -> None:
        type, form = form_of(node) or (node.type, _exact_form(node))
        if node.type == "VariableV2":
            form.attrs.update(restart_attributes(node.attrs["slot"]))
        if self.add_shapes:
            form.attrs["_output_shapes"] = [output.shape for output in node.outputs]
        self.write(node.name, type, form, node.control_inputs).device = node.device


def _exact_form(node: Node) -> Form:
    """The inputs are the node's distinct operands, then the holders of its slots."""
    operands, slots = list(dict.fromkeys(node.operands)), slots_used(node)
    shown = {k: v for k, v in node.attrs.items() if isinstance(v, int | float | str | DType)}
    shown = {k: v for k, v in shown.items() if not isinstance(v, int) or abs(v) < 2**63}
    exact = exact_attribute(node, operands, slots)
    return Form(dict(enumerate([*operands, *slots])), shown | {EXACT: exact})


def to_graph_def(
    graph: Graph, add_shapes: bool = False, nodes: Iterable[Node] | None = None
) -> Any:
    """The `GraphDef` of a session's or a function's graph, or of some of its nodes."""
    writer = _Writer(graph, add_shapes)
    for node in graph.nodes if nodes is None else nodes:
        writer.add(node)
    return writer.graph_def
