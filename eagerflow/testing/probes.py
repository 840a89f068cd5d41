"""A function under test, seen as a map between real vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ml_dtypes
import numpy as np

from eagerflow.autodiff.forward import ForwardAccumulator
from eagerflow.autodiff.recomputing import Footprint
from eagerflow.autodiff.tape import GradientTape
from eagerflow.core.caching import cached_property
from eagerflow.core.convert import convert
from eagerflow.core.dispatch import wrap
from eagerflow.core.errors import OpError
from eagerflow.core.tensor import Array, Tensor
from eagerflow.core.variable import Variable
from eagerflow.ops.creation import zeros_like
from eagerflow.testing.programs import Call, Program, widest

DOUBLE_EPSILON = float(np.finfo(np.float64).eps)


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


class Probe:
    """Evaluates a function and its derivatives near one point, always from the same state."""

    def __init__(self, call: Call, sources: Sequence[Any], footprint: Footprint) -> None:
        self.call, self.sources, self.footprint = call, sources, footprint
        with footprint.rewound():
            self.program = Program(call, sources)
        self.inputs, self.outputs = Layout(sources), Layout(self.program.outputs)
        self.point = self.inputs.vector([x.array for x in sources])
        self.value = self.outputs.vector([y.array for y in self.program.outputs])
        # The rounding of the coarsest dtype that the function computes in.
        used = self.program.dtypes().union(self.inputs.dtypes, self.outputs.dtypes)
        self.epsilon = max(map(_epsilon, used))
        random = np.random.default_rng(0)
        self.direction = self.inputs.rounded(_uneven(random, self.inputs.size))
        # Uneven weights keep errors in different outputs from cancelling.
        weights = (
            _uneven(random, self.outputs.size) if self.outputs.size > 1 else self.value * 0 + 1
        )
        self.weights = self.outputs.rounded(np.where(np.isfinite(self.value), weights, 0))

    def of(self, call: Call) -> Probe:
        """Another function of the same sources."""
        return Probe(call, self.sources, self.footprint)

    @contextmanager
    def _at(self, point: Array) -> Iterator[list[Any]]:
        pairs = zip(self.sources, self.inputs.arrays(point), strict=True)
        with self.footprint.rewound():
            yield [x.assign(a) if isinstance(x, Variable) else wrap(a) for x, a in pairs]

    def called(self, point: Array) -> Array:
        with self._at(point) as sources:
            return self.outputs.vector([y.array for y in self.call(sources)])

    def replayed(self, point: Array, widen: bool = True) -> Array:
        return self.outputs.vector(self.program.run(self.inputs.arrays(point, widen), widen))

    @cached_property
    def is_replayable(self) -> bool:
        """Whether the recorded ops are the whole function, which they aren't if it uses NumPy."""
        step = self.epsilon**0.5 * self.direction * np.maximum(np.abs(self.point), 1e-3)
        nearby = self.inputs.rounded(self.point + step)
        replayed = _or_nan(lambda point: self.replayed(point, widen=False), nearby)
        return np.array_equal(_or_nan(self.called, nearby), replayed, equal_nan=True)

    @cached_property
    def wide_value(self) -> Array | None:
        """The value in double precision, if the function is coarser and its ops allow it."""
        if self.epsilon == DOUBLE_EPSILON:
            return None
        try:
            return self.replayed(self.point)
        except (TypeError, OpError):
            return None

    @cached_property
    def is_widened(self) -> bool:
        return self.wide_value is not None and self.is_replayable

    def evaluate(self, point: Array) -> Array:
        """The value, as precisely as it can be had; NaN outside the function's domain."""
        return _or_nan(self.replayed if self.is_widened else self.called, point)

    @cached_property
    def centre(self) -> Array:
        return self.wide_value if self.is_widened else self.value

    def gradient(self, weights: Array | None = None) -> Probe:
        """The reverse-mode gradient of the weighted outputs, as a function to probe in its turn."""
        seeds = self.outputs.arrays(self.weights if weights is None else weights)
        return self.of(gradient_call(self.call, seeds))

    def tangent(self, direction: Array) -> Array:
        """The forward-mode derivative in a direction."""
        tangents = list(map(wrap, self.inputs.arrays(direction)))
        with self.footprint.rewound():
            with ForwardAccumulator(list(self.sources), tangents) as accumulator:
                outputs = self.call(self.sources)
            return self.outputs.vector([t.array for t in accumulator.jvp(outputs, "zero")])


def _epsilon(dtype: Any) -> float:
    return float(ml_dtypes.finfo(dtype.numpy).eps)  # type: ignore[no-untyped-call]


def _uneven(random: np.random.Generator, size: int) -> Array:
    return random.uniform(0.5, 1, size) * random.choice([-1, 1], size)


def _or_nan(evaluate: Callable[[Array], Array], point: Array) -> Array:
    try:
        return evaluate(point)
    except OpError:
        return np.array(np.nan)
