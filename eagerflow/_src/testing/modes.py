"""Holds a reverse-mode gradient against forward mode, and against its own compiled form."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from eagerflow._src.core.errors import OperatorNotAllowedInGraphError
from eagerflow._src.core.settings import settings
from eagerflow._src.core.tensor import Array
from eagerflow._src.testing.comparisons import Comparison
from eagerflow._src.testing.differences import MARGIN, Ladder
from eagerflow._src.testing.findings import tolerance_of, weighted
from eagerflow._src.testing.probes import norm, tangent_call
from eagerflow._src.testing.programs import Call
from eagerflow._src.tracing.function import Function

_ROUNDINGS = 64  # By how many two ways to the same derivative may differ.
_MOST_SUSPECTS = 16
_TIER_LOCK = threading.RLock()  # The settings are the process's.


class Disagreement(NamedTuple):
    """Two values for the derivative of the weighted outputs, for one element of the inputs."""

    place: int
    reverse: float
    other: float


def _is_near_kink(comparison: Comparison, found: Disagreement) -> bool:
    """Whether the slope changes by the gap so close by that rounding may choose either side."""
    probe = comparison.probe
    ladder = Ladder(probe, np.array([found.place]))
    is_near = ladder.sizes[:, 0] <= _ROUNDINGS * probe.epsilon * max(
        abs(probe.point[found.place]), 1
    )
    bends = weighted(np.abs(comparison.weights), ladder.bends)[: is_near.sum() + 1]
    return bool(abs(found.reverse - found.other) <= MARGIN * bends[-1])


def against_forward_mode(comparison: Comparison) -> Disagreement | None:
    probe, weights, reverse = comparison.probe, comparison.weights, comparison.reverse
    gradient, places = comparison.gradient, np.arange(comparison.gradient.size)
    if not np.isfinite(reverse.value).all() or not probe.weights.all():
        return None  # An infinite partial derivative times a tangent of 0 would be NaN.

    def along(direction: Array) -> Call:
        return tangent_call(probe.call, probe.inputs.arrays(direction))

    def excess(tangents: Array, direction: Array) -> float:
        terms = np.concatenate([weights * tangents, -gradient * direction])
        allowed = _ROUNDINGS * probe.epsilon * norm(terms)
        return float(np.nan_to_num(abs(terms.sum()) - allowed, nan=np.inf))

    def wide_excess(places: Array) -> float:
        direction = probe.direction * probe.inputs.mask(places)
        return excess(probe.of(along(direction)).best_value, direction)

    if excess(probe.value_of(along(probe.direction)), probe.direction) <= 0:
        return None
    if not places.size or wide_excess(places) <= 0:
        return None
    while places.size > 1:
        places = max(np.array_split(places, 2), key=wide_excess)
    (place,), tangent = places, probe.of(along(probe.inputs.mask(places) * 1.0))
    found = Disagreement(place, gradient[place], float(weighted(weights, tangent.best_value)))
    gap = abs(found.other - found.reverse) - tolerance_of(probe) * abs(found.reverse)
    if not np.isfinite(gap) and (tangent.overflows or not comparison.is_plain):
        return None
    if gap <= 0 or gap <= (noise := MARGIN * reverse.noise(hidden=True, constants=True)[place]):
        return None
    noise += MARGIN * weighted(np.abs(weights), tangent.noise(hidden=True, constants=True))
    return None if gap <= noise else found


@contextmanager
def in_tier(compiled: bool) -> Iterator[None]:
    """Keeps to one tier: an op that is compiled once it recurs would round in two ways."""
    with _TIER_LOCK:
        before, settings.tier = settings.tier, "always" if compiled else "never"
        try:
            yield
        finally:
            settings.tier = before


def against_native_code(comparison: Comparison) -> Disagreement | None:
    reverse = comparison.reverse
    try:
        with reverse.footprint.rewound(), in_tier(compiled=True):
            results = Function(reverse.call)(list(reverse.sources))
    except OperatorNotAllowedInGraphError:
        return None  # It needs its tensors' values, so it only ever runs eagerly.
    eager, native = reverse.value, reverse.outputs.vector([g.array for g in results])
    gaps = np.nan_to_num(np.abs(native - eager), nan=np.inf, posinf=np.inf)
    gaps = np.where(np.isfinite(eager), gaps - tolerance_of(reverse) * np.abs(eager), 0)
    if (gaps > 0).any():
        lost = np.abs(eager - reverse.best_value)
        gaps -= MARGIN * (lost + 2 * reverse.noise(hidden=True, own=True))
    for place in np.flatnonzero(gaps > 0)[:_MOST_SUSPECTS]:
        found = Disagreement(place, eager[place], native[place])
        if not _is_near_kink(comparison, found):
            return found
    return None
