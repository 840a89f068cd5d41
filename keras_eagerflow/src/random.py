"""Keras's random draws, as stateless ops on the seeds that its generators hand out."""

from __future__ import annotations

from typing import Any

from keras.src.backend.config import floatx
from keras.src.random import seed_generator
from keras.src.random.seed_generator import SeedGenerator, make_default_seed  # noqa: F401

import eagerflow as tf
from eagerflow._src.core.replicas import Workers, running
from keras_eagerflow.src import tensors
from keras_eagerflow.src.tensors import as_sizes, cast, convert_to_tensor, widened


def seed_dtype() -> str:
    return "int64"


def draw_seed(seed: Any) -> Any:
    """Inside `Strategy.run`, each worker gets a seed of its own."""
    if seed is None:  # Unlike Keras's global generator, this follows checkpoints and forks.
        return tf.random.uniform([2], 0, 1 << 62, tf.int64)
    drawn = seed_generator.draw_seed(seed)
    return drawn if running.replica is None else drawn + (Workers.number << 32)


def _drawn(sampler: Any, shape: Any, first: Any, second: Any, dtype: Any, seed: Any) -> Any:
    dtype = dtype or floatx()
    return sampler(as_sizes(shape), draw_seed(seed), cast(first, dtype), cast(second, dtype), dtype)


def normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Any:
    return _drawn(tf.random.stateless_normal, shape, mean, stddev, dtype, seed)


def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Any:
    return _drawn(tf.random.stateless_truncated_normal, shape, mean, stddev, dtype, seed)


def uniform(
    shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Any:
    return _drawn(tf.random.stateless_uniform, shape, minval, maxval, dtype, seed)


def randint(shape: Any, minval: Any, maxval: Any, dtype: Any = "int32", seed: Any = None) -> Any:
    return cast(_drawn(tf.random.stateless_uniform, shape, minval, maxval, "int64", seed), dtype)


def categorical(logits: Any, num_samples: Any, dtype: Any = "int64", seed: Any = None) -> Any:
    drawn = tf.random.stateless_categorical(widened(logits), num_samples, draw_seed(seed))
    return cast(drawn, dtype)


def dropout(inputs: Any, rate: Any, noise_shape: Any = None, seed: Any = None) -> Any:
    inputs = convert_to_tensor(inputs)
    if not tf.is_tensor(rate) and rate in (0, 1):
        return tf.zeros_like(inputs) if rate else inputs
    if noise_shape is not None:
        sizes = tensors.shape(inputs)
        noise_shape = [sizes[axis] if n is None else n for axis, n in enumerate(noise_shape)]
    dropped = tf.nn.experimental.stateless_dropout
    return dropped(tensors.inexact(inputs), rate, draw_seed(seed), noise_shape=noise_shape)


def shuffle(x: Any, axis: int = 0, seed: Any = None) -> Any:
    keys = uniform([tensors.shape(x)[axis]], dtype="float64", seed=seed)
    return tf.gather(convert_to_tensor(x), tf.argsort(keys), axis=axis)


def _gamma(shape: Any, alpha: Any, seed: Any) -> Any:
    alpha = tf.broadcast_to(cast(alpha, "float64"), as_sizes(shape))
    return tf.random.stateless_gamma(as_sizes(shape), seed, alpha, dtype=tf.float64)


def gamma(shape: Any, alpha: Any, dtype: Any = None, seed: Any = None) -> Any:
    return cast(_gamma(shape, alpha, draw_seed(seed)), dtype)


def beta(shape: Any, alpha: Any, beta: Any, dtype: Any = None, seed: Any = None) -> Any:
    seeds = tf.random.split(draw_seed(seed))
    first, second = _gamma(shape, alpha, seeds[0]), _gamma(shape, beta, seeds[1])
    return cast(first / (first + second), dtype)


def binomial(
    shape: Any, counts: Any, probabilities: Any, dtype: Any = None, seed: Any = None
) -> Any:
    parameters = cast(counts, "float64"), cast(probabilities, "float64")
    return cast(tf.random.stateless_binomial(as_sizes(shape), draw_seed(seed), *parameters), dtype)
