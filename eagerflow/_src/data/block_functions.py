"""A function of one element, rewritten to take a block of them."""

from __future__ import annotations

import math
from typing import NamedTuple

from eagerflow._src.autodiff.batching import BatchByRules
from eagerflow._src.compiler.executable import Executable
from eagerflow._src.core import shapes
from eagerflow._src.core.errors import OpError
from eagerflow._src.core.graph import CONST, Body
from eagerflow._src.core.op import Effect, Spec
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.ops.batch_rules import sizes_of

_BLOCK_VALUES = 1 << 18  # In a block's largest tensor, so that it stays in the cache.
_MOST_ROWS, _FEWEST_ROWS = 1024, 16


class BlockFunction(NamedTuple):
    executable: Executable
    rows: int


def block_function(body: Body, captures: int) -> BlockFunction | None:
    """None unless the body is pure, has small tensors, and every op has a batch rule."""
    elements = body.inputs[: len(body.inputs) - captures]
    nodes = [node for node in body.nodes if node.op is not CONST]
    is_pure = all(
        node.effect in (Effect.NONE, Effect.CHECK)
        and not node.bodies
        and "cell_of" not in node.attrs
        for node in nodes
    )
    tensors = [*elements, *body.outputs]
    if not (
        is_pure and elements and body.outputs and all(shapes.is_static(t.dims) for t in tensors)
    ):
        return None
    tensors += [output for node in nodes for output in node.outputs]
    largest = max(math.prod(filter(None, tensor.dims or ())) for tensor in tensors)
    if (rows := min(_BLOCK_VALUES // largest, _MOST_ROWS)) < _FEWEST_ROWS:
        return None
    graph = FunctionGraph("block")
    with graph.tracing():
        arguments = [graph.parameter(Spec((None, *(x.dims or ())), x.dtype)) for x in elements]
        arguments += [graph.parameter(Spec(x.dims, x.dtype)) for x in body.inputs[len(elements) :]]
        batched = [True] * len(elements) + [False] * captures
        try:
            outputs = BatchByRules(body, arguments, batched, sizes_of(arguments[0])[0]).outputs()
        except (NotImplementedError, OpError):
            return None
        graph.outputs = list(map(graph.own, outputs))
    return BlockFunction(Executable(graph.body()), rows)
