"""The workloads in JAX: one jitted step, with donated buffers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax

from benchmarks.workloads import RMSPROP_EPSILON, Workload, resnet_blocks


def linreg(w: list[Any], x: Any, y: Any) -> Any:
    return jnp.mean(jnp.square(w[0] * x + w[1] - y))


def dense(
    w: list[Any], x: Any, y: Any, activation: str = "", dropout: float = 0, key: Any = None
) -> Any:
    for layer, (kernel, bias) in enumerate(zip(w[:-2:2], w[1:-2:2], strict=True)):
        x = getattr(jax.nn, activation)(x @ kernel + bias)
        if dropout:
            keep = jax.random.bernoulli(jax.random.fold_in(key, layer), 1 - dropout, x.shape)
            x = jnp.where(keep, x / (1 - dropout), 0)
    return optax.softmax_cross_entropy_with_integer_labels(x @ w[-2] + w[-1], y).mean()


def cnn(w: list[Any], x: Any, y: Any) -> Any:
    layout = ("NHWC", "HWIO", "NHWC")
    for kernel, bias in (w[0:2], w[2:4]):
        x = jax.nn.relu(
            jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, layout) + bias
        )
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    return dense(w[4:], x.reshape(len(x), -1), y, "relu")


def lstm(w: list[Any], x: Any, y: Any, is_fused: bool = False) -> Any:
    inputs = x.shape[2]

    def cell(gates: Any, c: Any) -> Any:
        i, f, g, o = jnp.split(gates, 4, 1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        return jax.nn.sigmoid(o) * jnp.tanh(c), c

    h = c = jnp.zeros((len(x), len(w[2])))
    if is_fused:  # One product for all the inputs, then a scan.
        rows, recurrent = x.swapaxes(0, 1) @ w[0][:inputs] + w[1], w[0][inputs:]
        h, c = jax.lax.scan(
            lambda s, row: (cell(row + s[0] @ recurrent, s[1]), None), (h, c), rows
        )[0]
    else:
        for row in jnp.unstack(x, axis=1):
            h, c = cell(jnp.concatenate([row, h], 1) @ w[0] + w[1], c)
    return dense(w[2:], h, y)


def transformer(w: list[Any], x: Any, y: Any, heads: int, is_fused: bool = False) -> Any:
    batch, tokens, width = x.shape
    for p in (w[:12], w[12:24]):
        qkv = (jax.nn.standardize(x) * p[0] + p[1]) @ p[2] + p[3]
        q, k, v = jnp.unstack(qkv.reshape(batch, tokens, 3, heads, -1), axis=2)
        if is_fused:
            mixed = jax.nn.dot_product_attention(q, k, v)
        else:
            q, k, v = (part.swapaxes(1, 2) for part in (q, k, v))
            mixed = (jax.nn.softmax(q @ k.mT * (width // heads) ** -0.5) @ v).swapaxes(1, 2)
        x += mixed.reshape(x.shape) @ p[4] + p[5]
        hidden = jax.nn.gelu((jax.nn.standardize(x) * p[6] + p[7]) @ p[8] + p[9], approximate=False)
        x += hidden @ p[10] + p[11]
    return dense(w[24:], x.reshape(-1, width), y)


def gpt2(w: list[Any], x: Any, y: Any, heads: int, dtype: str) -> Any:
    batch, tokens = x.shape
    is_fused = jax.default_backend() == "gpu" and dtype != "float32"

    def norm(x: Any, scale: Any, offset: Any) -> Any:
        return (jax.nn.standardize(x.astype(jnp.float32)) * scale + offset).astype(dtype)

    def linear(x: Any, kernel: Any, bias: Any) -> Any:
        return x @ kernel.astype(dtype) + bias.astype(dtype)

    x = (w[0][x] + w[1]).astype(dtype)
    for p in (w[n : n + 12] for n in range(2, len(w) - 2, 12)):
        qkv = linear(norm(x, *p[:2]), *p[2:4]).reshape(batch, tokens, 3, heads, -1)
        mixed = jax.nn.dot_product_attention(
            *jnp.unstack(qkv, axis=2), is_causal=True, implementation="cudnn" if is_fused else "xla"
        )
        x += linear(mixed.reshape(x.shape), *p[4:6])
        x += linear(jax.nn.gelu(linear(norm(x, *p[6:8]), *p[8:10])), *p[10:])
    logits = (norm(x, *w[-2:]).reshape(len(y), -1) @ w[0].astype(dtype).T).astype(jnp.float32)
    return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()


def resnet50(w: list[Any], x: Any, y: Any, depths: Any, dtype: str) -> Any:
    layers, layout = (w[n : n + 3] for n in range(0, len(w), 3)), ("NHWC", "HWIO", "NHWC")

    def convolved(x: Any, stride: int = 1) -> Any:
        kernel, scale, offset = next(layers)
        margins = [(len(kernel) // 2,) * 2] * 2
        x = jax.lax.conv_general_dilated(
            x, kernel.astype(dtype), (stride,) * 2, margins, None, None, layout
        )
        return (jax.nn.standardize(x.astype(jnp.float32), (0, 1, 2)) * scale + offset).astype(dtype)

    x, margins = jax.nn.relu(convolved(x.astype(dtype), 2)), [(0, 0), (1, 1), (1, 1), (0, 0)]
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), margins)
    for _, stride, projects in resnet_blocks(depths):
        shortcut = convolved(x, stride) if projects else x
        x = jax.nn.relu(convolved(jax.nn.relu(convolved(x)), stride))
        x = jax.nn.relu(convolved(x) + shortcut)
    return dense(w[-2:], x.astype(jnp.float32).mean((1, 2)), y)


def build(workload: Workload, mode: str) -> Callable[..., float]:
    optimizer = {
        "sgd": optax.sgd,
        "adam": partial(optax.adam, eps=1e-7),
        "rmsprop": partial(optax.rmsprop, eps=RMSPROP_EPSILON**2),
    }[workload.optimizer](workload.rate)
    weights = [jnp.asarray(w) for w in workload.weights]
    key = jax.random.key(0) if "dropout" in workload.options else None
    state = [weights, optimizer.init(weights), key]

    @partial(jax.jit, donate_argnums=0)
    def train(state: list[Any], x: Any, y: Any) -> Any:
        weights, slots, key = state
        options = dict(workload.options)
        if key is not None:
            key, options["key"] = jax.random.split(key)
        loss, grads = jax.value_and_grad(globals()[workload.model])(weights, x, y, **options)
        updates, slots = optimizer.update(grads, slots)
        return [optax.apply_updates(weights, updates), slots, key], loss

    def step(x: Any, y: Any) -> float:
        state[:], loss = train(state, x, y)
        return float(loss)

    return step
