"""Times each op family and matmul over a wide range of sizes, eager and traced, against PyTorch."""

from __future__ import annotations

import argparse
import importlib
import itertools
import json
import math
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.peers import measure, print_table
from benchmarks.timing import seconds_per_call

ELEMENTS = [10, 1000, 100_000, 10_000_000]
SIDES = [8, 32, 128, 512, 2048, 4096]
ENGINES = ["eager", "traced", "torch"]
SLOWEST_RATIO = 0.5


def _images(x: Any, module: Any) -> Any:
    """The matrix as one image, with up to 8 channels."""
    return module.reshape(x, (1, x.shape[0], -1, math.gcd(x.shape[1], 8)))


def _filters(x: Any, module: Any) -> Any:
    return module.ones((3, 3, *[x.shape[-1]] * 2))


def _torch_convolution(torch: Any, x: Any) -> Any:
    filters = _filters(x, torch).permute(3, 2, 0, 1)
    return torch.conv2d(x.permute(0, 3, 1, 2), filters, padding=1)


# Each takes the framework, two matrices, and an index for each of their rows.

FAMILIES: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "add": (lambda tf, x, y, i: x + y,) * 2,
    "broadcast": (lambda tf, x, y, i: x * y[0],) * 2,
    "exp": (lambda tf, x, y, i: tf.exp(x),) * 2,
    "tanh": (lambda tf, x, y, i: tf.tanh(x),) * 2,
    "where": (lambda tf, x, y, i: tf.where(x > y, x, y),) * 2,
    "cast": (lambda tf, x, y, i: tf.cast(x, tf.int32), lambda torch, x, y, i: x.int()),
    "sum": (lambda tf, x, y, i: tf.reduce_sum(x), lambda torch, x, y, i: x.sum()),
    "column sums": (lambda tf, x, y, i: tf.reduce_sum(x, 0), lambda torch, x, y, i: x.sum(0)),
    "row maxima": (lambda tf, x, y, i: tf.reduce_max(x, 1), lambda torch, x, y, i: x.amax(1)),
    "argmax": (lambda tf, x, y, i: tf.argmax(x, 1),) * 2,
    "softmax": (lambda tf, x, y, i: tf.nn.softmax(x), lambda torch, x, y, i: x.softmax(-1)),
    "cumsum": (lambda tf, x, y, i: tf.cumsum(x, 1),) * 2,
    "sort": (lambda tf, x, y, i: tf.sort(x), lambda torch, x, y, i: x.sort().values),
    "transpose": (  # Flattened, since it is otherwise only a view.
        lambda tf, x, y, i: tf.reshape(tf.transpose(x), [-1]),
        lambda torch, x, y, i: x.T.reshape(-1),
    ),
    "slice": (lambda tf, x, y, i: x[:, 1::2] + y[:, 1::2],) * 2,
    "concat": (lambda tf, x, y, i: tf.concat([x, y], 1),) * 2,
    "pad": (
        lambda tf, x, y, i: tf.pad(x, [[1, 1], [1, 1]]),
        lambda torch, x, y, i: torch.nn.functional.pad(x, (1, 1, 1, 1)),
    ),
    "gather": (lambda tf, x, y, i: tf.gather(x, i), lambda torch, x, y, i: x.index_select(0, i)),
    "segment sum": (
        lambda tf, x, y, i: tf.math.unsorted_segment_sum(x, i, x.shape[0]),
        lambda torch, x, y, i: torch.zeros_like(x).index_add_(0, i, x),
    ),
    "random": (
        lambda tf, x, y, i: tf.random.normal(x.shape),
        lambda torch, x, y, i: torch.randn(x.shape),
    ),
    "fft": (lambda tf, x, y, i: tf.signal.rfft(x), lambda torch, x, y, i: torch.fft.rfft(x)),
    "convolution": (
        lambda tf, x, y, i: tf.nn.conv2d(z := _images(x, tf), _filters(z, tf), 1, "SAME"),
        lambda torch, x, y, i: _torch_convolution(torch, _images(x, torch)),
    ),
    "pooling": (
        lambda tf, x, y, i: tf.nn.max_pool2d(_images(x, tf), 2, 2, "VALID"),
        lambda torch, x, y, i: torch.max_pool2d(_images(x, torch).permute(0, 3, 1, 2), 2),
    ),
}


def _cases(names: list[str], is_torch: bool) -> Iterator[tuple[str, Any, list[np.ndarray]]]:
    """A label, a function of the framework and of tensors, and the tensors' values."""
    random = np.random.default_rng(0)
    for count in ELEMENTS:
        rows = max(2, 10 ** int(math.log10(count) // 2))
        arrays = [*random.random((2, rows, count // rows), np.float32), random.permutation(rows)]
        for name in filter(FAMILIES.__contains__, names):
            yield f"{name} {count:,}", FAMILIES[name][is_torch], arrays
    for side in SIDES if "matmul" in names else []:
        arrays = list(random.random((2, side, side), np.float32))
        for flags in itertools.product((False, True), repeat=2):
            product = partial(_torch_product if is_torch else _product, flags)
            yield f"matmul {''.join('NT'[flag] for flag in flags)} {side:,}", product, arrays


def _product(flags: tuple[bool, ...], tf: Any, a: Any, b: Any) -> Any:
    return tf.matmul(a, b, *flags)


def _torch_product(flags: tuple[bool, ...], torch: Any, a: Any, b: Any) -> Any:
    return (a.T if flags[0] else a) @ (b.T if flags[1] else b)


def _run_engine(engine: str, names: list[str]) -> dict[str, float]:
    module: Any = importlib.import_module("torch" if engine == "torch" else "eagerflow")
    seconds = {}
    for label, function, arrays in _cases(names, engine == "torch"):
        tensors = map(module.tensor if engine == "torch" else module.constant, arrays)
        function = partial(function, module)
        call = partial(module.function(function) if engine == "traced" else function, *tensors)
        if arrays[0].size < 1e6:  # Keeps compilation out of the estimate.
            seconds_per_call(call, duration=0.15, blocks=3)
        seconds[label] = seconds_per_call(call, duration=0.08, blocks=3)
    return seconds


def main() -> None:
    choices = [*FAMILIES, "matmul"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("families", nargs="*", default=choices, help=", ".join(choices))
    parser.add_argument("--engine", choices=ENGINES, help="run only this one, and print JSON")
    args = parser.parse_args()
    if unknown := set(args.families) - set(choices):
        parser.error(f"unknown families: {', '.join(unknown)}")
    if args.engine:
        print(json.dumps(_run_engine(args.engine, args.families)))
        return
    eager, traced, torch = (
        measure("benchmarks.sweep", *args.families, "--engine", engine, is_peer=engine == "torch")
        for engine in ENGINES
    )
    rows, cliffs = [], []
    for label in sorted(torch, key=lambda label: label.rpartition(" ")[0]):
        times = [eager[label], traced[label], torch[label]]
        ratios = [torch[label] / seconds for seconds in times[:2]]
        rows.append([label, *[f"{t * 1e6:,.1f}" for t in times], *[f"{r:.2f}" for r in ratios]])
        cliffs += [
            f"{label} {e}" for e, r in zip(ENGINES, ratios, strict=False) if r < SLOWEST_RATIO
        ]
    print_table(["µs per call", *ENGINES, "eager speed-up", "traced speed-up"], rows)
    for engine, ours in zip(ENGINES, (eager, traced), strict=False):
        mean = statistics.geometric_mean(torch[label] / ours[label] for label in torch)
        print(f"Geometric mean of {len(torch)} cases, {engine}: {mean:.2f}")
    print(f"Under half of PyTorch's speed: {'; '.join(cliffs) or 'none'}")


if __name__ == "__main__":
    main()
