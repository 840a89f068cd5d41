"""The peers' own environment, and the running of a benchmark's worker in it or outside it."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def peer_python() -> Path:
    """The interpreter that has the peers: the one named, or one that is set up on first use."""
    if named := os.environ.get("EAGERFLOW_PEER_PYTHON"):
        return Path(named)
    folder = Path(os.environ.get("EAGERFLOW_PEERS", ROOT / ".peers"))
    python, stamp = folder / "bin" / "python", folder / "requirements.txt"
    wanted = ROOT / "benchmarks" / "requirements.txt"
    if not stamp.exists() or stamp.read_text() != wanted.read_text():
        print(f"Installing TensorFlow, PyTorch and JAX in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", wanted], check=True)
        stamp.write_text(wanted.read_text())
    return python


def measure(
    module: str, *arguments: str, is_peer: bool, timeout: float | None = None, **settings: str
) -> Any:
    """Run `python -m module arguments`, and give the JSON on the last line that it prints.

    The settings are added to its environment.
    """
    slowing = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if name not in slowing}
    command = [str(peer_python()) if is_peer else sys.executable, "-m", module, *arguments]
    done = subprocess.run(
        command,
        cwd=ROOT,
        env=environment | settings,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def against_tensorflow(module: str, *arguments: str, turns: int) -> list[dict[str, float]]:
    """The median of each figure that `module package arguments` gives, here and in TensorFlow.

    A machine's speed drifts, so the two take turns.
    """
    runs = [
        measure(module, package, *arguments, is_peer=package == "tensorflow")
        for package in ["eagerflow", "tensorflow"] * turns
    ]
    return [
        {name: statistics.median(run[name] for run in runs[side::2]) for name in runs[0]}
        for side in (0, 1)
    ]


def print_table(header: list[str], rows: list[list[str]]) -> None:
    """As Markdown, with aligned columns."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in [header, ["-" * width for width in widths], *rows]:
        print("|", " | ".join(c.rjust(w) for c, w in zip(row, widths, strict=True)), "|")
    print()
