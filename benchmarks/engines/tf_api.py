"""The workloads in TensorFlow's API, which TensorFlow and eagerflow both run."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.workloads import RMSPROP_EPSILON, Workload, resnet_blocks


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


def _heads(tf: Any, qkv: Any, batch: Any, heads: int) -> list[Any]:
    shape = [batch, -1, heads, qkv.shape[1] // 3 // heads]
    return [tf.transpose(tf.reshape(part, shape), [0, 2, 1, 3]) for part in tf.split(qkv, 3, 1)]


def transformer(tf: Any, w: list[Any], x: Any, y: Any, heads: int) -> Any:
    batch, _, width = x.shape
    x = tf.reshape(x, [-1, width])
    for p in (w[:12], w[12:24]):
        qkv = tf.matmul(_layer_norm(tf, x, p[0], p[1]), p[2]) + p[3]
        q, k, v = _heads(tf, qkv, batch, heads)
        scores = tf.matmul(q, k, transpose_b=True) * (width // heads) ** -0.5
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores), v), [0, 2, 1, 3])
        x += tf.matmul(tf.reshape(mixed, [-1, width]), p[4]) + p[5]
        hidden = tf.nn.gelu(tf.matmul(_layer_norm(tf, x, p[6], p[7]), p[8]) + p[9])
        x += tf.matmul(hidden, p[10]) + p[11]
    return dense(tf, w[24:], x, y)


def _logits(
    tf: Any,
    w: list[Any],
    x: Any,
    batch: Any,
    heads: int,
    dtype: str,
    is_past: Any = None,
    cache: Any = None,
    choose: Callable[[Any], Any] = lambda rows: rows,
) -> Any:
    """Of GPT-2, for embedded tokens. The keys and values in the list `cache` are made longer."""
    width = w[0].shape[1]

    def norm(x: Any, *weights: Any) -> Any:
        return tf.cast(_layer_norm(tf, tf.cast(x, tf.float32), *weights), dtype)

    def linear(x: Any, kernel: Any, bias: Any) -> Any:
        return tf.matmul(x, tf.cast(kernel, dtype)) + tf.cast(bias, dtype)

    x = tf.cast(tf.reshape(x, [-1, width]), dtype)
    for block, p in enumerate(w[n : n + 12] for n in range(2, len(w) - 2, 12)):
        q, k, v = _heads(tf, linear(norm(x, *p[:2]), *p[2:4]), batch, heads)
        if cache:
            k = cache[2 * block] = tf.concat([cache[2 * block], k], 2)
            v = cache[2 * block + 1] = tf.concat([cache[2 * block + 1], v], 2)
        scores = tf.cast(tf.matmul(q, k, transpose_b=True), tf.float32) * (width // heads) ** -0.5
        weights = tf.nn.softmax(scores if cache else tf.where(is_past, scores, -1e9))
        mixed = tf.transpose(tf.matmul(tf.cast(weights, dtype), v), [0, 2, 1, 3])
        x += linear(tf.reshape(mixed, [-1, width]), *p[4:6])
        x += linear(tf.nn.gelu(linear(norm(x, *p[6:8]), *p[8:10]), approximate=True), *p[10:])
    logits = tf.matmul(norm(choose(x), *w[-2:]), tf.cast(w[0], dtype), transpose_b=True)
    return tf.cast(logits, tf.float32)


def gpt2(tf: Any, w: list[Any], x: Any, y: Any, **options: Any) -> Any:
    embedded, is_past = tf.gather(w[0], x) + w[1], np.tri(x.shape[1], dtype=bool)
    return _cross_entropy(tf, _logits(tf, w, embedded, x.shape[0], is_past=is_past, **options), y)


def any_length(tf: Any, w: list[Any], x: Any, y: Any, **options: Any) -> Any:
    """GPT-2, written so that Python never sees the sizes of the batch."""
    batch, tokens = tf.unstack(tf.shape(x))
    embedded, places = tf.gather(w[0], x) + w[1][:tokens], tf.range(tokens)
    logits = _logits(tf, w, embedded, batch, is_past=places[:, None] >= places, **options)
    return _cross_entropy(tf, logits, y)


def masked(tf: Any, w: list[Any], x: Any, y: Any, rows: Any = None, **options: Any) -> Any:
    """GPT-2, with logits only where the label is not negative. `rows` says where in advance."""

    def choose(each: Any) -> Any:
        return tf.boolean_mask(each, y >= 0) if rows is None else tf.gather(each, rows)

    return any_length(tf, w, x, choose(y), choose=choose, **options)


def resnet50(
    tf: Any, w: list[Any], x: Any, y: Any, depths: Any, dtype: str, is_fused: bool = False
) -> Any:
    layers = (w[n : n + 3] for n in range(0, len(w), 3))

    def convolved(x: Any, stride: int = 1) -> Any:
        kernel, scale, offset = next(layers)
        margins = [[0, 0], *[[kernel.shape[0] // 2] * 2] * 2, [0, 0]]
        x = tf.nn.conv2d(x, tf.cast(kernel, dtype), stride, margins)
        if is_fused:  # In float32 inside.
            return tf.compat.v1.nn.fused_batch_norm(x, scale, offset, epsilon=1e-5)[0]
        x = tf.cast(x, tf.float32)
        normal = tf.nn.batch_normalization(x, *tf.nn.moments(x, [0, 1, 2]), offset, scale, 1e-5)
        return tf.cast(normal, dtype)

    x = tf.nn.relu(convolved(tf.cast(x, dtype), 2))
    # XLA cannot pool with explicit padding. After a ReLU, zeros do as well.
    x = tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID")
    for _, stride, projects in resnet_blocks(depths):
        shortcut = convolved(x, stride) if projects else x
        x = tf.nn.relu(convolved(tf.nn.relu(convolved(x)), stride))
        x = tf.nn.relu(convolved(x) + shortcut)
    return dense(tf, w[-2:], tf.reduce_mean(tf.cast(x, tf.float32), [1, 2]), y)


def _optimizer(tf: Any, workload: Workload, weights: list[Any]) -> Any:
    optimizer = {
        "sgd": tf.optimizers.SGD,
        "adam": tf.optimizers.Adam,
        "rmsprop": partial(tf.optimizers.RMSprop, epsilon=RMSPROP_EPSILON**2),
    }[workload.optimizer](workload.rate)
    optimizer.build(weights)
    return optimizer


def _v1_optimizer(tf: Any, workload: Workload, weights: list[Any]) -> tuple[Any, list[Any]]:
    """Also the assignments that start RMSProp's averages at zero, as other engines do."""
    train = tf.compat.v1.train
    optimizer = {
        "sgd": train.GradientDescentOptimizer,
        "adam": partial(train.AdamOptimizer, epsilon=1e-7),
        "rmsprop": partial(train.RMSPropOptimizer, epsilon=RMSPROP_EPSILON**2),
    }[workload.optimizer](workload.rate)
    if workload.optimizer != "rmsprop":
        return optimizer, []
    optimizer.apply_gradients([(tf.zeros_like(w), w) for w in weights])  # Makes the slots.
    return optimizer, [optimizer.get_slot(w, "rms").assign(tf.zeros_like(w)) for w in weights]


def _variables(tf: Any, arrays: list[Any], mode: str) -> tuple[list[Any], dict[Any, Any]]:
    """Also what a session's initializer is fed, which keeps the arrays out of its graph."""
    if "session" not in mode:
        return [tf.Variable(array) for array in arrays], {}
    tf.compat.v1.disable_eager_execution()
    tf.compat.v1.reset_default_graph()
    feed = {tf.compat.v1.placeholder(array.dtype, array.shape): array for array in arrays}
    return [tf.Variable(placeholder) for placeholder in feed], feed


def _runner(
    tf: Any, body: Any, mode: str, specs: list[Any], feed: dict[Any, Any], setup: Any = ()
) -> Callable[..., Any]:
    """`body` in one of the modes, as a function of arguments that fit the specs."""
    if "eager" in mode:
        return body
    if "session" not in mode:
        signature = specs if mode == "open function" else None
        return tf.function(body, input_signature=signature, jit_compile=mode == "xla")
    v1 = tf.compat.v1
    placeholders = [v1.placeholder(spec.dtype, spec.shape) for spec in specs]
    fetches, session = body(*placeholders), v1.Session()
    session.run(v1.global_variables_initializer(), feed)
    session.run(setup)
    return lambda *arrays: session.run(fetches, dict(zip(placeholders, arrays)))  # noqa: B905


def build(workload: Workload, mode: str, package: str) -> Callable[..., float]:
    """In the modes "open function" and "open session", the batch's sizes are unknown."""
    tf = importlib.import_module(package)
    weights, feed = _variables(tf, workload.weights, mode)
    loss_of = partial(globals()[workload.model], tf, weights, **workload.options)
    specs = [
        tf.TensorSpec([None] * array.ndim if "open" in mode else array.shape, array.dtype)
        for array in (workload.x, workload.y)
    ]
    if "session" in mode:
        optimizer, setup = _v1_optimizer(tf, workload, weights)

        def fetches(x: Any, y: Any) -> list[Any]:
            return [loss := loss_of(x, y), optimizer.minimize(loss)]

        run = _runner(tf, fetches, mode, specs, feed, setup)
        return lambda x, y: float(run(x, y)[0])
    is_v1 = mode == "eager v1"
    optimizer = (
        _v1_optimizer(tf, workload, weights)[0] if is_v1 else _optimizer(tf, workload, weights)
    )

    def train(x: Any, y: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = loss_of(x, y)
        gradients = tape.gradient(loss, weights)
        if is_v1:
            optimizer.apply_gradients(zip(gradients, weights, strict=True))
        else:
            optimizer.apply(gradients, weights)
        return loss

    step = _runner(tf, train, mode, specs, feed)
    return lambda x, y: float(step(x, y))


def build_decoder(
    workload: Workload, mode: str, package: str, grows: bool = True
) -> Callable[[], float]:
    """A step that takes the likeliest token and gives its logit. `y` is the first cache."""
    tf = importlib.import_module(package)
    narrow = tf.as_dtype(workload.options["dtype"]).as_numpy_dtype
    arrays = [w.astype(narrow, copy=False) if w.ndim == 2 else w for w in workload.weights]
    w, feed = _variables(tf, arrays, mode)
    state, (_, batch, heads, _, size) = [workload.x, *workload.y.astype(narrow)], workload.y.shape

    def decode(token: Any, *past: Any) -> list[Any]:
        embedded, cache = tf.gather(w[0], token) + w[1][tf.shape(past[0])[2]], list(past)
        logits = _logits(tf, w, embedded, batch, cache=cache, **workload.options)
        return [tf.reduce_mean(tf.reduce_max(logits, 1)), tf.argmax(logits, 1)[:, None], *cache]

    specs = [tf.TensorSpec([batch, 1], tf.int64)]
    specs += [tf.TensorSpec([batch, heads, None, size], narrow)] * len(workload.y)
    run = _runner(tf, decode, mode, specs, feed)
    if not feed:
        state = [tf.constant(array) for array in state]

    def step() -> float:
        best, *after = run(*state)
        if grows:
            state[:] = after
        return float(best)

    return step
