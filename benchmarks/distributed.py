"""Two single-threaded workers against PyTorch's DistributedDataParallel, on the same cores.

Each worker trains on half of the workload's batch. Run: python -m benchmarks.distributed
"""

from __future__ import annotations

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers import measure, print_table
from benchmarks.workloads import STANDARD

WORKERS, WORKLOADS = 2, ("mlp", "cnn")
BLOCKS = int(os.environ.get("BENCHMARK_BLOCKS", "15"))
# For the estimate: bits per second, and the seconds that one small message takes.
NETWORKS = {"10 Gbit/s": (10e9, 50e-6), "100 Gbit/s": (100e9, 5e-6)}


def seconds_per_step(step: Callable[[], object]) -> float:
    """The median block. Workers must take equally many steps, so no clock decides the count."""
    times = []
    for _ in range(BLOCKS + 1):
        start = time.perf_counter()
        for _ in range(10):
            step()
        times.append((time.perf_counter() - start) / 10)
    return statistics.median(times[1:])


def _start(name: str, number: int) -> tuple[Any, Any, Any]:
    """Move to a core of this worker's own, and give the workload with this worker's rows."""
    cores, workload = sorted(os.sched_getaffinity(0)), STANDARD[name]()
    os.sched_setaffinity(0, {cores[number % len(cores)]})
    return workload, *[np.array_split(rows, WORKERS)[number] for rows in (workload.x, workload.y)]


def eagerflow_worker(name: str) -> None:
    import eagerflow as tf
    from benchmarks.engines import tf_api

    tf.config.threading.set_intra_op_parallelism_threads(1)
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    workload, x, y = _start(name, strategy.worker_number)
    with strategy.scope():
        weights = [tf.Variable(w) for w in workload.weights]
        kinds = {"adam": tf.optimizers.Adam, "rmsprop": tf.optimizers.RMSprop}
        optimizer = kinds[workload.optimizer](workload.rate)
        optimizer.build(weights)

    def train(x: Any, y: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = getattr(tf_api, workload.model)(tf, weights, x, y, **workload.options) / WORKERS
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    step = tf.function(lambda x, y: strategy.run(train, [x, y]))
    exchange = tf.function(lambda *gradients: strategy.reduce("SUM", gradients, None))
    gradients = [tf.constant(w) for w in workload.weights]
    result = {
        "step": seconds_per_step(lambda: float(step(x, y))),
        "exchange": seconds_per_step(lambda: exchange(*gradients)),
        "bytes": sum(w.nbytes for w in workload.weights),
    }
    if strategy.is_chief:
        print(json.dumps(result))


def torch_worker(number: int, name: str, meeting_place: str) -> None:
    import torch

    from benchmarks.engines import pytorch

    torch.set_num_threads(1)
    workload, *rows = _start(name, number)
    torch.distributed.init_process_group("gloo", meeting_place, rank=number, world_size=WORKERS)
    module = torch.nn.Module()
    module.weights = torch.nn.ParameterList(map(pytorch._parameter, workload.weights))
    weights, loss_of = list(module.weights), getattr(pytorch, workload.model)
    module.forward = lambda x, y: loss_of(weights, x, y, **workload.options)
    model = torch.nn.parallel.DistributedDataParallel(module, gradient_as_bucket_view=True)
    if workload.optimizer == "adam":
        optimizer = torch.optim.Adam(weights, workload.rate, eps=1e-7, fused=True)
    else:
        optimizer = torch.optim.RMSprop(weights, workload.rate, 0.9, foreach=True)

    def step() -> float:
        optimizer.zero_grad()
        loss = model(*map(torch.as_tensor, rows))
        loss.backward()
        optimizer.step()
        return float(loss.item())

    seconds = seconds_per_step(step)
    torch.distributed.destroy_process_group()
    if number == 0:
        print(json.dumps({"step": seconds}))


def launch(engine: str, name: str) -> None:
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    if engine == "torch":
        import torch.multiprocessing

        with tempfile.TemporaryDirectory() as folder:
            arguments = name, Path(folder, "store").as_uri()
            torch.multiprocessing.spawn(torch_worker, arguments, WORKERS)
    else:
        mpiexec = [Path(sys.executable).with_name("mpiexec"), "-n", str(WORKERS)]
        worker = [sys.executable, "-m", "benchmarks.distributed", "worker", name]
        subprocess.run([*mpiexec, *worker], check=True)


def estimate(size: int, machines: int, bits_per_second: float, latency: float) -> float:
    """The seconds that summing `size` bytes would take. docs/distribution.md has the formula."""
    sent = 2 * (machines - 1) / machines * size
    return 8 * sent / bits_per_second + 3 * math.log2(machines) * latency


def main() -> None:
    measured, estimated = [], []
    for name in WORKLOADS:
        ours, theirs = (
            measure("benchmarks.distributed", engine, name, is_peer=engine == "torch")
            for engine in ("eagerflow", "torch")
        )
        times = [f"{1e3 * t:.2f}" for t in (ours["step"], theirs["step"], ours["exchange"])]
        speedup = f"{theirs['step'] / ours['step']:.2f}x"
        measured.append([name, *times[:2], speedup, f"{ours['bytes'] / 1e6:.1f}", times[2]])
        for network, link in NETWORKS.items():
            costs = [f"{1e3 * estimate(ours['bytes'], n, *link):.1f}" for n in (8, 64)]
            estimated.append([name, network, *costs])
    header = ["workload", "eagerflow ms", "DDP ms", "speed-up", "gradients MB", "exchange ms"]
    print_table(header, measured)
    print_table(["estimate", "network", "8 machines, ms", "64 machines, ms"], estimated)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    elif sys.argv[1] == "worker":
        eagerflow_worker(sys.argv[2])
    else:
        launch(*sys.argv[1:])
