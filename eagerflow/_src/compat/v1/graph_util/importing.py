"""Adds the nodes of a `GraphDef` to the default graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from eagerflow._src.compat.v1 import graphs
from eagerflow._src.compat.v1.graphs import control_dependencies, get_default_graph
from eagerflow._src.compat.v1.spellings import identity_n
from eagerflow._src.compat.v1.variables import VARIABLE, GraphVariable, initialization_check
from eagerflow._src.core.convert import convert
from eagerflow._src.core.devices import device
from eagerflow._src.core.errors import OpError, locate
from eagerflow._src.core.graph import Node
from eagerflow._src.core.op import Effect
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.tensor_shape import as_dims
from eagerflow._src.core.variable import Variable
from eagerflow._src.formats.attributes import HandleType
from eagerflow._src.formats.graph_def_exact import restart_of
from eagerflow._src.formats.plans.evaluating import Evaluator
from eagerflow._src.formats.plans.frames import structured
from eagerflow._src.formats.plans.library import Library
from eagerflow._src.formats.plans.steps import (
    Plan,
    Ref,
    Step,
    in_order,
    ref_of,
    require_supported,
    source_of,
)
from eagerflow._src.ops.arrays.conversion import identity

_FIRST_WITH_SCALAR_PLACEHOLDERS = 22  # Earlier producers wrote an unknown shape as [].


def _obstacle(step: Step) -> str:
    if step.unknown:
        return f"{step.name} has the unsupported type {', '.join(sorted(step.unknown))}"
    return step.fault


class Importer(Evaluator):
    """One import. Nodes that cannot be built are refused, or else left out with their users."""

    def __init__(
        self, graph_def: Any, name: str, leaves_out: bool = False, inside: Any = None
    ) -> None:
        if type(graph_def).__name__ != "GraphDef":
            raise TypeError(f"expected a GraphDef, got {type(graph_def).__name__}")
        super().__init__(Library(graph_def), inside)
        self.graph, self.name, self._leaves_out = get_default_graph(), name, leaves_out
        self._all = in_order(self.library.steps, self.library.steps)
        try:
            require_supported([] if leaves_out else self._all)
        except OpError as error:
            raise locate(error, "cannot import the graph") from None
        self._reasons = self._obstacles()
        buildable = [step for step in self._all if step.name not in self._reasons]
        self._steps = structured(buildable, [step.name for step in buildable])
        Plan("the graph", [], self._steps, [])  # It checks the limits.
        self.nodes: dict[str, Node] = {}
        self.values: dict[Ref, Any] = {}
        self._constant_slots: dict[int, Slot] = {}

    def _obstacles(self) -> dict[str, str]:
        """Why each node cannot be built, for those that have or depend on an obstacle."""
        reasons = {step.name: reason for step in self._all if (reason := _obstacle(step))}
        users: dict[str, list[str]] = {}
        for step in self._all if reasons else ():
            for source in step.sources:
                users.setdefault(source, []).append(step.name)
        pending = list(reasons)
        for name in pending:
            for user in users.get(name, ()):
                if user not in reasons:
                    reasons[user] = reasons[name]
                    pending.append(user)
        return reasons

    def run_all(
        self, input_map: Mapping[str, Any] | None = None, keeps_devices: bool = True
    ) -> None:
        self.require_known(input_map or (), "input_map")
        self.values = {ref_of(key): convert(value) for key, value in (input_map or {}).items()}
        self.trusts_shapes, reasons = not input_map, self._reasons
        with self.graph.name_scope(self.name) if self.name else nullcontext():
            names = {
                step.name: self.graph.unique_name(step.name.replace(":", "/"))
                for step in dict.fromkeys([*self._all, *self._steps])
                if ":" in step.name or self.library.steps[step.name] is step
            }
        used = {ref for step in self._steps for ref in step.inputs}
        for step in self._steps:
            try:
                if reason := next(filter(None, map(reasons.get, step.sources)), ""):
                    reasons[step.name] = reason
                    continue
                with device(step.device) if keeps_devices and step.device else nullcontext():
                    self._add(step, names[step.name], used)
            except ValueError as error:
                if not self._leaves_out:
                    raise
                reasons[step.name] = str(error)
        for name in () if self.graph.is_function else names.keys() - self.nodes.keys():
            self.graph.left_out[names[name]] = reasons.get(name, "it is inside a branch or a loop")

    def require_known(self, names: Iterable[str], argument: str) -> None:
        if unknown := [name for name in names if source_of(name) not in self.library.steps]:
            raise ValueError(f"{argument} names {unknown}, which the GraphDef does not have")

    def require_built(self, name: str) -> None:
        if name not in self.nodes:
            raise ValueError(self._reasons.get(name, f"the graph has no node {name!r:.80}"))

    def element(self, name: str) -> Any:
        """What a tensor or a node of the GraphDef became, or None."""
        node = self.nodes.get(source_of(name))
        if node is None or ":" not in name:
            return node
        return next(iter(node.outputs[ref_of(name)[1] :]), None)

    def _add(self, step: Step, name: str, used: set[Ref]) -> None:
        count, self.node_name = len(self.graph.nodes), name
        before = [self.nodes[source] for source in step.after]
        wanted = None
        if dtypes := step.attrs.get("Tout", step.attrs.get("T")) if step.plans else None:
            # Lists cannot be fetched, and most of them are only kept for gradients.
            is_fetchable = [dtype is not HandleType.variant for dtype in dtypes]
            wanted = {n for n, is_it in enumerate(is_fetchable) if is_it or (step.name, n) in used}
        with (
            self.graph.as_default(),
            self.graph.name_scope(f"{name}/"),
            control_dependencies(before),
        ):
            # Under a control dependency, each use of a variable reads it anew.
            with control_dependencies([graphs.no_op()] if "f" in step.attrs else []):
                values = self.build(step, self.values, wanted)
            node = self._as_one_node(values, self.graph.nodes[count:])
        node.name, self.nodes[step.name] = name, node
        for position, (value, output) in enumerate(zip(values, node.outputs, strict=False)):
            own = output if isinstance(value, Tensor) else value
            self.values.setdefault((step.name, position), own)

    def _as_one_node(self, values: list[Any], added: list[Node]) -> Any:
        """The node whose outputs these are, and that runs all the effects that were added."""
        last = _chained(added)
        if len(added) == 1 and not values:
            return added[0]
        # A list or a table is no tensor, and a 0 keeps its place.
        outputs = [
            getattr(x, "handle", x) if isinstance(x, Tensor | Variable) else 0 for x in values
        ]
        node: Any = getattr(outputs[0], "op", None) if outputs else None
        is_own = node in added and list(map(id, node.outputs)) == list(map(id, outputs))
        if is_own and last in (None, node):
            return node
        with control_dependencies([last]):
            if not outputs:
                return graphs.no_op()
            passed: Any = identity_n(outputs)[0] if len(outputs) > 1 else identity(outputs[0])
            return passed.op

    def constant(self, value: Any) -> Tensor:
        constant: Tensor = get_default_graph().constant(value)
        return constant

    def placeholder(self, dtype: Any, shape: Any) -> Any:
        if isinstance(dtype, HandleType):  # Freezing leaves unused ones, which cannot be fed.
            return None
        is_old = self.library.producer < _FIRST_WITH_SCALAR_PLACEHOLDERS
        return graphs.placeholder(dtype, None if is_old and as_dims(shape) == () else shape)

    def placeholder_with_default(self, default: Tensor, shape: Any) -> Tensor:
        return graphs.placeholder_with_default(default, shape)

    def variable(self, dtype: Any, shape: Any, shared: tuple[str, str], restarts: Any) -> Any:
        slot = Slot(f"{self.node_name}:0", as_dims(shape), dtype)
        slot.restart = restart_of(restarts)
        slot = self.once(shared, lambda: slot)
        handle = self.graph.add(VARIABLE, (), {"slot": slot}).outputs[0]
        handle.uid = slot.uid
        return GraphVariable.around(handle)

    def is_initialized(self, variable: Any) -> Tensor:
        return initialization_check(variable.slot, variable.handle)

    def state_of(self, holder: Any) -> Any:
        """A variable that was frozen may still be read by slot, inside a loop or a branch."""
        if isinstance(holder, Variable):  # Control flow needs it, to give it a gradient.
            return holder if holder.slot.restart is None else holder.slot
        if holder.known is None:
            raise ValueError(f"{holder.name} is not a variable")
        if holder.uid not in self._constant_slots:
            slot = self._constant_slots[holder.uid] = Slot(holder.name, holder.dims, holder.dtype)
            slot.restart = holder.known.copy
            slot.cell.array = holder.known.copy()
        return self._constant_slots[holder.uid]


def _chained(nodes: list[Node]) -> Node | None:
    """Make these nodes' effects keep their order. Gives the last one that is more than a read."""
    last, reads = None, list[Node]()
    for node in nodes:
        if node.effect is Effect.NONE:
            continue
        node.control_inputs += [last] if last else []
        if node.effect is Effect.READ:
            reads.append(node)
        else:
            node.control_inputs += reads
            last, reads = node, []
    return last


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
    importer.run_all(input_map)
    if return_elements is None:
        return None
    if unknown := [name for name in return_elements if importer.element(name) is None]:
        raise ValueError(f"return_elements names {unknown}, which the GraphDef does not have")
    return [importer.element(name) for name in return_elements]
