"""Works out which nodes a `Session.run` needs, and their order."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from eagerflow._src.compat.v1.graphs import Graph
from eagerflow._src.compat.v1.variables import VARIABLE
from eagerflow._src.compiler.partition import slots_of
from eagerflow._src.core import shapes
from eagerflow._src.core.errors import InvalidArgumentError, locate
from eagerflow._src.core.graph import PLACEHOLDER, Body, Node
from eagerflow._src.core.op import Effect
from eagerflow._src.core.tensor import SymbolicTensor

_READING, _COMPUTING, _WRITING = range(3)


def prune(
    graph: Graph, fetches: Sequence[SymbolicTensor | Node], feeds: Sequence[SymbolicTensor]
) -> Body:
    """The body that computes `fetches` from `feeds`.

    Reads that nothing orders come first, and so see the values from before the run. Writes and
    what follows them come last, so that a run fails before it changes anything if it can. Otherwise
    nodes go in order of creation. A variable that is itself fetched is read last of all.
    """
    fed = set(feeds)
    tensors = [f for f in fetches if isinstance(f, SymbolicTensor)]
    last_reads = {t: _read_again(t) for t in tensors if t.op.op is VARIABLE and t not in fed}
    pending = [
        f if isinstance(f, Node) else f.op for f in fetches if f not in fed and f not in last_reads
    ]
    needed: dict[Node, Node] = {}
    while pending:
        node = pending.pop()
        if node in needed or (
            node.outputs and node.effect is Effect.NONE and fed >= set(node.outputs)
        ):
            continue
        if node.op is PLACEHOLDER:
            raise locate(_missing_feed(node))
        needed[node] = cut = _cut_at(node, fed)
        pending += [tensor.op for tensor in cut.operands if tensor not in fed]
        pending += node.control_inputs

    def initializer_for(node: Node) -> Node | None:
        found = graph.initializers.get(node.attrs["slot"]) if node.effect is Effect.READ else None
        return found if found in needed else None

    def place(node: Node) -> float:
        """A run that initialises a variable reads it afterwards."""
        first = initializer_for(node)
        return node.position if first is None else max(node.position, first.position + 0.5)

    stages: dict[Node, int] = {}
    for node in sorted(needed, key=place):
        before = [t.op for t in needed[node].operands if t not in fed] + node.control_inputs
        if initializer_for(node) is not None:
            stages[node] = _WRITING
        elif node.effect is Effect.READ and not before:
            stages[node] = _READING
        else:
            own = _WRITING if _writes(node) else _COMPUTING
            stages[node] = max([own, *[stages.get(other, own) for other in before]])
    nodes = [needed[node] for node in sorted(stages, key=stages.__getitem__)]
    nodes += [read.op for read in last_reads.values()]
    return Body(nodes, list(feeds), [last_reads.get(tensor, tensor) for tensor in tensors])


def _read_again(variable: SymbolicTensor) -> SymbolicTensor:
    node = copy.copy(variable.op)
    node.outputs = [SymbolicTensor(node, 0, variable.dims, variable.dtype)]
    return node.outputs[0]


def _writes(node: Node) -> bool:
    """Random streams aside: drawing from one is part of computing."""
    slots = slots_of(Body([node], [], []))
    return any(is_written and slot.restart is None for slot, is_written in slots.items())


def _cut_at(node: Node, fed: set[SymbolicTensor]) -> Node:
    """A fed probability no longer comes from its logits, so its logarithm must not either."""
    if node.op.plain is None or fed.isdisjoint(node.inputs[:-1]):
        return node
    plain = copy.copy(node)
    plain.op, plain.inputs, plain.attrs = node.op.plain, node.inputs[:1], {}
    return plain


def _missing_feed(node: Node) -> InvalidArgumentError:
    (tensor,) = node.outputs
    return InvalidArgumentError(
        f"placeholder {node.name!r} ({tensor.dtype.name}, shape {shapes.show(tensor.dims)}) must "
        f"be fed. It was made {node.line}"
    )
