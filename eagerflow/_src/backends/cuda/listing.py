"""A step's launches as text, for `explain`."""

from __future__ import annotations

from collections.abc import Iterator

from eagerflow._src.backends.cuda.code.kernels import source_of
from eagerflow._src.backends.cuda.planning.plans import plan
from eagerflow._src.backends.cuda.planning.tasks import Generated
from eagerflow._src.backends.cuda.target import Target
from eagerflow._src.compiler.lowering import Lowered
from eagerflow._src.compiler.schedule import Invoke, flattened


def listed(lowered: Lowered, target: Target, device: str, source: bool) -> Iterator[str]:
    planned = plan(lowered, target)
    tasks = [task for task in flattened(planned.tasks) if isinstance(task, Generated | Invoke)]
    yield f"{len(tasks)} launches on {device}, arena of {planned.arena.size:,} bytes"
    for task in tasks:
        if isinstance(task, Invoke):
            yield f"  {task.routine.label}"
            continue
        yield f"  {task.blocks} x {task.threads} threads: {task.summary}"
        if source:
            yield from (
                f"      {line}" for line in source_of(task, planned.guarded).text.splitlines()
            )
