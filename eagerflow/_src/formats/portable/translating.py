"""Writes our nodes as TensorFlow's.

A node that is not one of TensorFlow's becomes a call of a function that computes the same. That
function also holds the node's exact form, which TensorFlow passes over and eagerflow loads instead.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, nest
from eagerflow._src.core.context import overridden
from eagerflow._src.core.errors import OpError, locate
from eagerflow._src.core.graph import CONST, Body, Node
from eagerflow._src.core.op import Effect, Spec
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.core.tensor import Array, SymbolicTensor
from eagerflow._src.formats.graph_def import slots_used
from eagerflow._src.formats.graph_def_exact import EXACT_FUNCTION, EXACT_NODE, exact_form
from eagerflow._src.formats.portable.scopes import (
    FunctionScope,
    Library,
    NoFormError,
    Output,
    Scope,
    lacks_kernel,
    shapes_of,
)
from eagerflow._src.formats.rewrites import FOREIGN, is_better_rewritten, rewritten
from eagerflow._src.formats.rewrites.arrays import kept_row
from eagerflow._src.formats.tensorflow_types.table import form_of
from eagerflow._src.ops.arrays.lists import ADD_LISTS, UNSHAPED
from eagerflow._src.ops.random.streams import NEXT_KEY
from eagerflow._src.ops.text.tables import FIND

# A slot that is no variable is `{"stream": seed}`, `{"restarts": key}` or `{"value": array, ...}`.
Describe = Callable[[Slot], dict[str, Any] | None]
_ASSIGNMENTS = ("Assign", "AssignAdd", "AssignSub")
_TABLE_KEYS = dtypes.int64, dtypes.string
_TABLE_VALUES = (*_TABLE_KEYS, dtypes.int32, dtypes.float32, dtypes.float64)
_LOWERED = {"_lower_using_switch_merge": True}  # TensorFlow's own loops ask for this: it is faster.


class Translator:
    """For one model. `describe` gives None for a variable."""

    def __init__(self, library: Library, describe: Describe) -> None:
        self.library, self.describe = library, describe
        self.exact_functions: dict[bytes, FunctionScope] = {}

    def function(self, name: str, body: Body, inputs: Any, outputs: Any) -> FunctionScope:
        """`body`, taking and giving these of its tensors."""
        scope = FunctionScope(self.library, name, inputs)
        writer = NodeWriter(self, scope, dict(zip(inputs, scope.parameters, strict=True)), True)
        results = writer.write_all(body.nodes, outputs)
        scope.finish(results, [tensor.dims for tensor in outputs])
        return scope


class NodeWriter:
    """Writes nodes to one scope. `values` has what each of their tensors has become."""

    def __init__(
        self, translator: Translator, scope: Scope, values: dict[Any, Any], keeps_exact: bool
    ) -> None:
        self.translator, self.scope, self.values = translator, scope, values
        self.keeps_exact = keeps_exact  # Not inside a function that holds an exact form already.

    def write_all(self, nodes: Sequence[Node], outputs: Sequence[SymbolicTensor]) -> list[Any]:
        for node in nodes:
            self.write(node)
        return [self.values[tensor] for tensor in outputs]

    def write(self, node: Node, name: str = "", after: Sequence[str] = ()) -> None:
        """With a `name`, one of the new nodes has it, and has our node's outputs."""
        try:
            outputs = self._written(node, name, after)
        except NoFormError:
            outputs = self._failure(node)
        except OpError as error:
            raise locate(error, f"saving {node.name}", node.line) from None
        self.values.update(zip(node.outputs, outputs, strict=False))

    def _input(self, value: Any) -> Any:
        return self.values[value] if isinstance(value, SymbolicTensor) else value

    def _array(self, tensor: SymbolicTensor) -> Array | None:
        value = self.values[tensor]
        return value if isinstance(value, np.ndarray) else tensor.known

    def _written(self, node: Node, name: str, after: Sequence[str]) -> Sequence[Any]:
        scope = self.scope
        slot: Any = node.attrs.get("slot")
        state = slot and self.translator.describe(slot)
        inputs = list(map(self._input, node.inputs))
        if node.op is CONST or (state and "value" in state):
            value = (state or node.attrs)["value"]
            if name:
                scope.constant(value, name, after)
            return [value]
        if node.effect is Effect.READ or _is_plain_assignment(node):
            handle, attrs = scope.handle(slot), {"dtype": slot.dtype}
            if node.effect is not Effect.READ:
                write = scope.unique(f"{name or 'variable'}/{node.type}")
                scope.emit(f"{node.type}VariableOp", [handle, *inputs], attrs, write, after)
                after = [write]
            return scope.emit("ReadVariableOp", [handle], attrs, name, after)
        if node.op is FOREIGN:
            return scope.emit(node.attrs["type"], inputs, node.attrs["attrs"])
        if node.op is FIND and (table := self._table(node)):
            return scope.emit(
                "LookupTableFindV2", [scope.handle(table), *inputs[2:]], {}, name, after
            )
        if not is_better_rewritten(node) and (found := form_of(node)):
            type, form = found
            if not (self.keeps_exact and lacks_kernel(type, form.attrs)):
                attrs = {key: value for key, value in form.attrs.items() if key != "_class"}
                given = list(map(self._input, form.inputs.values()))
                with suppress(NoFormError):  # Not for this dtype, which a rewrite may take.
                    return scope.emit(type, given, attrs, name, after)
        if self.keeps_exact:
            return self._exactly(node, name, after)
        if node.bodies:
            return (self._case if node.type == "Case" else self._loop)(node, inputs)
        if node.op is NEXT_KEY:
            return self._random_key(state or {})
        operands = list(dict.fromkeys(node.operands))
        return self._inline(
            operands,
            list(map(self._input, operands)),
            lambda *own: rewritten(node, dict(zip(operands, own, strict=True))),
        )

    def _table(self, node: Node) -> Any:
        keys, values = map(self._array, node.inputs[:2])
        is_native = node.inputs[0].dtype in _TABLE_KEYS and node.inputs[1].dtype in _TABLE_VALUES
        if keys is None or values is None or not is_native or not keys.ndim or not keys.size:
            return None
        return self.scope.library.table(keys, values)

    def _exactly(self, node: Node, name: str, after: Sequence[str]) -> list[Output]:
        operands, translator = list(dict.fromkeys(node.operands)), self.translator
        states = {slot: translator.describe(slot) for slot in slots_used(node)}
        variables = [slot for slot, state in states.items() if state is None]
        exact = exact_form(node, operands, variables, {s: x for s, x in states.items() if x})
        key = b"" if states or node.bodies else exact.SerializeToString()
        function = translator.exact_functions.get(key)
        if function is None:
            function = FunctionScope(translator.library, node.op.identifier, operands)
            for slot in variables:
                function.handle(slot)
            inner = self._within(function, operands)
            results = inner.write_all([node], node.outputs)
            function.finish(results, [tensor.dims for tensor in node.outputs])
            function.emit("NoOp", [], {EXACT_FUNCTION: exact}, EXACT_NODE)
            if key:
                translator.exact_functions[key] = function
        return self.scope.call(function, list(map(self._input, operands)), name, after)

    def _within(self, function: FunctionScope, parameters: Sequence[Any]) -> NodeWriter:
        values = dict(zip(parameters, function.parameters, strict=True))
        return NodeWriter(self.translator, function, values, False)

    def _inline(self, specs: Sequence[Any], inputs: Sequence[Any], function: Any) -> list[Any]:
        """Write the ops that `function` applies to tensors with these specs."""
        with overridden(graph=None):
            graph = FunctionGraph()
        with graph.tracing():
            parameters = [graph.parameter(Spec(each.dims, each.dtype)) for each in specs]
            results = nest.flatten(function(*parameters))
            graph.outputs = [graph.own(tensor) for tensor in results if tensor is not None]
        inner = NodeWriter(
            self.translator, self.scope, dict(zip(parameters, inputs, strict=True)), False
        )
        return inner.write_all(graph.body().nodes, graph.outputs)

    def _failure(self, node: Node) -> list[Any]:
        """TensorFlow can then load the model, and run its other functions."""
        self.scope.library.lacking.add(node.type)
        message = np.array(f"only eagerflow can run the op {node.type}".encode(), object)
        self.scope.emit("Assert", [np.array(False), message], {})
        return list(map(_blank, node.outputs))

    def _random_key(self, stream: Mapping[str, Any]) -> list[Output]:
        start = stream.get("stream", stream.get("restarts"))
        seeds = {} if start is None or start is True else {"seed": 1, "seed2": int(start) % 2**31}
        bounds = np.zeros(0, np.int32), np.array(0, np.int64), np.array(2**63 - 1, np.int64)
        drawn = self.scope.emit("RandomUniformInt", bounds, seeds)
        return self.scope.emit("Cast", drawn, {"DstT": dtypes.uint64})

    def _case(self, node: Node, inputs: list[Any]) -> list[Output]:
        branches = []
        for number, body in enumerate(node.bodies):
            function = FunctionScope(self.scope.library, "branch", body.inputs)
            own = iter(self._within(function, body.inputs).write_all(body.nodes, body.outputs))
            owners = zip(node.outputs, node.attrs["owners"], strict=True)
            results = [next(own) if n in (None, number) else _blank(t) for t, n in owners]
            branches.append((function, list(map(function.output, results))))
        resources = list(dict.fromkeys(r for function, _ in branches for r in function.resources))
        for function, results in branches:
            function.finish(results, [tensor.dims for tensor in node.outputs], resources)
        references = [function.reference for function, _ in branches]
        attrs = {"Tout": [t.dtype for t in node.outputs], "output_shapes": shapes_of(node.outputs)}
        given = [*inputs[1 : 1 + len(node.bodies[0].inputs)], *map(self.scope.handle, resources)]
        kind = "" if any(function.is_stateful for function, _ in branches) else "Stateless"
        if len(branches) != 2:
            return self.scope.emit(
                f"{kind}Case", [inputs[0], *given], attrs | {"branches": references}
            )
        (is_first,) = self.scope.emit("Equal", [inputs[0], np.array(0, np.int32)], {})
        attrs |= dict(zip(["then_branch", "else_branch"], references, strict=True))
        return self.scope.emit(f"{kind}If", [is_first, *given], attrs | _LOWERED)

    def _loop(self, node: Node, inputs: list[Any]) -> list[Output]:
        """TensorFlow's gradient expects the most rounds, or -1, after the counter."""
        (test, step), count = node.bodies, node.attrs["carried"]
        rows = step.outputs[count:]
        lists = [Spec(None, row.dtype) for row in rows]
        names: list[Any] = [step.inputs[0], Spec((), dtypes.int32), *step.inputs[1:], *lists]
        holds, advance = (FunctionScope(self.scope.library, n, names) for n in ("test", "step"))

        def written(function: FunctionScope, body: Body) -> list[Any]:
            own = [function.parameters[0], *function.parameters[2 : len(body.inputs) + 1]]
            inner = NodeWriter(
                self.translator, function, dict(zip(body.inputs, own, strict=True)), False
            )
            return list(map(function.output, inner.write_all(body.nodes, body.outputs)))

        condition, results = written(holds, test), written(advance, step)
        counter, most, *others = advance.parameters
        captured, kept = others[count - 1 : len(step.inputs) - 1], others[len(step.inputs) - 1 :]
        appender = NodeWriter(self.translator, advance, {}, False)
        kept = [
            appender._inline([buffer, counter, row], [buffer, counter, value], _keeper(row))[0]
            for buffer, row, value in zip(kept, rows, results[count:], strict=True)
        ]
        resources = list({**holds.resources, **advance.resources})
        following = [results[0], most, *results[1:count], *captured, *kept]
        dims = [each.dims for each in names] + [()] * len(resources)
        holds.finish(condition, [()], resources)
        advance.finish([*following, *map(advance.handle, resources)], dims, resources)
        empty = [np.zeros((0, *UNSHAPED), row.dtype.numpy) for row in rows]
        initial = [inputs[0], np.array(-1, np.int32), *inputs[1 : len(step.inputs)], *empty]
        attrs: dict[str, Any] = {"cond": holds.reference, "body": advance.reference}
        attrs |= {} if rows or any(map(_lengthens_a_list, step.all_nodes())) else _LOWERED
        type = "While" if holds.is_stateful or advance.is_stateful else "StatelessWhile"
        attrs["output_shapes"] = shapes_of(advance.results)
        found = self.scope.emit(type, [*initial, *map(self.scope.handle, resources)], attrs)
        return [found[0], *found[2 : count + 1], *found[len(step.inputs) + 1 :]]


def _is_plain_assignment(node: Node) -> bool:
    if node.type not in _ASSIGNMENTS:
        return False
    return not lacks_kernel(f"{node.type}VariableOp", {"dtype": node.attrs["slot"].dtype})


def _lengthens_a_list(node: Node) -> bool:
    """In a lowered loop, TensorFlow's optimiser can take such a list's length for a constant."""
    return node.op is ADD_LISTS or node.attrs.get("growth_key") is not None


def _keeper(row: SymbolicTensor) -> Callable[..., Any]:
    is_list = row.op.type == "While" and row.value_index >= row.op.attrs["carried"]
    return functools.partial(kept_row, is_list=is_list)


def _blank(tensor: SymbolicTensor) -> Array:
    """Stands for a value that nothing will read."""
    dims = [size or 0 for size in ((0,) if tensor.dims is None else tensor.dims)]
    zero = np.array(b"" if tensor.dtype is dtypes.string else 0, tensor.dtype.numpy)
    return np.broadcast_to(zero, dims)
