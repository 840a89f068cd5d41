"""Turns an eager tape's records into those of a graph, in which sizes may be left open."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from eagerflow._src.autodiff.rules import Ghost
from eagerflow._src.autodiff.sweep import Record
from eagerflow._src.compiler.patterns import Pattern
from eagerflow._src.core.convert import as_attribute
from eagerflow._src.core.dtypes import int64
from eagerflow._src.core.op import Spec
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.core.tensor import Array, SymbolicTensor
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.conversion import identity
from eagerflow._src.ops.arrays.creation import zero_of
from eagerflow._src.ops.arrays.slicing import slice_attributes

# Those that every differentiable op also takes late.
SIZE_ATTRIBUTES = frozenset(["shape", "sizes", "count", "multiples", "paddings", "key"])


def _changed(value: Any, change: Callable[[int], Any]) -> Any:
    if type(value) is tuple:
        return tuple([_changed(item, change) for item in value])
    if type(value) is slice:
        return slice(_changed(value.start, change), _changed(value.stop, change), value.step)
    return change(value) if type(value) is int else value


def with_sizes(attrs: dict[str, Any], change: Callable[[int], Any]) -> dict[str, Any]:
    """The attributes, with `change` of each size in them."""
    return {k: _changed(v, change) if k in SIZE_ATTRIBUTES else v for k, v in attrs.items()}


def _is_open(value: Any) -> bool:
    return any(map(_is_open, value)) if type(value) is tuple else type(value) is SymbolicTensor


def _late(attrs: dict[str, Any], sizes: Iterator[Any]) -> dict[str, Any]:
    opened = with_sizes(attrs, lambda size: next(sizes))
    if "key" in attrs:
        return attrs | slice_attributes(opened["key"])
    return attrs | {k: as_attribute(v) for k, v in opened.items() if _is_open(v)}


def symbolic_records(
    graph: FunctionGraph, records: list[Record], arrays: Sequence[Array], pattern: Pattern | None
) -> list[Record]:
    """The graph takes the arrays, and then the symbols of the pattern, which fits a tape's form."""
    symbols = [graph.placeholder(Spec((), int64)) for _ in range(len(pattern or ()))]
    sizes = iter(pattern.filled(symbols) if pattern else ())
    parameters: dict[int, Any] = {}

    def symbolic(saved: Any) -> Any:
        shape = tuple(islice(sizes, len(saved.dims))) if pattern else saved.dims
        dims = tuple([size if type(size) is int else None for size in shape])
        if type(saved) is not Ghost:
            if id(saved.array) not in parameters:
                parameters[id(saved.array)] = graph.placeholder(Spec(dims, saved.dtype))
            stand_in = identity(parameters[id(saved.array)])
        elif None in dims:
            stand_in = broadcast_to(zero_of(saved.dtype), shape)
        else:
            return saved
        stand_in.uid = saved.uid
        return stand_in

    uses = [
        use._replace(inputs=[*map(symbolic, use.inputs)], outputs=[*map(symbolic, use.outputs)])
        for use in records
    ]
    graph.inputs += [*[parameters[id(array)] for array in arrays], *symbols]
    return [use._replace(attrs=_late(use.attrs, sizes)) for use in uses] if pattern else uses
