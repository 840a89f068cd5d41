"""Builds the types that update a variable from its gradient, and the fused recurrent cells."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import eagerflow as tf
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.variable import ASSIGN
from eagerflow._src.formats.tensorflow_types.rows import Importing, Row


def _descent(x: Tensor, rate: Tensor, g: Tensor) -> list[Tensor]:
    return [x - rate * g]


def _momentum(x: Any, total: Any, rate: Any, g: Any, share: Any, use_nesterov: bool) -> Any:
    total = total * share + g
    return [x - rate * (g + total * share if use_nesterov else total), total]


def _keras_momentum(x: Any, step: Any, rate: Any, g: Any, share: Any, use_nesterov: bool) -> Any:
    step = step * share - rate * g
    return [x + (step * share - rate * g if use_nesterov else step), step]


def _adam(x: Tensor, mean: Tensor, square: Tensor, *rest: Tensor, use_nesterov: bool) -> Any:
    first_power, second_power, rate, first, second, epsilon, g = rest
    mean, square = mean + (g - mean) * (1 - first), square + (g * g - square) * (1 - second)
    direction = mean * first + g * (1 - first) if use_nesterov else mean
    rate *= tf.sqrt(1 - second_power) / (1 - first_power)
    return [x - rate * direction / (tf.sqrt(square) + epsilon), mean, square]


def _rms_prop(x: Tensor, square: Tensor, step: Tensor, *rest: Tensor) -> list[Tensor]:
    rate, decay, share, epsilon, g = rest
    square += (g * g - square) * (1 - decay)
    step = step * share + rate * g * tf.math.rsqrt(square + epsilon)
    return [x - step, square, step]


def _adagrad(x: Tensor, total: Tensor, rate: Tensor, *rest: Tensor) -> list[Tensor]:
    *epsilon, g = rest
    total += g * g
    return [x - rate * g / sum(epsilon, tf.sqrt(total)), total]


def _row(rule: Callable[..., list[Tensor]], *attributes: str) -> Row:
    """`rule` gives the new values of its first inputs, which are variables."""

    def build(graph: Importing, *variables: Any, **attrs: Any) -> Any:
        values = rule(*map(tf.convert_to_tensor, variables), **attrs)
        return [graph.assign(ASSIGN, *pair) for pair in zip(variables, values, strict=False)]

    return Row(build, hints="use_locking", takes=attributes)


_UPDATES = {
    "GradientDescent": _row(_descent),
    "Momentum": _row(_momentum, "use_nesterov"),
    "Adam": _row(_adam, "use_nesterov"),
    "RMSProp": _row(_rms_prop),
    "Adagrad": _row(_adagrad),
    "AdagradV2": _row(_adagrad),
}


def _lstm_cell(x: Tensor, cell: Tensor, h: Tensor, *weights: Tensor, **attrs: Any) -> list[Tensor]:
    w, *peepholes, bias = weights
    to_input, to_forget, to_output = peepholes if attrs["use_peephole"] else (0, 0, 0)
    i, candidate, f, o = tf.split(tf.concat([x, h], 1) @ w + bias, 4, 1)
    i, candidate = tf.sigmoid(i + cell * to_input), tf.tanh(candidate)
    f = tf.sigmoid(f + attrs["forget_bias"] + cell * to_forget)
    cell = candidate * i + cell * f
    if (limit := attrs["cell_clip"]) > 0:
        cell = tf.clip_by_value(cell, -limit, limit)
    o, squashed = tf.sigmoid(o + cell * to_output), tf.tanh(cell)
    return [i, cell, f, o, candidate, squashed, squashed * o]


def _gru_cell(x: Tensor, h: Tensor, w_gates: Tensor, w: Tensor, *biases: Tensor) -> list[Tensor]:
    reset, update = tf.split(tf.sigmoid(tf.concat([x, h], 1) @ w_gates + biases[0]), 2, 1)
    candidate = tf.tanh(tf.concat([x, h * reset], 1) @ w + biases[1])
    return [reset, update, candidate, update * (h - candidate) + candidate]


TRAINING_TYPES: dict[str, Row] = {
    **{f"{kind}Apply{name}": row for name, row in _UPDATES.items() for kind in ("", "Resource")},
    "ResourceApplyKerasMomentum": _row(_keras_momentum, "use_nesterov"),
    "GRUBlockCell": Row(_gru_cell),
    "LSTMBlockCell": Row(_lstm_cell, takes=("forget_bias", "cell_clip", "use_peephole")),
}
