"""Lays a call's temporary buffers out in one arena, reusing memory once a buffer is dead."""

from __future__ import annotations

import bisect
import heapq
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from eagerflow._src.compiler.schedule import Buffer, Choose, Copy, Invoke, Launch, Step
from eagerflow._src.core.storage import ALIGNMENT


class Layout(NamedTuple):
    offsets: dict[Buffer, int]
    size: int


class _Lifetimes:
    def __init__(self) -> None:
        self.clock = 0
        self.first: dict[Buffer, int] = {}
        self.last: dict[Buffer, int] = {}

    def touch(self, buffers: Sequence[Buffer]) -> None:
        self.clock += 1
        for buffer in buffers:
            if buffer.operand is None and buffer.constant is None:
                self.first.setdefault(buffer, self.clock)
                self.last[buffer] = self.clock

    def walk(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Launch | Invoke):
                self.touch(step.buffers)
            elif isinstance(step, Copy):
                self.touch(step)
            elif isinstance(step, Choose):
                self.touch([step.selector])
                for arm in step.arms:
                    self.walk(arm)
            else:
                self.touch(step.carried)
                start = self.clock
                self.walk(step.test)
                self.touch([step.flag])
                self.walk(step.body)
                # What was there before the loop is needed again by its next round.
                self.touch([b for b, end in self.last.items() if self.first[b] <= start <= end])


def lifetimes(steps: Sequence[Step]) -> dict[Buffer, tuple[int, int]]:
    """The first and last moment at which each temporary buffer is needed, earliest first."""
    found = _Lifetimes()
    found.walk(steps)
    return {buffer: (start, found.last[buffer]) for buffer, start in found.first.items()}


def plan_arena(steps: Sequence[Step], alignment: int = ALIGNMENT, reuses_from: int = 0) -> Layout:
    spans = lifetimes(steps)
    needs = [(*span, buffer.size) for buffer, span in spans.items()]
    offsets, size = best_fit(needs, alignment, reuses_from)
    return Layout(dict(zip(spans, offsets, strict=True)), size)


def best_fit(
    needs: Iterable[tuple[int, int, int]], alignment: int = ALIGNMENT, reuses_from: int = 0
) -> tuple[list[int], int]:
    """An offset for each lifetime and size, and the arena's size.

    No memory is reused before the arena has `reuses_from` bytes.
    """
    dying: list[tuple[int, int, int]] = []
    offsets: list[int] = []
    holes = _Holes()
    for start, end, size in needs:
        while dying and dying[0][0] < start and holes.top + size >= reuses_from:
            holes.release(*heapq.heappop(dying)[1:])
        room = -(-size // alignment) * alignment
        offsets.append(holes.take(room))
        heapq.heappush(dying, (end, offsets[-1], room))
    return offsets, holes.top


class _Holes:
    """Free ranges below `top`, joined with their neighbours."""

    def __init__(self) -> None:
        self.top = 0
        self.by_size: list[tuple[int, int]] = []
        self.end_of: dict[int, int] = {}
        self.start_of: dict[int, int] = {}

    def _remove(self, start: int) -> int:
        end = self.end_of.pop(start)
        del self.start_of[end], self.by_size[bisect.bisect_left(self.by_size, (end - start, start))]
        return end

    def take(self, size: int) -> int:
        place = bisect.bisect_left(self.by_size, (size, 0))
        start = self.by_size[place][1] if place < len(self.by_size) else self.start_of.get(self.top)
        if start is None:
            start = self.top
        else:
            self.release(start + size, self._remove(start) - start - size)
        self.top = max(self.top, start + size)
        return start

    def release(self, start: int, size: int) -> None:
        if size <= 0:
            return
        end = start + size
        if start in self.start_of:
            start = self.start_of[start]
            self._remove(start)
        if end in self.end_of:
            end = self._remove(end)
        self.end_of[start], self.start_of[end] = end, start
        bisect.insort(self.by_size, (end - start, start))
