"""Graphs that Python code is traced into, and the replaying of their nodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from eagerflow._src.core import shapes
from eagerflow._src.core.context import overridden, state
from eagerflow._src.core.convert import as_attribute
from eagerflow._src.core.dispatch import apply, apply_multiple, out_of_scope
from eagerflow._src.core.graph import CONST, PLACEHOLDER, Body, Graph, Node, ancestors
from eagerflow._src.core.op import Effect, Spec
from eagerflow._src.core.scopes import init_scope
from eagerflow._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from eagerflow._src.core.variable import read_slot, write_slot

if TYPE_CHECKING:
    from eagerflow._src.core.variable import Variable

_ANYWHERE = nullcontext()


class FunctionGraph(Graph):
    """The graph of one trace. Its effects run in program order."""

    is_function = True
    sees: Graph | None = None  # A graph besides its parents whose tensors it can use.

    def __init__(self, name: str = "") -> None:
        super().__init__()
        self.name = name
        self.parent = state.graph
        self.inputs: list[SymbolicTensor] = []
        self.outputs: list[SymbolicTensor] = []
        self.examples: dict[SymbolicTensor, Tensor] = {}  # The arguments of the call being traced.
        self.new_variables = 0  # How many were made while it was traced.

    @contextmanager
    def tracing(self) -> Iterator[None]:
        with overridden(graph=self, recorders=(), device=""):  # A call brings its own device.
            yield

    def parameter(self, spec: Spec, name: str | None = None) -> SymbolicTensor:
        self.inputs.append(self.placeholder(spec, name))
        return self.inputs[-1]

    def own(self, tensor: Tensor) -> SymbolicTensor:
        if isinstance(tensor, SymbolicTensor) and tensor.graph.is_function:
            outer: Graph | None = self
            while isinstance(outer, FunctionGraph) and tensor.graph not in (outer, outer.sees):
                outer = outer.parent
            if not isinstance(outer, FunctionGraph):
                raise out_of_scope(tensor)
            if outer is not tensor.graph:
                tensor = outer.own(tensor)
        return super().own(tensor)

    def _stand_in_for(self, tensor: Tensor) -> SymbolicTensor:
        if not isinstance(tensor, SymbolicTensor):
            return super()._stand_in_for(tensor)
        stand_in = self.placeholder(Spec(tensor.dims, tensor.dtype))
        stand_in.known = tensor.known
        self.examples[stand_in] = tensor
        return stand_in

    def body(self) -> Body:
        """The nodes that matter. Its inputs are the parameters, then the captured placeholders."""
        effects = [node for node in self.nodes if node.effect not in (Effect.NONE, Effect.READ)]
        needed = ancestors([*effects, *[output.op for output in self.outputs]])
        captured = [stand_in for _, stand_in in self.symbolic_captures]
        nodes = [node for node in needed if node.op is not PLACEHOLDER]
        return Body(nodes, self.inputs + captured, list(self.outputs))

    @property
    def symbolic_captures(self) -> list[tuple[Tensor, SymbolicTensor]]:
        return [pair for pair in self.captures if isinstance(pair[0], SymbolicTensor)]

    def variable_class(self, requested: type[Variable]) -> type[Variable]:
        return requested if self.parent is None else self.parent.variable_class(requested)

    def initial_value(self, variable: Variable, value: Tensor) -> EagerTensor:
        graph: Graph | None = self
        while isinstance(graph, FunctionGraph):
            graph.new_variables += 1
            graph = graph.parent
        return _value_now(value)


def _value_now(tensor: Tensor) -> EagerTensor:
    """Compute a tensor of an unfinished trace from the arguments of the call being traced."""
    if isinstance(tensor, EagerTensor):
        return tensor
    assert isinstance(tensor, SymbolicTensor)
    graph, nodes = tensor.graph, ancestors([tensor.op])
    assert isinstance(graph, FunctionGraph)
    values: dict[SymbolicTensor, Tensor] = {}
    for node in nodes:
        if node.op is PLACEHOLDER:
            if node.outputs[0] not in graph.examples:
                raise ValueError(
                    f"a variable's initial value depends on {node.outputs[0]!r}, which has no "
                    "value yet. Make the variable outside the function."
                )
            values[node.outputs[0]] = _value_now(graph.examples[node.outputs[0]])
    with init_scope():
        replay([node for node in nodes if node.op is not PLACEHOLDER], values, graph)
    for node in nodes:
        if node.effect in (Effect.WRITE, Effect.UPDATE):  # It has happened, and must not again.
            node.attrs = {"value": values[node.outputs[0]].array}
            node.op, node.effect, node.inputs, node.late = CONST, Effect.NONE, (), ()
    result = values[tensor]
    assert isinstance(result, EagerTensor)
    return result


def replay(nodes: Iterable[Node], values: dict[SymbolicTensor, Tensor], graph: Graph) -> None:
    """Apply the nodes' ops again, here and now, adding their outputs to `values`.

    Open tapes see each op, so gradients are just what the untraced code would give.
    """
    originals = {stand_in: original for original, stand_in in graph.captures}
    for node in nodes:
        if node.op is CONST:
            (output,) = node.outputs
            original = originals.get(output)
            values[output] = (
                EagerTensor(node.attrs["value"], output.dtype) if original is None else original
            )
            continue
        attrs = node.attrs | {name: as_attribute(values[node.attrs[name]]) for name in node.late}
        outer_line, state.line = state.line, node.line
        try:
            with overridden(device=node.device) if node.device else _ANYWHERE:
                results = _reapply(node, [values[tensor] for tensor in node.inputs], attrs)
        finally:
            state.line = outer_line
        for output, result in zip(node.outputs, results, strict=False):
            if type(result) is SymbolicTensor and not shapes.covers(output.dims, result.dims):
                result.set_shape(output.shape)
            values[output] = result


def _reapply(node: Node, inputs: list[Tensor], attrs: dict[str, Any]) -> Sequence[Tensor]:
    op = node.op
    if op.replay is not None:
        return op.replay(*inputs, **attrs)  # type: ignore[no-any-return]
    if op.effect is Effect.READ:
        variable = node.graph.variables_used.get(attrs["slot"].uid)
        return [read_slot(attrs["slot"]) if variable is None else variable.read()]
    if op.effect in (Effect.WRITE, Effect.UPDATE):
        return [write_slot(op, attrs.pop("slot"), *inputs, **attrs)]
    return (
        apply_multiple(op, *inputs, **attrs) if node.is_multiple else [apply(op, *inputs, **attrs)]
    )


def replay_body(body: Body, arguments: Sequence[Tensor]) -> list[Tensor]:
    """Replay a whole body on new arguments, and give its outputs."""
    values = dict(zip(body.inputs, arguments, strict=True))
    if body.nodes:
        replay(body.nodes, values, body.nodes[0].graph)
    return [values[output] for output in body.outputs]
