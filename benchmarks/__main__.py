"""Times one training step of each workload on eagerflow and its peers, and prints the ratios."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from benchmarks import changing_shapes, overheads
from benchmarks.contest import Contest, Results, print_cells, print_figures, run_contests
from benchmarks.worker import ENGINES, ONLY_FOR, OURS
from benchmarks.workloads import REAL, STANDARD, SUITES

# How many times faster than the fastest peer a traced step should be; and eager than PyTorch.
TARGETS = {
    "linreg": (8, 1.5),
    "softmax": (4, 2),
    "small_mlp": (6, 2),
    "mlp": (2.2, 3),
    "cnn": (2.2, 2),
    "lstm": (3, 2),
    "transformer": (2, 2.5),
    "gpt2": (1.5, 2.4),
    "gpt2-bfloat16": (1.8, 1),
    "resnet50": (1.8, 1.2),
    "resnet50-bfloat16": (1.5, 1),
}
GPU_TARGETS = dict.fromkeys(TARGETS, (1.4, 1.5)) | {"gpt2": (1, 1), "resnet50": (1.5, 1)}
GPU_ENGINES = ["function", "Session", "eager", "torch", "torch graph", "jax.jit"]
GROUPS = {"small": [*STANDARD], "real": [*REAL], "shapes": [*changing_shapes.CASES]}
GROUPS["all"] = [*STANDARD, *REAL, *changing_shapes.CASES, "overheads"]


def speed_ratios(results: Results, targets: tuple[float, float]) -> dict[str, str]:
    seconds = {engine: result["seconds"] for engine, result in results.items()}
    fastest = min(seconds.keys() - set(OURS), key=seconds.__getitem__, default="")
    cells = {"fastest peer": fastest}
    for engine in filter(seconds.__contains__, OURS):
        is_eager = "eager" in engine
        for rival in filter(
            seconds.__contains__, ["torch", "torch fused"] if is_eager else [fastest]
        ):
            ratio, target = seconds[rival] / seconds[engine], targets[is_eager]
            verdict = "meets" if ratio >= target else "misses"
            cells[f"{engine} / {rival}" if is_eager else engine] = (
                f"{ratio:.2f} ({verdict} {target})"
            )
    return cells


def cost_ratios(results: Results) -> dict[str, str]:
    ours, cells = results.get("function"), {}
    peers = {engine: result for engine, result in results.items() if engine not in OURS}
    if ours and peers:
        leanest = min(result["megabytes"] for result in peers.values())
        cells["memory / leanest peer's"] = ours["megabytes"] / leanest
    if ours and (jax := [result["cold"] for name, result in peers.items() if "jax" in name]):
        cells["cold start / JAX's"] = ours["cold"] / min(jax)
    if ours and "warm" in ours:
        cells["second start / first"] = ours["warm"] / ours["cold"]
    return {title: f"{ratio:.2f}" for title, ratio in cells.items()}


def report(table: dict[str, Results], targets: dict[str, tuple[float, float]]) -> None:
    print_figures("µs per step", table, "seconds", 1e6, ",.1f")
    print_figures("ms to full speed, cold", table, "cold", 1e3)
    print_figures("the same in a second process", table, "warm", 1e3)
    print_figures("peak MB", table, "megabytes", 1)
    print_cells("times faster", {name: speed_ratios(r, targets[name]) for name, r in table.items()})
    print_cells("function", {name: cost_ratios(results) for name, results in table.items()})


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, engines = parser.add_argument, [*ENGINES | changing_shapes.ENGINES]
    add("workloads", nargs="*", help=f"by default small: {', '.join([*GROUPS, *GROUPS['all']])}")
    add("--engines", nargs="+", choices=engines, help="by default all that suit each workload")
    add("--without", nargs="+", choices=engines, default=[], metavar="ENGINE")
    add("--sizes", choices=SUITES, help="by default standard, or gpu on one")
    add("--device", choices=["cpu", "gpu"], default="cpu")
    add("--rounds", type=int, default=5, help="processes for each of eagerflow's engines")
    add("--peer-rounds", type=int, help="the same for peers that set a ratio; by default --rounds")
    add(
        "--seconds",
        type=float,
        help="for which a process times steps; by default 2, or 0.6 on a GPU",
    )
    add("--blocks", type=int, default=15, help="of at least one step, whose median is taken")
    add("--peers", type=Path, help="a JSON file of the peers' results; those missing are added")
    add("--again", action="store_true", help="rerun those in the file that set a ratio")
    args = parser.parse_args()
    is_gpu = args.device == "gpu"
    args.sizes = args.sizes or ("gpu" if is_gpu else "standard")
    args.seconds = args.seconds or (0.6 if is_gpu else 2.0)
    args.peer_rounds = args.peer_rounds or args.rounds
    args.engines = args.engines or (
        GPU_ENGINES if is_gpu else [e for e in engines if e != "torch graph"]
    )
    names = args.workloads or (SUITES["gpu"] if is_gpu else ["small"])
    args.workloads = [name for group in names for name in GROUPS.get(group, [group])]
    if unknown := set(args.workloads) - {*SUITES[args.sizes], *GROUPS["shapes"], "overheads"}:
        parser.error(f"no such workload at {args.sizes} sizes: {', '.join(sorted(unknown))}")
    return args


def main() -> None:
    args, steps, shapes = _arguments(), [], []
    engines = [e for e in args.engines if not {e, e.removesuffix(" fused")} & {*args.without}]
    for name in args.workloads:
        key = (args.sizes, name, args.device)
        if name in changing_shapes.CASES:
            suited = [engine for engine in engines if engine in changing_shapes.ENGINES]
            shapes.append(Contest("benchmarks.changing_shapes", key, suited, changing_shapes.OURS))
        elif name != "overheads":
            suited = [e for e in engines if e in ENGINES and name in ONLY_FOR.get(e, [name])]
            effort = (str(args.seconds), str(args.blocks))
            steps.append(Contest("benchmarks.worker", key, suited, OURS, effort))
    faults = run_contests(steps + shapes, args.rounds, args.peer_rounds, args.peers, args.again)
    report({c.name: c.results() for c in steps}, GPU_TARGETS if args.device == "gpu" else TARGETS)
    changing_shapes.report({contest.name: contest.results() for contest in shapes})
    if "overheads" in args.workloads:
        overheads.main(peers=[])
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
