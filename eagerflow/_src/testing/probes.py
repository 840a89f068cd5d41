"""A function under test, seen as a map between real vectors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from eagerflow._src.autodiff.forward import ForwardAccumulator
from eagerflow._src.autodiff.recomputing import Footprint
from eagerflow._src.autodiff.tape import GradientTape
from eagerflow._src.core.caching import cached_property
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import wrap
from eagerflow._src.core.errors import OpError
from eagerflow._src.core.tensor import Array, Tensor
from eagerflow._src.core.variable import Variable
from eagerflow._src.ops.arrays.creation import zeros_like
from eagerflow._src.testing.programs import Call, Program, widest
from eagerflow._src.testing.rounding import Rounding, disturbed, limits_of, shares_of

DOUBLE_EPSILON = float(np.finfo(np.float64).eps)
_DOUBLE_TINY = float(np.finfo(np.float64).tiny)
_NOISE_SAMPLES = 8
_HIDDEN_ROUNDINGS = 8


class Layout:
    """Where each element of some tensors is in one real vector. A complex one takes two places."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        self.shapes = [x.array.shape for x in tensors]
        self.dtypes = [x.dtype for x in tensors]
        self.starts = np.cumsum([0, *[x.array.size * (1 + x.dtype.is_complex) for x in tensors]])
        self.size = int(self.starts[-1])

    def vector(self, arrays: Sequence[Array]) -> Array:
        """The arrays' elements; all NaN if their shapes are not this layout's."""
        if [array.shape for array in arrays] != self.shapes:
            return np.full(self.size, np.nan)
        parts = [
            array.astype(widest(dtype).numpy).ravel().view(np.float64)
            for array, dtype in zip(arrays, self.dtypes, strict=True)
        ]
        return np.concatenate([np.zeros(0), *parts])

    def arrays(self, vector: Array, widen: bool = False) -> list[Array]:
        parts = zip(np.split(vector, self.starts[1:-1]), self.shapes, self.dtypes, strict=False)
        return [
            part.view(widest(dtype).numpy)
            .reshape(shape)
            .astype((widest(dtype) if widen else dtype).numpy)
            for part, shape, dtype in parts
        ]

    def mask(self, places: Array) -> Array:
        chosen = np.zeros(self.size, bool)
        chosen[places] = True
        return chosen

    def rounded(self, vector: Array) -> Array:
        return self.vector(self.arrays(vector))

    def find(self, place: int) -> tuple[int, str]:
        """Which tensor a place is in, and its element as text."""
        number = int(np.searchsorted(self.starts, place, "right")) - 1
        offset, part = place - self.starts[number], ""
        if self.dtypes[number].is_complex:
            offset, part = offset // 2, (".real", ".imag")[offset % 2]
        index = [int(n) for n in np.unravel_index(offset, self.shapes[number])]
        return number, f"{index or ''}{part}"


def gradient_call(call: Call, seeds: Sequence[Array]) -> Call:
    """The function that gives `call`'s gradient for each source, from these cotangents."""

    def gradient(sources: Sequence[Any]) -> list[Tensor]:
        with GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            outputs = call(sources)
        found = tape.gradient(outputs, list(sources), list(map(wrap, seeds)))
        return [
            zeros_like(x) if g is None else convert(g) for g, x in zip(found, sources, strict=True)
        ]

    return gradient


def tangent_call(call: Call, tangents: Sequence[Array]) -> Call:
    """The function that gives the tangents of `call`'s outputs, from those of its sources."""

    def tangent(sources: Sequence[Any]) -> list[Tensor]:
        with ForwardAccumulator(list(sources), list(map(wrap, tangents))) as accumulator:
            outputs = call(sources)
        return list(accumulator.jvp(outputs, "zero"))

    return tangent


class Probe:
    """Evaluates a function and its derivatives near one point, always from the same state."""

    def __init__(self, call: Call, sources: Sequence[Any], footprint: Footprint) -> None:
        self.call, self.sources, self.footprint = call, sources, footprint
        with footprint.rewound():
            self.program = Program(call, sources)
        self.inputs, self.outputs = Layout(sources), Layout(self.program.outputs)
        self.point = self.inputs.vector([x.array for x in sources])
        self.value = self.outputs.vector([y.array for y in self.program.outputs])
        used = self.program.dtypes().union(self.inputs.dtypes, self.outputs.dtypes)
        # Those of the coarsest dtypes that the function computes in.
        self.epsilon = max(float(limits_of(dtype).eps) for dtype in used)
        self.tiny = max(float(limits_of(dtype).tiny) for dtype in used)
        self._noises: dict[Rounding, Array] = {}

    @cached_property
    def direction(self) -> Array:
        return self.inputs.rounded(uneven(self.inputs.size, seed=0))

    @cached_property
    def weights(self) -> Array:
        """A cotangent, which is uneven so that errors in different outputs do not cancel."""
        weights = uneven(self.outputs.size, seed=1) if self.outputs.size > 1 else 1
        return self.outputs.rounded(np.where(np.isfinite(self.value), weights, 0.0))

    def of(self, call: Call) -> Probe:
        """Another function of the same sources."""
        return Probe(call, self.sources, self.footprint)

    @contextmanager
    def at(self, arrays: Sequence[Array]) -> Iterator[list[Any]]:
        """The sources, with other values."""
        pairs = zip(self.sources, arrays, strict=True)
        with self.footprint.rewound():
            yield [x.assign(a) if isinstance(x, Variable) else wrap(a) for x, a in pairs]

    def called(self, point: Array) -> Array:
        with self.at(self.inputs.arrays(point)) as sources:
            return self.outputs.vector([y.array for y in self.call(sources)])

    def replayed(self, point: Array, widen: bool = True) -> Array:
        values = self.program.values(self.inputs.arrays(point, widen), widen)
        return self.outputs.vector(self.program.results(values))

    @cached_property
    def is_replayable(self) -> bool:
        """Whether the recorded ops are the whole function, which they aren't if it uses NumPy."""
        if self.program.has_opaque_block():  # Which a saturated one would not show below.
            return False
        step = self.epsilon**0.5 * self.direction * np.maximum(np.abs(self.point), 1e-3)
        nearby = self.inputs.rounded(self.point + step)
        replayed = self._or_nan(lambda point: self.replayed(point, widen=False), nearby)
        return np.array_equal(self._or_nan(self.called, nearby), replayed, equal_nan=True)

    @cached_property
    def wide_value(self) -> Array | None:
        """The value in double precision, if the function's ops allow it."""
        if self.epsilon == DOUBLE_EPSILON:
            return self.value
        try:
            return self.replayed(self.point)
        except (TypeError, OpError):
            return None

    @cached_property
    def best_value(self) -> Array:
        """The value without the rounding of a coarse dtype, but with its NaN and infinities."""
        wide = self.value if self.wide_value is None else self.wide_value
        return np.where(np.isfinite(self.value) & np.isfinite(wide), wide, self.value)

    @cached_property
    def overflows(self) -> bool:
        """Whether a right value is about too large for the dtype, so that NaN may spread."""
        wide = self.wide_value
        return wide is not None and bool((np.abs(finite(wide)) > 1 / self.tiny).any())

    @cached_property
    def is_widened(self) -> bool:
        return self.wide_value is not None and self.is_replayable

    @cached_property
    def precision(self) -> float:
        """The rounding of `evaluate`."""
        return DOUBLE_EPSILON if self.is_widened else self.epsilon

    def evaluate(self, point: Array) -> Array:
        """The value, as precisely as it can be had; NaN outside the function's domain."""
        return self._or_nan(self.replayed if self.is_widened else self.called, point)

    @cached_property
    def centre(self) -> Array:
        return self.wide_value if self.is_widened else self.value

    def _or_nan(self, evaluate: Callable[[Array], Array], point: Array) -> Array:
        try:
            return evaluate(point)
        except (OpError, ArithmeticError, AssertionError, ValueError):
            return np.full(self.outputs.size, np.nan)

    def noise(self, hidden: bool = False, constants: bool = False, own: bool = False) -> Array:
        """How far rounding may move each output: that of `evaluate`, or of the `own` dtype.

        `hidden` and `constants` are as in `Rounding`.
        """
        rounding = Rounding(self.epsilon if own else self.precision, hidden, constants)
        if rounding not in self._noises:
            self._noises[rounding] = self._measured_noise(rounding)
        return self._noises[rounding]

    def _measured_noise(self, rounding: Rounding) -> Array:
        epsilon, changes = rounding.epsilon, [np.zeros_like(self.value)]
        if self.wide_value is not None:
            exact = self.program.values(self.inputs.arrays(self.point, widen=True), widen=True)
            for seed in range(_NOISE_SAMPLES):
                results = self.program.results(disturbed(self.program, exact, rounding, seed))
                changes.append(self.outputs.vector(results) - self.wide_value)
        floor = epsilon * np.abs(self.value) + (_DOUBLE_TINY if epsilon < 1e-10 else self.tiny)
        if not self.is_widened:  # Some of its arithmetic is out of sight.
            floor += _HIDDEN_ROUNDINGS * epsilon * rounding.hidden
            random = np.random.default_rng(0)
            shares = np.array([shares_of(self.point, random) for _ in range(_NOISE_SAMPLES)])
            factors = 1 + 2 * epsilon * (shares + np.sign(shares))
            nearby = [self._or_nan(self.called, self.point * factor) for factor in factors]
            # Among themselves: a value that is odd only at the point itself is not noise.
            changes.append(np.ptp(nearby, axis=0) / 2)
        return finite(np.abs(changes)).max(0) + finite(floor)

    def gradient(self, weights: Array) -> Probe:
        """The reverse-mode gradient of the weighted outputs, as a function to probe in its turn."""
        return self.of(gradient_call(self.call, self.outputs.arrays(weights)))

    def value_of(self, call: Call) -> Array:
        """As `of(call).value`, and quicker."""
        with self.footprint.rewound():
            found = call(self.sources)
        return Layout(found).vector([y.array for y in found])

    def gradient_value(self, weights: Array) -> Array:
        return self.value_of(gradient_call(self.call, self.outputs.arrays(weights)))


def finite(values: Array) -> Array:
    """With 0 for NaN and infinities."""
    return np.where(np.isfinite(values), values, 0)


def norm(values: Array) -> float:
    """What a sum of these with random signs comes to."""
    largest = float(np.abs(values).max(initial=0))
    if not 0 < largest < math.inf:
        return largest
    return largest * math.sqrt(np.square(values / largest).sum())


def uneven(size: int, seed: int) -> Array:
    """Numbers of either sign, from 0.5 to 1 in size."""
    drawn = np.random.default_rng(seed).uniform(-0.5, 0.5, size)
    return drawn + np.copysign(0.5, drawn)
