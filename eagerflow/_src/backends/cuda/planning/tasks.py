"""The things that a step is made of on a card, and what each reads and writes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from eagerflow._src.backends.cuda.planning.layouts import Layout
from eagerflow._src.backends.cuda.planning.nests import Access, Nest
from eagerflow._src.compiler.schedule import Choose, Invoke, Repeat, bodies_of


class Stage(NamedTuple):
    nest: Nest
    layout: Layout


@dataclass(eq=False)
class Generated:
    """One launch: a stage on many blocks, or stages and control flow in one block."""

    body: list[Any]  # Of `Stage`, and of `Repeat` and `Choose` over those.
    is_one_block: bool

    @property
    def stages(self) -> list[Stage]:
        return [task for task in leaves(self.body) if isinstance(task, Stage)]

    @property
    def threads(self) -> int:
        return self.stages[0].layout.threads

    @property
    def blocks(self) -> int:
        nest, layout = self.stages[0]
        return 1 if self.is_one_block else layout.blocks(nest)

    @property
    def summary(self) -> str:
        return "; ".join(stage.nest.summary for stage in self.stages)


# Control flow holds tasks, and an `Invoke` calls a library's routine.
Task: TypeAlias = Any


def leaves(tasks: Sequence[Task]) -> Iterator[Task]:
    """The tasks and all those inside them."""
    for task in tasks:
        yield task
        for body in [task.body] if isinstance(task, Generated) else bodies_of(task):
            yield from leaves(body)


def nests_in(task: Task) -> Iterator[Nest]:
    for leaf in leaves([task]):
        if isinstance(leaf, Nest | Stage):
            yield leaf if isinstance(leaf, Nest) else leaf.nest


def accesses_of(task: Task) -> list[Access]:
    found = [access for nest in nests_in(task) for access in nest.accesses]
    for leaf in leaves([task]):
        if isinstance(leaf, Invoke):
            reads = len(leaf.routine.operands)
            found += [Access(buffer, None, n >= reads) for n, buffer in enumerate(leaf.buffers)]
        elif isinstance(leaf, Repeat | Choose):
            found.append(
                Access(leaf.flag if isinstance(leaf, Repeat) else leaf.selector, None, False)
            )
    return found


def may_fail(task: Task) -> bool:
    return any(nest.may_fail for nest in nests_in(task))


def guarded_by(task: Task, variables: Collection[Any]) -> bool:
    """Whether it writes one of these buffers, and so must not run after a failed check."""
    return any(access.writes and access.buffer in variables for access in accesses_of(task))
