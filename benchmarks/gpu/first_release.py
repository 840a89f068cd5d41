"""Writes first_release.json: the launches of commit bc8d78b, whose times on an H100 are known.

Run it from this repository's root, with that commit's package first on the path:
`python -c "import sys; sys.path.insert(0, 'CHECKOUT'); import eagerflow; del sys.path[0];
import benchmarks.gpu.first_release"`.
"""

from __future__ import annotations

import importlib
import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.engines import tf_api
from benchmarks.gpu import costs
from benchmarks.workloads import ON_GPU

contractions, nests, kernels, schedule, executable = (
    importlib.import_module(f"eagerflow.compiler.{name}")
    for name in ("cuda.contractions", "cuda.nests", "kernels", "schedule", "executable")
)


class Lowered(BaseException):
    """Carries the step out, before it is compiled."""


def _digits(axes: Any, flat: Any) -> dict[Any, Any]:
    return dict(
        zip(axes, np.unravel_index(flat, [axis.extent for axis in axes] or [1]), strict=False)
    )


def _work(launch: Any) -> costs.Work:
    kernel, lanes = launch.kernel, np.arange(32)
    renderer, shape = nests._Renderer(kernel, True), nests.render("k", kernel, True)
    points, terms = (
        math.prod(x.extent for x in axes) for axes in (renderer.shared, kernel.inner_axes)
    )
    is_shared = renderer.is_cooperative
    turns = -(-points // (shape.blocks * (1 if is_shared else shape.threads)))
    turns *= kernel.points // points // terms
    rounds = -(-terms // (shape.threads if is_shared else 1))
    at = _digits(renderer.shared, lanes % points * (not is_shared))
    at |= _digits(kernel.inner_axes, lanes % terms * is_shared)
    used, warps = kernels.axes_used(kernel.nodes), shape.threads // 32
    sectors, footprints = 0, {}
    for access in (node for node in kernel.nodes if node.kind == "load"):
        size, buffer = (
            kernel.buffer_types[access.detail[0]].itemsize,
            launch.buffers[access.detail[0]],
        )
        requests = turns * (rounds if used[access] & set(kernel.inner_axes) else 1)
        sectors += shape.blocks * warps * requests * costs.sectors_of(access, size, at)
        footprints[access] = costs.footprint_of(access, size, list(used[access]), buffer.size)
    inner = [node for node in kernel.nodes if used[node] & set(kernel.inner_axes)]
    # One inner axis needs no division.
    indexing = 6 * len(kernel.axes) + 8, 6 * len(kernel.inner_axes) - 4
    once = costs.instructions_of(kernel.nodes) + indexing[0] + 80 * is_shared
    # It reads the status first. The compiler unrolls the inner loop four times.
    trips = 1 + turns * (1 + (rounds / 4 if kernel.inner_axes else 0))
    instructions = turns * (once + (rounds - 1) * (costs.instructions_of(inner) + indexing[1]))
    overlap = 2 if kernel.inner_axes else 1
    footprint = sum(footprints.values())
    return costs.Work(shape.blocks, warps, trips, sectors, footprint, instructions, overlap)


def _launch(step: Any) -> tuple[Any, ...]:
    if isinstance(step, schedule.Copy):
        size = step.target.size
        blocks = min(size // 1024 + 1, 1024)
        return "kernel", blocks, 8, 1 + -(-size // 1024 // blocks), size // 16, 2 * size, 20
    if not isinstance(product := step.kernel, contractions.Product):
        return ("kernel", *_work(step))
    sizes = product.batches, product.rows, product.terms, product.columns
    return "product", *sizes, product.a.dtype.itemsize, product.dtype.itemsize


def _stop(*arguments: Any, lower: Any = executable.lower_call) -> None:
    raise Lowered(lower(*arguments[:-1], False))  # A GPU took none of the CPU's shortcuts.


def _launches(name: str) -> list[Any]:
    workload = ON_GPU[name]()
    try:
        tf_api.build(workload, "function", "eagerflow")(workload.x, workload.y)
    except Lowered as stopped:
        lowered = stopped.args[0]
    # Each call also copied its arguments and results through fixed buffers.
    outer = map(schedule.Buffer.like, [*lowered.arguments, *lowered.results])
    steps = contractions.with_library_calls(lowered.steps) + [schedule.Copy(x, x) for x in outer]
    rows = [[count, *launch] for launch, count in Counter(map(_launch, steps)).items()]
    return [*rows, [0, "upload", workload.x.nbytes + workload.y.nbytes]]


executable.lower_call, executable.settings.compile_at_once = _stop, True
_lines = [
    f"{json.dumps(name)}: {json.dumps(_launches(name), separators=(',', ':'))}" for name in ON_GPU
]
Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(_lines) + "\n}\n")
