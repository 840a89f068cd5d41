"""Measures one workload on one engine, in a process of its own, and prints the result as JSON."""

from __future__ import annotations

import importlib
import json
import os
import sys
import time

from benchmarks.timing import peak_megabytes, seconds_per_call
from benchmarks.workloads import SUITES

# Each engine's module in `engines`, and the arguments of its `build`.
ENGINES = {
    "function": ("tf_api", "function", "eagerflow"),
    "Session": ("tf_api", "session", "eagerflow"),
    "eager": ("tf_api", "eager", "eagerflow"),
    "torch": ("pytorch", "eager"),
    "torch.compile": ("pytorch", "compile"),
    "tf.function": ("tf_api", "function", "tensorflow"),
    "tf XLA": ("tf_api", "xla", "tensorflow"),
    "tf Session": ("tf_api", "session", "tensorflow"),
    "jax.jit": ("jax_jit", "jit"),
}


def main(engine: str, suite: str, name: str, device: str) -> None:
    if device == "gpu":
        os.environ |= {
            "EAGERFLOW_DEVICE": "gpu",
            "JAX_PLATFORMS": "cuda",
            "NVIDIA_TF32_OVERRIDE": "0",
        }
    else:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    workload = SUITES[suite][name]()
    module, *arguments = ENGINES[engine]
    step = importlib.import_module(f"benchmarks.engines.{module}").build(workload, *arguments)
    x, y = workload.x, workload.y
    start = time.perf_counter()
    losses = [step(x, y) for _ in range(4)]
    first_steps = time.perf_counter() - start
    seconds = seconds_per_call(lambda: step(x, y))
    result = {"losses": losses, "seconds": seconds, "warm_up": first_steps - 4 * seconds}
    print(json.dumps(result | {"megabytes": peak_megabytes()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
