"""The one graph that `function` and `compat.v1` both build."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.context import overridden, state
from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.errors import InvalidArgumentError, OpError, locate
from eagerflow._src.core.forking import lock_freed_by_fork
from eagerflow._src.core.op import Effect, Kind, Op, Spec
from eagerflow._src.core.partial_values import known_attribute, propagate_known
from eagerflow._src.core.source import user_line
from eagerflow._src.core.tensor import EagerTensor, SymbolicTensor, Tensor

if TYPE_CHECKING:
    from eagerflow._src.core.variable import Variable

_VALID_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\\/>-]*")


def _unfed(xp: Any, *, dims: Any, dtype: Any) -> None:
    raise InvalidArgumentError(f"needs a fed {dtype.name} value of shape {shapes.show(dims)}.")


CONST = Op(
    "Const",
    impl=lambda xp, *, value: value,
    infer=lambda *, value: Spec(value.shape, OF_NUMPY[value.dtype]),
    attributes={"value": Kind.ARRAY},
)
PLACEHOLDER = Op(
    "Placeholder",
    impl=_unfed,
    infer=lambda *, dims, dtype: Spec(dims, dtype),
    attributes={"dims": Kind.INTS, "dtype": Kind.DTYPE},
)
NO_OP = Op("NoOp", impl=lambda xp: [], infer=list)


class Node:
    """One application of an op in a graph. TensorFlow calls it an `Operation`."""

    __slots__ = (
        "attrs", "control_inputs", "device", "effect", "graph", "inputs", "is_multiple", "late",
        "line", "name", "op", "outputs", "position",
    )  # fmt: skip

    def __init__(
        self, graph: Graph, op: Op, inputs: Sequence[SymbolicTensor], attrs: dict[str, Any]
    ) -> None:
        self.graph, self.op, self.inputs, self.attrs = graph, op, tuple(inputs), attrs
        self.late = tuple([name for name, v in attrs.items() if type(v) is SymbolicTensor])
        self.effect = _effect_of(self.bodies) if "bodies" in attrs else op.effect
        self.line = user_line()
        self.device: str = vars(state).get("device", "")  # The default belongs to the process.
        self.name = ""
        self.position = 0
        self.is_multiple = False
        self.control_inputs: list[Node] = []
        self.outputs: list[SymbolicTensor] = []

    @property
    def type(self) -> str:
        return self.op.name

    @property
    def bodies(self) -> tuple[Body, ...]:
        """The subgraphs of a control-flow node."""
        return self.attrs.get("bodies", ())  # type: ignore[no-any-return]

    @property
    def operands(self) -> tuple[SymbolicTensor, ...]:
        """The inputs, then the tensors behind late attributes."""
        return self.inputs + tuple([self.attrs[name] for name in self.late])

    def get_attr(self, name: str) -> Any:
        return self.graph.attribute_of(self, name)

    def values(self) -> tuple[SymbolicTensor, ...]:
        return tuple(self.outputs)

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        """Run in `session`, or in the default session."""
        self.graph.run_in_session(self, feed_dict, session)

    @property
    def node_def(self) -> Any:
        """This node as a `NodeDef` message."""
        return self.graph.node_def_of(self)

    def __repr__(self) -> str:
        return f"<tf.Operation '{self.name}' type={self.type}>"

    def __str__(self) -> str:
        return repr(self) if self.graph.is_function else str(self.node_def)


@dataclass(eq=False)
class Body:
    """Nodes in the order that they run, with the tensors that go in and come out."""

    nodes: list[Node]
    inputs: list[SymbolicTensor]
    outputs: list[SymbolicTensor]
    # The tensors that die at each node, once it has been interpreted.
    last_uses: list[list[SymbolicTensor]] | None = field(default=None, init=False)

    def all_nodes(self) -> Iterator[Node]:
        """The nodes, and those inside their bodies."""
        for node in self.nodes:
            yield node
            for body in node.bodies:
                yield from body.all_nodes()


def _effect_of(bodies: Iterable[Body]) -> Effect:
    effects = {node.effect for body in bodies for node in body.nodes}
    if effects & {Effect.HOST, Effect.CALLBACK}:
        return Effect.CALLBACK
    return Effect.BODIES if effects - {Effect.NONE} else Effect.NONE


class _Scopes(threading.local):
    name: str = ""
    control_inputs: tuple[Node, ...] = ()


class Graph:
    """Nodes in order of creation, which is always a valid order to run them in."""

    is_function = False

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.finalized = False
        self.seed: int | None = None
        self.random_ops = 0
        # Tensors whose known value was built into a node, so that feeding them could not work.
        self.unfeedable: set[SymbolicTensor] = set()
        self.variables_used: MutableMapping[int, Variable] = {}
        self.left_out: dict[str, str] = {}  # Why each of these imported nodes is missing.
        self._by_name: dict[str, Node] = {}
        self._name_uses: dict[str, int] = {}
        self._scopes = _Scopes()
        self._lock = lock_freed_by_fork()
        self._stand_ins: dict[int, tuple[Tensor, SymbolicTensor]] = {}

    def require_unfinalized(self) -> None:
        if self.finalized:
            raise RuntimeError("the graph is finalized and cannot be changed")

    def add(
        self, op: Op, inputs: Sequence[Tensor], attrs: dict[str, Any], name: str | None = None
    ) -> Node:
        """Append a node, inferring what its outputs will be."""
        self.require_unfinalized()
        name = self._node_name(name or op.label)
        node = Node(self, op, self._own_inputs(inputs, name), attrs)
        known_attrs = attrs
        if node.late:
            node.attrs = attrs | {key: self.own(attrs[key]) for key in node.late}
            known_attrs = attrs | {key: known_attribute(attrs[key]) for key in node.late}
        try:
            specs = infer(op, node.inputs, known_attrs)
        except OpError as error:
            raise locate(error, op.label, node.line) from None
        node.is_multiple = isinstance(specs, list)
        listed = specs if isinstance(specs, list) else [specs]
        node.outputs = [SymbolicTensor(node, i, *spec) for i, spec in enumerate(listed)]
        if op is CONST:
            node.outputs[0].known = attrs["value"]
        else:
            propagate_known(node)
        node.control_inputs = list(self._scopes.control_inputs)
        with self._lock:
            node.name = name
            node.position = len(self.nodes)
            self.nodes.append(node)
        return node

    def _own_inputs(self, inputs: Sequence[Tensor], node_name: str) -> list[SymbolicTensor]:
        return [self.own(tensor) for tensor in inputs]

    def constant(self, array: np.ndarray[Any, Any], name: str | None = None) -> SymbolicTensor:
        return self.add(CONST, (), {"value": array}, name).outputs[0]

    def placeholder(self, spec: Spec, name: str | None = None) -> SymbolicTensor:
        return self.add(PLACEHOLDER, (), spec._asdict(), name).outputs[0]

    def own(self, tensor: Tensor) -> SymbolicTensor:
        """`tensor` if it is this graph's, else its stand-in here."""
        if type(tensor) is SymbolicTensor and tensor.op.graph is self:
            return tensor
        found = self._stand_ins.get(id(tensor))
        if found is None:
            with self.control_dependencies(None):
                stand_in = self._stand_in_for(tensor)
            stand_in.uid = tensor.uid
            found = self._stand_ins[id(tensor)] = (tensor, stand_in)
        return found[1]

    def _stand_in_for(self, tensor: Tensor) -> SymbolicTensor:
        if isinstance(tensor, EagerTensor):
            return self.constant(tensor.array)
        raise ValueError(f"{tensor!r} belongs to another graph")

    @property
    def captures(self) -> list[tuple[Tensor, SymbolicTensor]]:
        """Each outside tensor that the graph uses, with its stand-in."""
        return list(self._stand_ins.values())

    def as_default(self) -> AbstractContextManager[Any]:
        """Add this thread's ops to this graph for the length of a block."""
        return _entered(self)

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """`name` in the current scope, with a number if it is taken. Case is ignored."""
        name = self._scopes.name + name
        with self._lock:
            key, unique = name.lower(), name
            uses = self._name_uses.get(key, 0)
            while unique.lower() in self._name_uses:
                unique = f"{name}_{uses}"
                uses += 1
            if mark_as_used:
                self._name_uses[key] = uses
                self._name_uses[unique.lower()] = 1
        return unique

    def _node_name(self, name: str) -> str:
        if not _VALID_NAME.fullmatch(self._scopes.name + name):
            raise ValueError(f"{name!r} is not a valid name")
        return name[:-1] if name.endswith("/") else self.unique_name(name)

    def get_name_scope(self) -> str:
        return self._scopes.name[:-1]

    @contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Prefix new nodes' names. A name ending in "/" is re-entered; None leaves all scopes."""
        outer = self._scopes.name
        self._scopes.name = f"{self._node_name(name)}/" if name else ""
        try:
            yield self._scopes.name
        finally:
            self._scopes.name = outer

    @contextmanager
    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> Iterator[None]:
        """Make new nodes run after these nodes or tensors. None clears the dependencies."""
        outer = self._scopes.control_inputs
        given = [item for item in control_inputs or () if item is not None]
        added = [item if isinstance(item, Node) else item.op for item in given]
        combined = () if control_inputs is None else tuple(dict.fromkeys([*outer, *added]))
        self._scopes.control_inputs = combined
        try:
            yield
        finally:
            self._scopes.control_inputs = outer

    @property
    def has_control_dependencies(self) -> bool:
        return bool(self._scopes.control_inputs)

    def get_operations(self) -> list[Node]:
        return list(self.nodes)

    def get_operation_by_name(self, name: str) -> Node:
        if ":" in name:
            raise ValueError(f"{name!r} names a tensor, not an operation")
        if name not in self._by_name:
            self._by_name.update((node.name, node) for node in self.nodes[len(self._by_name) :])
        if name not in self._by_name:
            reason = f": {self.left_out[name]}" if name in self.left_out else ""
            raise KeyError(f"the graph has no operation named {name!r}{reason}")
        return self._by_name[name]

    def get_tensor_by_name(self, name: str) -> SymbolicTensor:
        node_name, _, number = name.rpartition(":")
        if not node_name or not number.isdigit():
            raise ValueError(f'{name!r} is not a tensor name, such as "{name}:0"')
        outputs = self.get_operation_by_name(node_name).outputs
        if int(number) >= len(outputs):
            raise KeyError(f"operation {node_name!r} has {len(outputs)} outputs, so no {name!r}")
        return outputs[int(number)]

    @property
    def building_function(self) -> bool:
        return self.is_function

    def variable_class(self, requested: type[Variable]) -> type[Variable]:
        """The class of the variables that are made while this graph is being built."""
        return requested

    def initial_value(self, variable: Variable, value: Tensor) -> EagerTensor:
        """The value of `value` now, to start a new eager variable with."""
        raise ValueError("an eager variable cannot be made in this graph")

    def attribute_of(self, node: Node, name: str) -> Any:
        if name not in node.attrs:
            raise ValueError(f"operation {node.name} has no attribute {name!r}")
        return node.attrs[name]

    def node_def_of(self, node: Node) -> Any:
        raise ValueError(f"{node!r} is part of a traced function; use its graph's as_graph_def()")

    def run_in_session(self, fetch: Any, feed_dict: Any, session: Any) -> Any:
        raise ValueError(f"{fetch!r} is part of a traced function, which no session can run")


@contextmanager
def _entered(graph: Graph) -> Iterator[Graph]:
    with overridden(graph=graph):
        yield graph


def infer(op: Op, inputs: Sequence[Any], attrs: dict[str, Any]) -> Spec | list[Spec]:
    """`op.infer`, given an update's variable as its first input."""
    if op.effect is Effect.UPDATE:
        inputs = (attrs["slot"], *inputs)
    return op.infer(*inputs, **attrs)  # type: ignore[no-any-return]


def ancestors(roots: Iterable[Node], cut: Any = ()) -> list[Node]:
    """`roots` and the nodes that feed them, in order, not looking behind the tensors in `cut`."""
    found = set(roots)
    pending = list(found)
    while pending:
        for tensor in pending.pop().operands:
            if tensor.op not in found and tensor not in cut:
                found.add(tensor.op)
                pending.append(tensor.op)
    return sorted(found, key=lambda node: node.position)
