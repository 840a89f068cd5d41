"""Finds the earlier steps that a step must wait for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from eagerflow._src.backends.cuda.planning.nests import Access
from eagerflow._src.compiler.schedule import Buffer

_MOST_WRITES = 32  # To one buffer that are told apart, which keeps the search linear.


class Hazards:
    """The accesses of numbered steps so far."""

    def __init__(self) -> None:
        self._reads: dict[Buffer, list[tuple[int, Access]]] = defaultdict(list)
        self._writes: dict[Buffer, list[tuple[int, Access]]] = defaultdict(list)

    def _is_crowded(self, access: Access) -> bool:
        return access.writes and len(self._writes[access.buffer]) >= _MOST_WRITES

    def before(self, accesses: Iterable[Access]) -> set[int]:
        found: set[int] = set()
        for access in accesses:
            reads = self._reads[access.buffer] if access.writes else []
            earlier, is_crowded = self._writes[access.buffer] + reads, self._is_crowded(access)
            found.update(n for n, other in earlier if is_crowded or access.clashes_with(other))
        return found

    def note(self, number: int, accesses: Sequence[Access]) -> None:
        """The step has to come after all that `before` gave for these accesses."""
        for buffer in {access.buffer for access in accesses if self._is_crowded(access)}:
            self._reads[buffer], self._writes[buffer] = [], [(number, Access(buffer, None, True))]
        for access in accesses:
            (self._writes if access.writes else self._reads)[access.buffer].append((number, access))


def dependencies(
    accesses: Sequence[Sequence[Access]], offsets: Mapping[Buffer, int], first: Sequence[set[int]]
) -> list[list[int]]:
    """For each step, the fewest steps to wait for, given that it also waits for those in `first`.

    A buffer in the arena waits for the users of those that had its memory before.
    """
    buffers = dict.fromkeys(a.buffer for each in accesses for a in each if a.buffer in offsets)
    numbered = list(buffers)
    cuts = np.unique([offsets[b] + end for b in buffers for end in (0, b.size)])
    tenants = np.full(len(cuts), -1)
    users: dict[Buffer, set[int]] = {}
    inherited: dict[Buffer, set[int]] = {}
    ancestors: list[int] = []  # As sets of bits.
    hazards, waits = Hazards(), []
    for number, each in enumerate(accesses):
        needed = hazards.before(each) | first[number]
        hazards.note(number, each)
        for buffer in (access.buffer for access in each if access.buffer in buffers):
            if buffer not in users:
                start, end = np.searchsorted(cuts, [offsets[buffer], offsets[buffer] + buffer.size])
                former = [numbered[n] for n in np.unique(tenants[start:end]) if n >= 0]
                inherited[buffer] = set().union(*[users[other] for other in former])
                tenants[start:end], users[buffer] = len(users), set()
            users[buffer].add(number)
            needed |= inherited[buffer]
        reached, direct = 0, []
        for other in sorted(needed - {number}, reverse=True):
            if not reached >> other & 1:
                direct.append(other)
                reached |= ancestors[other] | 1 << other
        waits.append(direct)
        ancestors.append(reached)
    return waits
