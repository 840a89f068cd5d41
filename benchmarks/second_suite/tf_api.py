"""The models in TensorFlow's API, which TensorFlow and eagerflow both run."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from benchmarks.engines.tf_api import cnn, dense  # noqa: F401
from benchmarks.second_suite.simulation import gray_scott
from benchmarks.second_suite.workloads import phases
from benchmarks.workloads import Workload


def _padding(kernel: Any) -> list[list[int]]:
    margin = [kernel.shape[0] // 2] * 2
    return [[0, 0], margin, margin, [0, 0]]


def resnet(tf: Any, w: list[Any], x: Any, y: Any) -> Any:
    def unit(x: Any, number: int, stride: int = 1) -> Any:
        kernel, scale, offset = w[3 * number : 3 * number + 3]
        x = tf.nn.conv2d(x, kernel, stride, _padding(kernel))
        return tf.nn.batch_normalization(x, *tf.nn.moments(x, [0, 1, 2]), offset, scale, 1e-5)

    x = tf.nn.relu(unit(tf.nn.relu(unit(x, 0, 2)), 1) + unit(x, 2, 2))
    x = tf.nn.relu(unit(tf.nn.relu(unit(x, 3)), 4) + x)
    return dense(tf, w[-2:], tf.reduce_mean(x, [1, 2]), y)


def depthwise(tf: Any, w: list[Any], x: Any, y: Any, strides: tuple[int, ...]) -> Any:
    x = tf.nn.relu6(tf.nn.bias_add(tf.nn.conv2d(x, w[0], 1, "SAME"), w[1]))
    for block, stride in enumerate(strides):
        spatial, first, mixer, second = w[2 + 4 * block : 6 + 4 * block]
        filters = tf.reshape(spatial, [3, 3, -1, 1])
        # As MobileNet pads. With AVX-512, TensorFlow aborts on a list of paddings here.
        x, padding = (x, "SAME") if stride == 1 else (tf.pad(x, _padding(spatial)), "VALID")
        x = tf.nn.depthwise_conv2d(x, filters, [1, stride, stride, 1], padding)
        x = tf.nn.conv2d(tf.nn.relu6(tf.nn.bias_add(x, first)), mixer, 1, "VALID")
        x = tf.nn.relu6(tf.nn.bias_add(x, second))
    return dense(tf, w[-2:], tf.reduce_mean(x, [1, 2]), y)


def embedding(tf: Any, w: list[Any], x: Any, y: Any) -> Any:
    return dense(tf, w[1:], tf.reduce_mean(tf.nn.embedding_lookup(w[0], x), 1), y, "relu")


def _mlp(tf: Any, w: list[Any], x: Any, activation: Any) -> Any:
    for kernel, bias in (w[0:2], w[2:4]):
        x = activation(tf.matmul(x, kernel) + bias)
    return tf.matmul(x, w[4]) + w[5]


def _fake_logits(tf: Any, w: list[Any], noise: Any) -> Any:
    return _mlp(tf, w, tf.sigmoid(_mlp(tf, w[6:], noise, tf.nn.relu)), tf.nn.leaky_relu)


def discriminator_loss(tf: Any, w: list[Any], x: Any, y: Any) -> Any:
    real = _mlp(tf, w, x, tf.nn.leaky_relu)
    return tf.reduce_mean(tf.nn.softplus(-real) + tf.nn.softplus(_fake_logits(tf, w, y)))


def generator_loss(tf: Any, w: list[Any], x: Any, y: Any) -> Any:
    return tf.reduce_mean(tf.nn.softplus(-_fake_logits(tf, w, y)))


def penalty(tf: Any, w: list[Any], x: Any, y: Any) -> Any:
    between = (x + y) * 0.5
    with tf.GradientTape() as tape:
        tape.watch(between)
        score = _mlp(tf, w, between, tf.tanh)
    slope = tf.sqrt(tf.reduce_sum(tf.square(tape.gradient(score, between)), 1))
    distance = tf.reduce_mean(_mlp(tf, w, y, tf.tanh) - _mlp(tf, w, x, tf.tanh))
    return distance + 10 * tf.reduce_mean(tf.square(slope - 1))


def simulation(tf: Any, w: list[Any], x: Any, y: Any) -> Any:
    return tf.reduce_mean(gray_scott(x, y, tf.roll))


def build(workload: Workload, mode: str, package: str) -> Callable[..., float]:
    tf = importlib.import_module(package)
    weights = [tf.Variable(w) for w in workload.weights]
    plan = []
    for model, part in phases(workload) if workload.optimizer else []:
        kind = tf.optimizers.Adam if workload.optimizer == "adam" else tf.optimizers.SGD
        optimizer = kind(workload.rate)
        optimizer.build(weights[part])
        plan.append((model, weights[part], optimizer))

    def loss_of(model: str, x: Any, y: Any) -> Any:
        return globals()[model](tf, weights, x, y, **workload.options)

    def train(x: Any, y: Any) -> Any:
        for model, trained, optimizer in plan:
            with tf.GradientTape() as tape:
                loss = loss_of(model, x, y)
            optimizer.apply(tape.gradient(loss, trained), trained)
        return loss if plan else loss_of(workload.model, x, y)

    step = tf.function(train, jit_compile=mode == "xla")
    return lambda x, y: float(step(x, y))
