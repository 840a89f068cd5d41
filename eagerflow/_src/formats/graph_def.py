"""Writes a graph as a `GraphDef`.

Common ops take TensorFlow's own form, so that TensorFlow can load the result. Any other node keeps
its type and inputs, for display, and holds its exact form in the attribute `EXACT`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from eagerflow._src.core.dtypes import OF_NUMPY, DType
from eagerflow._src.core.graph import CONST, Body, Graph, Node
from eagerflow._src.core.op import Effect
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import SymbolicTensor
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.formats import protos
from eagerflow._src.formats.attributes import attr_value
from eagerflow._src.formats.graph_def_exact import EXACT, exact_attribute, restart_attributes
from eagerflow._src.formats.tensorflow_types.rows import Form
from eagerflow._src.formats.tensorflow_types.table import form_of

_PRODUCER = 134  # The GraphDef version of TensorFlow 1.15.


def input_name(tensor: SymbolicTensor) -> str:
    return tensor.name if tensor.value_index else tensor.op.name


def slots_used(node: Node) -> list[Slot]:
    """The state that a node reads or writes, in its bodies and its custom gradient too."""
    inner = list(Body([node], [], []).all_nodes())
    for each in inner:
        if isinstance(rule := each.attrs.get("backward"), Body):
            inner += rule.all_nodes()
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
        name = self._unique(name)
        self.write(name, CONST.name, Form({}, {"dtype": OF_NUMPY[value.dtype], "value": value}))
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
