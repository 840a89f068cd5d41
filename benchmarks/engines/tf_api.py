"""The workloads in TensorFlow's API, which TensorFlow and eagerflow both run."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.workloads import Workload, resnet_blocks


def _cross_entropy(tf: Any, logits: Any, y: Any) -> Any:
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=logits))


def linreg(tf: Any, w: list[Any], x: Any, y: Any) -> Any:
    return tf.reduce_mean(tf.square(w[0] * x + w[1] - y))


def dense(tf: Any, w: list[Any], x: Any, y: Any, activation: str = "", dropout: float = 0) -> Any:
    for kernel, bias in zip(w[:-2:2], w[1:-2:2], strict=True):
        x = getattr(tf.nn, activation)(tf.matmul(x, kernel) + bias)
        x = tf.nn.dropout(x, dropout) if dropout else x
    return _cross_entropy(tf, tf.matmul(x, w[-2]) + w[-1], y)


def cnn(tf: Any, w: list[Any], x: Any, y: Any) -> Any:
    for kernel, bias in (w[0:2], w[2:4]):
        x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), bias))
        x = tf.nn.max_pool2d(x, 2, 2, "VALID")
    return dense(tf, w[4:], tf.reshape(x, [x.shape[0], -1]), y, "relu")


def lstm(tf: Any, w: list[Any], x: Any, y: Any) -> Any:
    h = c = tf.zeros([x.shape[0], w[2].shape[0]])
    for row in tf.unstack(x, axis=1):
        i, f, g, o = tf.split(tf.matmul(tf.concat([row, h], 1), w[0]) + w[1], 4, 1)
        c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
        h = tf.sigmoid(o) * tf.tanh(c)
    return dense(tf, w[2:], h, y)


def _layer_norm(tf: Any, x: Any, scale: Any, offset: Any) -> Any:
    centred = x - tf.reduce_mean(x, -1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
    return centred * tf.math.rsqrt(variance + 1e-5) * scale + offset


def _heads(tf: Any, qkv: Any, batch: int, heads: int) -> list[Any]:
    shape = [batch, qkv.shape[0] // batch, heads, -1]
    return [tf.transpose(tf.reshape(part, shape), [0, 2, 1, 3]) for part in tf.split(qkv, 3, 1)]


def transformer(tf: Any, w: list[Any], x: Any, y: Any, heads: int) -> Any:
    batch, tokens, width = x.shape
    x = tf.reshape(x, [-1, width])
    for p in (w[:12], w[12:24]):
        qkv = tf.matmul(_layer_norm(tf, x, p[0], p[1]), p[2]) + p[3]
        q, k, v = _heads(tf, qkv, batch, heads)
        scores = tf.matmul(q, k, transpose_b=True) * (width // heads) ** -0.5
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores), v), [0, 2, 1, 3])
        x += tf.matmul(tf.reshape(mixed, [-1, width]), p[4]) + p[5]
        hidden = tf.nn.gelu(tf.matmul(_layer_norm(tf, x, p[6], p[7]), p[8]) + p[9])
        x += tf.matmul(hidden, p[10]) + p[11]
    return dense(tf, w[24:], tf.reduce_mean(tf.reshape(x, [batch, tokens, width]), 1), y)


def gpt2(tf: Any, w: list[Any], x: Any, y: Any, heads: int, dtype: str) -> Any:
    (batch, tokens), width = x.shape, w[0].shape[1]
    is_past = np.tri(tokens, dtype=bool)

    def norm(x: Any, *weights: Any) -> Any:
        return tf.cast(_layer_norm(tf, tf.cast(x, tf.float32), *weights), dtype)

    def linear(x: Any, kernel: Any, bias: Any) -> Any:
        return tf.matmul(x, tf.cast(kernel, dtype)) + tf.cast(bias, dtype)

    x = tf.cast(tf.reshape(tf.gather(w[0], x) + w[1], [-1, width]), dtype)
    for p in (w[n : n + 12] for n in range(2, len(w) - 2, 12)):
        q, k, v = _heads(tf, linear(norm(x, *p[:2]), *p[2:4]), batch, heads)
        scores = tf.cast(tf.matmul(q, k, transpose_b=True), tf.float32) * (width // heads) ** -0.5
        weights = tf.cast(tf.nn.softmax(tf.where(is_past, scores, -1e9)), dtype)
        mixed = tf.transpose(tf.matmul(weights, v), [0, 2, 1, 3])
        x += linear(tf.reshape(mixed, [-1, width]), *p[4:6])
        x += linear(tf.nn.gelu(linear(norm(x, *p[6:8]), *p[8:10]), approximate=True), *p[10:])
    logits = tf.matmul(norm(x, *w[-2:]), tf.cast(w[0], dtype), transpose_b=True)
    return _cross_entropy(tf, tf.cast(logits, tf.float32), y)


def resnet50(tf: Any, w: list[Any], x: Any, y: Any, depths: Any, dtype: str) -> Any:
    layers = (w[n : n + 3] for n in range(0, len(w), 3))

    def convolved(x: Any, stride: int = 1) -> Any:
        kernel, scale, offset = next(layers)
        margins = [[0, 0], *[[kernel.shape[0] // 2] * 2] * 2, [0, 0]]
        x = tf.cast(tf.nn.conv2d(x, tf.cast(kernel, dtype), stride, margins), tf.float32)
        normal = tf.nn.batch_normalization(x, *tf.nn.moments(x, [0, 1, 2]), offset, scale, 1e-5)
        return tf.cast(normal, dtype)

    x = tf.nn.relu(convolved(tf.cast(x, dtype), 2))
    x = tf.nn.max_pool2d(x, 3, 2, [[0, 0], [1, 1], [1, 1], [0, 0]])
    for _, stride, projects in resnet_blocks(depths):
        shortcut = convolved(x, stride) if projects else x
        x = tf.nn.relu(convolved(tf.nn.relu(convolved(x)), stride))
        x = tf.nn.relu(convolved(x) + shortcut)
    return dense(tf, w[-2:], tf.reduce_mean(tf.cast(x, tf.float32), [1, 2]), y)


def _session_step(tf: Any, workload: Workload, loss_of: Any) -> Callable[..., float]:
    v1 = tf.compat.v1
    v1.disable_eager_execution()
    x, y = (v1.placeholder(array.dtype, array.shape) for array in (workload.x, workload.y))
    loss = loss_of([tf.Variable(w) for w in workload.weights], x, y)
    optimizer = {
        "sgd": v1.train.GradientDescentOptimizer,
        "adam": v1.train.AdamOptimizer,
        "rmsprop": v1.train.RMSPropOptimizer,
    }[workload.optimizer](workload.rate)
    fetches = [loss, optimizer.minimize(loss)]
    session = v1.Session()
    session.run(v1.global_variables_initializer())
    return lambda inputs, labels: float(session.run(fetches, {x: inputs, y: labels})[0])


def build(workload: Workload, mode: str, package: str) -> Callable[..., float]:
    tf = importlib.import_module(package)

    def loss_of(weights: list[Any], x: Any, y: Any) -> Any:
        return globals()[workload.model](tf, weights, x, y, **workload.options)

    if mode == "session":
        return _session_step(tf, workload, loss_of)
    weights = [tf.Variable(w) for w in workload.weights]
    classes = {"sgd": "SGD", "adam": "Adam", "rmsprop": "RMSprop"}
    optimizer = getattr(tf.optimizers, classes[workload.optimizer])(workload.rate)
    optimizer.build(weights)

    def train(x: Any, y: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = loss_of(weights, x, y)
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    step = train if mode == "eager" else tf.function(train, jit_compile=mode == "xla")
    return lambda x, y: float(step(x, y))
