"""Decides whether the derivative for a suspect input is wrong, and of which output."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eagerflow.core.tensor import Array
from eagerflow.testing.differences import MARGIN, Ladder, Slopes, steps_for
from eagerflow.testing.probes import Probe, finite

_NEARBY_POINTS = 8


class Finding(NamedTuple):
    """A derivative that finite differences contradict."""

    places: Array  # In the inputs: one element, or equal ones that move together.
    weights: Array  # The cotangent.
    given: float  # By reverse mode.
    low: float  # By finite differences. The two differ only at a kink.
    high: float
    is_slight: bool = False  # Within the tolerance, though more than rounding.
    is_nonlinear: bool = False  # Right for a cotangent of 1.


def tolerance_of(probe: Probe) -> float:
    """The share of a derivative by which it may be off."""
    return max(1e-4 if probe.epsilon < 1e-10 else 1e-3, 8 * probe.epsilon)


def weighted(weights: Array, values: Array) -> Array:
    """The sum over the last axis, which values without weight do not affect."""
    return np.where(weights != 0, weights * values, 0).sum(-1)


def _halvings(weights: Array, badness: Callable[[Array], float]) -> list[Array]:
    """The weights of ever fewer outputs, down to one: each time those of the worse half."""
    found = [weights]
    while (outputs := np.flatnonzero(found[-1])).size > 1:
        is_early = np.arange(weights.size) < outputs[outputs.size // 2]
        found.append(max(found[-1] * is_early, found[-1] * ~is_early, key=badness))
    return found


def _contradiction(ladder: Ladder, places: Array, weights: Array) -> Finding | None:
    reverse = ladder.probe.gradient(weights)
    given = reverse.best_value[places].sum()
    for hidden in (True, False):
        slopes = ladder.slopes(hidden)
        slope, error = weighted(weights, slopes.value), weighted(np.abs(weights), slopes.error)
        gap = abs(given - slope)
        if not MARGIN * error < gap < math.inf:
            continue
        excess = gap - MARGIN * (error + reverse.noise(hidden, constants=True)[places].sum())
        # A function that rounds more coarsely than its dtype shows its slope only at longer steps.
        errors = weighted(np.abs(weights), ladder.errors(hidden))
        is_close = np.abs(weighted(weights, ladder.values) - given) <= 2 * errors
        if excess > 0 and not (is_close & (errors < min(gap / 4, abs(given) / 16))).any():
            size = weighted(np.abs(weights), np.abs(slopes.value))
            is_slight = excess <= tolerance_of(ladder.probe) * size
            return Finding(places, weights, given, slope, slope, is_slight)
    return None


def finding_at(probe: Probe, places: Array, weights: Array) -> Finding | None:
    """The simplest cotangent, among parts of `weights`, that shows these inputs to be wrong."""
    ladder = Ladder(probe, places)
    safe, close = ladder.slopes(hidden=True), ladder.slopes(hidden=False)
    slopes = Slopes(*np.where(close.error < safe.error, close, safe))
    weights = np.where(np.isfinite(slopes.error), weights, 0)

    def excess(weights: Array) -> float:
        gap = abs(
            probe.gradient(weights).best_value[places].sum() - weighted(weights, slopes.value)
        )
        return float(finite(gap - MARGIN * weighted(np.abs(weights), slopes.error)))

    if excess(weights) <= 0:
        return None
    halvings = _halvings(weights, excess)
    unit = (halvings[-1] != 0) * 1.0
    plain = _contradiction(ladder, places, unit)
    if plain and not plain.is_slight:
        return plain
    for cotangent in (-unit, *halvings[::-1]):
        if (found := _contradiction(ladder, places, cotangent)) and not found.is_slight:
            return found._replace(is_nonlinear=np.count_nonzero(cotangent) == 1)
    return plain


def not_finite_at(probe: Probe, reverse: Probe, place: int) -> Finding | None:
    """A gradient of NaN or infinity where the function gives no cause for one."""
    places, given = np.array([place]), reverse.value[place]
    if not probe.weights.all() or not np.isfinite(probe.point[place]):
        return None
    slopes = Ladder(probe, places).slopes(hidden=True)
    slope = weighted(probe.weights, slopes.value)
    error = weighted(np.abs(probe.weights), slopes.error)
    # NaN is to be expected where an output is about not to be finite, and infinity at a cusp.
    if not error < (math.inf if math.isnan(given) else 0.01 * abs(slope) + 1e-6):
        return None
    # A NaN spreads to all outputs, so choose one that does depend on the input.
    output = np.abs(slopes.value).argmax()
    unit, slope = (np.arange(probe.weights.size) == output) * 1.0, slopes.value[output]
    return Finding(places, unit, given, slope, slope)


def is_at_tie(probe: Probe, finding: Finding) -> bool:
    """Whether the slope depends on how a tie is broken, so that differences at it prove nothing.

    The median of three equal numbers does not move with any one of them, yet has a gradient.
    """
    places, weights, given, low, high, *_ = finding
    value = probe.point[places[0]]
    is_tied, unit = probe.point == value, np.isin(np.arange(probe.point.size), places)
    if is_tied.sum() < 2 or not math.isfinite(given):
        return False
    size, random = steps_for(probe).short * (abs(value) or 1), np.random.default_rng(0)

    def slope_at(shift: Array) -> Array:
        ahead, behind = [probe.evaluate(probe.point + size * (shift + n * unit)) for n in (2, -2)]
        return weighted(weights, ahead - behind) / (4 * size)

    shifts = random.uniform(-1, 1, (_NEARBY_POINTS, unit.size)) * is_tied
    slopes = np.array([[slope_at(shift), slope_at(-shift)] for shift in shifts])
    gap = max(low - given, given - high)
    noise = MARGIN * weighted(np.abs(weights), probe.noise()) / size
    # Curvature cancels in the mean of opposite shifts, which can therefore be held more closely.
    return not all(
        ((each >= low - slack - noise) & (each <= high + slack + noise)).all()
        for each, slack in ((slopes, gap / 32), (slopes.mean(1), gap / 1024))
    )
