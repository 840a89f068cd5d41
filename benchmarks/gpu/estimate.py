"""Predicts each workload's step time on an H100, without a card."""

from __future__ import annotations

import argparse
import json
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.engines import tf_api
from benchmarks.gpu import costs, dry_card
from benchmarks.gpu.launches import cost_of_task
from benchmarks.peers import print_table
from benchmarks.workloads import ON_GPU, STANDARD
from eagerflow._src.backends.cuda.frames import PUBLISHED, Frame


class Recorded(NamedTuple):
    """On an H100 80GB, in µs."""

    kernels: float  # The total of those of commit bc8d78b.
    peer: float  # PyTorch, compiled and captured as one CUDA graph.
    eager_peer: float = 0
    peer_gigabytes: float = 0


RECORDED = {
    "linreg": Recorded(12, 39, 839),
    "softmax": Recorded(53, 79, 1079),
    "small_mlp": Recorded(46, 87, 1622),
    "mlp": Recorded(135, 158, 1997),
    "cnn": Recorded(1129, 501, 2532),
    "lstm": Recorded(856, 708, 18229),
    "transformer": Recorded(518, 412, 5444),
    "gpt2": Recorded(122e3, 18.1e3, peer_gigabytes=5.0),
    "resnet50": Recorded(95e3, 24.6e3, peer_gigabytes=3.0),
}
_DOWNLOAD = 12  # What a copy and a wait add to the recorded round trip.


def first_release() -> dict[str, tuple[int, float]]:
    """The launches of each workload at commit bc8d78b, and their predicted total."""

    def total(count: int, kind: str, *numbers: Any) -> float:
        if kind == "upload":
            return float(numbers[0] / costs.BUS_BYTES)
        is_kernel = kind == "kernel"
        cost = costs.cost_of(costs.Work(*numbers)) if is_kernel else costs.product_cost(*numbers)
        return count * cost.alone

    launches = json.loads(Path(__file__).with_name("first_release.json").read_text())
    return {
        name: (sum(row[0] for row in rows), sum(total(*row) for row in rows))
        for name, rows in launches.items()
    }


def graph_times(frame: Frame) -> tuple[float, float, int]:
    """Until the graph's small results are published and until it ends; and its nodes.

    Each node ends after those that it waits for, and no sooner than the card can have done the
    work of all that became ready before it.
    """
    tasks, waits = frame.nodes()
    each, ends, card = list(map(cost_of_task, tasks)), {}, 0.0
    followers = [
        [n for n, before in enumerate(waits) if number in before] for number in range(len(tasks))
    ]
    ready = {0: 0.0}
    while ready:
        start = ready.pop(number := min(ready, key=ready.__getitem__))
        card = max(card, start) + max(each[number].busy, costs.NODE_IN_BRANCHES)
        ends[number] = max(
            start + each[number].alone, card + (costs.NODE if each[number].busy > 1 else 0)
        )
        for other in followers[number]:
            if all(n in ends for n in waits[other]):
                ready[other] = max(ends[n] for n in waits[other])
    signals = [getattr(getattr(task, "routine", None), "signal", None) for task in tasks]
    return ends[signals.index(PUBLISHED)], max(ends.values()), len(tasks)


class Prediction(NamedTuple):
    step: float
    python: float  # Measured on this machine, with the dry card's own share in it.
    card: float
    launches: int
    gigabytes: float


def _python_times(step: Callable[[], Any]) -> tuple[float, float]:
    """The median µs of a call, and of its part between the last launch and reading the loss."""

    def median(figure: Callable[[float], float]) -> float:
        times, end = [], time.perf_counter() + 0.4
        while (start := time.perf_counter()) < end or len(times) < 20:
            step()
            times.append(figure(time.perf_counter() - start))
            dry_card.events.clear()
        return statistics.median(times) * 1e6

    whole, moments = median(float), dry_card.moments
    dry_card.note_reads()
    return whole, median(lambda seconds: moments["read"] - moments["launch"])


def predicted(name: str, mode: str, is_listed: bool = False) -> Prediction:
    """In a process of its own, which the dry card takes over."""
    dry_card.install()
    workload = ON_GPU[name]()
    step = tf_api.build(workload, mode, "eagerflow")
    for _ in range(8):
        dry_card.counts.clear(), dry_card.events.clear()
        before = dry_card.memory.allocations
        step(workload.x, workload.y)
    counts, events = dry_card.counts.copy(), list(dry_card.events)
    counts["allocations"] = dry_card.memory.allocations - before
    gigabytes = dry_card.memory.peak / 1e9
    frames = [event for event in events if isinstance(event, Frame)]
    dry_card.stop_staging()
    python, meanwhile = _python_times(partial(step, workload.x, workload.y))
    graphs = list(map(graph_times, frames))
    direct = [task for event in events if event not in frames for task in event.tasks]
    if is_listed:
        _list([*direct, *[task for frame in frames for task in frame.nodes()[0]]])
    uploaded, staged = counts["uploaded bytes"], sum(f.sizes[n] for f in frames for n in f.staged)
    card = sum(end for _, end, _ in graphs) + sum(cost_of_task(task).alone for task in direct)
    card += uploaded / costs.BUS_BYTES
    host = python + counts["launches"] * costs.LAUNCH + len(frames) * costs.ROUND_TRIP
    host += staged / costs.STAGED_BYTES + uploaded / costs.STAGED_BY_THREADS_BYTES
    if len(events) == len(frames) == 1:  # The host goes on while the card ends the step.
        total = max(card + costs.NODE, host + max(graphs[0][0] - meanwhile, -costs.ROUND_TRIP))
    else:
        host += counts["allocations"] * costs.ALLOCATION + _DOWNLOAD * (
            counts["downloads"] + counts["waits"]
        )
        total = max(host + sum(end for _, end, _ in graphs), card)
    return Prediction(total, python, card, len(direct) + sum(n for *_, n in graphs), gigabytes)


def _apart(*arguments: Any) -> Prediction:
    with ProcessPoolExecutor(1) as process:
        return process.submit(predicted, *arguments).result()


def _list(tasks: Sequence[Any]) -> None:
    for task in tasks:
        is_call = hasattr(task, "routine")
        text = task.routine.label if is_call else f"{task.blocks} x {task.threads}: {task.summary}"
        print(f"{cost_of_task(task).alone:9.1f} µs  {text:.170}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu.estimate", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(ON_GPU), help=", ".join(ON_GPU))
    parser.add_argument("--list", action="store_true", help="print each launch of a traced step")
    args = parser.parse_args()
    rows = [
        [
            name,
            f"{count}",
            f"{total:,.0f}",
            f"{RECORDED[name].kernels:,.0f}",
            f"{total / RECORDED[name].kernels:.2f}",
        ]
        for name, (count, total) in first_release().items()
    ]
    print_table(["bc8d78b", "launches", "predicted µs", "measured µs", "ratio"], rows)
    rows, ratios = [], []
    for name in args.workloads:
        traced, recorded = _apart(name, "function", args.list), RECORDED[name]
        ratios += [recorded.peer / traced.step] * (name in STANDARD)
        row = [
            name,
            f"{traced.launches}",
            *[f"{x:,.0f}" for x in (traced.python, traced.card, traced.step)],
        ]
        row += [f"{recorded.peer / traced.step:.2f}", f"{traced.gigabytes:.2f}"]
        eager = _apart(name, "eager").step if recorded.eager_peer else 0
        rows.append(
            row + ([f"{eager:,.0f}", f"{recorded.eager_peer / eager:.2f}"] if eager else ["", ""])
        )
    header = ["predicted", "nodes", "Python µs", "card µs", "step µs", "times the peer", "GB"]
    print_table([*header, "eager µs", "times eager PyTorch"], rows)
    if ratios:
        print(f"Geometric mean of the small workloads: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
