"""The models in JAX: one jitted step, with donated buffers and sparse updates by hand."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax

from benchmarks.engines.jax_jit import cnn, dense  # noqa: F401
from benchmarks.second_suite.simulation import gray_scott
from benchmarks.second_suite.workloads import phases
from benchmarks.workloads import Workload

_leaky_relu = partial(jax.nn.leaky_relu, negative_slope=0.2)


def _conv(x: Any, kernel: Any, stride: int = 1, groups: int = 1) -> Any:
    padding, layout = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        x, kernel, (stride,) * 2, padding, None, None, layout, groups
    )


def resnet(w: list[Any], x: Any, y: Any) -> Any:
    def unit(x: Any, number: int, stride: int = 1) -> Any:
        kernel, scale, offset = w[3 * number : 3 * number + 3]
        return jax.nn.standardize(_conv(x, kernel, stride), (0, 1, 2)) * scale + offset

    x = jax.nn.relu(unit(jax.nn.relu(unit(x, 0, 2)), 1) + unit(x, 2, 2))
    x = jax.nn.relu(unit(jax.nn.relu(unit(x, 3)), 4) + x)
    return dense(w[-2:], x.mean((1, 2)), y)


def depthwise(w: list[Any], x: Any, y: Any, strides: tuple[int, ...]) -> Any:
    x = jax.nn.relu6(_conv(x, w[0]) + w[1])
    for block, stride in enumerate(strides):
        spatial, first, mixer, second = w[2 + 4 * block : 6 + 4 * block]
        x = jax.nn.relu6(_conv(x, spatial, stride, x.shape[-1]) + first)
        x = jax.nn.relu6(x @ mixer[0, 0] + second)
    return dense(w[-2:], x.mean((1, 2)), y)


def _mlp(w: list[Any], x: Any, activation: Any) -> Any:
    for kernel, bias in (w[0:2], w[2:4]):
        x = activation(x @ kernel + bias)
    return x @ w[4] + w[5]


def _fake_logits(w: list[Any], noise: Any) -> Any:
    return _mlp(w, jax.nn.sigmoid(_mlp(w[6:], noise, jax.nn.relu)), _leaky_relu)


def discriminator_loss(w: list[Any], x: Any, y: Any) -> Any:
    return (jax.nn.softplus(-_mlp(w, x, _leaky_relu)) + jax.nn.softplus(_fake_logits(w, y))).mean()


def generator_loss(w: list[Any], x: Any, y: Any) -> Any:
    return jax.nn.softplus(-_fake_logits(w, y)).mean()


def penalty(w: list[Any], x: Any, y: Any) -> Any:
    slope = jax.grad(lambda z: _mlp(w, z, jnp.tanh).sum())((x + y) * 0.5)
    distance = (_mlp(w, y, jnp.tanh) - _mlp(w, x, jnp.tanh)).mean()
    return distance + 10 * jnp.square(jnp.linalg.norm(slope, axis=1) - 1).mean()


def simulation(w: list[Any], x: Any, y: Any) -> Any:
    return gray_scott(x, y, jnp.roll).mean()


def _train_embedding(rate: float, state: list[Any], x: Any, y: Any) -> Any:
    """Differentiates by the rows, since the table's gradient would be dense."""
    (table, *layers), slots = state
    loss, (by_rows, by_layers) = jax.value_and_grad(
        lambda rows, layers: dense(layers, rows.mean(1), y, "relu"), (0, 1)
    )(table[x], layers)
    layers = [w - rate * g for w, g in zip(layers, by_layers, strict=True)]
    return [[table.at[x].add(-rate * by_rows), *layers], slots], loss


def build(workload: Workload, mode: str) -> Callable[..., float]:
    jax.config.update("jax_enable_x64", workload.x.dtype == "float64")
    weights = [jnp.asarray(w) for w in workload.weights]
    if not workload.optimizer:
        run = jax.jit(partial(globals()[workload.model], **workload.options))
        return lambda x, y: float(run(weights, x, y))
    is_adam = workload.optimizer == "adam"
    optimizer = optax.adam(workload.rate, eps=1e-7) if is_adam else optax.sgd(workload.rate)
    state = [weights, [optimizer.init(weights[part]) for _, part in phases(workload)]]

    def train(state: list[Any], x: Any, y: Any) -> Any:
        weights, slots = state
        for number, (model, part) in enumerate(phases(workload)):
            loss, grads = jax.value_and_grad(globals()[model])(weights, x, y, **workload.options)
            updates, slots[number] = optimizer.update(grads[part], slots[number])
            weights[part] = optax.apply_updates(weights[part], updates)
        return [weights, slots], loss

    chosen = partial(_train_embedding, workload.rate) if workload.model == "embedding" else train
    compiled = jax.jit(chosen, donate_argnums=0)

    def step(x: Any, y: Any) -> float:
        state[:], loss = compiled(state, x, y)
        return float(loss)

    return step
