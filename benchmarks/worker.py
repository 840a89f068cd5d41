"""Measures one workload on one engine, in a process of its own, and prints the result as JSON."""

from __future__ import annotations

import importlib
import itertools
import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from benchmarks.timing import peak_megabytes, seconds_per_call
from benchmarks.workloads import REAL, SUITES, Workload

# Each engine's module in `engines`, and the arguments of its `build`.
ENGINES: dict[str, tuple[Any, ...]] = {
    "function": ("tf_api", "function", "eagerflow"),
    "Session": ("tf_api", "session", "eagerflow"),
    "eager": ("tf_api", "eager", "eagerflow"),
    "eager v1": ("tf_api", "eager v1", "eagerflow"),  # With the optimizers of `compat.v1`.
    "Keras": ("keras_layers",),
    "torch": ("pytorch", "eager"),
    "torch.compile": ("pytorch", "compile"),
    "torch graph": ("pytorch", "compile", True),  # Only on a GPU.
    "tf.function": ("tf_api", "function", "tensorflow"),
    "tf XLA": ("tf_api", "xla", "tensorflow"),
    "tf Session": ("tf_api", "session", "tensorflow"),
    "jax.jit": ("jax_jit", "jit"),
}
OURS = ["function", "Session", "eager", "eager v1", "Keras"]
# Peers run these workloads a second time with their own fused layers, which may be faster or not.
_FUSED = {
    "torch": ["lstm", "transformer"],
    "torch.compile": ["transformer"],
    "tf.function": ["resnet50", "resnet50-bfloat16"],
    "jax.jit": ["lstm", "transformer"],
}
ENGINES |= {f"{engine} fused": ENGINES[engine] for engine in _FUSED}
ONLY_FOR = {f"{engine} fused": names for engine, names in _FUSED.items()} | {"Keras": [*REAL]}
_BATCHES, _FIRST_STEPS = 8, 4


def _card_bytes(module: str) -> int:
    """What the engine's allocator has taken of the card."""
    if module == "pytorch":
        return int(sys.modules["torch"].cuda.memory_reserved())
    if module == "jax_jit":
        return int(sys.modules["jax"].devices()[0].memory_stats()["peak_bytes_in_use"])
    return int(sys.modules["cupy"].get_default_memory_pool().total_bytes())


def use_device(device: str) -> None:
    if device == "gpu":
        os.environ |= {
            "EAGERFLOW_DEVICE": "gpu",
            "JAX_PLATFORMS": "cuda",
            "NVIDIA_TF32_OVERRIDE": "0",
        }
    else:
        os.environ |= {"CUDA_VISIBLE_DEVICES": "", "EAGERFLOW_DEVICE": "cpu"}


def step_of(engine: str, workload: Workload) -> Callable[[], float]:
    """Each call trains on the next of several batches."""
    module, *arguments = ENGINES[engine]
    if engine.endswith("fused"):
        workload = replace(workload, options=workload.options | {"is_fused": True})
    step = importlib.import_module(f"benchmarks.engines.{module}").build(workload, *arguments)
    return itertools.starmap(step, itertools.cycle(workload.batches(_BATCHES))).__next__


def main(
    engine: str, suite: str, name: str, device: str, duration: str = "0.6", blocks: str = "15"
) -> None:
    use_device(device)
    workload = SUITES[suite][name]()
    step = step_of(engine, workload)
    if "dropout" not in workload.options:
        workload.weights.clear()  # The engine has its own, and these would count in its peak.
    start = time.perf_counter()
    losses = [step() for _ in range(_FIRST_STEPS)]
    first_steps = time.perf_counter() - start
    seconds = seconds_per_call(step, float(duration), int(blocks), warm_calls=1)
    result = {
        "seconds": seconds,
        "warm_up": first_steps - _FIRST_STEPS * seconds,
        "megabytes": _card_bytes(ENGINES[engine][0]) / 2**20
        if device == "gpu"
        else peak_megabytes(),
        "dtype": workload.options.get("dtype"),
    }
    if "dropout" in workload.options:  # Each engine draws other masks.
        step = step_of(engine, replace(workload, options=workload.options | {"dropout": 0}))
        losses = [step() for _ in range(_FIRST_STEPS)]
    print(json.dumps(result | {"losses": losses}))


if __name__ == "__main__":
    main(*sys.argv[1:])
