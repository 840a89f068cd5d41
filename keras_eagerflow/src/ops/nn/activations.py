"""Activation functions."""

from __future__ import annotations

from typing import Any

import eagerflow as tf
from keras_eagerflow.src.ops.numpy import moveaxis
from keras_eagerflow.src.tensors import axes_of, cast, inexact, on_floats, on_tensor, shape

relu = on_tensor(tf.nn.relu)
relu6 = on_tensor(tf.nn.relu6)
sigmoid = on_floats(tf.sigmoid)
tanh = on_floats(tf.tanh)
softplus = on_floats(tf.nn.softplus)
softsign = on_floats(tf.nn.softsign)
silu = on_floats(tf.nn.silu)
selu = on_floats(tf.nn.selu)
log_sigmoid = on_floats(tf.math.log_sigmoid)
tanh_shrink = on_floats(lambda x: x - tf.tanh(x))
hard_sigmoid = on_floats(lambda x: tf.nn.relu6(x + 3) / 6)
hard_silu = on_floats(lambda x: x * hard_sigmoid(x))
hard_tanh = on_floats(lambda x: tf.clip_by_value(x, -1, 1))
sparse_sigmoid = on_floats(lambda x: (hard_tanh(x) + 1) / 2)
sparse_plus = on_floats(lambda x: tf.where(x < 1, tf.square(tf.nn.relu(x + 1)) / 4, x))


def leaky_relu(x: Any, negative_slope: float = 0.2) -> Any:
    return tf.nn.leaky_relu(inexact(x), negative_slope)


def elu(x: Any, alpha: float = 1.0) -> Any:
    x = inexact(x)
    return tf.nn.elu(x) if alpha == 1 else tf.where(x > 0, x, alpha * tf.nn.elu(x))


def celu(x: Any, alpha: float = 1.0) -> Any:
    x = inexact(x)
    return tf.where(x > 0, x, alpha * tf.math.expm1(x / alpha))


def gelu(x: Any, approximate: bool = True) -> Any:
    return tf.nn.gelu(inexact(x), approximate)


def glu(x: Any, axis: int = -1) -> Any:
    x = inexact(x)
    if (x.dims[axis] or 0) % 2:
        raise ValueError(f"axis size must be divisible by 2. Received: {x.shape}, axis={axis}")
    value, gate = tf.split(x, 2, axis)
    return value * tf.sigmoid(gate)


def soft_shrink(x: Any, threshold: float = 0.5) -> Any:
    x = inexact(x)
    return x - tf.clip_by_value(x, -threshold, threshold)


def hard_shrink(x: Any, threshold: float = 0.5) -> Any:
    x = inexact(x)
    return tf.where(tf.abs(x) > threshold, x, 0)


def threshold(x: Any, threshold: float, default_value: float) -> Any:
    x = inexact(x)
    return tf.where(x > threshold, x, cast(default_value, x.dtype))


def softmax(x: Any, axis: Any = -1) -> Any:
    return (
        tf.nn.softmax(inexact(x), axis) if isinstance(axis, int) else tf.exp(log_softmax(x, axis))
    )


def log_softmax(x: Any, axis: Any = -1) -> Any:
    x = inexact(x)
    if isinstance(axis, int):
        return tf.nn.log_softmax(x, axis)
    return x - tf.reduce_logsumexp(x, axes_of(axis, x.ndim), keepdims=True)


def sparsemax(x: Any, axis: int = -1) -> Any:
    x = moveaxis(inexact(x), axis, -1)
    counts = cast(tf.range(shape(x)[-1]) + 1, x.dtype)
    levels = (tf.cumsum(tf.sort(x, direction="DESCENDING"), -1) - 1) / counts
    return moveaxis(tf.nn.relu(x - tf.reduce_max(levels, -1, keepdims=True)), -1, axis)
