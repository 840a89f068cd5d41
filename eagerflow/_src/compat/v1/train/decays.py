"""Learning-rate decays as functions of the global step. In eager mode each gives a function."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import eagerflow as v2
from eagerflow._src.train import schedules


def _at(step: Any, schedule: Callable[[Any], Any], name: str) -> Any:
    if step is None:
        raise ValueError("a decay needs the global_step")
    if v2.executing_eagerly():
        return functools.partial(schedule, step)
    with v2.name_scope(name) as scope:
        return v2.identity(schedule(step), scope)


def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """`learning_rate * decay_rate ** (global_step / decay_steps)`."""
    schedule = schedules.ExponentialDecay(learning_rate, decay_steps, decay_rate, staircase)
    return _at(global_step, schedule, name or "ExponentialDecay")


def natural_exp_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """`learning_rate * exp(-decay_rate * global_step / decay_steps)`."""
    factor = v2.exp(-decay_rate) if v2.is_tensor(decay_rate) else math.exp(-decay_rate)
    return exponential_decay(learning_rate, global_step, decay_steps, factor, staircase, name)


def inverse_time_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """`learning_rate / (1 + decay_rate * global_step / decay_steps)`."""
    schedule = schedules.InverseTimeDecay(learning_rate, decay_steps, decay_rate, staircase)
    return _at(global_step, schedule, name or "InverseTimeDecay")


def piecewise_constant(
    x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None
) -> Any:
    """`values[i]` while `x` is at most `boundaries[i]`, and then the last value."""
    return _at(x, schedules.PiecewiseConstantDecay(boundaries, values), name or "PiecewiseConstant")


piecewise_constant_decay = piecewise_constant


def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Any:
    """Falls to `end_learning_rate` in `decay_steps`."""
    schedule = schedules.PolynomialDecay(
        learning_rate, decay_steps, end_learning_rate, power, cycle
    )
    return _at(global_step, schedule, name or "PolynomialDecay")


def cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Any:
    """Falls along a cosine to `alpha` times the rate."""
    schedule = schedules.CosineDecay(learning_rate, decay_steps, alpha)
    return _at(global_step, schedule, name or "CosineDecay")


def cosine_decay_restarts(
    learning_rate: Any,
    global_step: Any,
    first_decay_steps: Any,
    t_mul: Any = 2.0,
    m_mul: Any = 1.0,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Any:
    """Cosine decays in a row, each `t_mul` times as long and `m_mul` times as high as the last."""
    schedule = schedules.CosineDecayRestarts(learning_rate, first_decay_steps, t_mul, m_mul, alpha)
    return _at(global_step, schedule, name or "SGDRDecay")


def linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Any:
    """The rate times `(alpha + linear) * cosine + beta`, where both fall from 1."""

    def schedule(step: Any) -> Any:
        rate = v2.convert_to_tensor(learning_rate, dtype_hint=v2.float32)
        done = v2.minimum(v2.cast(step, rate.dtype) / v2.cast(decay_steps, rate.dtype), 1)
        cosine = (1 + v2.cos(2 * math.pi * num_periods * done)) / 2
        return rate * ((alpha + 1 - done) * cosine + beta)

    return _at(global_step, schedule, name or "LinearCosineDecay")
