"""Decides whether the derivative for a suspect input is wrong, and of which output."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eagerflow._src.core.tensor import Array
from eagerflow._src.testing.differences import MARGIN, Ladder, Slopes, difference, steps_for
from eagerflow._src.testing.probes import Probe, finite

_NEARBY_POINTS = 8


class Finding(NamedTuple):
    """A derivative that finite differences contradict."""

    places: Array  # In the inputs: one element, or equal ones that move together.
    weights: Array  # The cotangent.
    given: float  # By reverse mode.
    low: float  # By finite differences. The two differ only at a kink, and may be NaN there.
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


def _is_vouched_for(ladder: Ladder, weights: Array, given: float, gap: float) -> bool:
    """Whether some step clearly agrees. A staircase has one slope up close, and another afar."""
    errors = weighted(np.abs(weights), ladder.errors(hidden=False))
    is_close = np.abs(weighted(weights, ladder.values) - given) <= 2 * errors
    is_level = ladder.is_level[:, weights != 0].all(1)
    is_level &= weighted(np.abs(weights), ladder.errors(hidden=True)) < gap / 4
    return bool((is_close & (is_level | (errors < min(gap / 4, abs(given) / 16)))).any())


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
        if excess > 0 and not _is_vouched_for(ladder, weights, given, gap):
            size = weighted(np.abs(weights), np.abs(slopes.value))
            is_slight = excess <= tolerance_of(ladder.probe) * size
            return Finding(places, weights, given, slope, slope, is_slight)
    return None


def finding_at(probe: Probe, places: Array, weights: Array) -> Finding | None:
    """The simplest cotangent, among parts of `weights`, that shows these inputs to be wrong."""
    ladder = Ladder(probe, places)
    safe, close = ladder.slopes(hidden=True), ladder.slopes(hidden=False)
    best = np.where(close.error < safe.error, close, safe)
    # The many outputs that never move must not drown one that does.
    slopes = Slopes(*np.where(ladder.is_flat.all(0), 0, best))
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
    if not probe.weights.all() or not np.isfinite(probe.point[place]) or reverse.overflows:
        return None
    slopes = Ladder(probe, places).slopes(hidden=True)
    slope = weighted(probe.weights, slopes.value)
    error = weighted(np.abs(probe.weights), slopes.error)
    if weighted(np.abs(probe.weights), np.abs(slopes.value)) > 1 / probe.tiny:
        return None  # The right value is about too large for the dtype.
    # NaN is to be expected where an output is about not to be finite, and infinity at a cusp.
    if not error < (math.inf if math.isnan(given) else 0.01 * abs(slope) + 1e-6):
        return None
    # A NaN spreads to all outputs, so choose one that does depend on the input.
    output = np.abs(slopes.value).argmax()
    unit, slope = (np.arange(probe.weights.size) == output) * 1.0, slopes.value[output]
    slope = slope if slopes.error[output] <= 0.01 * abs(slope) + 1e-6 else math.nan
    return Finding(places, unit, given, slope, slope)


def is_isolated(probe: Probe, places: Array) -> bool:
    """Whether a result differs from its limit on both sides, as the signs of `qr` can at zeros."""
    step = probe.inputs.mask(places) * (abs(probe.point[places[0]]) or 1)
    far, near = [difference(probe, size * step) for size in steps_for(probe)[:2]]
    is_jump = (np.abs(far.bend - near.bend) < near.bend / 100) & (
        near.bend > 100 * probe.noise(True)
    )
    return bool((is_jump & (np.abs(near.change) < near.bend / 100)).any())


def is_at_tie(probe: Probe, finding: Finding) -> bool:
    """Whether the slope depends on how a tie is broken.

    The median of three equal numbers does not move with any one of them, yet has a gradient.
    """
    places, weights, given, low, high, *_ = finding
    value = probe.point[places[0]]
    is_tied, unit = probe.point == value, probe.inputs.mask(places)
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
