"""Where a replayed step's arguments and results lie, and the copies that get them there and back.

A graph's addresses are fixed. Its first node therefore gathers the arguments into a frame, and its
last scatters the results, by a table of addresses that the host fills in for each call.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

from eagerflow._src.backends.cuda.planning.layouts import pieces
from eagerflow._src.backends.cuda.planning.plans import ALIGNMENT, Plan
from eagerflow._src.backends.cuda.planning.tasks import Task, accesses_of
from eagerflow._src.compiler.lowering import Lowered
from eagerflow._src.compiler.schedule import Buffer, Invoke

# Signals, as places among the 32-bit words at the start of the pinned memory.
CHECKED, PUBLISHED = 0, 16
_MOST_STAGED_BYTES, _MOST_MIRRORED_BYTES, _MOST_MIRRORS = 2 << 20, 16 << 10, 8
# What it costs the host to launch a kernel, in bytes that the card copies meanwhile.
_BYTES_PER_LAUNCH, _MOST_GATHERED_BYTES = 6 << 20, 256 << 20


class Memory(enum.Enum):
    PINNED = enum.auto()
    SCRATCH = enum.auto()
    LISTED = enum.auto()  # The offset is a place in the table of addresses.


class Range(NamedTuple):
    source: tuple[Memory, int]
    target: tuple[Memory, int]
    size: int


class Move(NamedTuple):
    """The routine of a node that copies ranges, and may then signal to the host."""

    label: str
    operands: Sequence[Buffer]
    ranges: Sequence[Range]
    table: tuple[Memory, int]
    signal: int | None = None


class Frame:
    """For one choice of the arguments that come from the host."""

    def __init__(self, lowered: Lowered, plan: Plan, is_on_host: Sequence[bool]) -> None:
        self.plan = plan
        count, variables = len(lowered.arguments), len(lowered.slots)
        fields = [*lowered.arguments, *lowered.results]
        self.sizes = sizes = [field.size * field.dtype.itemsize for field in fields]
        # Each of `fields` has the next place in the table, whose first is unused.
        self.table_size, self.pinned_size, self.scratch_size = 8 * (len(fields) + 1), ALIGNMENT, 0
        self._in_scratch(plan.arena.size)
        self.pinned_table = self._in_pinned(self.table_size)
        self._table = Memory.SCRATCH, self._in_scratch(self.table_size)
        self.offsets = list(map(self._in_scratch, sizes))
        hosted = [n for n in range(count) if is_on_host[n]]
        self.listed = [n for n in range(count) if not is_on_host[n]]
        self.uploaded = [n for n in hosted if sizes[n] > _MOST_STAGED_BYTES]
        self.staged = {n: self._in_pinned(sizes[n]) for n in hosted if n not in self.uploaded}
        self.results = range(count, len(fields))
        small = [n for n in self.results if sizes[n] <= _MOST_MIRRORED_BYTES]
        few = small if len(small) <= _MOST_MIRRORS else []
        self.mirrored = {n: self._in_pinned(sizes[n]) for n in few}
        operands = {a.buffer.operand: a.buffer for t in plan.tasks for a in accesses_of(t)}
        numbers = [n + variables * (n >= count) for n in range(len(fields))]
        self._buffers = [operands.get(number) or Buffer(0) for number in numbers]

    def _in_scratch(self, size: int) -> int:
        start = self.scratch_size
        self.scratch_size += pieces(size, ALIGNMENT) * ALIGNMENT
        return start

    def _in_pinned(self, size: int) -> int:
        start = self.pinned_size
        self.pinned_size += pieces(size, ALIGNMENT) * ALIGNMENT
        return start

    def is_worth_replaying(self, launches: int) -> bool:
        """Whether the copies cost less than launching each kernel would."""
        copied = sum(self.sizes[n] for n in (*self.listed, *self.results))
        spared = launches + len(self.staged) - 2
        return spared >= 0 and copied <= min(
            max(spared, 1) * _BYTES_PER_LAUNCH, _MOST_GATHERED_BYTES
        )

    def nodes(self) -> tuple[list[Task], list[list[int]]]:
        """The graph's tasks, and those that each waits for. The first is the only root."""
        pinned_table, arguments = (Memory.PINNED, self.pinned_table), range(self.results.start)

        def own(n: int) -> tuple[Memory, int]:
            return Memory.SCRATCH, self.offsets[n]

        def move(label: str, reads: Any, ranges: list[Range], signal: int | None = None) -> Invoke:
            buffers = [self._buffers[n] for n in reads]
            return Invoke(Move(label, buffers, ranges, self._table, signal), buffers)

        inward = [
            Range((Memory.PINNED, at), own(n), self.sizes[n]) for n, at in self.staged.items()
        ]
        inward += [Range((Memory.LISTED, n + 1), own(n), self.sizes[n]) for n in self.listed]
        inward += [Range(pinned_table, self._table, self.table_size)]
        gather = Move("gather the arguments", (), inward, pinned_table)
        mirrors = [
            Range(own(n), (Memory.PINNED, at), self.sizes[n]) for n, at in self.mirrored.items()
        ]
        outward = [Range(own(n), (Memory.LISTED, n + 1), self.sizes[n]) for n in self.results]
        tasks = [Invoke(gather, [self._buffers[n] for n in arguments]), *self.plan.tasks]
        tasks += [move("publish the small results", self.mirrored, mirrors, PUBLISHED)]
        tasks += [move("deliver the results", self.results, outward)] * bool(outward)
        tasks += [move("report the checks", (), [], CHECKED)] * self.plan.may_fail
        waits = self.plan.waits(tasks, [len(tasks) - 1] * self.plan.may_fail)
        return tasks, [[], *[each or [0] for each in waits[1:]]]
