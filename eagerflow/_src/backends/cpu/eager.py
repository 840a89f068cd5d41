"""Runs an eager op as native code, once it has recurred with the same shapes for long enough."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from eagerflow._src.compiler import tiers
from eagerflow._src.compiler.layouts import is_plain_view
from eagerflow._src.core.context import overridden
from eagerflow._src.core.dispatch import spec_of
from eagerflow._src.core.op import LARGE, Effect, Op
from eagerflow._src.core.settings import settings
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.core.tensor import Array

_MOST_COMPILED, _MOST_BYTES = 512, 256 << 20

_compiled: dict[Hashable, Any] = {}  # A `Segment`, or None where the op would not compile.


def run_if_hot(op: Op, arrays: list[Array], attrs: dict[str, Any]) -> Array | None:
    """The op's one result, or None if NumPy should compute it."""
    parts: list[Any] = [op, *attrs.values()] if attrs else [op]
    for array in arrays:
        parts += array.shape, array.strides, array.dtype
    key = tuple(parts)
    try:
        segment = _compiled.get(key, _compiled)
    except TypeError:  # An attribute is unhashable.
        return None
    if segment is _compiled:
        segment = _admitted(key, op, arrays, attrs)
    if segment is None or settings.tier == "never" or settings.inspector is not None:
        return None
    results = segment.entry.call(*arrays)
    if type(results) is not tuple:
        results = segment.run_natively(arrays)
    return results[0] if type(results) is tuple else None


def _admitted(key: Hashable, op: Op, arrays: Sequence[Array], attrs: dict[str, Any]) -> Any:
    # A rearrangement of one tensor is a view in NumPy, which no copy can beat.
    is_view = op.rearranges and len(arrays) == 1
    if not tiers.may_compile() or op.effect is not Effect.NONE or op.lower is None or is_view:
        return None
    shape = attrs.get("shape")
    elements = sum(array.size for array in arrays) + (
        int(np.prod(shape)) if type(shape) is tuple else 0
    )
    if not tiers.is_op_due(key, elements, len(_compiled)):
        return None
    tiers.ledger.close(key)
    segment = _segment(op, arrays, attrs)
    while (
        len(_compiled) >= _MOST_COMPILED
        or sum(s.size for s in list(_compiled.values()) if s) > _MOST_BYTES
    ):
        _compiled.pop(next(iter(_compiled)), None)
    return _compiled.setdefault(key, segment)


def _segment(op: Op, arrays: Sequence[Array], attrs: dict[str, Any]) -> Any:
    from eagerflow._src.compiler.executable import Executable  # Most of the compiler; loaded late.
    from eagerflow._src.compiler.partition import NATIVE_DTYPES

    needs_copy = not all(array.flags.c_contiguous or is_plain_view(array) for array in arrays)
    if needs_copy and op.compiled_from == LARGE:  # That would cost as much as the arithmetic.
        return None
    graph = FunctionGraph(op.name)
    with overridden(graph=graph, recorders=()):
        inputs = [graph.parameter(spec_of(array)) for array in arrays]
        graph.outputs = graph.add(op, inputs, attrs).outputs
    if not all(tensor.dtype in NATIVE_DTYPES for tensor in (*inputs, *graph.outputs)):
        return None
    segment = Executable(graph.body(), follows_strides=True).whole
    return segment if segment and type(segment.run_natively(arrays)) is tuple else None
