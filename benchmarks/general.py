"""Times a traced step of eight models that nothing was tuned to, on eagerflow and its peers."""

from __future__ import annotations

import argparse
import statistics
import sys

from benchmarks.contest import check_losses
from benchmarks.peers import measure, print_table
from benchmarks.second_suite.workloads import WORKLOADS

PEERS = ["torch", "torch.compile", "tf.function", "tf XLA", "jax.jit"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.general", description=__doc__)
    parser.add_argument("models", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    args = parser.parse_args()
    engines, rows, ratios = ["function", *args.peers], [], []
    for name in args.models:
        results = {}
        for engine in engines:
            results[engine] = measure(
                "benchmarks.second_suite", engine, name, is_peer=engine in PEERS
            )
            print(f"{name}, {engine}: {results[engine]['seconds'] * 1e6:,.1f} µs", file=sys.stderr)
        check_losses(name, results)
        ours, *theirs = times = [result["seconds"] for result in results.values()]
        ratios.append(min(theirs, default=float("nan")) / ours)
        rows.append([name, *[f"{seconds * 1e6:,.1f}" for seconds in times], f"{ratios[-1]:.2f}"])
    print_table(["µs per step", *engines, "times the fastest peer"], rows)
    if args.peers:
        print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f}; lowest: {min(ratios):.2f}")


if __name__ == "__main__":
    main()
