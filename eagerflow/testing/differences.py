"""Finite differences that measure their own error, so that they need no tolerance to be set."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from eagerflow.core.forking import blas
from eagerflow.core.tensor import Array
from eagerflow.testing.probes import DOUBLE_EPSILON, Probe

_GROUPS_PER_INPUT = 4
_MOST_TRIALS = 2000  # Groups tried for one gradient. Only a great many kinks need more.
_MARGIN = 4  # On an estimate of an error.
# Steps for a single element, as multiples of the usual one.
_DOUBLE_STEPS = (1, 16, 2**-4, 256, 2**-8, 2**-12)
_COARSE_STEPS = (1, 4, 2**-2, 16, 2**-4, 2**-6)


class Difference(NamedTuple):
    """A derivative of each output in one direction, with what may be wrong with their sum."""

    slopes: Array
    total: float  # Of the slopes, weighted.
    bend: float  # How far the function is from smooth. At a kink, the change of slope.
    noise: float  # What rounding alone would give.

    @property
    def error(self) -> float:
        return self.bend + self.noise


class Comparison:
    """A reverse-mode gradient, held against finite differences."""

    def __init__(self, probe: Probe) -> None:
        self.probe, self.reverse = probe, probe.gradient()
        self.epsilon = DOUBLE_EPSILON if probe.is_widened else probe.epsilon
        self.step = 2.0 ** round(math.log2(self.epsilon) / 3)
        self.scale = np.maximum(np.abs(probe.point), 1)
        self.relative_tolerance = max(1e-4 if probe.epsilon < 1e-10 else 1e-3, 8 * probe.epsilon)
        given, wide = self.reverse.value, self.reverse.wide_value
        self.gradient = given if wide is None else np.where(np.isfinite(given), wide, given)
        # How much each element of the gradient loses to rounding in the function's own dtype.
        lost = np.nan_to_num(np.abs(given - self.gradient), posinf=0)
        largest = np.abs(given[np.isfinite(given)]).max(initial=0)
        if wide is None:
            lost = lost + self.reverse.epsilon * (16 * largest + 1)
        self.rounding = 8 * np.maximum(lost, np.median(lost) if lost.size else 0) + DOUBLE_EPSILON

    def difference(self, step: Array, is_group: bool = False) -> Difference:
        """The change in the outputs for each `step` of the inputs, from five points on a line."""
        probe, used = self.probe, self.probe.weights != 0
        near, back, far, far_back = [
            np.where(used, probe.evaluate(probe.point + n * step) - probe.centre, 0)
            for n in (1, -1, 2, -2)
        ]
        narrow, wide = (near - back) / 2, (far - far_back) / 4
        slopes = (4 * narrow - wide) / 3
        bends = np.abs(narrow - wide) + np.abs(2 * (near + back) - (far + far_back) / 2)
        sizes = np.where(used & ((far != 0) | (not is_group)), np.abs(probe.centre), 0)
        moved = np.nan_to_num(np.abs(self.gradient * probe.point)[step != 0], posinf=0).sum()
        with blas.lock:
            slope = probe.weights @ slopes
            bend = float(np.abs(probe.weights) @ bends)
            noise = self.epsilon * float(np.abs(probe.weights) @ sizes + moved)
        return Difference(slopes, slope, math.inf if math.isnan(bend) else bend, noise)

    def _group_agrees(self, places: Array) -> bool:
        """Whether all these elements are surely right. If not, they are tried in smaller groups."""
        step = np.zeros_like(self.scale)
        step[places] = self.step * (self.scale * self.probe.direction)[places]
        found, terms = self.difference(step, is_group=True), self.gradient[places] * step[places]
        sizes = np.abs(terms)
        typical = np.median(sizes[sizes > 0]) if (sizes > 0).any() else 0
        allowed = self.relative_tolerance * typical / 10 + 2 * _MARGIN * found.noise
        return bool(max(abs(terms.sum() - found.total), found.bend) <= allowed < math.inf)

    def differences_at(self, place: int) -> list[Difference]:
        """The derivative for one element at several steps, the most trustworthy first."""
        multiples = _DOUBLE_STEPS if self.epsilon == DOUBLE_EPSILON else _COARSE_STEPS
        sizes = [self.step * self.scale[place] * multiple for multiple in multiples]
        if 0 < (magnitude := abs(self.probe.point[place])) < 0.01:
            sizes += [self.step * magnitude * multiple for multiple in multiples[:2]]
        found = []
        for size in sizes:
            step = np.where(np.arange(len(self.scale)) == place, size, 0)
            found.append(Difference(*[part / size for part in self.difference(step)]))
        return sorted(found, key=lambda difference: difference.error)

    def is_kink(self, place: int) -> bool:
        best = self.differences_at(place)[0]
        return best.bend > 0.01 * abs(best.total) + 100 * best.noise

    def contradiction(self, place: int) -> Difference | None:
        """The finite difference that shows this element to be wrong, if there is one."""
        found, given = self.differences_at(place), self.gradient[place]
        if math.isnan(
            given
        ):  # To be expected where an output is not finite, or is about not to be.
            is_finite = math.isfinite(found[0].error) and self.probe.weights.all()
            return found[0] if is_finite else None
        if math.isinf(given):  # Right where the slope grows without bound as the step shrinks.
            is_smooth = found[0].error < 0.01 * abs(found[0].total) or not found[0].bend
            return found[0] if is_smooth else None
        allowed = self.relative_tolerance * abs(given) + self.rounding[place]
        if any(abs(each.total - given) <= allowed for each in found):
            return None
        is_wrong = all(abs(d.total - given) > allowed + _MARGIN * d.error for d in found[:2])
        return found[0] if is_wrong else None

    def suspects(self) -> Iterator[int]:
        """The elements that need a closer look, found by halving the groups that disagree."""
        starts = self.probe.inputs.starts
        pending = deque(
            group
            for start, end in pairwise(starts)
            for group in np.array_split(np.arange(start, end), _GROUPS_PER_INPUT)
            if group.size
        )
        for _ in range(_MOST_TRIALS):
            if not pending:
                break
            if not self._group_agrees(group := pending.popleft()):
                if group.size == 1:
                    yield int(group[0])
                else:
                    pending.extendleft(np.array_split(group, 2)[::-1])
