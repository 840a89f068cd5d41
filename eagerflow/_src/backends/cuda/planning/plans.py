"""From a schedule to the launches of one step, their memory, and the order that they must keep."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from eagerflow._src.backends.cuda.libraries.products import with_library_products
from eagerflow._src.backends.cuda.libraries.routines import TENSOR_CORES
from eagerflow._src.backends.cuda.planning.hazards import Hazards, dependencies
from eagerflow._src.backends.cuda.planning.layouts import layout_in_one_block, layout_of
from eagerflow._src.backends.cuda.planning.merging import merged
from eagerflow._src.backends.cuda.planning.nests import Nest, in_parts, matrix_axes
from eagerflow._src.backends.cuda.planning.tasks import (
    Generated,
    Stage,
    Task,
    accesses_of,
    guarded_by,
    leaves,
    may_fail,
    nests_in,
)
from eagerflow._src.backends.cuda.target import Target
from eagerflow._src.compiler.lowering import Lowered
from eagerflow._src.compiler.memory import Layout, plan_arena
from eagerflow._src.compiler.schedule import (
    Buffer,
    Choose,
    Copy,
    Invoke,
    Launch,
    Repeat,
    Step,
    bodies_of,
    flattened,
    rewritten,
)
from eagerflow._src.loops.expressions import FLOAT32

ALIGNMENT = 256  # What the libraries want of a workspace.
_UNSHARED_BYTES = 96 << 20  # Reused memory makes branches wait for each other.
_TINY_WORK, _TINY_ROUND_WORK = 4096, 1 << 15  # A round between launches costs several launches.
_MOST_TINY_STAGES, _MOST_BUFFERS = 24, 160


@dataclass(eq=False)
class Plan:
    tasks: list[Task]  # `Generated` and `Invoke`, and `Repeat` and `Choose` over those.
    arena: Layout
    guarded: Collection[Buffer]  # The variables, if a check may fail.
    may_fail: bool

    def waits(self, tasks: Sequence[Task], status_readers: Collection[int] = ()) -> list[list[int]]:
        """For each task, those that it waits for. `status_readers` wait for every check."""
        checks: set[int] = set()
        first = []
        for number, task in enumerate(tasks):
            reads_status = number in status_readers or guarded_by(task, self.guarded)
            first.append(set(checks) if reads_status else set())
            checks |= {number} if may_fail(task) else set()
        return dependencies(list(map(accesses_of, tasks)), self.arena.offsets, first)


def plan(lowered: Lowered, target: Target) -> Plan:
    kernels = [step.kernel for step in flattened(lowered.steps) if isinstance(step, Launch)]
    can_fail = any(node.kind == "check" for kernel in kernels for node in kernel.nodes)
    first = len(lowered.arguments)
    written = {first + n for n, slot in enumerate(lowered.slots) if slot in lowered.written}
    guarded = {b for b in _buffers(lowered.steps) if can_fail and b.operand in written}
    has_tensor_cores = (
        target.capability >= 80
        and any(k.anchor and k.anchor.dtype == FLOAT32 and matrix_axes(k) for k in kernels)
        and target.vet(TENSOR_CORES) is not None
    )
    steps = with_library_products(lowered.steps, target, has_tensor_cores)
    steps = rewritten(steps, lambda step: _with_workspace(step, target, guarded))
    tasks = _without_dead_stores(merged(steps, target, has_tensor_cores, guarded))
    tasks = _Launching(target, guarded).run(tasks)
    arena = plan_arena(_as_steps(tasks), ALIGNMENT, _UNSHARED_BYTES)
    return Plan(tasks, arena, guarded, can_fail)


def _buffers(steps: Sequence[Step]) -> Iterator[Buffer]:
    for step in flattened(steps):
        if isinstance(step, Launch | Invoke | Copy):
            yield from step if isinstance(step, Copy) else step.buffers


def _with_workspace(step: Step, target: Target, guarded: Collection[Buffer]) -> list[Step]:
    """A library cannot be told of a failed check, so it writes no variable itself."""
    if not isinstance(step, Invoke):
        return [step]
    reads = len(step.routine.operands)
    detours = {b: Buffer(b.size) for b in step.buffers[reads:] if b in guarded}
    results = [detours.get(buffer, buffer) for buffer in step.buffers[reads:]]
    workspace = Buffer(max(target.vet(step.routine) or 0, 1))
    call = Invoke(step.routine, [*step.buffers[:reads], *results, workspace])
    return [call, *[Copy(*pair) for pair in detours.items()]]


def _without_dead_stores(tasks: list[Task]) -> list[Task]:
    """Values that now pass in registers need not reach memory."""
    last_read: dict[Buffer, int] = {}
    place_of: dict[Nest, float] = {}
    for number, task in enumerate(tasks):
        last_read |= {a.buffer: number for a in accesses_of(task) if not a.writes}
        # Inside control flow, any read may come later.
        place_of |= dict.fromkeys(nests_in(task), number - 0.5 * bool(bodies_of(task)))

    def pruned(task: Task) -> list[Task]:
        if not isinstance(task, Nest) or task.may_fail:
            return [task]
        buffers = [store.target.detail.buffer for store in task.stores]
        is_live = [b.operand is not None or last_read.get(b, -1) > place_of[task] for b in buffers]
        stores = [store for store, live in zip(task.stores, is_live, strict=True) if live]
        return [task.with_stores(stores)] if stores else []

    return rewritten(tasks, pruned)


def _as_steps(tasks: Sequence[Task]) -> list[Step]:
    """In the form that the memory plan takes."""

    def as_call(task: Task) -> list[Step]:
        is_kernel = isinstance(task, Generated)
        return [Invoke(None, [a.buffer for a in accesses_of(task)]) if is_kernel else task]

    return rewritten(tasks, as_call)


class _Launching:
    """Gives each nest its layout, and puts tiny neighbours into one block."""

    def __init__(self, target: Target, guarded: Collection[Buffer]) -> None:
        self.target, self.guarded = target, guarded

    def run(self, tasks: Sequence[Task]) -> list[Task]:
        launches: list[Task] = []
        hazards, last_check = Hazards(), -1
        for new in (launch for task in tasks for launch in self.launches(task)):
            accesses = accesses_of(new)
            waits_for_checks = guarded_by(new, self.guarded)
            latest = max([*hazards.before(accesses), last_check if waits_for_checks else -1])
            hosts = [latest] if latest >= 0 else range(min(len(launches), 1))
            number = next((n for n in hosts if _fits(launches[n], new)), len(launches))
            if number == len(launches):
                launches.append(new)
            else:
                launches[number].body += new.body
            hazards.note(number, accesses)
            last_check = max(last_check, number) if may_fail(new) else last_check
        return launches

    def launches(self, task: Task) -> list[Task]:
        if _is_tiny(task):
            return [Generated(rewritten([task], _in_one_block), True)]
        if isinstance(task, Repeat):
            return [task._replace(test=self.run(task.test), body=self.run(task.body))]
        if isinstance(task, Choose):
            return [task._replace(arms=list(map(self.run, task.arms)))]
        if isinstance(task, Invoke):
            return [task]
        layout = layout_of(task, self.target)
        if layout.parts == 1 or not _can_split(task):
            return [Generated([Stage(task, layout._replace(parts=1))], False)]
        partial, last = in_parts(task, layout.parts)
        return [Generated([Stage(partial, layout)], False), *self.launches(last)]


def _can_split(nest: Nest) -> bool:
    """Whether it has one pass, and what follows that reads nothing that the pass overwrites."""
    overwritten = {store.target.detail.buffer for store in nest.stores if store.is_inner}
    outer = (load for load in nest.loads if nest.term not in nest.axes_of[load])
    is_safe = all(load.detail.buffer not in overwritten for load in outer)
    has_results = any(not store.is_inner for store in nest.stores)
    return len(nest.passes) <= 1 and is_safe and has_results


def _is_tiny(task: Task) -> bool:
    inside = list(leaves([task]))
    nests = [leaf for leaf in inside if isinstance(leaf, Nest)]
    most = _TINY_ROUND_WORK if len(inside) > 1 else _TINY_WORK
    if (
        not nests
        or len(nests) > 2 * _MOST_TINY_STAGES
        or any(isinstance(x, Invoke) for x in inside)
    ):
        return False
    has_room = len({access.buffer for access in accesses_of(task)}) <= _MOST_BUFFERS
    return has_room and all(nest.work <= most and not nest.matrices for nest in nests)


def _in_one_block(task: Task) -> list[Task]:
    return [Stage(task, layout_in_one_block(task)) if isinstance(task, Nest) else task]


def _fits(host: Task, new: Task) -> bool:
    if not all(isinstance(x, Generated) and x.is_one_block for x in (host, new)):
        return False
    buffers = {access.buffer for x in (host, new) for access in accesses_of(x)}
    return len(host.stages + new.stages) <= _MOST_TINY_STAGES and len(buffers) <= _MOST_BUFFERS
