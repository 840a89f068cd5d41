"""The exact form of a graph as JSON: every op, with its attributes, slots and nested bodies.

A body lists its `inputs`, `nodes` and `outputs`. Its tensors are numbered in order: the inputs,
then each node's outputs. Reading trusts nothing: nodes are made by `Graph.add`, so inference checks
them. A decoded body is for `replay_body`, which ties control flow to its gradients again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.errors import DataLossError, OpError, UnimplementedError, locate
from eagerflow._src.core.graph import PLACEHOLDER, Body, Node
from eagerflow._src.core.op import Effect, Op, Spec
from eagerflow._src.core.registry import check_attributes, op_named
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.source import signature_of
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.core.tensor import Array, SymbolicTensor
from eagerflow._src.core.variable import Variable
from eagerflow._src.formats.plain_data import Decoder, Encoder, item_at, require

_MOST_RANK = 64
_MOST_NESTING = 50
# Files of version 0.1 have "Type/CONSTANT". The second part matters only for these.
_RENAMED = {
    "Identity/SNAPSHOT": "Identity:snapshot",
    "IdentityN/CUSTOM_GRADIENT": "IdentityN:custom",
    **{f"Log/LOG_OF.{kind}": f"Log:{kind}" for kind in ("sigmoid", "1-sigmoid", "softmax")},
}


def _require_contained(op: Op, attrs: Mapping[str, Any]) -> None:
    """A saved graph may compute, use its variables and print. It may not touch files or Python."""
    prints = op.name == "PrintV2" and attrs.get("stream") in ("stdout", "stderr")
    if op.effect in (Effect.HOST, Effect.CALLBACK) and not prints:
        raise UnimplementedError(f"{op.name} acts outside the graph, which a saved graph may not.")
    if not op.is_registered:
        raise UnimplementedError(f"the op {op.name} cannot be saved.")


def saved_op(identifier: str) -> Op:
    op = op_named(_RENAMED.get(identifier, identifier.partition("/")[0]))
    if op is None:
        raise UnimplementedError(f"this version of eagerflow has no op {identifier!r:.80}.")
    return op


class GraphEncoder(Encoder):
    """Encodes bodies. Their slots are numbered in `slots`, and the caller saves those."""

    def __init__(self) -> None:
        super().__init__()
        self.slots: dict[Slot, int] = {}

    def tagged(self, value: Any) -> tuple[str, Any]:
        if isinstance(value, Slot):
            return "slot", self.slots.setdefault(value, len(self.slots))
        return ("body", self.body(value)) if isinstance(value, Body) else super().tagged(value)

    def attributes(self, node: Node) -> dict[str, Any]:
        """The attributes that are not late."""
        attrs = {name: value for name, value in node.attrs.items() if name not in node.late}
        if callable(attrs.get("backward")):  # Only its gradient needs this, and says so if asked.
            attrs["backward"] = None
        if callable(attrs.get("describe")):
            attrs["describe"] = "a check failed on these values:" + " {}" * (len(node.inputs) - 1)
        return {name: self.value(value) for name, value in attrs.items()}

    def body(self, body: Body) -> dict[str, Any]:
        numbers, nodes = {tensor: number for number, tensor in enumerate(body.inputs)}, []
        for node in body.nodes:
            try:
                _require_contained(node.op, node.attrs)
                check_attributes(node.op, node.attrs)
                nodes.append(
                    {
                        "op": node.op.identifier,
                        "inputs": [numbers[tensor] for tensor in node.inputs],
                        "late": {name: numbers[node.attrs[name]] for name in node.late},
                        "attrs": self.attributes(node),
                        "shapes": [output.dims for output in node.outputs],
                    }
                )
            except OpError as error:
                raise locate(error, f"saving {node.name}", node.line) from None
            for output in node.outputs:
                numbers[output] = len(numbers)
        return {
            "inputs": [[tensor.dims, tensor.dtype.name] for tensor in body.inputs],
            "nodes": nodes,
            "outputs": [numbers[tensor] for tensor in body.outputs],
        }


def checked_dims(sizes: Any) -> Dims:
    if sizes is None:
        return None
    are_sizes = all(n is None or (type(n) is int and 0 <= n < 1 << 63) for n in sizes)
    require(are_sizes and len(sizes) <= _MOST_RANK, "a shape is impossible")
    return tuple(sizes)


class GraphDecoder(Decoder):
    """Rebuilds bodies. `state` gives the variable, or the bare slot, for a slot's number."""

    def __init__(
        self,
        array: Callable[[int], Array],
        state: Callable[[int], Variable | Slot],
    ) -> None:
        super().__init__(array)
        self._state = state
        self._graphs: list[FunctionGraph] = []

    def tagged(self, tag: str, content: Any) -> Any:
        if tag == "slot":
            found = self._state(content)
            if isinstance(found, Variable) and self._graphs:
                self._graphs[-1].variables_used[found.uid] = found
            return found.slot if isinstance(found, Variable) else found
        return self.body(content) if tag == "body" else super().tagged(tag, content)

    def body(self, encoded: Mapping[str, Any]) -> Body:
        require(len(self._graphs) < _MOST_NESTING, "its control flow is nested too deeply")
        graph = FunctionGraph()
        self._graphs.append(graph)
        try:
            for dims, dtype in encoded["inputs"]:
                graph.parameter(Spec(checked_dims(dims), as_dtype(dtype)))
            tensors, nodes = list(graph.inputs), []
            for each in encoded["nodes"]:
                nodes.append(self._node(graph, each, tensors))
                tensors += nodes[-1].outputs
        finally:
            self._graphs.pop()
        return Body(nodes, graph.inputs, [item_at(tensors, n) for n in encoded["outputs"]])

    def _node(
        self, graph: FunctionGraph, encoded: Mapping[str, Any], tensors: Sequence[SymbolicTensor]
    ) -> Node:
        op, inputs = saved_op(encoded["op"]), [item_at(tensors, n) for n in encoded["inputs"]]
        attrs = {name: self.value(value) for name, value in encoded["attrs"].items()}
        attrs |= {name: item_at(tensors, n) for name, n in encoded["late"].items()}
        _require_contained(op, attrs)
        require(op is not PLACEHOLDER, "a body has an input that it does not list")
        check_node(op, inputs, attrs)
        node = graph.add(op, inputs, attrs)
        for output, dims in zip(node.outputs, encoded["shapes"], strict=True):
            output.dims = shapes.merge(checked_dims(output.dims), checked_dims(dims))
        return node


def check_node(op: Op, inputs: Sequence[SymbolicTensor], attrs: Mapping[str, Any]) -> None:
    """Check what inference takes on trust from the functions that make nodes."""
    current = [None] * (op.effect is Effect.UPDATE)
    signature_of(op.impl).bind(None, *current, *inputs, **attrs)
    check_attributes(op, attrs)
    if "bodies" in attrs:
        (_check_case if op.name == "Case" else _check_while)(inputs, **attrs)


def _require_alike(given: Sequence[Any], wanted: Sequence[Any], what: str) -> None:
    are_alike = len(given) == len(wanted) and all(
        a.dtype is b.dtype for a, b in zip(given, wanted, strict=True)
    )
    require(are_alike, f"{what} do not fit together")


def _require_scalar(tensor: SymbolicTensor, dtype: dtypes.DType, what: str) -> None:
    is_scalar = tensor.dtype is dtype and shapes.compatible(tensor.dims, ())
    require(is_scalar, f"{what} is not one {dtype.name}")


def _check_case(inputs: Sequence[SymbolicTensor], bodies: Sequence[Body], owners: Any) -> None:
    _require_scalar(inputs[0], dtypes.int32, "a branch's selector")
    require(bodies and all(n is None or n in range(len(bodies)) for n in owners), "no such branch")
    shared = []
    for number, body in enumerate(bodies):
        _require_alike(inputs[1 : 1 + len(body.inputs)], body.inputs, "a branch's inputs")
        own = [owner for owner in owners if owner in (None, number)]
        shared.append([t for t, owner in zip(body.outputs, own, strict=True) if owner is None])
        _require_alike(shared[0], shared[-1], "the branches' results")


def _check_while(
    inputs: Sequence[SymbolicTensor], bodies: Sequence[Body], carried: Any, limit: Any
) -> None:
    test, step = bodies
    require(type(carried) is int and 0 < carried <= len(step.inputs), "a loop carries nothing")
    for body in bodies:
        _require_alike(inputs[: len(step.inputs)], body.inputs, "a loop's inputs")
    _require_alike(step.outputs[:carried], step.inputs[:carried], "a loop's values")
    (condition,) = test.outputs
    _require_scalar(condition, dtypes.bool_, "a loop's condition")
    _require_scalar(inputs[0], dtypes.int32, "a loop's counter")
    require(limit is None or item_at(inputs, limit).dtype.is_integer, "a loop's limit is wrong")


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Whatever goes wrong while a file's content is decoded, the error names the file."""
    try:
        yield
    except (UnimplementedError, DataLossError) as error:
        raise locate(error, path) from None
    except RecursionError:
        raise locate(DataLossError(f"{path} is nested too deeply.")) from None
    except Exception as error:
        cause = f"{error!s:.200}".partition("\n")[0].rstrip(".")
        kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
        raise locate(DataLossError(f"{path} is not a valid graph: {kind}{cause}.")) from None
