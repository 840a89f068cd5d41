"""Puts fused groups in the order in which they run."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from eagerflow._src.loops.extents import typical
from eagerflow._src.loops.fields import Field

if TYPE_CHECKING:
    from eagerflow._src.compiler.fusion import Group

_FEW_ELEMENTS = 64


def overwriters_last(groups: list[Group]) -> list[Group]:
    """A group that changes part of a field waits for its readers if it can, to need no copy."""
    bases = {base for group in groups for base in group.bases}
    if not any(field in bases for group in groups for field in group.reads):
        return groups
    made_at = {field: number for number, group in enumerate(groups) for field in group.results}
    unread = Counter(field for group in groups for field in group.reads)
    followers: list[list[int]] = [[] for _ in groups]
    overwriters: dict[Field, list[int]] = defaultdict(list)
    waiting: list[int | None] = []  # For how many others; None once it has run.
    for number, group in enumerate(groups):
        before = {made_at[field] for field in group.sources if field in made_at}
        for other in before:
            followers[other].append(number)
        for base in group.bases:
            overwriters[base].append(number)
        waiting.append(len(before))

    def rank(number: int) -> tuple[bool, int]:
        group = groups[number]
        return any(unread[base] > (base in group.reads) for base in group.bases), number

    ready, order = sorted(rank(n) for n, count in enumerate(waiting) if not count), []
    while ready:
        _, number = heapq.heappop(ready)
        if waiting[number] is None:
            continue
        order.append(group := groups[number])
        waiting[number] = None
        unread.subtract(group.reads.keys())
        for follower in followers[number]:
            waiting[follower] -= 1  # type: ignore[operator]
        freed = [n for field in group.reads if unread[field] <= 1 for n in overwriters[field]]
        for other in followers[number] + freed:
            if waiting[other] == 0:
                heapq.heappush(ready, rank(other))
    return order


def in_running_order(
    groups: list[Group], replaced: Mapping[Field, Field | None]
) -> tuple[list[Group], int]:
    """The groups, and the place of the last that may fail.

    `replaced` maps each of the call's results to the value that it overwrites, if any.
    """
    wanted: set[Field] = set()
    early: list[Group] = []
    late: list[Group] = []
    for group in reversed(groups):
        is_early = group.may_fail or not wanted.isdisjoint(group.results)
        (early if is_early else late).append(group)
        if is_early:
            wanted.update(group.sources)
    temporaries = {field for group in groups for field in group.results} - replaced.keys()
    return early[::-1] + _consumers_first(late[::-1], replaced, temporaries), len(early) - 1


def _consumers_first(
    groups: list[Group], replaced: Mapping[Field, Field | None], temporaries: set[Field]
) -> list[Group]:
    """A group that leaves far less than it reads runs as soon as it can, while that is in cache.

    So each layer's weights are updated during the backward pass, which also frees memory sooner.
    """

    def elements(fields: Iterable[Field]) -> int:
        return sum(typical(field.size) for field in fields if field in temporaries)

    made_at = {field: number for number, group in enumerate(groups) for field in group.results}
    readers: dict[Field | None, list[int]] = defaultdict(list)
    followers: list[list[int]] = [[] for _ in groups]
    waiting, ranks = [], []
    for number, group in enumerate(groups):
        overwritten = [*group.bases, *map(replaced.get, group.results)]
        before = {made_at[field] for field in group.sources if field in made_at}
        before.update(reader for field in overwritten for reader in readers[field])
        for other in before:
            followers[other].append(number)
        for field in group.sources:
            readers[field].append(number)
        waiting.append(len(before))
        shrinks = elements(group.results) <= max(_FEW_ELEMENTS, elements(group.sources) // 4)
        ranks.append((not shrinks, number))

    ready = sorted(rank for rank, count in zip(ranks, waiting, strict=True) if not count)
    order = []
    while ready:
        _, number = heapq.heappop(ready)
        order.append(groups[number])
        for follower in followers[number]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, ranks[follower])
    return order
