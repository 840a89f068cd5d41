"""Checks one rule at its kinks and ties, where several values are right but not every value is."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from eagerflow._src.core.tensor import Array
from eagerflow._src.testing.differences import MARGIN, difference, kinked_outputs, steps_for
from eagerflow._src.testing.findings import Finding, finding_at, tolerance_of, weighted
from eagerflow._src.testing.probes import Probe

_MOST_KINKS = 4


def _kinked_ties(probe: Probe, values: Array) -> Iterator[Array]:
    """For each of the values at which there is a kink, the places of the inputs that have it."""
    is_moved = np.isin(probe.point, values)
    if kinked_outputs(probe, probe.direction * is_moved).any():
        if values.size == 1:
            yield np.flatnonzero(is_moved)
        else:
            for half in np.array_split(values, 2):
                yield from _kinked_ties(probe, half)


def _outside_slopes(probe: Probe, places: Array) -> Finding | None:
    """A derivative at a kink that is not between the slopes on its two sides."""
    unit = probe.inputs.mask(places)
    usual, short = np.multiply(steps_for(probe)[:2], abs(probe.point[places[0]]) or 1)
    sides, closer = [np.array(difference(probe, n * unit).sides) / n for n in (usual, short)]
    error = MARGIN * (np.abs(sides - closer).max(0) + probe.noise(hidden=True) / usual)
    low, high = sides.min(0), sides.max(0)
    is_kink = high - low > MARGIN * error  # At a jump or a cusp, the slopes do not settle.
    if not is_kink.any():
        return None
    slack = error + tolerance_of(probe) * np.abs(sides).max(0)
    first = np.arange(is_kink.size) == is_kink.argmax()
    for weights in (first * 1.0, is_kink * 1.0):
        given = probe.gradient(weights).best_value[places].sum()
        if weighted(weights, low - slack) > given or given > weighted(weights, high + slack):
            return Finding(places, weights, given, weighted(weights, low), weighted(weights, high))
    return None


def kink_findings(probe: Probe, is_simple: bool) -> Iterator[Finding]:
    """What is wrong at the kinks of a function that is one rule.

    Inputs that tie keep their tie when they move together, so then the derivative is an ordinary
    one. If the function `is_simple`, with one kink to an output, the two slopes there bound it.
    """
    values = np.unique(probe.point[np.isfinite(probe.point)])
    for tied in itertools.islice(_kinked_ties(probe, values), _MOST_KINKS):
        found = []
        if tied.size > 1:
            is_kinked = kinked_outputs(probe, probe.point == probe.point[tied[0]])
            if not is_kinked.all():
                found.append(finding_at(probe, tied, probe.weights * ~is_kinked))
        if is_simple:
            groups = [tied[:1], tied[-1:], tied] if tied.size > 1 else [tied]
            found += [_outside_slopes(probe, places) for places in groups]
        yield from filter(None, found)
