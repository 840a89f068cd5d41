"""The first weights, batch and optimizer of each model. A model without an optimizer only runs."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.workloads import Workload, _batch, _layer, _norm, _random, cnn, dense


def _stack(*sizes: int) -> list[np.ndarray]:
    return [w for pair in itertools.pairwise(sizes) for w in _layer(*pair)]


def resnet() -> Workload:
    """A strided block with a projection, then a plain one. No running statistics are kept."""
    kernels = [(3, 3, 32, 64), (3, 3, 64, 64), (1, 1, 32, 64), (3, 3, 64, 64), (3, 3, 64, 64)]
    weights = [w for shape in kernels for w in (_layer(*shape)[0], *_norm(64))] + _layer(64, 10)
    return Workload("resnet", weights, *_batch(32, 32, 32, 32), "sgd", 0.01)


def depthwise() -> Workload:
    weights = _layer(3, 3, 3, 32)
    for inputs, outputs in itertools.pairwise([32, 64, 128, 128]):
        weights += _layer(3, 3, 1, inputs) + _layer(1, 1, inputs, outputs)
    batch, options = _batch(32, 32, 32, 3), {"strides": (1, 2, 1)}
    return Workload("depthwise", weights + _layer(128, 10), *batch, "adam", 1e-3, options)


def embedding() -> Workload:
    table = _random.standard_normal((1_000_000, 64), np.float32)
    ids, labels = _random.integers(0, len(table), (512, 20)), _random.integers(0, 10, 512)
    return Workload("embedding", [table, *_stack(64, 128, 10)], ids, labels, "sgd", 0.1)


def gan() -> Workload:
    """`x` is the real data and `y` the noise."""
    weights = _stack(784, 256, 256, 1) + _stack(64, 256, 256, 784)
    real, noise = _batch(64, 784)[0], _random.standard_normal((64, 64), np.float32)
    return Workload("gan", weights, real, noise, "adam", 2e-4)


def penalty() -> Workload:
    """A Wasserstein critic of two batches, with a penalty on its gradient halfway between them."""
    real, fake = _batch(128, 128)[0], _batch(128, 128)[0] ** 2
    return Workload("penalty", _stack(128, 256, 256, 1), real, fake, "adam", 1e-4)


def simulation() -> Workload:
    """The Gray-Scott reaction and diffusion of two float64 fields on a torus."""
    return Workload("simulation", [], *_random.random((2, 256, 256)) / 2, "", 0)


def phases(workload: Workload) -> list[tuple[str, slice]]:
    """The losses of one step, in order, each with the weights that it trains."""
    if workload.model == "gan":
        return [("discriminator_loss", slice(6)), ("generator_loss", slice(6, None))]
    return [(workload.model, slice(None))]


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "resnet": resnet,
    "depthwise": depthwise,
    "embedding": embedding,
    "gan": gan,
    "penalty": penalty,
    "simulation": simulation,
    "inference": lambda: replace(cnn(32, 3, [32, 64], 256, batch=1), optimizer=""),
    "wide_mlp": partial(dense, [2048, 2048, 2048, 10], 256, "adam", 1e-4, activation="relu"),
}
