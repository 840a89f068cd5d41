"""Measures one workload on one engine, in a process of its own, and prints the result as JSON."""

from __future__ import annotations

import importlib
import json
import os
import sys
import time
from typing import Any

from benchmarks.timing import peak_megabytes, seconds_per_call
from benchmarks.workloads import SUITES

# Each engine's module in `engines`, and the arguments of its `build`.
ENGINES: dict[str, tuple[Any, ...]] = {
    "function": ("tf_api", "function", "eagerflow"),
    "Session": ("tf_api", "session", "eagerflow"),
    "eager": ("tf_api", "eager", "eagerflow"),
    "torch": ("pytorch", "eager"),
    "torch.compile": ("pytorch", "compile"),
    "torch graph": ("pytorch", "compile", True),  # Only on a GPU.
    "tf.function": ("tf_api", "function", "tensorflow"),
    "tf XLA": ("tf_api", "xla", "tensorflow"),
    "tf Session": ("tf_api", "session", "tensorflow"),
    "jax.jit": ("jax_jit", "jit"),
}


def _card_bytes(module: str) -> int:
    """What the engine's allocator has taken of the card."""
    if module == "pytorch":
        return int(sys.modules["torch"].cuda.memory_reserved())
    if module == "jax_jit":
        return int(sys.modules["jax"].devices()[0].memory_stats()["peak_bytes_in_use"])
    return int(sys.modules["cupy"].get_default_memory_pool().total_bytes())


def main(engine: str, suite: str, name: str, device: str) -> None:
    if device == "gpu":
        os.environ |= {
            "EAGERFLOW_DEVICE": "gpu",
            "JAX_PLATFORMS": "cuda",
            "NVIDIA_TF32_OVERRIDE": "0",
        }
    else:
        os.environ |= {"CUDA_VISIBLE_DEVICES": "", "EAGERFLOW_DEVICE": "cpu"}
    workload = SUITES[suite][name]()
    module, *arguments = ENGINES[engine]
    step = importlib.import_module(f"benchmarks.engines.{module}").build(workload, *arguments)
    x, y = workload.x, workload.y
    start = time.perf_counter()
    losses = [step(x, y) for _ in range(4)]
    first_steps = time.perf_counter() - start
    seconds = seconds_per_call(lambda: step(x, y), 0.6 if device == "gpu" else 2.0)
    result = {"losses": losses, "seconds": seconds, "warm_up": first_steps - 4 * seconds}
    megabytes = _card_bytes(module) / 2**20 if device == "gpu" else peak_megabytes()
    print(json.dumps(result | {"megabytes": megabytes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
