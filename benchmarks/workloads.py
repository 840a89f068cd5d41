"""What every engine trains: first weights, a batch and an optimizer, as NumPy values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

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

    def batches(self, count: int) -> list[tuple[np.ndarray, ...]]:
        """The first batch with its elements in new orders. Arrays of one size move together."""
        return [
            tuple(
                np.random.default_rng(seed).permutation(array.ravel()).reshape(array.shape)
                for array in (self.x, self.y)
            )
            for seed in range(count)
        ]


# Engines add RMSProp's epsilon under the root or outside it. One this small makes no difference.
RMSPROP_EPSILON = 1e-8
_random = np.random.default_rng(0)


def _normal(deviation: float, *shape: int) -> np.ndarray:
    return _random.standard_normal(shape, np.float32) * np.float32(deviation)


def _layer(*shape: int) -> list[np.ndarray]:
    """A kernel and its bias."""
    return [_normal(np.prod(shape[:-1]) ** -0.5, *shape), np.zeros(shape[-1], np.float32)]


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


def _block(width: int) -> list[np.ndarray]:
    attention = _norm(width) + _layer(width, 3 * width) + _layer(width, width)
    return attention + _norm(width) + _layer(width, 4 * width) + _layer(4 * width, width)


def transformer(tokens: int, width: int, heads: int, batch: int) -> Workload:
    weights = _block(width) + _block(width) + _layer(width, 10)
    x, y = _batch(batch * tokens, width)
    x = x.reshape(batch, tokens, width)
    return Workload("transformer", weights, x, y, "adam", 1e-4, {"heads": heads})


def gpt2(
    batch: int,
    tokens: int,
    dtype: str,
    blocks: int = 12,
    words: int = 50304,
    width: int = 768,
    heads: int = 12,
) -> Workload:
    weights = [_normal(0.02, rows, width) for rows in (words, tokens)]
    for _ in range(blocks):
        weights += _block(width)
    text = _random.integers(0, words, (batch, tokens + 1), np.int64)
    x, y, options = text[:, :-1].copy(), text[:, 1:].flatten(), {"heads": heads, "dtype": dtype}
    return Workload("gpt2", weights + _norm(width), x, y, "adam", 1e-4, options)


def resnet_blocks(depths: Sequence[int]) -> list[tuple[int, int, bool]]:
    """For each: its inner channels, its stride, and whether its shortcut is a convolution."""
    return [
        (64 << stage, 2 if stage and not number else 1, not number)
        for stage, depth in enumerate(depths)
        for number in range(depth)
    ]


def resnet50(
    batch: int, dtype: str, side: int = 224, depths: Sequence[int] = (3, 4, 6, 3)
) -> Workload:
    """Each convolution has a batch norm, which keeps no moving averages."""

    def convolution(taps: int, inputs: int, outputs: int, gain: float = 1) -> list[np.ndarray]:
        scale, offset = _norm(outputs)
        return [_layer(taps, taps, inputs, outputs)[0], gain * scale, offset]

    weights, channels = convolution(7, 3, 64), 64
    for inner, _, projects in resnet_blocks(depths):
        weights += convolution(1, channels, 4 * inner) if projects else []
        weights += convolution(1, channels, inner) + convolution(3, inner, inner)
        # At full strength, 16 branches blow up rounding errors, and engines differ by 2% at once.
        weights += convolution(1, inner, channels := 4 * inner, gain=0.2)
    options = {"depths": depths, "dtype": dtype}
    images, labels = _batch(batch, side, side, 3)
    return Workload(
        "resnet50", weights + _layer(channels, 1000), images, labels, "sgd", 1e-3, options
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


def _real(language: Callable[..., Workload], vision: Callable[..., Workload]) -> dict[str, Any]:
    return {
        name + suffix: partial(make, dtype=dtype)
        for name, make in [("gpt2", language), ("resnet50", vision)]
        for suffix, dtype in [("", "float32"), ("-bfloat16", "bfloat16")]
    }


REAL = _real(partial(gpt2, 4, 128), partial(resnet50, 8))
ODD_REAL = _real(
    partial(gpt2, 3, 150, blocks=10, words=41_003, width=720, heads=9),
    partial(resnet50, 7, side=200),
)
ON_GPU = STANDARD | {
    "gpt2": partial(gpt2, 8, 1024, "bfloat16"),
    "resnet50": partial(resnet50, 64, "bfloat16"),
}
SUITES = {"standard": STANDARD | REAL, "odd": ODD | ODD_REAL, "gpu": ON_GPU}
