"""Finite differences that measure their own error, so that they need no tolerance to be set."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from eagerflow._src.core.caching import cached_property
from eagerflow._src.core.tensor import Array
from eagerflow._src.testing.probes import Probe

MARGIN = 4  # On an estimate of an error.
_LONGEST_STEP = 2.0**-4
_SINGLE_ROUNDING = 2.0**-21


class Steps(NamedTuple):
    """Sizes of step, relative to an input."""

    usual: float  # Where rounding and curvature do about equal harm.
    short: float
    long: float


def steps_for(probe: Probe) -> Steps:
    usual, short, long = [2.0 ** round(math.log2(probe.precision) * n) for n in (0.33, 0.46, 0.14)]
    return Steps(usual, short, min(long, max(_LONGEST_STEP, usual)))


def scale_of(point: Array) -> Array:
    return np.maximum(np.abs(point), 1)


class Difference(NamedTuple):
    """How much each output changes in one step, from five points on a line."""

    change: Array
    bend: Array  # How far the output is from smooth. At a kink, by how much the change does.
    sides: tuple[Array, Array]  # The change, from the points ahead and from those behind.
    is_flat: Array  # The output did not move at all.


def difference(probe: Probe, step: Array) -> Difference:
    near, back, far, far_back = [
        np.where(probe.weights != 0, probe.evaluate(probe.point + n * step) - probe.centre, 0)
        for n in (1, -1, 2, -2)
    ]
    narrow, wide = (near - back) / 2, (far - far_back) / 4
    ahead, behind = 2 * near - far / 2, far_back / 2 - 2 * back
    bend = np.abs(narrow - wide) + np.abs(ahead - behind)
    is_known = np.isfinite(bend)
    return Difference(
        np.where(is_known, (4 * narrow - wide) / 3, 0),
        np.where(is_known, bend, np.inf),
        (ahead, behind),
        (far == 0) & (far_back == 0),
    )


def kinked_outputs(probe: Probe, direction: Array) -> Array:
    """Which outputs have a kink, a jump or an edge in this direction: a bend at every scale."""
    usual, short, _ = steps_for(probe)
    step = direction * np.where(probe.point == 0, 1, np.abs(probe.point))
    found = difference(probe, usual * step)
    is_kinked = found.bend > 1e-3 * np.abs(found.change) + 16 * probe.precision * np.abs(
        probe.centre
    )
    if is_kinked.any():
        bend = difference(probe, short * step).bend
        is_kinked &= bend / short >= found.bend / usual / 2
        if is_kinked.any():
            is_kinked &= bend > MARGIN * probe.noise()
    return is_kinked


class Slopes(NamedTuple):
    """The derivative of each output in one direction."""

    value: Array
    error: Array


class Ladder:
    """Differences at steps of all sizes, shortest first, for equal inputs that move as one."""

    def __init__(self, probe: Probe, places: Array) -> None:
        bits, magnitude = round(-math.log2(probe.precision)), abs(probe.point[places[0]])
        ratios = _LONGEST_STEP / 2.0 ** np.arange(0, max(bits - 7, 2), max(bits // 12, 1))
        scales = [max(magnitude, 1), *[magnitude] * bool(probe.tiny / ratios[-1] < magnitude < 0.1)]
        sizes = np.unique(np.outer(scales, ratios))
        unit = probe.inputs.mask(places)
        found = [difference(probe, size * unit) for size in sizes]
        self.probe, self.sizes = probe, sizes[:, None]
        self.values = np.array([each.change for each in found]) / self.sizes
        self.bends = np.array([each.bend for each in found]) / self.sizes
        self.is_flat = np.array([each.is_flat for each in found])
        # Flat, and not because code that is out of sight rounds to float32.
        is_seen = probe.is_widened and not any(step.is_user_op for step in probe.program.steps)
        self.is_level = self.is_flat & (is_seen | (self.sizes > _SINGLE_ROUNDING * scales[0]))
        self.is_long = np.isin(self.sizes, np.multiply(scales, _LONGEST_STEP))

    @cached_property
    def _is_gentle(self) -> Array:
        """For each output, whether scaling the inputs changes it slowly, unlike in a tail."""
        found = difference(self.probe, _LONGEST_STEP * self.probe.point)
        return found.bend <= (np.abs(found.change) + np.abs(self.probe.centre)) / 10

    def errors(self, hidden: bool) -> Array:
        return self.bends + self.probe.noise(hidden) / self.sizes

    def slopes(self, hidden: bool) -> Slopes:
        """The best estimates, which allow for `hidden` rounding or else rule it out.

        An output that moves, and is smooth over a long step, is in no tail where rounding could
        hide its slope. So it is measured closely however small it is.
        """
        errors = self.errors(hidden)
        # A step that skips whole waves of a function looks smooth, but shorter ones contradict it.
        reach = np.where(self.is_flat, np.inf, MARGIN * self.errors(hidden=True))
        low = np.maximum.accumulate(self.values - reach)
        high = np.minimum.accumulate(self.values + reach)
        is_usable = (self.values + MARGIN * errors >= low) & (self.values - MARGIN * errors <= high)
        if not hidden:
            is_usable &= self.is_long & ~self.is_flat & self._is_gentle
        errors = np.where(is_usable, errors, np.inf)
        best = errors.argmin(0), np.arange(errors.shape[1])
        return Slopes(self.values[best], errors[best])
