"""Applies a traced body to a whole batch of inputs at once, op by op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

from eagerflow._src.autodiff.custom import CUSTOM_GRADIENT, with_gradient
from eagerflow._src.core import shapes
from eagerflow._src.core.context import overridden, state
from eagerflow._src.core.convert import as_attribute
from eagerflow._src.core.dispatch import apply, apply_multiple
from eagerflow._src.core.errors import OpError
from eagerflow._src.core.graph import CONST, Body, Graph, Node, infer
from eagerflow._src.core.op import Effect, Op, Rule, Spec, Typed
from eagerflow._src.core.subgraph import replay, replay_body
from eagerflow._src.core.tensor import SymbolicTensor, Tensor
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.creation import zero_of, zeros
from eagerflow._src.ops.arrays.joining import stack, unstack
from eagerflow._src.ops.arrays.shaping import expand_dims, shape_of
from eagerflow._src.ops.batch_rules import all_batched, same_op
from eagerflow._src.ops.random.streams import NEXT_KEY

Step = Callable[[Sequence[Tensor]], Sequence[Tensor]]

_NO_CAPTURES = Graph()
_MOST_UNROLLED = 4
# These happen once for each element, even where their inputs are the same for all.
_ACTIONS = (Effect.WRITE, Effect.UPDATE, Effect.HOST, Effect.CALLBACK)


class Hooks:
    """`tracing.batch_loop` binds this: `looped`, as a loop in a graph."""

    graph_loop: Callable[[Step, Sequence[Tensor], Any, Sequence[Typed]], list[Tensor]]


def looped(
    step: Step, batches: Sequence[Tensor], size: Any, outputs: Sequence[Typed]
) -> list[Tensor]:
    """`step` of each element of the batches in turn, with the results stacked."""
    if isinstance(size, Tensor) or (state.graph is not None and size > _MOST_UNROLLED):
        return Hooks.graph_loop(step, batches, size, outputs)
    if not size:
        return [zeros((0, *[n or 0 for n in y.dims or ()]), y.dtype) for y in outputs]
    columns = [unstack(batch, size) for batch in batches]
    rows = [step([column[n] for column in columns]) for n in range(size)]
    return [stack(column) for column in zip(*rows, strict=True)]


def _elementwise(
    op: Op, inputs: Sequence[Tensor], batched: Sequence[bool], size: Any, **attrs: Any
) -> Tensor:
    rank = max(len(x.shape) + (not has_axis) for x, has_axis in zip(inputs, batched, strict=True))
    aligned = []
    for x, has_axis in zip(inputs, batched, strict=True):
        while has_axis and len(x.shape) < rank:
            x = expand_dims(x, 1)
        aligned.append(x)
    return apply(op, *aligned, **attrs)


def _custom_gradient(
    op: Op, inputs: Sequence[Tensor], batched: Sequence[bool], size: Any, **attrs: Any
) -> list[Tensor]:
    count, body = attrs["count"], attrs["backward"]
    whole = all_batched(inputs, batched, size)
    if not isinstance(body, Body):
        return apply_multiple(op, *whole, **attrs)
    first = len(inputs) + count - len(body.inputs)

    def backward(*seeds: Tensor) -> list[Tensor]:
        return run_batched(
            body, [*seeds, *inputs[first:]], [*[True] * count, *batched[first:]], size
        )

    return with_gradient(whole[:count], [whole[n] for n in attrs["targets"]], backward)


def _rule_for(op: Op) -> Rule | None:
    if op is CUSTOM_GRADIENT:
        return _custom_gradient
    if op.plain is not None:
        return same_op("axis")
    return op.batch or (_elementwise if op.elementwise else None)


def _acts(node: Node) -> bool:
    inner = [node, *[each for body in node.bodies for each in body.all_nodes()]]
    return any(each.op.effect in _ACTIONS for each in inner)


class _Batch:
    """The values of a body's tensors so far, and which of them have the batch axis."""

    def __init__(
        self, body: Body, arguments: Sequence[Tensor], batched: Sequence[bool], size: Any
    ) -> None:
        self.body, self.size = body, size
        self.values = dict(zip(body.inputs, arguments, strict=True))
        self.batched = set(compress(body.inputs, batched))

    def outputs(self) -> list[Tensor]:
        body = self.body
        if constants := [node for node in body.nodes if node.op is CONST]:
            replay(constants, self.values, constants[0].graph)
        for node in body.nodes:
            if node.op is not CONST:
                self.run(node)
        results = [self.values[output] for output in body.outputs]
        return all_batched(results, [y in self.batched for y in body.outputs], self.size)

    def run(self, node: Node) -> None:
        varying = [tensor for tensor in node.operands if tensor in self.batched]
        if not varying and not _acts(node):
            replay([node], self.values, _NO_CAPTURES)
        elif node.op.reads_shape:  # All elements have one shape, so a stand-in tells it.
            (x,) = varying
            element = broadcast_to(zero_of(x.dtype), shape_of(self.values[x])[1:])
            self.values[node.outputs[0]] = apply(node.op, element, **node.attrs)
        else:
            with overridden(line=node.line):
                results = self._by_rule(node)
                if results is NotImplemented:
                    results = self._by_loop(node, varying)
            self._store(node.outputs, results if isinstance(results, list) else [results])

    def _by_rule(self, node: Node) -> Any:
        rule, inputs = _rule_for(node.op), [self.values[tensor] for tensor in node.inputs]
        if rule is None or _acts(node) or any(x.dims is None for x in inputs):
            return NotImplemented
        if any(node.attrs[name] in self.batched for name in node.late):
            return NotImplemented
        late = {name: as_attribute(self.values[node.attrs[name]]) for name in node.late}
        flags = [tensor in self.batched for tensor in node.inputs]
        return rule(node.op, inputs, flags, self.size, **node.attrs | late)

    def _by_loop(self, node: Node, varying: list[SymbolicTensor]) -> list[Tensor]:
        def step(elements: Sequence[Tensor]) -> list[Tensor]:
            values = {tensor: self.values[tensor] for tensor in node.operands}
            values.update(zip(varying, elements, strict=True))
            replay([node], values, _NO_CAPTURES)
            return [values[output] for output in node.outputs]

        return looped(step, [self.values[tensor] for tensor in varying], self.size, node.outputs)

    def _store(self, outputs: Sequence[SymbolicTensor], results: Sequence[Tensor]) -> None:
        length = None if isinstance(self.size, Tensor) else self.size
        for output, result in zip(outputs, results, strict=True):
            if output.dims is not None and type(result) is SymbolicTensor:
                result.set_shape((length, *output.dims))
            self.values[output] = result
        self.batched.update(outputs)


def _is_shaped_by_values(node: Node, varying: set[SymbolicTensor]) -> bool:
    """Whether the outputs' shapes would stay open even if the inputs' sizes were known."""
    if all(shapes.is_static(y.dims) for y in node.outputs):
        return False
    if node.late or any(x.dims is None for x in node.inputs):
        return any(node.attrs[name] in varying for name in node.late)
    sized = [Spec(tuple(1 if n is None else n for n in x.dims or ()), x.dtype) for x in node.inputs]
    try:
        specs = infer(node.op, sized, node.attrs)
    except OpError:  # The made-up sizes do not suit the op.
        return False
    return not all(
        shapes.is_static(y.dims) for y in (specs if isinstance(specs, list) else [specs])
    )


def _needs_whole_loop(body: Body, batched: set[SymbolicTensor]) -> bool:
    """Whether one element can affect the next, or elements' shapes may differ on the way."""
    if any(n.op.effect in _ACTIONS and n.op is not NEXT_KEY for n in body.all_nodes()):
        return True
    varying = set(batched)
    for node in body.nodes:
        if not node.op.reads_shape and (_acts(node) or not varying.isdisjoint(node.operands)):
            varying.update(node.outputs)
            if _is_shaped_by_values(node, varying):
                return True
    return False


def run_batched(
    body: Body, arguments: Sequence[Tensor], batched: Sequence[bool], size: Any
) -> list[Tensor]:
    """The body's outputs for each element, stacked. `batched` says which arguments vary."""
    batch = _Batch(body, arguments, batched, size)
    if _needs_whole_loop(body, batch.batched):
        return _run_looped(body, arguments, batched, size)
    return batch.outputs()


class BatchByRules(_Batch):
    """For a body without effects. Raises NotImplementedError where `run_batched` would loop.

    If the elements' shapes differ on the way, the ops that it made raise when they run.
    """

    def _by_loop(self, node: Node, varying: list[SymbolicTensor]) -> list[Tensor]:
        raise NotImplementedError(f"{node.op.name} has no batch rule for these inputs")


def _run_looped(
    body: Body, arguments: Sequence[Tensor], batched: Sequence[bool], size: Any
) -> list[Tensor]:
    pairs = list(zip(arguments, batched, strict=True))

    def step(elements: Sequence[Tensor]) -> list[Tensor]:
        remaining = iter(elements)
        return replay_body(body, [next(remaining) if varies else x for x, varies in pairs])

    return looped(step, [x for x, varies in pairs if varies], size, body.outputs)
