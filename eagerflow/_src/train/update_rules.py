"""The mathematics of each optimizer, written once for the Keras and the v1 classes.

A rule takes a gradient, the optimizer's state for one variable and hyperparameters. It updates the
state, a dictionary of tensors, and gives what to subtract from the variable.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from eagerflow._src.core import context, dtypes
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.variable import Variable
from eagerflow._src.ops.math.arithmetic import divide, maximum, multiply, sign, sqrt, square
from eagerflow._src.ops.math.logic import select

State = dict[str, Tensor]
_HEADROOM = 2**20  # So that a slot times a rate is not subnormal either.


def slot_dtype(variable: Variable) -> DType:
    """Half types would lose an average's small changes, and float16 a small gradient's square."""
    return dtypes.float32 if variable.dtype in dtypes.HALVES else variable.dtype


def as_slot_of(variable: Variable, slot: Variable) -> Variable:
    """`slot`, which checkpoints may hold in the variable's own dtype."""
    vars(slot)["_saved_dtype"] = variable.dtype
    return slot


def flushed(value: Tensor) -> Tensor:
    """A slot's old value. In a compiled step one that has died away is 0, and never subnormal.

    Some CPUs are very slow on those, and an average would stay among them for good. Flushing the
    new value instead would keep the update from being one kernel.
    """
    if context.state.graph is None or not value.dtype.is_floating:
        return value
    return select(abs(value) < np.finfo(value.dtype.numpy).tiny.item() * _HEADROOM, 0, value)


def is_zero(hyperparameter: Any) -> bool:
    return isinstance(hyperparameter, int | float) and hyperparameter == 0


def with_momentum(step: Tensor, state: State, momentum: Any, nesterov: bool = False) -> Tensor:
    """`step` plus the decaying sum of earlier steps."""
    if "momentum" not in state:
        return step
    velocity = state["momentum"] = (
        step if is_zero(momentum) else state["momentum"] * momentum + step
    )
    return velocity * momentum + step if nesterov else velocity


def _move_average(state: State, name: str, value: Tensor, decay: Any) -> Tensor:
    state[name] += (value - state[name]) * (1 - decay)
    return state[name]


def rmsprop(g: Tensor, state: State, rate: Any, decay: Any, momentum: Any, epsilon: Any) -> Tensor:
    """Centred if the state has a "mean"."""
    variance = _move_average(state, "square", square(g), decay)
    if "mean" in state:
        variance -= square(_move_average(state, "mean", g, decay))
    return with_momentum(g * rate / sqrt(variance + epsilon), state, momentum)


def adam_rate(rate: Any, beta_1_power: Tensor, beta_2_power: Tensor) -> Tensor:
    """The learning rate, corrected for the averages' having started at 0."""
    return divide(sqrt(1 - beta_2_power) * rate, 1 - beta_1_power)


def adam(g: Tensor, state: State, rate: Any, beta_1: Any, beta_2: Any, epsilon: Any) -> Tensor:
    """AMSGrad if the state has a "peak". `rate` comes from `adam_rate`."""
    mean = _move_average(state, "mean", g, beta_1)
    variance = _move_average(state, "square", square(g), beta_2)
    if "peak" in state:
        variance = state["peak"] = maximum(state["peak"], variance)
    return divide(mean * rate, sqrt(variance) + epsilon)


def adagrad(g: Tensor, state: State, rate: Any, epsilon: Any = 0) -> Tensor:
    state["square"] += square(g)
    return divide(g * rate, sqrt(state["square"] + epsilon))


def adadelta(g: Tensor, state: State, rate: Any, decay: Any, epsilon: Any) -> Tensor:
    variance = _move_average(state, "square", square(g), decay)
    step = sqrt(state["step_square"] + epsilon) / sqrt(variance + epsilon) * g
    _move_average(state, "step_square", square(step), decay)
    return multiply(step, rate)


def _shrunk(x: Tensor, amount: Any) -> Tensor:
    return sign(x) * maximum(abs(x) - amount, 0)


def proximal(weight: Tensor, step: Tensor, rate: Any, l1: Any, l2: Any) -> Tensor:
    """`step`, followed by the proximal step for L1 and L2 penalties."""
    return weight - divide(_shrunk(weight - step, rate * l1), 1 + rate * l2)


def ftrl(
    g: Tensor, state: State, rate: Any, power: Any, l1: Any, l2: Any, shrinkage: Any
) -> Tensor:
    """The state must hold the variable's value as "weight"."""
    weight, before = state["weight"], state["square"] ** -power
    state["square"] += square(g)
    after = state["square"] ** -power
    state["linear"] += g + 2 * shrinkage * weight - (after - before) / rate * weight
    return weight + divide(_shrunk(state["linear"], l1), after / rate + 2 * l2)
