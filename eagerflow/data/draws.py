"""Where a pipeline's randomness comes from.

An iterator draws one key for each random stage when it is made. All else follows from those keys
and from counters, so threads cannot change a result and a saved iterator resumes exactly.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from eagerflow.core import dtypes
from eagerflow.core.errors import InvalidArgumentError
from eagerflow.core.storage import WRITE_LOCK, Cell, Slot
from eagerflow.core.subgraph import FunctionGraph
from eagerflow.ops.random_streams import NEXT_KEY, first_key, next_key

CellSource = Callable[[Slot], Cell]


def mix(*parts: Any) -> int:
    """A 64-bit key that depends on every part."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())


def _advance(cell: Cell) -> int:
    with WRITE_LOCK, np.errstate(over="ignore"):
        cell.array = key = np.asarray(NEXT_KEY.impl(np, cell.get(), slot=None))
    return int(key)


class Draws:
    """One random stage, with the streams that its key comes from."""

    fixed_key = 0  # For a stage that is held still.

    def __init__(self, streams: Sequence[Slot]) -> None:
        self.streams = tuple(streams)

    def claim(self, cell_of: CellSource) -> list[int]:
        """Take the next key of each stream."""
        return [_advance(cell_of(stream)) for stream in self.streams]

    def resume(self, keys: Sequence[int], cell_of: CellSource) -> None:
        """An iterator that claimed `keys` has been restored."""


@dataclass(frozen=True)
class Part:
    """Some of a dataset's elements, chosen by `take`, `skip` or `shard`."""

    method: str
    count: int
    index: int = 0

    @property
    def start(self) -> int:
        return {"take": 0, "skip": self.count, "shard": self.index}[self.method]

    @property
    def is_whole(self) -> bool:
        return {"take": self.count < 0, "skip": not self.count}.get(self.method, self.count == 1)


class Order(Draws):
    """The order of a shuffle, or the draws of a sampler, from pass to pass.

    Once different parts are cut from one shuffled dataset, they all see the same order on every
    pass, so that they stay disjoint.
    """

    def __init__(self, seed: int | None, changes: bool = True) -> None:
        self.is_seeded, self.changes = seed is not None, changes
        if seed is None:
            with (graph := FunctionGraph()).tracing():
                next_key()
            stream = graph.nodes[0].attrs["slot"]
        else:
            stream = Slot("shuffle stream", (), dtypes.uint64)
            stream.restart = lambda: first_key(seed)
            stream.cell.array = first_key(seed)
        super().__init__([stream])
        self.fixed_key = mix(_advance(stream.cell), "fixed")
        if seed is not None:  # A session starts its copy of the stream from the beginning too.
            stream.cell.array = first_key(seed)
        # For each dataset, named by the cuts that lead to it: its parts, and their orders so far.
        self._parts: dict[tuple[Part, ...], dict[Part, set[int]]] = {}
        self.splits: set[tuple[Part, ...]] = set()

    def add_part(self, cuts: tuple[Part, ...], part: Part) -> set[int]:
        """Note a part of the dataset that `cuts` lead to, and give the keys it was read with."""
        parts = self._parts.setdefault(cuts, {})
        others = [other for other in parts if other.start != part.start]
        if others and cuts not in self.splits and self.changes:
            seen = set[int]().union(*[parts[o] for o in others if o.count == part.count])
            if len(seen) > 1 or (seen and self.splits and seen != {self.fixed_key}):
                raise InvalidArgumentError(
                    f"{part.method}({part.count}) would overlap the other part of this shuffled "
                    "dataset, which has been read in other orders already. Make both parts "
                    "before reading either, or shuffle with reshuffle_each_iteration=False."
                )
            self.fixed_key = seen.pop() if seen else self.fixed_key
            self.splits.add(cuts)
        return parts.setdefault(part, set())

    def resume(self, keys: Sequence[int], cell_of: CellSource) -> None:
        if self.is_seeded:  # The global stream is not an iterator's to restore.
            cell_of(self.streams[0]).array = np.array(keys[0], np.uint64)


class Lineage(NamedTuple):
    """The random stages behind a dataset, and its shuffles with the cuts made since each."""

    draws: tuple[Draws, ...] = ()
    shuffles: tuple[tuple[Order, tuple[Part, ...]], ...] = ()

    @staticmethod
    def of(sources: Iterable[Any], keeps_shuffles: bool = True) -> Lineage:
        """The union for values that have a `lineage`, and for a stage's `Draws` and `Part`."""
        draws: list[Draws] = []
        shuffles: list[tuple[Order, tuple[Part, ...]]] = []
        for source in sources:
            if isinstance(source, Draws) and source not in draws:
                draws.append(source)
                shuffles += [(source, ())] if isinstance(source, Order) else []
            elif isinstance(source, Part) and not source.is_whole:
                for order, cuts in shuffles:
                    order.add_part(cuts, source)
                shuffles = [(order, (*cuts, source)) for order, cuts in shuffles]
            elif (lineage := getattr(source, "lineage", None)) is not None:
                draws += lineage.draws
                shuffles += lineage.shuffles
        unique = tuple(dict.fromkeys(shuffles)) if keeps_shuffles else ()
        return Lineage(tuple(dict.fromkeys(draws)), unique)


@dataclass(frozen=True)
class Pass:
    """One reading of a dataset: whose variables it sees, and its keys."""

    cell_of: CellSource
    claims: dict[Draws, list[int]]
    path: tuple[int, ...] = ()  # The epoch of each enclosing repeat, and so on.
    held: frozenset[Order] = frozenset()

    def branch(self, number: int) -> Pass:
        """The pass over an input that is read several times, each with other draws."""
        return Pass(self.cell_of, self.claims, (*self.path, number), self.held)

    def key(self, draws: Draws) -> int:
        if isinstance(draws, Order) and (draws in self.held or not draws.changes):
            return draws.fixed_key
        if draws not in self.claims:  # A dataset that arrived as an element.
            self.claims[draws] = draws.claim(self.cell_of)
        return mix(self.claims[draws], self.path)

    def for_part(self, part: Part, lineage: Lineage) -> Pass:
        """The pass over the dataset that `part` is cut from."""
        shuffles = () if part.is_whole else lineage.shuffles
        inner = replace(self, held=self.held | {o for o, cuts in shuffles if cuts in o.splits})
        for order, cuts in shuffles:
            if len(seen := order.add_part(cuts, part)) < 2:
                seen.add(inner.key(order))
        return inner
