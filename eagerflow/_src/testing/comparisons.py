"""Holds a reverse-mode gradient against finite differences, to find the suspect elements."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eagerflow._src.core.errors import OpError
from eagerflow._src.core.tensor import Array
from eagerflow._src.testing.differences import MARGIN, difference, scale_of, steps_for
from eagerflow._src.testing.findings import (
    Finding,
    finding_at,
    not_finite_at,
    tolerance_of,
    weighted,
)
from eagerflow._src.testing.probes import Probe, finite, norm

_BAND_BITS, _MOST_BANDS = 8, 16  # Elements are grouped with those of like size.
_MOST_TRIALS = 1000  # Groups tried for one gradient. Only a great many kinks need more.
_MOST_SLIGHT_TRIALS = 48  # Of groups that are off by less than the tolerance.
_MOST_SUSPECTS = 16
_BEND_OF_NOISE = 8  # A bend is a sum of several values, each with its rounding.
_UNBALANCED = 2.0**10  # A ratio between outputs from which the small ones are compared again.


def _bands(sizes: Array) -> list[Array]:
    """The places of the sizes, in groups within which none is negligible."""
    levels = np.log2(sizes.max(initial=0) / sizes) // _BAND_BITS
    levels = np.where(sizes > 0, np.minimum(levels, _MOST_BANDS), -1)
    return [np.flatnonzero(levels == level) for level in np.unique(levels)]


class MisshapenError(Exception):
    """A gradient's shape is not that of its source. The argument has the gradients' shapes."""


class _Trial(NamedTuple):
    """The gradient of some elements against one difference, for each unit of the step."""

    gap: float
    bend: float
    noise: float
    tolerated: float  # What the smallest element may be off by.
    slopes: Array  # Their size, for each output.
    is_bent: Array

    @property
    def error(self) -> float:
        return MARGIN * (self.bend + self.noise)

    @property
    def is_sharp(self) -> bool:
        """Whether an error in any one element would show. Close agreement is no accident."""
        return self.error <= self.tolerated or self.gap < self.tolerated / 8


class Comparison:
    """The gradient of one weighted sum of a function's outputs."""

    def __init__(self, probe: Probe, weights: Array | None = None, is_plain: bool = True) -> None:
        # Unless it `is_plain`, some weights are 0 or tiny, and a NaN may come from those alone.
        self.probe, self.is_plain = probe, is_plain
        self.weights = probe.weights if weights is None else weights
        self.reverse = probe.gradient(self.weights)
        if self.reverse.outputs.shapes != probe.inputs.shapes:
            raise MisshapenError(self.reverse.outputs.shapes)
        self.gradient = finite(self.reverse.best_value)
        self._is_noise_measured = False
        # For each output, from the differences taken so far: its slope, and whether it bends.
        self._slopes = np.zeros_like(self.weights)
        self.is_bent = np.zeros(self.weights.size, bool)

    def _noise(self, places: Array, step: Array) -> float:
        """The rounding in a difference and in the gradient, which is guessed until it matters."""
        probe, gradient = self.probe, self.gradient[places]
        if self._is_noise_measured:
            outputs, elements = probe.noise(), self.reverse.noise(constants=True)[places]
        else:
            outputs = probe.precision * finite(np.abs(probe.centre))
            elements = probe.epsilon * gradient
        inputs = probe.precision * gradient * finite(probe.point[places])
        return norm(self.weights * outputs) + norm(inputs) + norm(elements * step[places])

    def _trial(self, places: Array, size: float, scale: Array) -> _Trial:
        step = np.zeros_like(self.gradient)
        step[places] = size * finite(scale * self.probe.direction)[places]
        found, terms = difference(self.probe, step), self.gradient[places] * step[places]
        gap = abs(terms.sum() - weighted(self.weights, found.change))
        bend = norm(np.where(self.weights != 0, self.weights * found.bend, 0))
        noise = self._noise(places, step)
        may_be_kink = size == steps_for(self.probe).short and bend > _BEND_OF_NOISE * noise
        if (may_be_kink or gap > MARGIN * (bend + noise)) and not self._is_noise_measured:
            self._is_noise_measured = True
            noise = self._noise(places, step)
        tolerated = tolerance_of(self.probe) * np.abs(terms).min()
        floor = 16 * self.probe.precision * np.abs(self.probe.centre)
        is_bent = found.bend > 1e-3 * np.abs(found.change) + floor
        slopes = np.abs(found.change) / size
        return _Trial(gap / size, bend / size, noise / size, tolerated / size, slopes, is_bent)

    def _best_trial(self, places: Array) -> tuple[_Trial, bool]:
        """The trial at the step that suits these elements, and whether they are free of kinks."""
        (usual, short, long), point = steps_for(self.probe), self.probe.point
        first = self._trial(places, usual, scale_of(point))
        if first.is_sharp or first.gap > first.error:
            return first, True
        is_noisy = first.bend <= _BEND_OF_NOISE * first.noise
        if is_noisy and not first.noise:
            return first, True
        second = self._trial(places, long if is_noisy else short, scale_of(point))
        best = min(first, second, key=lambda trial: trial.error)
        # Curvature fades with the step, and a kink does not.
        smooth = max(_BEND_OF_NOISE * second.noise, finite(first.bend) * short / usual / 2)
        if is_noisy or second.bend <= smooth:
            return best, True
        magnitudes = np.abs(point[places])
        if not best.is_sharp and ((magnitudes > 0) & (magnitudes < 0.1)).any():
            third = self._trial(places, usual / 2, np.where(point == 0, 1, np.abs(point)))
            if third.is_sharp or third.gap > third.error:
                return third, True
        return best, best.is_sharp

    def _suspects(self) -> Iterator[int]:
        """The elements that need a closer look, found by halving groups, the worst group first."""
        is_known = np.isfinite(self.reverse.value) & np.isfinite(self.probe.point)
        sizes = finite(np.abs(self.gradient) * scale_of(self.probe.point))
        groups = [group[is_known[group]] for group in _bands(sizes)]
        pending: list[tuple[float, int, Array]] = []
        trials, slight, rank = 0, 0, math.inf
        while True:
            for group in filter(len, groups):
                trial, is_smooth = self._best_trial(group)
                self._slopes = np.maximum(self._slopes, trial.slopes)
                self.is_bent |= trial.is_bent
                is_off = trial.gap > trial.error
                if is_off and trial.gap <= trial.error + trial.tolerated / 8:
                    slight += 1
                    is_off = slight <= _MOST_SLIGHT_TRIALS
                trials += 1
                if trials <= _MOST_TRIALS and (is_off or (not is_smooth and group.size > 1)):
                    # Halves that are about as bad as their whole keep its rank, and so their order.
                    gap = rank if trial.gap > rank / 256 else trial.gap
                    heapq.heappush(pending, (-gap * is_off, int(group[0]), group))
            if not pending:
                return
            negated, first, group = heapq.heappop(pending)
            groups, rank = np.array_split(group, 2) if group.size > 1 else [], -negated or math.inf
            if group.size == 1:
                yield first

    def _scalings(self) -> Iterator[tuple[int, Array]]:
        """Elements whose gradient does not scale with the cotangent, each with such a cotangent."""
        large = 2.0 ** min(30, -math.log2(self.probe.tiny) // 3)  # Scaling by it is exact.
        given = self.reverse.value
        for factor in (-large, large, -1 / large):
            try:
                scaled = self.probe.gradient_value(self.weights * factor) / factor
            except OpError:  # It overflowed, and the function checks for that.
                continue
            gaps = finite(np.abs(scaled - given) - tolerance_of(self.probe) * np.abs(given))
            for place in np.argsort(-gaps)[:2]:
                if gaps[place] > self.probe.tiny * large:
                    yield int(place), self.weights * factor

    def findings(self, scales: bool = True) -> Iterator[Finding]:
        """What differences contradict, however slightly. `scales` tries other cotangents too."""
        probe = self.probe
        if self.is_plain:
            places = np.flatnonzero(~np.isfinite(self.reverse.value))[:_MOST_SUSPECTS]
            yield from filter(None, (not_finite_at(probe, self.reverse, n) for n in places))
        suspects = ((n, self.weights) for n in itertools.islice(self._suspects(), _MOST_SUSPECTS))
        scalings = self._scalings() if scales else ()
        for place, weights in itertools.chain(suspects, scalings):
            if found := finding_at(probe, np.array([place]), weights):
                yield found

    def rebalanced(self) -> Comparison | None:
        """After `findings`: a comparison for the outputs that larger ones, or kinks, drowned."""
        probe = self.probe
        resolution = probe.precision / steps_for(probe).usual / tolerance_of(probe)
        sizes = self._slopes + resolution * finite(np.abs(probe.centre))
        is_used = (self.weights != 0) & ~self.is_bent
        moving = sizes[is_used & (self._slopes > 0)]
        if not moving.size:
            return None
        if sizes[is_used].max() < _UNBALANCED * moving.min() and not self.is_bent.any():
            return None
        shares = np.minimum(2 ** np.round(np.log2(moving.min() / sizes)), 1)
        is_used &= shares > probe.tiny**0.5  # A smaller cotangent might underflow.
        weights = probe.outputs.rounded(np.where(is_used, self.weights * shares, 0))
        return Comparison(probe, weights, is_plain=False)


def comparisons_of(probe: Probe, is_plain: bool = True) -> Iterator[Comparison]:
    """Those that a function needs. Take the findings of each before asking for the next."""
    yield (first := Comparison(probe, is_plain=is_plain))
    if second := first.rebalanced():
        yield second
