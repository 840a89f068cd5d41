"""Times one training step of each workload on eagerflow and its peers, and prints the ratios."""

from __future__ import annotations

import argparse
import math
import statistics
import sys
from typing import Any

from benchmarks.peers import measure, print_table
from benchmarks.worker import ENGINES
from benchmarks.workloads import STANDARD, SUITES

OURS = ["function", "Session", "eager"]
# How many times faster than the fastest peer a traced step should be; and eager than PyTorch.
TARGETS = {
    "linreg": (3, 1.5),
    "softmax": (4, 2),
    "small_mlp": (3, 1.5),
    "mlp": (2, 2),
    "cnn": (2, 1.3),
    "lstm": (2.5, 1.5),
    "transformer": (2, 1.3),
}
Results = dict[str, dict[str, Any]]


def check_losses(name: str, results: Results, has_dropout: bool) -> None:
    """All engines must compute the same thing. Dropout masks differ, and so does v1's RMSProp."""
    reference = next(iter(results.values()))["losses"]
    for engine, result in results.items():
        for ours, theirs in zip(
            reference[: 1 if has_dropout else 4], result["losses"], strict=False
        ):
            if not math.isclose(ours, theirs, rel_tol=0.1 if has_dropout else 5e-3):
                raise SystemExit(f"{name}: {engine} has losses {result['losses']}, not {reference}")


def ratios(name: str, results: Results) -> list[str]:
    peers = {engine: result for engine, result in results.items() if engine not in OURS}
    fastest = min(peers, key=lambda engine: peers[engine]["seconds"])
    row = [name, fastest]
    for engine in OURS:
        rival = results.get("torch" if engine == "eager" else fastest)
        target = TARGETS[name][engine == "eager"]
        if engine in results and rival:
            ratio = rival["seconds"] / results[engine]["seconds"]
            row.append(f"{ratio:.2f} ({'meets' if ratio >= target else 'misses'} {target})")
        else:
            row.append("")
    return row


def measure_engines(engines: list[str], rounds: int, sizes: str, name: str, device: str) -> Results:
    """A machine's speed drifts, so those that set a ratio take turns, and medians are reported."""
    runs: dict[str, list[dict[str, Any]]] = {engine: [] for engine in engines}

    def median(engine: str, key: str = "seconds") -> float:
        return float(statistics.median(run[key] for run in runs[engine]))

    def run(engine: str) -> None:
        is_peer = engine not in OURS
        result = measure("benchmarks.worker", engine, sizes, name, device, is_peer=is_peer)
        runs[engine].append(result)
        print(f"{name}, {engine}: {result['seconds'] * 1e6:,.1f} µs", file=sys.stderr)

    for engine in engines:
        run(engine)
    while True:
        fastest = min((e for e in engines if e not in OURS), key=median, default=None)
        due = [e for e in engines if e in (*OURS, "torch", fastest) and len(runs[e]) < rounds]
        if not due:
            break
        for engine in due:
            run(engine)
    keys = ["seconds", "warm_up", "megabytes"]
    return {e: runs[e][0] | {key: median(e, key) for key in keys} for e in engines}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(STANDARD), help=", ".join(STANDARD))
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--sizes", choices=SUITES, default="standard")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3, help="for engines that set a ratio")
    args = parser.parse_args()
    table: dict[str, Results] = {}
    for name in args.workloads:
        table[name] = measure_engines(args.engines, args.rounds, args.sizes, name, args.device)
        check_losses(name, table[name], "dropout" in SUITES[args.sizes][name]().options)

    for title, key, scale, form in [
        ("µs per step", "seconds", 1e6, ",.1f"),
        ("s to full speed", "warm_up", 1, ".2f"),
        ("peak MB", "megabytes", 1, ",.0f"),
    ]:
        rows = [
            [n, *[format(r[key] * scale, form) for r in row.values()]] for n, row in table.items()
        ]
        print_table([title, *args.engines], rows)
    if set(args.engines) - set(OURS):
        header = ["times faster", "fastest peer", "function", "Session", "eager, against torch"]
        print_table(header, [ratios(name, results) for name, results in table.items()])


if __name__ == "__main__":
    main()
