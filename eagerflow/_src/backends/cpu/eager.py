"""Runs an eager op as native code, once it has recurred with the same or similar shapes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from eagerflow._src.compiler import tiers
from eagerflow._src.compiler.layouts import is_plain_view
from eagerflow._src.core.context import overridden
from eagerflow._src.core.dispatch import spec_of
from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.op import LARGE, SMALL, Effect, Op, Spec
from eagerflow._src.core.settings import settings
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.core.tensor import Array

_MOST_COMPILED, _MOST_BYTES = 512, 256 << 20
_MOST_OUTLINES = 4096

_compiled: dict[Hashable, Any] = {}  # A `Segment`, or None where the op would not compile.
# By `_outlines`: the sizes that have come so far, and later a `Segment` for all sizes, or None.
_general: dict[Hashable, Any] = {}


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
        if not _may_compile(op, arrays):
            return None
        if type(results := _run_for_any_size(op, arrays, attrs)) is tuple:
            return results[0]
        segment = _admitted(key, op, arrays, attrs)
    if segment is None or settings.tier == "never" or settings.inspector is not None:
        return None
    results = segment.entry.call(*arrays)
    if type(results) is not tuple:
        results = segment.run_natively(arrays)
    return results[0] if type(results) is tuple else None


def _may_compile(op: Op, arrays: Sequence[Array]) -> bool:
    # A rearrangement of one tensor is a view in NumPy, which no copy can beat.
    is_view = op.rearranges and len(arrays) == 1
    return tiers.may_compile() and op.effect is Effect.NONE and op.lower is not None and not is_view


def _outlines(arrays: Sequence[Array]) -> Iterator[tuple[int, tuple[Spec, ...]]]:
    """Each size that might be the one that changes, with the specs that leave it open."""
    for size in sorted({size for array in arrays for size in array.shape} - {0, 1}):
        dims = [tuple([None if n == size else n for n in array.shape]) for array in arrays]
        yield size, tuple([Spec(d, OF_NUMPY[x.dtype]) for d, x in zip(dims, arrays, strict=True)])


def _run_for_any_size(op: Op, arrays: Sequence[Array], attrs: dict[str, Any]) -> Any:
    """One program serves calls that differ in one size, so that none is compiled for each."""
    if max(array.size for array in arrays) < LARGE:
        return None
    if op.compiled_from >= SMALL and not all(array.flags.c_contiguous for array in arrays):
        return None  # A view would be copied first.
    for size, specs in _outlines(arrays):
        known = _general.get(key := (op, specs, *attrs.values()), frozenset())
        if type(known) is frozenset:
            _note_size(key, known | {size}, op, specs, attrs)
        elif known is not None:
            results = known.entry.call(*arrays)
            return results if type(results) is tuple else known.run_for_any_sizes(arrays)
    return None


def _note_size(
    key: Hashable, sizes: frozenset[int], op: Op, specs: Sequence[Spec], attrs: dict[str, Any]
) -> None:
    is_due = tiers.is_general_op_due(len(sizes))
    held = sum(getattr(known, "size", 0) for known in list(_general.values())) if is_due else 0
    if held > _MOST_BYTES or len(_general) > _MOST_OUTLINES:
        _general.clear()
    _general[key] = None if is_due else sizes
    if is_due:
        with suppress(Exception):  # The op needs this size. A true fault shows in NumPy's turn.
            _general[key] = _segment(op, specs, attrs, follows_strides=False)


def _admitted(key: Hashable, op: Op, arrays: Sequence[Array], attrs: dict[str, Any]) -> Any:
    shape = attrs.get("shape")
    elements = sum(array.size for array in arrays) + (
        int(np.prod(shape)) if type(shape) is tuple else 0
    )
    if not tiers.is_op_due(key, elements, len(_compiled)):
        return None
    tiers.ledger.close(key)
    segment = _tried_segment(op, arrays, attrs)
    while (
        len(_compiled) >= _MOST_COMPILED
        or sum(s.size for s in list(_compiled.values()) if s) > _MOST_BYTES
    ):
        _compiled.pop(next(iter(_compiled)), None)
    return _compiled.setdefault(key, segment)


def _tried_segment(op: Op, arrays: Sequence[Array], attrs: dict[str, Any]) -> Any:
    needs_copy = not all(array.flags.c_contiguous or is_plain_view(array) for array in arrays)
    if needs_copy and op.compiled_from == LARGE:  # That would cost as much as the arithmetic.
        return None
    segment = _segment(op, [*map(spec_of, arrays)], attrs, follows_strides=True)
    return segment if segment and type(segment.run_natively(arrays)) is tuple else None


def _segment(op: Op, specs: Sequence[Spec], attrs: dict[str, Any], follows_strides: bool) -> Any:
    from eagerflow._src.compiler.executable import Executable  # Most of the compiler; loaded late.
    from eagerflow._src.compiler.partition import NATIVE_DTYPES

    graph = FunctionGraph(op.name)
    with overridden(graph=graph, recorders=()):
        inputs = [*map(graph.parameter, specs)]
        graph.outputs = graph.add(op, inputs, attrs).outputs
    if not all(tensor.dtype in NATIVE_DTYPES for tensor in (*inputs, *graph.outputs)):
        return None
    return Executable(graph.body(), follows_strides=follows_strides).whole
