"""The fixed costs: importing, a tiny eager op, a trivial traced call and a small Jacobian."""

from __future__ import annotations

import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.peers import measure, print_table
from benchmarks.timing import seconds_per_call

Calls = dict[str, Callable[[], object]]
PACKAGES = ["eagerflow", "torch", "tensorflow", "jax"]


def tf_calls(tf: Any) -> Calls:
    x, square = tf.ones([8]), tf.Variable(tf.ones([5]))
    traced = tf.function(lambda t: t + 1)

    def jacobian() -> object:
        with tf.GradientTape() as tape:
            y = tf.tanh(square) * square
        return tape.jacobian(y, square)

    return {
        "add": lambda: x + x,
        "slice": lambda: x[1:5],
        "traced call": lambda: traced(x),
        "5x5 Jacobian": jacobian,
    }


def torch_calls(torch: Any) -> Calls:
    x = torch.ones(8)
    return {"add": lambda: x + x, "slice": lambda: x[1:5]}


def jax_calls(jax: Any) -> Calls:
    x, traced = jax.numpy.ones(8), jax.jit(lambda t: t + 1)
    return {"traced call": lambda: traced(x)}


def work(task: str, package: str) -> None:
    start = time.perf_counter()
    module = importlib.import_module(package)
    seconds = time.perf_counter() - start
    if task == "import":
        print(json.dumps(seconds))
        return
    calls = {"torch": torch_calls, "jax": jax_calls}.get(package, tf_calls)(module)
    print(json.dumps({name: seconds_per_call(call, 1.0) for name, call in calls.items()}))


def main(peers: Sequence[str] = PACKAGES[1:]) -> None:
    def run(task: str, package: str) -> Any:
        return measure(__spec__.name, task, package, is_peer=package in PACKAGES[1:])

    results = {package: run("calls", package) for package in ["eagerflow", *peers]}
    rows = [
        [name, *[f"{r[name] * 1e6:,.2f}" if name in r else "" for r in results.values()]]
        for name in results["eagerflow"]
    ]
    print_table(["µs", *results], rows)
    # A machine's speed drifts, so NumPy and eagerflow take turns.
    times: dict[str, list[float]] = {package: [] for package in ["numpy", *results]}
    for package in ["numpy", "eagerflow"] * 11 + [*peers] * 3:
        times[package].append(run("import", package))
    imports = {package: statistics.median(each) for package, each in times.items()}
    cells = [f"{t * 1e3:,.0f} ms ({t / imports['numpy']:.2f}x)" for t in imports.values()]
    print_table(["", *imports], [["import", *cells]])


if __name__ == "__main__":
    work(*sys.argv[1:]) if sys.argv[1:] else main()
