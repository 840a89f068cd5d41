"""Steps at sizes not seen before, after a dozen others. `python -m benchmarks shapes` runs them.

Each size is timed once, and the figure is the mean, so that any tracing or compiling counts.
"""

from __future__ import annotations

import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks import worker
from benchmarks.contest import Results, print_cells, print_figures
from benchmarks.workloads import Workload, gpt2

# "fixed" stays at the mean of the sizes, and knows it when it traces. "function" has no signature.
ENGINES: dict[str, tuple[Any, ...]] = {
    "fixed": worker.ENGINES["function"],
    "signature": ("tf_api", "open function", "eagerflow"),
    "function": worker.ENGINES["function"],
    "Session": ("tf_api", "open session", "eagerflow"),
    "eager": worker.ENGINES["eager"],
    "torch": worker.ENGINES["torch"],
    "torch.compile": worker.ENGINES["torch.compile"],
    "tf.function": ("tf_api", "open function", "tensorflow"),
}
OURS = ["fixed", "signature", "function", "Session", "eager"]
SEEN, UNSEEN, TARGET = 12, 41, 1.3
Steps = list[Callable[[], float]]


def _builder(engine: str, name: str) -> Callable[..., Any]:
    module, *arguments = ENGINES[engine]
    build = getattr(importlib.import_module(f"benchmarks.engines.{module}"), name)
    return lambda workload, **more: build(workload, *arguments, **more)


def _sizes(engine: str, largest: int) -> list[int]:
    sizes = largest - np.random.default_rng(0).permutation(SEEN + UNSEEN)
    return [round(sizes[SEEN:].mean())] * len(sizes) if engine == "fixed" else sizes.tolist()


def lengths(engine: str, model: Workload) -> Steps:
    step = _builder(engine, "build")(replace(model, model="any_length"))
    sizes = _sizes(engine, model.x.shape[1])
    return [
        partial(step, x[:, :size].copy(), y.reshape(x.shape)[:, :size].flatten())
        for size, (x, y) in zip(sizes, model.batches(len(sizes)), strict=True)
    ]


def masked(engine: str, model: Workload) -> Steps:
    """The batch has one shape, but only so many of its tokens have a label."""
    order = np.random.default_rng(0).permutation(model.y.size)
    sizes = [size * len(model.x) for size in _sizes(engine, model.x.shape[1])]
    known = {"rows": np.flatnonzero(order < sizes[0])} if engine == "fixed" else {}
    step = _builder(engine, "build")(replace(model, model="masked", options=model.options | known))
    return [
        partial(step, x, np.where(order < size, y, -1))
        for size, (x, y) in zip(sizes, model.batches(len(sizes)), strict=True)
    ]


def decode(engine: str, model: Workload) -> Steps:
    """Greedily, from a cache of random keys and values, until the model has no more places."""
    heads, (places, width) = model.options["heads"], model.weights[1].shape
    length = places - 1 - UNSEEN // 2 if engine == "fixed" else places - SEEN - UNSEEN
    blocks = (len(model.weights) - 4) // 12
    shape = 2 * blocks, 1, heads, length, width // heads
    cache = np.random.default_rng(0).standard_normal(shape, np.float32)
    more = {"grows": False} if engine == "fixed" else {}
    step = _builder(engine, "build_decoder")(replace(model, x=model.x[:1, :1], y=cache), **more)
    return [step] * (SEEN + UNSEEN)


_SMALL = {
    "standard": partial(gpt2, 8, 80, blocks=2, words=1000, width=64, heads=4),
    "odd": partial(gpt2, 7, 91, blocks=2, words=811, width=72, heads=3),
}
_LARGE = {
    "standard": partial(gpt2, 1, 128),
    "odd": partial(gpt2, 1, 150, blocks=10, words=41_003, width=720, heads=9),
}
CASES = {
    "lengths": (lengths, _SMALL, "float32"),
    "boolean_mask": (masked, _SMALL, "float32"),
    "decode": (decode, _SMALL, "float32"),
    "decode-gpt2": (decode, _LARGE, "float32"),
    "decode-gpt2-bfloat16": (decode, _LARGE, "bfloat16"),
}


def report(table: Mapping[str, Results]) -> None:
    print_figures("µs at a new size", table, "seconds", 1e6)
    print_figures("the median of those steps", table, "median", 1e6)
    slower, faster = {}, {}
    for name, results in table.items():
        seconds = {engine: result["seconds"] for engine, result in results.items()}
        ours = {engine: seconds[engine] for engine in OURS[1:] if engine in seconds}
        if fixed := seconds.get("fixed"):
            slower[name] = {engine: f"{each / fixed:.2f}" for engine, each in ours.items()}
        if peers := [each for engine, each in seconds.items() if engine not in OURS]:
            faster[name] = {engine: f"{min(peers) / each:.2f}" for engine, each in ours.items()}
    print_cells(f"times a fixed size's time (target {TARGET})", slower)
    print_cells("times faster than the fastest peer", faster)


def main(engine: str, suite: str, name: str, device: str) -> None:
    worker.use_device(device)
    steps_of, models, dtype = CASES[name]
    losses, times = [], []
    for step in steps_of(engine, models.get(suite, models["standard"])(dtype)):
        start = time.perf_counter()
        losses.append(step())
        times.append(time.perf_counter() - start)
    result = {"seconds": statistics.mean(times[SEEN:]), "median": statistics.median(times[SEEN:])}
    # In bfloat16, rounding may soon pick another token. A fixed size has other losses.
    compared = 0 if engine == "fixed" else 1 if dtype == "bfloat16" else len(losses)
    print(json.dumps(result | {"dtype": dtype, "losses": losses[:compared]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
