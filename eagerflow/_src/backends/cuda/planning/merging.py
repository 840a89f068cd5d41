"""Joins neighbouring kernels that share their loops, such as the passes of a softmax."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from eagerflow._src.backends.cuda.planning.hazards import Hazards
from eagerflow._src.backends.cuda.planning.layouts import Teams, layout_of
from eagerflow._src.backends.cuda.planning.nests import Access, Nest, copying, joined, nest_of
from eagerflow._src.backends.cuda.planning.tasks import Task, accesses_of, guarded_by, may_fail
from eagerflow._src.backends.cuda.target import Target
from eagerflow._src.compiler.schedule import Buffer, Choose, Copy, Launch, Repeat, Step

_MOST_STAGES, _MOST_NODES, _MOST_STORES = 12, 400, 12
_NEARBY = 12  # How far back a kernel looks for a sibling that reads what it reads.


@dataclass(eq=False)
class _Group:
    task: Task
    launches: list[Launch] = field(default_factory=list)


def merged(
    steps: Sequence[Step], target: Target, has_tensor_cores: bool, variables: Collection[Buffer]
) -> list[Task]:
    """The steps with nests for their kernels and copies. None writes `variables` before a check."""
    return _Merging(target, has_tensor_cores, variables).run(steps)


class _Merging:
    def __init__(self, target: Target, has_tensor_cores: bool, variables: Collection[Buffer]):
        self.target, self.has_tensor_cores, self.variables = target, has_tensor_cores, variables

    def nest(self, launch: Launch, terms: int = 1) -> Nest:
        return nest_of(launch, self.target.is_deterministic, self.has_tensor_cores, terms)

    def group_of(self, step: Step) -> _Group:
        if isinstance(step, Repeat):
            return _Group(step._replace(test=self.run(step.test), body=self.run(step.body)))
        if isinstance(step, Choose):
            return _Group(step._replace(arms=list(map(self.run, step.arms))))
        step = copying(step) if isinstance(step, Copy) else step
        return _Group(self.nest(step), [step]) if isinstance(step, Launch) else _Group(step)

    def run(self, steps: Sequence[Step]) -> list[Task]:
        groups: list[_Group] = []
        hazards, last_check = Hazards(), -1
        for step in steps:
            if isinstance(step, Copy) and not step.target.size:
                continue
            new = self.group_of(step)
            accesses = accesses_of(new.task)
            latest = max(hazards.before(accesses), default=-1)
            first = max(latest, last_check + 1 if guarded_by(new.task, self.variables) else 0)
            nearby = range(max(first, len(groups) - _NEARBY), len(groups))
            read = {access.buffer for access in accesses}
            hosts = [latest] * (latest == first) + [
                n for n in nearby if n != latest and _shares_a_read(groups[n], new, read)
            ]
            number = next((n for n in hosts if self.join(groups[n], new)), len(groups))
            if number == len(groups):
                groups.append(new)
            # A joined nest has other axes, which changes no access's set of elements.
            hazards.note(number, accesses)
            last_check = max(last_check, number) if may_fail(new.task) else last_check
        return [group.task for group in groups]

    def join(self, group: _Group, new: _Group) -> bool:
        first, second = group.task, new.task
        if not (isinstance(first, Nest) and isinstance(second, Nest)):
            return False
        if first.is_ordered or second.is_ordered or second.matrices:
            return False
        if len(group.launches) >= _MOST_STAGES or len(first.nodes + second.nodes) > _MOST_NODES:
            return False
        if guarded_by(first, self.variables) != guarded_by(second, self.variables):
            return False  # The other would have to wait for the checks too.
        nest = self.in_common_loops(group, new.launches[0], first, second)
        if nest is None or len(nest.stores) > _MOST_STORES:
            return False
        if nest.matrices is None and not self.keeps_its_pace(nest, first, second):
            return False
        group.task = nest
        group.launches += new.launches
        return True

    def in_common_loops(
        self, group: _Group, launch: Launch, first: Nest, second: Nest
    ) -> Nest | None:
        terms, other_terms = first.term.extent, second.term.extent
        if first.point == second.point and other_terms == 1:
            return joined(first, second)
        if first.matrices is not None:
            return None
        if first.point == second.point and terms in (1, other_terms):
            return joined(first, second)
        if other_terms == 1 and second.work == first.work:
            return joined(first, self.nest(launch, terms))
        if terms == 1 and second.work == first.work:
            nest: Nest | None = self.nest(group.launches[0], other_terms)
            for later in [*[self.nest(x, other_terms) for x in group.launches[1:]], second]:
                nest = nest and joined(nest, later)
            return nest
        return None

    def keeps_its_pace(self, nest: Nest, *sides: Nest) -> bool:
        """Whether the joined nest runs along memory as both did, and needs no second launch."""
        layout = layout_of(nest, self.target)
        if not isinstance(layout, Teams) or (layout.parts > 1 and len(nest.passes) > 1):
            return False
        for side in (side for side in sides if side.work == nest.work):
            own = layout_of(side, self.target)
            is_across = side.term.extent > 1 and isinstance(own, Teams) and not own.along_terms
            is_fine = isinstance(own, Teams) and is_across != layout.along_terms
            if nest.term.extent > 1 and not is_fine:
                return False
        return True


def _shares_a_read(group: _Group, new: _Group, buffers: Collection[Buffer]) -> bool:
    """Of a buffer that is large enough to matter."""
    if not (isinstance(group.task, Nest) and isinstance(new.task, Nest)) or group.task.matrices:
        return False
    accesses: list[Access] = group.task.accesses
    return any(a.buffer in buffers and a.buffer.size >= new.task.work for a in accesses)
