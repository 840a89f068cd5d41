"""Finds the runs of nodes whose shapes stay the same while those of some inputs keep changing.

Cut out, such a run is compiled once: what follows a resize, or a decoder beside its growing output.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection

from eagerflow._src.compiler.interpreter import ELEMENTS_PER_NODE
from eagerflow._src.compiler.partition import may_be_fixed
from eagerflow._src.core import shapes
from eagerflow._src.core.graph import CONST, Body, Node
from eagerflow._src.core.op import Effect
from eagerflow._src.core.tensor import SymbolicTensor
from eagerflow._src.ops.random.streams import NEXT_KEY

_LEAST_WORK = 10  # In small ops. A run with less saves too little to pay for two more calls.


def _work(node: Node) -> float:
    sizes = [math.prod(filter(None, tensor.dims or ())) for tensor in node.outputs]
    return 1 + sum(sizes) / ELEMENTS_PER_NODE


def cuts_around_unaffected_runs(body: Body, changing: Collection[SymbolicTensor]) -> set[Node]:
    """The nodes that should start a new part.

    There are none if the body writes variables, as a failure must leave all of those unchanged.
    """
    writes = (node for node in body.all_nodes() if node.effect in (Effect.WRITE, Effect.UPDATE))
    if any(node.op is not NEXT_KEY for node in writes):
        return set()
    affected = set(changing)  # Their shapes may change, or their values if they may be sizes.

    def is_unaffected(node: Node) -> bool:
        reached = [tensor for tensor in node.operands if tensor in affected]
        if reached:
            affected.update(
                y for y in node.outputs if may_be_fixed(y) or not shapes.is_static(y.dims)
            )
        is_sized_anew = any(node.attrs[name] in affected for name in node.late)
        tensors = [*reached, *node.outputs] if reached else []
        return not is_sized_anew and all(shapes.is_static(tensor.dims) for tensor in tensors)

    nodes = [node for node in body.nodes if node.op is not CONST]
    cuts, was_cut_out = set(), False
    for unaffected, run in (
        (key, [*group]) for key, group in itertools.groupby(nodes, is_unaffected)
    ):
        is_cut_out = unaffected and sum(map(_work, run)) >= _LEAST_WORK
        if is_cut_out != was_cut_out and run[0] is not nodes[0]:
            cuts.add(run[0])
        was_cut_out = is_cut_out
    return cuts
