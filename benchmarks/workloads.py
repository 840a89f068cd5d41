"""What every engine trains: first weights, a batch and an optimizer, as NumPy values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np


@dataclass
class Workload:
    model: str  # The name of a loss function in each engine.
    weights: list[np.ndarray]
    x: np.ndarray
    y: np.ndarray
    optimizer: str
    rate: float
    options: dict[str, object] = field(default_factory=dict)


_random = np.random.default_rng(0)


def _layer(*shape: int) -> list[np.ndarray]:
    """A kernel and its bias."""
    kernel = _random.normal(0, np.prod(shape[:-1]) ** -0.5, shape)
    return [kernel.astype(np.float32), np.zeros(shape[-1], np.float32)]


def _norm(width: int) -> list[np.ndarray]:
    return [np.ones(width, np.float32), np.zeros(width, np.float32)]


def _batch(*shape: int) -> tuple[np.ndarray, np.ndarray]:
    return _random.random(shape, np.float32), _random.integers(0, 10, shape[0], np.int64)


def linreg(batch: int) -> Workload:
    x = _random.random(batch, np.float32)
    weights = [np.array(0.3, np.float32), np.array(-0.3, np.float32)]
    return Workload("linreg", weights, x, 2 * x + 1, "sgd", 0.01)


def dense(
    sizes: Sequence[int], batch: int, optimizer: str, rate: float, **options: object
) -> Workload:
    weights = [w for pair in itertools.pairwise(sizes) for w in _layer(*pair)]
    return Workload("dense", weights, *_batch(batch, sizes[0]), optimizer, rate, options)


def cnn(side: int, taps: int, channels: Sequence[int], hidden: int, batch: int) -> Workload:
    first, second = channels
    weights = _layer(taps, taps, 1, first) + _layer(taps, taps, first, second)
    weights += _layer((side // 4) ** 2 * second, hidden) + _layer(hidden, 10)
    return Workload("cnn", weights, *_batch(batch, side, side, 1), "adam", 1e-4)


def lstm(steps: int, inputs: int, units: int, batch: int) -> Workload:
    weights = _layer(inputs + units, 4 * units) + _layer(units, 10)
    return Workload("lstm", weights, *_batch(batch, steps, inputs), "adam", 1e-3)


def transformer(tokens: int, width: int, heads: int, batch: int) -> Workload:
    weights = []
    for _ in range(2):
        weights += _norm(width) + _layer(width, 3 * width) + _layer(width, width)
        weights += _norm(width) + _layer(width, 4 * width) + _layer(4 * width, width)
    weights += _layer(width, 10)
    return Workload(
        "transformer", weights, *_batch(batch, tokens, width), "adam", 1e-4, {"heads": heads}
    )


# The sizes that the targets are set for, and others that nothing was tuned to.
STANDARD: dict[str, Callable[[], Workload]] = {
    "linreg": partial(linreg, 100),
    "softmax": partial(dense, [784, 10], 100, "sgd", 0.01),
    "small_mlp": partial(dense, [32, 64, 64, 10], 32, "adam", 1e-3, activation="tanh"),
    "mlp": partial(
        dense, [784, 1000, 500, 10], 100, "rmsprop", 1e-4, activation="relu", dropout=0.5
    ),
    "cnn": partial(cnn, 28, 5, [32, 64], 1024, 50),
    "lstm": partial(lstm, 28, 28, 128, 32),
    "transformer": partial(transformer, 64, 128, 4, 16),
}
ODD: dict[str, Callable[[], Workload]] = {
    "linreg": partial(linreg, 1237),
    "softmax": partial(dense, [611, 13], 77, "sgd", 0.01),
    "small_mlp": partial(dense, [27, 51, 75, 11], 21, "adam", 1e-3, activation="tanh"),
    "mlp": partial(
        dense, [593, 811, 333, 12], 127, "rmsprop", 1e-4, activation="relu", dropout=0.3
    ),
    "cnn": partial(cnn, 32, 3, [24, 56], 500, 37),
    "lstm": partial(lstm, 19, 41, 100, 45),
    "transformer": partial(transformer, 50, 120, 5, 11),
}
SUITES = {"standard": STANDARD, "odd": ODD}
