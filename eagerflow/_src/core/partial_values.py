"""Follows small values through a graph as it is built, so that computed shapes stay static."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.context import QUIET
from eagerflow._src.core.dtypes import string
from eagerflow._src.core.errors import OpError
from eagerflow._src.core.op import UNKNOWN, Effect
from eagerflow._src.core.tensor import Array, EagerTensor, SymbolicTensor, Tensor

if TYPE_CHECKING:
    from eagerflow._src.core.graph import Node

_MOST_ELEMENTS = 64


def _is_small(tensor: SymbolicTensor) -> bool:
    count = shapes.element_count(tensor.dims)
    return count is not None and count <= _MOST_ELEMENTS


def _is_whole(tensor: SymbolicTensor) -> bool:
    return tensor.known is not None and (tensor.dtype is string or tensor.known.dtype != object)


def _with_gaps(tensor: SymbolicTensor) -> Array:
    known = tensor.known
    return np.full(tensor.dims or (), None) if known is None else known.astype(object)


def propagate_known(node: Node) -> None:
    """Work out as much of a node's small integer and boolean outputs as can be known already."""
    op, inputs = node.op, node.inputs
    if not node.outputs or node.outputs[0].dtype.kind not in "iub" or not inputs:
        return
    if node.effect is not Effect.NONE or node.late or node.bodies:
        return
    if not all(map(_is_small, node.outputs)):
        return
    results: Any
    try:
        if op.reads_shape:
            dims = inputs[0].dims
            results = None if dims is None else op.impl(np, Shaped(dims), **node.attrs)
        elif all(_is_whole(t) and _is_small(t) for t in inputs):
            results = QUIET.copy().run(op.impl, np, *[t.known for t in inputs], **node.attrs)
        elif op.rearranges and all(map(_is_small, inputs)):
            results = op.impl(np, *map(_with_gaps, inputs), **node.attrs)
        else:
            return
    except OpError:  # The node may be in a branch that never runs.
        return
    for output, result in zip(
        node.outputs, results if node.is_multiple else [results], strict=True
    ):
        array = np.asarray(result)
        gaps = sum(item is None for item in array.flat)
        if not gaps:
            output.known = array.astype(output.dtype.numpy)
        elif gaps < array.size:
            output.known = array


class Shaped:
    """Stands for an array, for an op that only reads shapes."""

    def __init__(self, dims: tuple[Any, ...]) -> None:
        self.shape = dims


def static_value(tensor: Tensor) -> Array | None:
    """The whole value, if it is known. A graph then no longer lets its sources be fed."""
    if isinstance(tensor, EagerTensor):
        return tensor.array
    assert isinstance(tensor, SymbolicTensor)
    if not _is_whole(tensor):
        return None
    pending, pinned = [tensor], tensor.graph.unfeedable
    while pending:
        source = pending.pop()
        if source.known is not None and source not in pinned:
            pinned.add(source)
            pending += () if source.op.op.reads_shape else source.op.inputs
    return tensor.known


def python_value(array: Array) -> Any:
    """An array as an attribute: a number or nested tuples."""
    if array.ndim < 2:
        return tuple(array.tolist()) if array.ndim else array.item()
    return tuple(map(python_value, array))


def known_attribute(tensor: SymbolicTensor) -> Any:
    """What shape inference can know of a late attribute."""
    if tensor.known is None and not (tensor.dims and _is_small(tensor)):
        return UNKNOWN
    return python_value(_with_gaps(tensor))
