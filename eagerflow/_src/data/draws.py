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

from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.storage import WRITE_LOCK, Cell, Slot
from eagerflow._src.ops.random.orders import ResumableOrder
from eagerflow._src.ops.random.streams import NEXT_KEY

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
    def is_whole(self) -> bool:
        return {"take": self.count < 0, "skip": not self.count}.get(self.method, self.count == 1)


class Order(Draws, ResumableOrder):
    """The order of a shuffle, or the draws of a sampler, from pass to pass.

    It is split once two of its parts start at different places. From then on every part is cut
    from one fixed order, so parts that do not overlap by position never share an element.
    """

    def __init__(self, seed: int | None, changes: bool, sizes: Sequence[int]) -> None:
        ResumableOrder.__init__(self, seed, sizes)
        Draws.__init__(self, [self.stream])
        self.changes = changes
        # A seeded stream stays at its beginning, where a session starts its copy too.
        cell = self.stream.cell if seed is None else Cell(self.stream.cell.array)
        self.fixed_key = mix(_advance(cell), "fixed")
        self._start: tuple[Any, ...] | None = None  # Of its parts, until it is split.
        self._keys_cut: set[int] = set()  # The orders that they were read in. Two say enough.
        self.join_checkpoints()

    def add_part(self, part: Part, start: tuple[Any, ...]) -> None:
        if self._start is None:
            self._start = start
        if start == self._start or self.is_split:
            return
        if len(self._keys_cut) > 1:
            raise InvalidArgumentError(
                f"{part.method}({part.count}) would overlap another part of this shuffled "
                "dataset, which has been read in several orders already. Make all parts before "
                "reading any, or shuffle with reshuffle_each_iteration=False. To look at an "
                "element without making a part, use next(iter(dataset))."
            )
        self.fixed_key, self.is_split = next(iter(self._keys_cut), self.fixed_key), True

    def key_for_part(self, fresh_key: int) -> int:
        if self.is_split:
            return self.fixed_key
        if len(self._keys_cut) < 2:
            self._keys_cut.add(fresh_key)
        return fresh_key

    def resume(self, keys: Sequence[int], cell_of: CellSource) -> None:
        if self.seed is not None:  # The global stream is not an iterator's to restore.
            cell_of(self.stream).array = np.array(keys[0], np.uint64)


class Sifting:
    """A stage that drops or moves elements by their values, which random draws may change.

    No order can hold positions after it still, so parts of a shuffle are refused there.
    """

    def __init__(self) -> None:
        self._start: tuple[Any, ...] | None = None

    def add_part(self, part: Part, start: tuple[Any, ...]) -> None:
        self._start = start if self._start is None else self._start
        if start != self._start:
            raise InvalidArgumentError(
                f"{part.method}({part.count}) would overlap another part of this shuffled "
                "dataset, whose elements are filtered or grouped after a random draw. Cut the "
                "parts first, and apply the random stage to each."
            )


def sifted(*args: Any, **kwargs: Any) -> Sequence[Any]:
    """The origins of such a stage."""
    return [*args, Sifting()]


class Place(NamedTuple):
    """Where a dataset starts in a shuffle. Equal places are the same; others may be."""

    order: Order | Sifting
    start: tuple[Any, ...] = ()  # Each `skip` and `shard` so far, after the sizes that led to it.
    sizes: tuple[int, ...] = ()  # Of the batches, windows and so on since the last of those.

    def cut(self, part: Part) -> Place:
        place = self
        if part.method != "take":
            place = Place(self.order, (*self.start, *self.sizes, part))
        self.order.add_part(part, place.start)
        return place


class Lineage(NamedTuple):
    """The random stages behind a dataset, and its place in each of its shuffles."""

    draws: tuple[Draws, ...] = ()
    places: tuple[Place, ...] = ()

    @staticmethod
    def of(sources: Iterable[Any], keeps_shuffles: bool = True) -> Lineage:
        """The union for values that have a `lineage`, and for a stage's other arguments."""
        draws: list[Draws] = []
        places: list[Place] = []
        for source in sources:
            if isinstance(source, Draws) and source not in draws:
                draws.append(source)
                places += [Place(source)] if isinstance(source, Order) else []
            elif isinstance(source, Sifting):
                places[:0] = [Place(source)] * any(not isinstance(d, Order) for d in draws)
            elif isinstance(source, Part) and not source.is_whole:
                if any(isinstance(place.order, Order) for place in places):
                    places = [place.cut(source) for place in places]
            elif type(source) is int:
                places = [place._replace(sizes=(*place.sizes, source)) for place in places]
            elif (lineage := getattr(source, "lineage", None)) is not None:
                draws += lineage.draws
                places += lineage.places
        unique = tuple(dict.fromkeys(places)) if keeps_shuffles else ()
        return Lineage(tuple(dict.fromkeys(draws)), unique)


@dataclass(frozen=True)
class Pass:
    """One reading of a dataset: whose variables it sees, and its keys."""

    cell_of: CellSource
    claims: dict[Draws, list[int]]
    path: tuple[int, ...] = ()  # The epoch of each enclosing repeat, and so on.
    # The shuffles that a later stage takes a part of.
    cut: frozenset[Order | Sifting] = frozenset()

    def branch(self, number: int) -> Pass:
        """The pass over an input that is read several times, each with other draws."""
        return Pass(self.cell_of, self.claims, (*self.path, number), self.cut)

    def key(self, draws: Draws) -> int:
        if isinstance(draws, Order) and not draws.changes:
            return draws.fixed_key
        if draws not in self.claims:  # A dataset that arrived as an element.
            self.claims[draws] = draws.claim(self.cell_of)
        key = mix(self.claims[draws], self.path)
        return draws.key_for_part(key) if isinstance(draws, Order) and draws in self.cut else key

    def for_part_of(self, lineage: Lineage) -> Pass:
        """The pass over a dataset that a part is cut from."""
        return replace(self, cut=self.cut | {place.order for place in lineage.places})
