"""Random stacks of layers, whose rows, columns and products are large enough to join and split."""

import random
from unittest import mock

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.backends.cuda.target import Target
from tests.cuda.sizes import taken
from tests.cuda.test_values import noted
from tests.modes import assert_agree, in_tier

SIZES = [1, 4, 8, 12, 16, 24, 33, 40, 64, 96, 130]


def layer(choose, x, weight):
    rows, columns = x.shape
    axis, cut = choose.randrange(2), choose.randrange(columns) // 4 * 4
    return choose.choice([
        lambda: tf.nn.softmax(x, axis) * x.shape[axis],
        lambda: tf.nn.log_softmax(x, axis),
        lambda: tf.nn.batch_normalization(
            x, *tf.nn.moments(x, [axis], keepdims=True), weight(columns), None, 1
        ),
        lambda: tf.tanh(x @ weight(columns, choose.choice(SIZES)) / columns**0.5),
        lambda: tf.matmul(x, x, transpose_a=True) / rows + weight(columns),
        lambda: tf.matmul(weight(choose.choice(SIZES), rows), -x) / rows**0.5,
        lambda: tf.transpose(x) * weight(rows),
        lambda: x - tf.reduce_mean(x * x, axis, keepdims=True) / 4,
        lambda: x + tf.reduce_logsumexp(x) / 8,
        lambda: tf.concat([tf.sin(x[:, cut:]), x[:, :cut] * 2], 1),
        lambda: tf.reshape(tf.sigmoid(x), [columns, rows]),
        lambda: x[::-1] + tf.cos(x),
        lambda: tf.gather(x, np.arange(rows + 3) * 7 % rows),
        lambda: tf.pad(x, [[1, 2], [4, 0]]),
    ])()  # fmt: skip


def trained(seed, dtype=np.float32):
    """The losses of three steps, and the weights after them."""
    numbers, weights = np.random.default_rng(seed), []

    def weight(*shape):
        weights.append(tf.Variable(numbers.normal(size=shape).astype(np.float32).astype(dtype)))
        return weights[-1]

    def loss_of(x, weight):
        choose = random.Random(seed)
        x = x * weight(x.shape[1])
        for _ in range(5):
            x = layer(choose, x, weight)
        return tf.reduce_mean(tf.sin(x))

    def step(x):
        remaining = iter(weights)
        with tf.GradientTape() as tape:
            loss = loss_of(x, lambda *shape: next(remaining))
        for variable, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            variable.assign_sub(gradient)
        return loss

    x = numbers.normal(size=numbers.choice(SIZES[1:], 2)).astype(np.float32).astype(dtype)
    with tf.device("/CPU:0"), in_tier(compiled=False):
        loss_of(tf.constant(x), weight)
    traced = tf.function(step)
    return [np.stack([traced(x) for _ in range(3)]), *[w.numpy() for w in weights]]


def compare_random_layers(seed):
    with tf.device("/CPU:0"), in_tier(compiled=False):
        # Three steps can make the rounding of a float32 reference as large as the tolerance.
        expected = [x.astype(np.float32) for x in trained(seed, np.float64)]
    threads = mock.patch.object(Target, "resident_threads", [64, 512, 4096][seed // 4 % 3])
    with tf.device("/GPU:0"), threads, taken(seed):
        assert_agree(trained(seed), expected)


@pytest.mark.parametrize("shard", range(2))
def test_random_layers(gpu, shard):
    failures = []
    for seed in range(shard, 192 // gpu, 2):
        with noted(failures, seed):
            compare_random_layers(seed)
    assert not failures, "\n".join(failures)
