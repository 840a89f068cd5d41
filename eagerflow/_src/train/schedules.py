"""`tf.optimizers.schedules`: learning rates that depend on the step, with Keras's signatures."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.math.arithmetic import floor, maximum, minimum
from eagerflow._src.ops.math.exponentials import log
from eagerflow._src.ops.math.logic import equal, select
from eagerflow._src.ops.math.rounding import ceil
from eagerflow._src.ops.math.trigonometry import cos


class LearningRateSchedule:
    """A function from the step to the rate. Pass one to an optimizer as its `learning_rate`."""

    def __call__(self, step: Any) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(step)")

    def get_config(self) -> dict[str, Any]:
        """The arguments that make a new schedule like this one."""
        if not dataclasses.is_dataclass(self):
            raise NotImplementedError(f"{type(self).__name__} must define get_config()")
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


class _Decay(LearningRateSchedule):
    initial_learning_rate: Any

    def __post_init__(self) -> None:
        for name in ("decay_steps", "first_decay_steps"):
            steps = getattr(self, name, None)
            if isinstance(steps, int | float) and steps <= 0:
                raise ValueError(f"{name} must be positive, got {steps}")

    def _numbers(self, *values: Any) -> list[Tensor]:
        """The initial rate, then `values` in its dtype."""
        rate = convert(self.initial_learning_rate, None, dtypes.float32)
        return [rate, *[cast(value, rate.dtype) for value in values]]


@dataclass(eq=False)
class _ByPeriods(_Decay):
    initial_learning_rate: Any
    decay_steps: Any
    decay_rate: Any
    staircase: bool = False

    def _terms(self, step: Any) -> tuple[Tensor, Tensor, Tensor]:
        rate, decay, step, steps = self._numbers(self.decay_rate, step, self.decay_steps)
        return rate, decay, floor(step / steps) if self.staircase else step / steps


@dataclass(eq=False)
class ExponentialDecay(_ByPeriods):
    """Multiplies the rate by `decay_rate` every `decay_steps`."""

    name: str = "ExponentialDecay"

    def __call__(self, step: Any) -> Tensor:
        rate, decay, periods = self._terms(step)
        return rate * decay**periods


@dataclass(eq=False)
class InverseTimeDecay(_ByPeriods):
    """Divides the rate by `1 + decay_rate * step / decay_steps`."""

    name: str = "InverseTimeDecay"

    def __call__(self, step: Any) -> Tensor:
        rate, decay, periods = self._terms(step)
        return rate / (1 + decay * periods)


@dataclass(eq=False)
class PiecewiseConstantDecay(LearningRateSchedule):
    """`values[i]` up to and including step `boundaries[i]`, and the last value from then on."""

    boundaries: Sequence[Any]
    values: Sequence[Any]
    name: str = "PiecewiseConstant"

    def __post_init__(self) -> None:
        if len(self.boundaries) != len(self.values) - 1:
            raise ValueError(
                f"{len(self.boundaries)} boundaries need {len(self.boundaries) + 1} values, "
                f"got {len(self.values)}"
            )

    def __call__(self, step: Any) -> Tensor:
        step, rates = convert(step), convert(list(self.values))
        rate = rates[-1]
        for position in reversed(range(len(self.boundaries))):
            is_before = step <= cast(self.boundaries[position], step.dtype)
            rate = select(is_before, rates[position], rate)
        return rate


@dataclass(eq=False)
class PolynomialDecay(_Decay):
    """Falls to `end_learning_rate` in `decay_steps`. With `cycle`, the end then moves on."""

    initial_learning_rate: Any
    decay_steps: Any
    end_learning_rate: Any = 0.0001
    power: Any = 1.0
    cycle: bool = False
    name: str = "PolynomialDecay"

    def __call__(self, step: Any) -> Tensor:
        rate, end, power, step, steps = self._numbers(
            self.end_learning_rate, self.power, step, self.decay_steps
        )
        if self.cycle:
            steps = steps * maximum(ceil(step / steps), 1)
        return (rate - end) * (1 - minimum(step, steps) / steps) ** power + end


def _half_cosine(fraction: Tensor) -> Tensor:
    """Falls from 1 to 0 as `fraction` goes from 0 to 1."""
    return 0.5 * (1 + cos(math.pi * fraction))


@dataclass(eq=False)
class CosineDecay(_Decay):
    """Falls along a cosine to `alpha` times the rate, after a linear rise to `warmup_target`."""

    initial_learning_rate: Any
    decay_steps: Any
    alpha: Any = 0.0
    name: str = "CosineDecay"
    warmup_target: Any = None
    warmup_steps: Any = 0

    def __call__(self, step: Any) -> Tensor:
        rate, alpha, step, steps = self._numbers(self.alpha, step, self.decay_steps)

        def decayed(peak: Tensor, since: Tensor) -> Tensor:
            return peak * ((1 - alpha) * _half_cosine(minimum(since, steps) / steps) + alpha)

        if self.warmup_target is None:
            return decayed(rate, step)
        _, target, warmup = self._numbers(self.warmup_target, self.warmup_steps)
        rising = rate + (target - rate) * (step / warmup)
        return select(step < warmup, rising, decayed(target, step - warmup))


@dataclass(eq=False)
class CosineDecayRestarts(_Decay):
    """Cosine decays in a row, each `t_mul` times as long and `m_mul` times as high as the last."""

    initial_learning_rate: Any
    first_decay_steps: Any
    t_mul: Any = 2.0
    m_mul: Any = 1.0
    alpha: Any = 0.0
    name: str = "SGDRDecay"

    def __call__(self, step: Any) -> Tensor:
        rate, longer, higher, alpha, step, steps = self._numbers(
            self.t_mul, self.m_mul, self.alpha, step, self.first_decay_steps
        )
        periods, is_even = step / steps, equal(longer, 1)
        restarts = floor(select(is_even, periods, log(1 - periods * (1 - longer)) / log(longer)))
        done = select(is_even, restarts, (1 - longer**restarts) / (1 - longer))
        height = higher**restarts * _half_cosine((periods - done) / longer**restarts)
        return rate * ((1 - alpha) * height + alpha)


def serialize(learning_rate_schedule: LearningRateSchedule) -> dict[str, Any]:
    """The schedule's class name and configuration."""
    name = type(learning_rate_schedule).__name__
    return {"class_name": name, "config": learning_rate_schedule.get_config()}


def deserialize(
    config: dict[str, Any], custom_objects: dict[str, Any] | None = None
) -> LearningRateSchedule:
    """The schedule that `serialize` described. Your own classes must be in `custom_objects`."""
    name = config["class_name"]
    kind = (custom_objects or {}).get(name, globals().get(name))
    if not (isinstance(kind, type) and issubclass(kind, LearningRateSchedule)):
        raise ValueError(f"there is no schedule called {name!r}; pass it in custom_objects")
    return kind.from_config(config["config"])
