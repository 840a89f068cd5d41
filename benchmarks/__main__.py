"""Times one training step of each workload on eagerflow and its peers, and prints the ratios."""

from __future__ import annotations

import argparse
import math
import statistics
import sys
from collections.abc import Mapping
from typing import Any

from benchmarks.peers import measure, print_table
from benchmarks.worker import ENGINES
from benchmarks.workloads import SUITES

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
    "gpt2": (1.5, 2.4),
    "gpt2-bfloat16": (1.8, 1),
    "resnet50": (1.8, 1.2),
    "resnet50-bfloat16": (1.5, 1),
}
GPU_TARGETS = dict.fromkeys(TARGETS, (1.4, 1.5)) | {"gpt2": (1, 1), "resnet50": (1.5, 1)}
GPU_ENGINES = [*OURS, "torch", "torch graph", "jax.jit"]
CPU_ENGINES = [engine for engine in ENGINES if engine != "torch graph"]
CLOSE = 1.3  # A peer this near to the fastest may only have had a slow run.
Results = dict[str, dict[str, Any]]


def check_losses(name: str, results: Results, options: Mapping[str, object]) -> None:
    """All engines must compute the same thing. Dropout masks differ, and so does v1's RMSProp."""
    has_dropout, is_narrow = "dropout" in options, options.get("dtype") == "bfloat16"
    tolerance = 0.1 if has_dropout else 3e-2 if is_narrow else 5e-3
    reference = next(iter(results.values()))["losses"]
    for engine, result in results.items():
        for ours, theirs in zip(
            reference[: 1 if has_dropout else 4], result["losses"], strict=False
        ):
            if not math.isclose(ours, theirs, rel_tol=tolerance):
                raise SystemExit(f"{name}: {engine} has losses {result['losses']}, not {reference}")


def ratios(name: str, results: Results, targets: Mapping[str, tuple[float, float]]) -> list[str]:
    peers = {engine: result for engine, result in results.items() if engine not in OURS}
    fastest = min(peers, key=lambda engine: peers[engine]["seconds"])
    row = [name, fastest]
    for engine in OURS:
        rival = results.get("torch" if engine == "eager" else fastest)
        target = targets[name][engine == "eager"]
        if engine in results and rival:
            ratio = rival["seconds"] / results[engine]["seconds"]
            row.append(f"{ratio:.2f} ({'meets' if ratio >= target else 'misses'} {target})")
        else:
            row.append("")
    return row


class Contest:
    """The runs of each engine on one workload."""

    def __init__(self, engines: list[str], sizes: str, name: str, device: str) -> None:
        self.name, self.arguments = name, (sizes, name, device)
        self.runs: dict[str, list[dict[str, Any]]] = {engine: [] for engine in engines}

    def median(self, engine: str, key: str = "seconds") -> float:
        return float(statistics.median(run[key] for run in self.runs[engine]))

    def _due(self, rounds: int) -> list[str]:
        if untried := [engine for engine, runs in self.runs.items() if not runs]:
            return untried
        fastest = min((self.median(e) for e in self.runs if e not in OURS), default=0)
        rivals = [e for e in self.runs if e in (*OURS, "torch") or self.median(e) < CLOSE * fastest]
        return [engine for engine in rivals if len(self.runs[engine]) < rounds]

    def play(self, rounds: int) -> None:
        """Until every engine has run once, and those that may set a ratio this many times."""
        while due := self._due(rounds):
            for engine in due:
                is_peer = engine not in OURS
                result = measure("benchmarks.worker", engine, *self.arguments, is_peer=is_peer)
                self.runs[engine].append(result)
                print(f"{self.name}, {engine}: {result['seconds'] * 1e6:,.1f} µs", file=sys.stderr)

    def results(self) -> Results:
        keys = ["seconds", "warm_up", "megabytes"]
        return {
            e: runs[0] | {key: self.median(e, key) for key in keys} for e, runs in self.runs.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", help="by default all those of these sizes")
    parser.add_argument("--engines", nargs="+", choices=ENGINES)
    parser.add_argument("--sizes", choices=SUITES, help="by default standard, or gpu on one")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--rounds", type=int, default=5, help="for engines that set a ratio")
    args = parser.parse_args()
    is_gpu = args.device == "gpu"
    args.sizes = args.sizes or ("gpu" if is_gpu else "standard")
    args.engines = args.engines or (GPU_ENGINES if is_gpu else CPU_ENGINES)
    args.workloads = args.workloads or list(SUITES[args.sizes])
    contests = [Contest(args.engines, args.sizes, name, args.device) for name in args.workloads]
    # A machine's speed drifts for minutes at a time, so each workload's rounds are spread out.
    for rounds in range(1, args.rounds + 1):
        for contest in contests:
            contest.play(rounds)
    table = {contest.name: contest.results() for contest in contests}
    for name, results in table.items():
        check_losses(name, results, SUITES[args.sizes][name]().options)

    for title, key, scale, form in [
        ("µs per step", "seconds", 1e6, ",.1f"),
        ("ms to full speed", "warm_up", 1e3, ",.0f"),
        ("peak MB", "megabytes", 1, ",.0f"),
    ]:
        rows = [
            [n, *[format(r[key] * scale, form) for r in row.values()]] for n, row in table.items()
        ]
        print_table([title, *args.engines], rows)
    if set(args.engines) - set(OURS):
        header = ["times faster", "fastest peer", "function", "Session", "eager, against torch"]
        targets = GPU_TARGETS if is_gpu else TARGETS
        print_table(header, [ratios(name, results, targets) for name, results in table.items()])


if __name__ == "__main__":
    main()
