"""What tapes and `gradients` share around the sweep: its seeds, and the form of its results."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

from eagerflow._src.core import nest, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.tensor import SymbolicTensor
from eagerflow._src.ops.arrays.creation import ones, zeros
from eagerflow._src.ops.arrays.shaping import shape_of


class UnconnectedGradients(enum.Enum):
    """What to give for a source that the target does not depend on."""

    NONE = "none"
    ZERO = "zero"


def as_unconnected(value: UnconnectedGradients | str) -> UnconnectedGradients:
    return value if isinstance(value, UnconnectedGradients) else UnconnectedGradients(value)


def seeds_for(targets: Sequence[Any], given: Sequence[Any] | None) -> list[tuple[int, Any]]:
    """Each differentiable target's uid with its cotangent: the given one, or else ones."""
    if given is not None and len(given) != len(targets):
        raise ValueError(f"{len(given)} output gradients were given for {len(targets)} targets")
    seeds = []
    for target, seed in zip(targets, given or [None] * len(targets), strict=True):
        if not target.dtype.is_inexact:
            continue
        seed = ones(shape_of(target), target.dtype) if seed is None else convert(seed, target.dtype)
        if not shapes.compatible(seed.dims, target.dims):
            wanted, given_shape = shapes.show(target.dims), shapes.show(seed.dims)
            message = f"a target is {wanted}, but its gradient is {given_shape}."
            raise locate(ShapeError(message), "gradient")
        seeds.append((target.uid, seed))
    return seeds


def in_order_of(
    sources: Sequence[Any], found: dict[int, Any], unconnected: UnconnectedGradients | str
) -> list[Any]:
    """The gradient for each source."""
    wants_zeros = as_unconnected(unconnected) is UnconnectedGradients.ZERO
    results = []
    for source in sources:
        result = None if source is None else found.get(source.uid)
        if result is None and wants_zeros and source is not None:
            result = zeros(shape_of(source), source.dtype)
        elif type(result) is SymbolicTensor and result.dims != source.dims:
            result.set_shape(source.shape)
        results.append(result)
    return results


def cotangents_in(structure: Any) -> list[Any]:
    """One for each tensor of the targets. `IndexedSlices` stand for a single tensor."""
    return [
        part
        for leaf in nest.flatten(structure)
        for part in nest.flatten(leaf, not hasattr(leaf, "__tf_tensor__"))
    ]


def packed_gradients(sources: Any, results: Sequence[Any]) -> Any:
    """A composite's gradient is one like it, which keeps its integers, such as row splits."""
    remaining = iter(results)

    def gradient_of(source: Any) -> Any:
        if not isinstance(source, nest.Composite):
            return next(remaining)
        pairs = [(part, next(remaining)) for part in nest.flatten(source, True)]
        if all(g is None for _, g in pairs):
            return None
        parts = [
            x
            if not x.dtype.is_inexact
            else zeros(shape_of(x), x.dtype)
            if g is None
            else convert(g)
            for x, g in pairs
        ]
        return nest.pack_sequence_as(source, parts, True)

    return nest.map_structure(gradient_of, sources)
