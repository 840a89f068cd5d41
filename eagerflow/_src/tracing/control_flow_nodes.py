"""The "Case" and "While" nodes, and their gradients. `compiler.control` describes their form.

A gradient is another such node, whose bodies are swept from the original's. What those bodies need
of the original's values becomes further outputs of the original.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from eagerflow._src.autodiff.sweep import Gradient, add_gradients, backpropagate, dense
from eagerflow._src.compiler.partition import slots_of
from eagerflow._src.core import shapes
from eagerflow._src.core.context import state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import add_node, apply
from eagerflow._src.core.dtypes import int32
from eagerflow._src.core.errors import InternalError
from eagerflow._src.core.graph import CONST, PLACEHOLDER, Body, Node
from eagerflow._src.core.op import Effect, Kind, Op, Spec, Typed
from eagerflow._src.core.subgraph import FunctionGraph, replay_body
from eagerflow._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from eagerflow._src.ops.arrays.conversion import IDENTITY, cast, in_float32_at_least
from eagerflow._src.ops.arrays.creation import zeros_like
from eagerflow._src.ops.arrays.gathering import IndexedSlices
from eagerflow._src.ops.arrays.joining import stack
from eagerflow._src.ops.arrays.lists import ADD_TO_ITEM, READ_ITEM, Cotangent, read_item, zero_items

Tensors = Sequence[Tensor]


def _run_by_the_interpreter(xp: Any, *inputs: Any, **attrs: Any) -> None:
    raise InternalError("control flow has no impl: `compiler.control` runs its bodies.")


def _shared_inputs(graphs: Sequence[FunctionGraph]) -> tuple[list[Body], list[Tensor]]:
    """Bodies that all take what any of them captures; and those tensors, followed by links.

    A link is a variable or eager tensor that a body uses directly. As an input of the node, it lets
    a gradient reach it.
    """
    captured = {id(outer): outer for graph in graphs for outer, _ in graph.symbolic_captures}
    bodies = []
    for graph in graphs:
        stand_ins = [graph.own(outer) for outer in captured.values()]
        body = graph.body()
        bodies.append(Body(body.nodes, graph.inputs + stand_ins, body.outputs))
    variables = {uid: v for graph in graphs for uid, v in graph.variables_used.items()}
    eager = [t for graph in graphs for t, _ in graph.captures if isinstance(t, EagerTensor)]
    links = [convert(x) for x in (*variables.values(), *eager) if x.dtype.is_inexact]
    return bodies, [*captured.values(), *links]


def add_case(
    selector: Tensor, graphs: Sequence[FunctionGraph], name: str | None = None
) -> list[Tensor]:
    """A node that runs one of these traced graphs, whose outputs match."""
    bodies, inputs = _shared_inputs(graphs)
    attrs = {"bodies": tuple(bodies), "owners": (None,) * len(bodies[0].outputs)}
    return list(add_node(CASE, [selector, *inputs], attrs, name).outputs)


def add_while(
    initial: Tensors,
    test: FunctionGraph,
    step: FunctionGraph,
    limit: Tensor | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """A node that repeats `step`. The first carried value counts the rounds, from 0 to `limit`."""
    bodies, captured = _shared_inputs([test, step])
    inputs = [*initial, *captured, *([] if limit is None else [limit])]
    position = None if limit is None else len(inputs) - 1
    attrs = {"bodies": tuple(bodies), "carried": len(initial), "limit": position}
    return list(add_node(WHILE, inputs, attrs, name).outputs)


def traced(
    graph: FunctionGraph, specs: Iterable[Typed], function: Callable[..., Tensors]
) -> FunctionGraph:
    """`graph`, with a parameter for each spec and the results of `function` on them as outputs."""
    with graph.tracing():
        parameters = [graph.parameter(Spec(spec.dims, spec.dtype)) for spec in specs]
        graph.outputs = [graph.own(output) for output in function(*parameters)]
    return graph


def _infer_case(*inputs: Typed, bodies: tuple[Body, ...], owners: tuple[Any, ...]) -> list[Spec]:
    remaining = [iter(body.outputs) for body in bodies]
    specs = []
    for owner in owners:
        options = [next(outputs) for n, outputs in enumerate(remaining) if owner in (None, n)]
        dims = functools.reduce(shapes.generalise, [option.dims for option in options])
        specs.append(Spec(dims, options[0].dtype))
    return specs


def _infer_while(*inputs: Typed, bodies: tuple[Body, ...], carried: int, limit: Any) -> list[Spec]:
    step = bodies[1]
    specs = [Spec(tensor.dims, tensor.dtype) for tensor in step.inputs[:carried]]
    return specs + [_list_of(tensor) for tensor in step.outputs[carried:]]


def _list_of(row: Typed) -> Spec:
    return Spec(None if row.dims is None else (None, *row.dims), row.dtype)


TIE = Op(
    "Tie",
    impl=lambda xp, x, *others: x,
    infer=lambda x, *others: Spec(x.dims, x.dtype),
    gradient=lambda g, others, needed: [
        Cotangent(g),
        *[Cotangent(zeros_like(t)) if n else None for t, n in zip(others, needed[1:], strict=True)],
    ],
    checks_itself=True,
)


def _tied(outputs: Tensors, inputs: Tensors) -> list[Tensor]:
    """As in a graph, an input that only the path not taken uses has a zero gradient, not None."""
    floats = [tensor for tensor in inputs if tensor.dtype.is_inexact]
    return [apply(TIE, t, *floats) if floats and t.dtype.is_inexact else t for t in outputs]


def _replay_case(selector: Tensor, *inputs: Tensor, bodies: Any, owners: Any) -> list[Any]:
    def arm(number: int) -> list[Tensor]:
        return replay_body(bodies[number], inputs[: len(bodies[number].inputs)])

    if state.graph is None:
        number = min(int(selector) % 2**32, len(bodies) - 1)
        body = bodies[number]
        used = {tensor for node in body.nodes for tensor in node.operands}.union(body.outputs)
        others = [
            x for n, x in enumerate(inputs) if n >= len(body.inputs) or body.inputs[n] not in used
        ]
        given = iter(_tied(arm(number), others))
        return [next(given) if owner in (None, number) else None for owner in owners]
    graphs = [traced(FunctionGraph(), (), functools.partial(arm, n)) for n in range(len(bodies))]
    bodies, inputs_now = _shared_inputs(graphs)
    attrs = {"bodies": tuple(bodies), "owners": owners}
    return list(add_node(CASE, [selector, *inputs_now], attrs).outputs)


def _replay_while(*inputs: Tensor, bodies: Any, carried: int, limit: Any) -> list[Any]:
    test, step = bodies
    values, captured = list(inputs[:carried]), inputs[carried : len(step.inputs)]

    def run(body: Body, *values: Tensor) -> list[Tensor]:
        return replay_body(body, [*values, *captured])

    if state.graph is not None:
        specs = step.inputs[:carried]
        graphs = [traced(FunctionGraph(), specs, functools.partial(run, body)) for body in bodies]
        return add_while(values, graphs[0], graphs[1], None if limit is None else inputs[limit])
    rounds = []
    while run(test, *values)[0]:
        results = run(step, *values)
        values = results[:carried]
        rounds.append(results[carried:])
    kept: list[Any] = [stack(rows) for rows in zip(*rounds, strict=True)]
    return (values if rounds else _tied(values, inputs)) + (
        kept or [None] * (len(step.outputs) - carried)
    )


def _unchanged_reads(
    node: Node, body: Body, links: Sequence[SymbolicTensor]
) -> dict[SymbolicTensor, SymbolicTensor]:
    """Reads of variables that `node` cannot change, each with its link. No round need keep them."""
    whole = Body([node], [], [])
    if any(inner.effect is Effect.CALLBACK for inner in whole.all_nodes()):
        return {}
    is_written, by_uid = slots_of(whole), {link.uid: link for link in links}
    reads = [
        n for n in body.nodes if n.op.effect is Effect.READ and not is_written[n.attrs["slot"]]
    ]
    return {t: by_uid[t.uid] for read in reads for t in read.outputs if t.uid in by_uid}


class _GradientGraph(FunctionGraph):
    """The graph of a body's gradient, which may use that body's values."""

    round: SymbolicTensor  # For a loop: the number of the round that is being undone.

    def __init__(self, node: Node, body: Body, first_input: int, parameters: int) -> None:
        super().__init__()
        self.sees = next((t.graph for t in (*body.inputs, *body.outputs)), None)
        outer = node.inputs[first_input + parameters :]
        self._outer = dict(zip(body.inputs[parameters:], outer, strict=False))
        self._outer |= _unchanged_reads(node, body, node.inputs[first_input + len(body.inputs) :])
        self._originals = {new: old for old, new in (self.sees.captures if self.sees else ())}
        self._borrowed: dict[SymbolicTensor, SymbolicTensor] = {}

    def own(self, tensor: Tensor) -> SymbolicTensor:
        if not isinstance(tensor, SymbolicTensor) or tensor.graph is not self.sees:
            return super().own(tensor)
        if tensor in self._outer:
            return super().own(self._outer[tensor])
        if tensor not in self._borrowed:
            if tensor in self._originals:  # An eager tensor, which a second derivative may need.
                self._borrowed[tensor] = super().own(self._originals[tensor])
            elif tensor.op.op is CONST:
                self._borrowed[tensor] = self.constant(tensor.op.attrs["value"])
            else:
                self._borrowed[tensor] = self.placeholder(Spec(tensor.dims, tensor.dtype))
        return self._borrowed[tensor]

    def needed_values(self) -> dict[SymbolicTensor, Node]:
        """The forward values that the outputs depend on, each with its placeholder."""
        body = self.body()
        used = {tensor for node in body.nodes for tensor in node.operands} | set(body.outputs)
        pairs = [(value, t) for value, t in self._borrowed.items() if value not in self._originals]
        return {value: t.op for value, t in pairs if t in used and t.op.op is PLACEHOLDER}


def _add_outputs(node: Node, specs: Sequence[Spec], **attrs: Any) -> list[SymbolicTensor]:
    """Extend a node that exists already. Open tapes learn of the new outputs."""
    first = len(node.outputs)
    added = [SymbolicTensor(node, n, *spec) for n, spec in enumerate(specs, first)]
    node.outputs = node.outputs + added
    node.attrs = node.attrs | attrs
    for recorder in state.recorders if added else ():
        recorder.record(node.op, node.inputs, added, node.attrs)
    return added


def _with_outputs(bodies: Sequence[Body], number: int, added: Iterable[Any]) -> tuple[Body, ...]:
    old = bodies[number]
    new = Body(old.nodes, old.inputs, [*old.outputs, *added])
    return (*bodies[:number], new, *bodies[number + 1 :])


def _become(placeholder: Node, op: Op, inputs: Sequence[SymbolicTensor], **attrs: Any) -> None:
    placeholder.op, placeholder.inputs, placeholder.attrs = op, tuple(inputs), attrs


def _reached_by_gradient(body: Body, outputs: Iterable[Tensor]) -> set[int]:
    uids = {output.uid for output in outputs}
    for node in reversed(body.nodes):
        if node.op.gradient is not None and any(t.uid in uids for t in node.outputs):
            uids.update(tensor.uid for tensor in node.inputs if tensor.dtype.is_inexact)
    return uids


def _first_of_each(node: Node, needed: Sequence[bool], first: int, reached: set[int]) -> list[int]:
    """The positions of the inputs that get a gradient. Reads of one variable share theirs."""
    inputs = list(enumerate(node.inputs))[first:]
    positions = {t.uid: n for n, t in reversed(inputs) if needed[n] and t.uid in reached}
    return sorted(positions.values())


def _cotangent(g: Tensor) -> Tensor | Cotangent:
    """A value of unknown length that passes through control flow may be a growing list."""
    return Cotangent(g) if g.dims is None or g.dims[:1] == (None,) else g


def _added(total: Tensor, gradient: Gradient, is_list: bool) -> Tensor:
    """The gradient of a captured value, after one more round."""
    if is_list and isinstance(gradient, IndexedSlices) and gradient.indices.dims == (1,):
        return apply(ADD_TO_ITEM, total, gradient.indices[0], gradient.values[0])
    return dense(add_gradients(_cotangent(total), cast(gradient, total.dtype)))


def _scattered(values: Sequence[Any], positions: Sequence[int], length: int) -> list[Any]:
    by_position = dict(zip(positions, map(_cotangent, values), strict=True))
    return [by_position.get(position) for position in range(length)]


def _case_gradient(g: list[Any], out: list[SymbolicTensor], needed: tuple[bool, ...]) -> list[Any]:
    node = out[0].op
    given = {
        tensor.value_index: seed for tensor, seed in zip(out, g, strict=True) if seed is not None
    }
    seeds = []
    for number, body in enumerate(node.bodies):
        own = [n for n, owner in enumerate(node.attrs["owners"]) if owner in (None, number)]
        seeds.append([(t, given[n]) for n, t in zip(own, body.outputs, strict=True) if n in given])
    reached = set[int]().union(
        *[
            _reached_by_gradient(b, [t for t, _ in s])
            for b, s in zip(node.bodies, seeds, strict=True)
        ]
    )
    positions = _first_of_each(node, needed, 1, reached)
    sources = [node.inputs[n] for n in positions]

    def backward(number: int) -> list[Tensor]:
        cotangents = [(tensor.uid, seed) for tensor, seed in seeds[number]]
        found = backpropagate(list(node.bodies[number].nodes), cotangents, {t.uid for t in sources})
        return [dense(found[t.uid]) if t.uid in found else zero_items(t) for t in sources]

    graphs = []
    for number, body in enumerate(node.bodies):
        graph = _GradientGraph(node, body, 1, 0)
        graphs.append(traced(graph, (), functools.partial(backward, number)))
        values = graph.needed_values()
        added = _add_outputs(
            node,
            [Spec(value.dims, value.dtype) for value in values],
            bodies=_with_outputs(node.bodies, number, values),
            owners=(*node.attrs["owners"], *[number] * len(values)),
        )
        for placeholder, output in zip(values.values(), added, strict=True):
            _become(placeholder, IDENTITY, [graph.own(output)])
    return _scattered(add_case(node.inputs[0], graphs) if sources else [], positions, len(needed))


def _while_gradient(g: list[Any], out: list[SymbolicTensor], needed: tuple[bool, ...]) -> list[Any]:
    node = out[0].op
    step, count = node.bodies[1], node.attrs["carried"]
    given = {
        tensor.value_index: seed for tensor, seed in zip(out, g, strict=True) if seed is not None
    }
    live: set[int] = set()
    reached: set[int] = set()
    while new := {*given, *[n for n in range(count) if step.inputs[n].uid in reached]} - live:
        live |= new
        reached = _reached_by_gradient(step, [step.outputs[n] for n in live])
    carried = sorted(n for n in live if n < count)
    captured = _first_of_each(node, needed, count, reached)
    sources = [step.inputs[n] for n in carried] + [node.inputs[n] for n in captured]
    rounds = node.outputs[0]
    lists = {read.inputs[0].uid for read in step.nodes if read.op is READ_ITEM}

    def backward(done: Tensor, *values: Tensor) -> list[Tensor]:
        graph.round = graph.own(rounds - done - 1)
        seeds = [(step.outputs[n].uid, value) for n, value in zip(carried, values, strict=False)]
        seeds += [
            (step.outputs[n].uid, read_item(given[n], graph.round, step.outputs[n].dims))
            for n in given
            if n >= count
        ]
        found = backpropagate(list(step.nodes), seeds, {source.uid for source in sources})
        results = [done + 1]
        for number, (source, value) in enumerate(zip(sources, values, strict=True)):
            gradient = found.get(source.uid)
            if number >= len(carried):
                is_list = source.uid in lists
                results.append(value if gradient is None else _added(value, gradient, is_list))
            else:
                is_static = shapes.is_static(source.dims)
                like = value if is_static or gradient is not None else source
                results.append(zeros_like(like) if gradient is None else dense(gradient))
        return results

    initial = [convert(0, int32)]
    initial += [given[n] if n in given else zeros_like(node.outputs[n]) for n in carried]
    # Half types are added up in float32, except in a list, whose items may be too uneven to cast.
    totals = [
        in_float32_at_least(zeros_like(x))
        if shapes.is_static(x.dims) and x.uid not in lists
        else zero_items(x)
        for x in sources[len(carried) :]
    ]
    specs = [initial[0], *sources[: len(carried)], *totals]
    initial += totals
    graph = _GradientGraph(node, step, 0, count)
    traced(graph, specs, backward)
    values = graph.needed_values()
    added = _add_outputs(
        node, list(map(_list_of, values)), bodies=_with_outputs(node.bodies, 1, values)
    )
    for (value, placeholder), rows in zip(values.items(), added, strict=True):
        _become(
            placeholder,
            READ_ITEM,
            [graph.own(rows), graph.round],
            dims=value.dims,
            dtype=value.dtype,
        )
    test = traced(FunctionGraph(), specs, lambda done, *values: [done < rounds])
    limit = None if node.attrs["limit"] is None else node.inputs[node.attrs["limit"]]
    finals = zip(add_while(initial, test, graph, limit)[1:], sources, strict=True)
    return _scattered([cast(g, x.dtype) for g, x in finals], carried + captured, len(needed))


CASE = Op(
    "Case",
    impl=_run_by_the_interpreter,
    infer=_infer_case,
    gradient=_case_gradient,
    replay=_replay_case,
    node_name="cond",
    attributes={"bodies": Kind.BODIES, "owners": Kind.INTS},
)
WHILE = Op(
    "While",
    impl=_run_by_the_interpreter,
    infer=_infer_while,
    gradient=_while_gradient,
    replay=_replay_while,
    node_name="while",
    attributes={"bodies": Kind.BODIES, "carried": Kind.INTS, "limit": Kind.INTS},
)
