"""Works out which nodes a `Session.run` needs, and their order."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from eagerflow.compat.v1.graphs import Graph
from eagerflow.core import shapes
from eagerflow.core.errors import InvalidArgumentError, locate
from eagerflow.core.graph import PLACEHOLDER, Body, Node
from eagerflow.core.op import Effect
from eagerflow.core.tensor import SymbolicTensor


def prune(
    graph: Graph, fetches: Sequence[SymbolicTensor | Node], feeds: Sequence[SymbolicTensor]
) -> Body:
    """The body that computes `fetches` from `feeds`.

    Reads that nothing orders come first, and so see the values from before the run. Everything else
    goes in order of creation.
    """
    fed = set(feeds)
    pending = [f if isinstance(f, Node) else f.op for f in fetches if f not in fed]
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

    def is_early(node: Node) -> bool:
        is_read = node.effect is Effect.READ and not node.control_inputs
        return is_read and graph.initializers.get(node.attrs["slot"]) not in needed

    nodes = sorted(needed.values(), key=lambda node: (not is_early(node), node.position))
    return Body(nodes, list(feeds), [f for f in fetches if isinstance(f, SymbolicTensor)])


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
        f"placeholder {node.name!r} ({tensor.dtype.name}, shape {shapes.show(tensor.dims)}) must be "
        f"fed. It was made {node.line}"
    )
