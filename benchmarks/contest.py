"""Runs engines on workloads in rounds, keeps the peers' results, and checks that all agree."""

from __future__ import annotations

import json
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.peers import measure, print_table

CLOSE = 1.3  # A peer this near to the fastest may only have had a slow run.
Results = dict[str, dict[str, Any]]


def check_losses(name: str, results: Results) -> None:
    """All engines must compute the same thing."""
    first = max(results, key=lambda engine: len(results[engine]["losses"]))
    expected = results[first]["losses"]
    tolerance = 3e-2 if results[first].get("dtype") == "bfloat16" else 5e-3
    for engine, result in results.items():
        pairs = zip(expected, result["losses"], strict=False)
        if not all(math.isclose(*pair, rel_tol=tolerance) for pair in pairs):
            raise SystemExit(f"{name}: {engine} has losses {result['losses']}; {first}, {expected}")


@dataclass
class Contest:
    """The runs of each engine on one workload."""

    worker: str  # A module, which is given an engine, the key and the effort.
    key: tuple[str, str, str]  # The sizes, the workload's name and the device.
    engines: list[str]
    ours: Sequence[str]
    effort: Sequence[str] = ()
    saved: Results = field(default_factory=dict)  # From an earlier run, of peers only.
    runs: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.key[1]

    def results(self) -> Results:
        results = self.saved | {engine: _summary(runs) for engine, runs in self.runs.items()}
        return {engine: results[engine] for engine in self.engines if engine in results}

    def due(self, rounds: int, peer_rounds: int, again: bool) -> list[str]:
        """Those with no result, or else those that may set a ratio and lack some rounds."""
        results = self.results()
        if untried := [engine for engine in self.engines if engine not in results]:
            return untried
        peers = {e: result["seconds"] for e, result in results.items() if e not in self.ours}
        wanted = dict.fromkeys(results.keys() - peers.keys(), rounds) | {
            engine: peer_rounds
            for engine, seconds in peers.items()
            if engine in ("torch", "torch fused") or seconds < CLOSE * min(peers.values())
            if again or engine not in self.saved
        }
        return [e for e in self.engines if len(self.runs.get(e, [])) < wanted.get(e, 0)]

    def run(self, engine: str, caches: Path) -> None:
        """An engine's first process finds its cache empty. The others find what it left."""
        cache = caches / self.name / engine.replace(" ", "_")
        cache.mkdir(parents=True, exist_ok=True)
        settings = dict.fromkeys(["XDG_CACHE_HOME", "TORCHINDUCTOR_CACHE_DIR"], str(cache))
        start, arguments = time.perf_counter(), (engine, *self.key, *self.effort)
        try:
            run = measure(self.worker, *arguments, is_peer=engine not in self.ours, **settings)
        except SystemExit as failure:  # The other engines' figures are still worth having.
            self.engines.remove(engine)
            self.faults.append(outcome := str(failure))
        else:
            self.runs.setdefault(engine, []).append(run)
            outcome = f"{run['seconds'] * 1e6:,.1f} µs"
        took = time.perf_counter() - start
        print(f"{self.name}, {engine} ({took:.0f} s): {outcome}", file=sys.stderr)


def _summary(runs: list[dict[str, Any]]) -> dict[str, Any]:
    first, *later = runs
    result = first | {"seconds": statistics.median(run["seconds"] for run in runs)}
    if "warm_up" in first:
        result["cold"] = result.pop("warm_up")
        if later:
            result["warm"] = statistics.median(run["warm_up"] for run in later)
    return result


def run_contests(
    contests: list[Contest], rounds: int, peer_rounds: int, file: Path | None, again: bool
) -> list[str]:
    """Gives the failures and disagreements. The file is written after each process."""
    stored = json.loads(file.read_text()) if file and file.exists() else {}
    for contest in contests:
        contest.saved = dict(stored.setdefault(" ".join(contest.key), {}))

    def play(contest: Contest, count: int, caches: Path) -> None:
        while due := contest.due(min(count, rounds), min(count, peer_rounds), again):
            contest.run(due[0], caches)
            peers = {e: r for e, r in contest.results().items() if e not in contest.ours}
            stored[" ".join(contest.key)] |= peers
            if file:
                file.write_text(json.dumps(stored, indent=1))

    with tempfile.TemporaryDirectory() as caches:
        # A machine's speed drifts for minutes at a time, so each workload's rounds are spread out.
        for count in range(1, max(rounds, peer_rounds) + 1):
            for contest in contests:
                play(contest, count, Path(caches))
    for contest in contests:
        try:
            if results := contest.results():
                check_losses(contest.name, results)
        except SystemExit as failure:
            contest.faults.append(str(failure))
    return [fault for contest in contests for fault in contest.faults]


def print_cells(title: str, rows: Mapping[str, Mapping[str, str]]) -> None:
    """A table with a column for each key that some row has."""
    if columns := list(dict.fromkeys(column for row in rows.values() for column in row)):
        cells = [[name, *[row.get(column, "") for column in columns]] for name, row in rows.items()]
        print_table([title, *columns], cells)


def print_figures(
    title: str, table: Mapping[str, Results], key: str, scale: float, form: str = ",.0f"
) -> None:
    rows = {
        name: {engine: format(r[key] * scale, form) for engine, r in results.items() if key in r}
        for name, results in table.items()
    }
    print_cells(title, rows)
