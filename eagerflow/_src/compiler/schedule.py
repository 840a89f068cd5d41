"""Gives each stored field a buffer, in place wherever that is safe."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from eagerflow._src.compiler.fusion import Group, fuse
from eagerflow._src.compiler.kernels import Kernel, build_kernels
from eagerflow._src.compiler.ordering import in_running_order
from eagerflow._src.loops.control import Branch, Call, Loop, Region, base_of
from eagerflow._src.loops.extents import Size, same
from eagerflow._src.loops.fields import Field


@dataclass(eq=False)
class Buffer:
    """Memory for one array: an operand of the call, a constant, or else part of the arena."""

    size: Size  # In bytes.
    operand: int | None = None
    constant: Any = None

    @classmethod
    def like(cls, field: Field, operand: int | None = None) -> Buffer:
        return cls(field.size * field.dtype.itemsize, operand)


class Launch(NamedTuple):
    kernel: Kernel
    buffers: list[Buffer]
    serial: int = 0  # That of the field which it mostly works for.


class Invoke(NamedTuple):
    """Runs a back end's own routine, on the buffers of its operands and then of its results."""

    routine: Any
    buffers: list[Buffer]


class Copy(NamedTuple):
    target: Buffer
    source: Buffer


class Repeat(NamedTuple):
    carried: list[Buffer]
    test: list[Step]
    flag: Buffer
    body: list[Step]


class Choose(NamedTuple):
    selector: Buffer
    arms: list[list[Step]]


Step: TypeAlias = Launch | Invoke | Copy | Repeat | Choose


def bodies_of(step: Step) -> list[list[Step]]:
    if isinstance(step, Repeat):
        return [step.test, step.body]
    return step.arms if isinstance(step, Choose) else []


def flattened(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps, and those inside them."""
    for step in steps:
        yield step
        for body in bodies_of(step):
            yield from flattened(body)


def rewritten(steps: Sequence[Step], change: Callable[[Step], Sequence[Step]]) -> list[Step]:
    """What `change` makes of each step, and of the steps inside those that it gives."""

    def within(step: Step) -> Step:
        bodies = [rewritten(body, change) for body in bodies_of(step)]
        if isinstance(step, Repeat):
            return step._replace(test=bodies[0], body=bodies[1])
        return step._replace(arms=bodies) if isinstance(step, Choose) else step

    return [within(new) for step in steps for new in change(step)]


class Delivery(NamedTuple):
    """A field that must end up in a given buffer, which holds `previous` until then."""

    field: Field
    buffer: Buffer
    previous: Field | None = None


def schedule(
    given: dict[Field, Buffer],
    deliveries: Sequence[Delivery],
    checks: Sequence[Field] = (),
    recomputes: bool = False,
) -> list[Step]:
    """The steps of a whole call. No `previous` value is overwritten while a step can still fail."""
    replaced = {delivery.field: delivery.previous for delivery in deliveries}
    groups, last_failure = in_running_order(fuse([*replaced, *checks], 0, recomputes), replaced)
    return _RegionPlan(dict(given), groups, deliveries, last_failure).steps()


class _RegionPlan:
    def __init__(
        self,
        homes: dict[Field, Buffer],
        groups: list[Group],
        deliveries: Sequence[Delivery],
        last_failure: int = -1,
    ) -> None:
        self.homes, self.groups, self.last_failure = homes, groups, last_failure
        self.deliveries = [d for d in deliveries if d.field is not d.previous and d.field.size]
        self.delivered = {delivery.buffer for delivery in deliveries}
        self.made_at = {field: n for n, group in enumerate(groups) for field in group.results}
        self.last_use: dict[Field, float] = {
            field: n for n, group in enumerate(groups) for field in group.sources
        }
        self.last_use |= {delivery.field: math.inf for delivery in deliveries}

    def home(self, field: Field) -> Buffer:
        if field not in self.homes:
            self.homes[field] = Buffer.like(field)
            if field.body is None:
                self.homes[field].constant = field.known
        return self.homes[field]

    def steps(self) -> list[Step]:
        for delivery in self.deliveries:
            self.place(delivery)
        steps: list[Step] = []
        saved = {}
        for field, _, _ in self.deliveries:
            if field not in self.made_at and self.home(field) in self.delivered:  # As in a swap.
                saved[field] = Buffer.like(field)
                steps.append(Copy(saved[field], self.home(field)))
        for group in self.groups:
            steps += self.group_steps(group)
        for field, buffer, _ in self.deliveries:
            if (source := saved.get(field) or self.home(field)) is not buffer:
                steps.append(Copy(buffer, source))
        return steps

    def takes_over(self, field: Field) -> Field | None:
        """The base of `field`, if nothing else needs it any more."""
        base, step = base_of(field), self.made_at[field]
        group = self.groups[step]
        if base is None or base in group.reads or group.bases.count(base) > 1:
            return None
        return base if self.last_use[base] == step else None

    def place(self, delivery: Delivery) -> None:
        """Compute a delivered field, and those it takes over from, straight into its buffer."""
        field, buffer, previous = delivery
        if field not in self.made_at or field in self.homes:
            return
        chain = [field]
        while (base := self.takes_over(chain[-1])) in self.made_at:
            assert base is not None
            chain.append(base)
        first = chain[-1]
        if previous is not None:
            if self.made_at[first] <= self.last_failure:
                return
            if base is not previous and not self.is_done_with(previous, first):
                return
        self.homes.update(dict.fromkeys(chain, buffer))

    def is_done_with(self, previous: Field, field: Field) -> bool:
        step = self.made_at[field]
        if self.last_use.get(previous, -1) != step:
            return self.last_use.get(previous, -1) < step
        group = self.groups[step]
        if base_of(field) is not None or field.control is not None or previous in group.bases:
            return False
        member = next(member for member in group.members if member.field is field)
        return all(use[1:] == (member.position, member.is_inner) for use in group.reads[previous])

    def group_steps(self, group: Group) -> list[Step]:
        steps: list[Step] = []
        for field in group.results:
            if (base := base_of(field)) is not None and field.size:
                if self.takes_over(field) in self.made_at:
                    self.homes.setdefault(field, self.home(base))
                is_blank = base.body is not None and base.body.kind == "blank"
                if self.home(field) is not self.home(base) and not is_blank:
                    steps.append(Copy(self.home(field), self.home(base)))
        control = group.owner.control
        if isinstance(control, Loop):
            return [*steps, self.loop(control, group)]
        if isinstance(control, Branch):
            return [*steps, self.branch(control, group)]
        if isinstance(control, Call):
            return [Invoke(control.routine, [*map(self.home, control.operands + control.results)])]
        if group.members[0].body.kind == "blank":
            return steps
        self.reuse_dying_inputs(group)
        anchors = [m.field for m in group.members if m.body.kind in ("reduce", "contract")]
        serial, kernels = [*anchors, group.owner][0].serial, build_kernels(group)
        return steps + [Launch(k, list(map(self.home, fields)), serial) for k, fields in kernels]

    def reuse_dying_inputs(self, group: Group) -> None:
        """Write a result over an input that it replaces element for element, to stay in cache."""
        taken = set()
        for field in group.results:
            for source in group.reads if field not in self.homes and field.patch is None else ():
                is_alike = same(source.size, field.size) and source.dtype == field.dtype
                is_temporary = source in self.made_at and self.home(source) not in self.delivered
                is_free = is_alike and is_temporary and source not in taken
                if is_free and self.is_done_with(source, field):
                    self.homes[field] = self.home(source)
                    taken.add(source)
                    break

    def region(
        self, region: Region, groups: list[Group], homes: list[Buffer], old: Sequence[Field | None]
    ) -> list[Step]:
        deliveries = [Delivery(*parts) for parts in zip(region.outputs, homes, old, strict=True)]
        return _RegionPlan(self.homes, groups, deliveries).steps()

    def loop(self, loop: Loop, group: Group) -> Repeat:
        homes = [self.home(result) for result in loop.results]
        self.homes.update(zip(loop.carried, homes, strict=True))
        flag = Buffer.like(loop.test.outputs[0])
        test = self.region(loop.test, group.regions[0], [flag], [None])
        body = self.region(loop.step, group.regions[1], homes, loop.carried)
        return Repeat(homes, test, flag, body)

    def branch(self, branch: Branch, group: Group) -> Choose:
        selector = self.home(branch.selector)
        homes = [self.home(result) for result in branch.results]
        outside = {base: self.home(base) for base in group.bases}
        self.homes.update((b, h) for b, h in zip(branch.bases, homes, strict=True) if b is not None)
        arms = [
            self.region(arm, groups, homes, branch.bases)
            for arm, groups in zip(branch.arms, group.regions, strict=True)
        ]
        self.homes.update(outside)
        return Choose(selector, arms)
