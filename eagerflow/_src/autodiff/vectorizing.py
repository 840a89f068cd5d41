"""Traces a function on one element, and runs it on all of them at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eagerflow._src.autodiff.batching import run_batched
from eagerflow._src.core import nest, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.graph import Node
from eagerflow._src.core.op import Spec
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.shaping import shape, squeeze
from eagerflow._src.ops.math.logic import equal, select


def _batch_size(batches: Sequence[Tensor]) -> Any:
    """The length that the first axes broadcast to: an int, or else a tensor."""
    lengths = {None if x.dims is None else x.dims[0] for x in batches if x.dims != ()}
    known = lengths - {None, 1}
    if len(known) > 1 or not batches or any(x.dims == () for x in batches):
        given = ", ".join(shapes.show(x.dims) for x in batches) or "no tensors"
        raise locate(ShapeError(f"needs first axes of one length, got {given}."), "vectorized_map")
    if known or None not in lengths:
        return known.pop() if known else 1
    size = shape(batches[0])[0]
    for x in batches[1:]:
        size = select(equal(size, 1), shape(x)[0], size)
    return size


def _of_length(x: Tensor, size: Any) -> Tensor:
    if x.dims is not None and x.dims[0] is not None:
        return x
    whole = broadcast_to(x, concat([[size], shape(x)[1:]], 0))
    whole.set_shape(x.dims and (None if isinstance(size, Tensor) else size, *x.dims[1:]))
    return whole


def _as_result(leaf: Any) -> Tensor | None:
    return None if leaf is None or isinstance(leaf, Node) else convert(leaf)


def map_in_batch(fn: Callable[[Any], Any], elems: Any) -> Any:
    """`fn` of each row of the tensors in `elems`, stacked. A first axis of length 1 broadcasts."""
    batches = [convert(leaf) for leaf in nest.flatten(elems)]
    size = _batch_size(batches)
    graph = FunctionGraph("vectorized_map")
    with graph.tracing():
        elements = [graph.parameter(Spec(x.dims and x.dims[1:], x.dtype)) for x in batches]
        result = nest.map_structure(_as_result, fn(nest.pack_sequence_as(elems, elements)))
        graph.outputs = [graph.own(y) for y in nest.flatten(result) if y is not None]
    batched = [not x.dims or x.dims[0] != 1 for x in batches]
    arguments = [
        _of_length(x, size) if varies and len(batches) > 1 else x if varies else squeeze(x, 0)
        for x, varies in zip(batches, batched, strict=True)
    ]
    arguments += [outer for outer, _ in graph.symbolic_captures]
    batched += [False] * (len(arguments) - len(batched))
    outputs = iter(run_batched(graph.body(), arguments, batched, size))
    return nest.map_structure(lambda y: y if y is None else next(outputs), result)
