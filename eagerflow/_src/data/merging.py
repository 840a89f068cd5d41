"""Stages that read several datasets."""

from __future__ import annotations

import bisect
import itertools
from contextlib import suppress
from typing import Any

from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.data.draws import Order, Pass
from eagerflow._src.data.functions import Bound
from eagerflow._src.data.plans import (
    INFINITE,
    UNKNOWN,
    Column,
    Cursor,
    Element,
    Plan,
    require_positive,
)
from eagerflow._src.data.selecting import Uniforms


def _passes(run: Pass, sources: tuple[Plan, ...]) -> list[Pass]:
    """A random stage that several inputs share draws afresh for each."""
    passes, seen = [], set[Any]()
    for number, source in enumerate(sources):
        passes.append(run if seen.isdisjoint(source.lineage.draws) else run.branch(-number))
        seen.update(source.lineage.draws)
    return passes


class _Merge(Cursor):
    def __init__(self, run: Pass, *sources: Plan) -> None:
        self.sources = list(map(Plan.open, sources, _passes(run, sources)))

    def state(self) -> Any:
        return [super().state(), [source.state() for source in self.sources]]

    def restore(self, state: Any) -> None:
        super().restore(state[0])
        for source, inner in zip(self.sources, state[1], strict=True):
            source.restore(inner)


class Zip(_Merge):
    """One element of each input, side by side."""

    restored = None
    steps, is_torn = 0, False

    def __init__(self, run: Pass, *sources: Plan) -> None:
        super().__init__(run, *sources)
        self.run, self.plans = run, sources

    @staticmethod
    def size(*sources: Plan) -> int:
        sizes = [source.size for source in sources if source.size != INFINITE]
        return min(sizes, default=INFINITE)  # UNKNOWN is below every count.

    @staticmethod
    def is_table(*sources: Plan) -> bool:
        return all(source.is_table for source in sources)

    @staticmethod
    def columns(run: Pass, *sources: Plan) -> list[Column]:
        common = slice(Zip.size(*sources))
        tables = map(Plan.columns, sources, _passes(run, sources))
        return [column.select(common) for table in tables for column in table]

    def __next__(self) -> Element:
        if self.is_torn:
            self._mend()
        arrays: list[Any] = []
        failure, self.is_torn = None, True
        for source in self.sources:
            try:
                arrays += next(source)
            except StopIteration:
                self.is_torn = False
                raise
            except Exception as error:  # The other inputs still move on, to stay in step.
                failure = failure or error
        self.steps, self.is_torn = self.steps + 1, False
        if failure is not None:
            raise failure
        return arrays

    def _mend(self) -> None:
        """Ctrl-C may have moved only some inputs on, so all are read again up to this step."""
        again = Zip(self.run, *self.plans)
        if self.restored is not None:
            again.restore(_copied(self.restored))
        for _ in range(self.steps):
            with suppress(Exception):
                next(again)
        self.sources, self.is_torn = again.sources, False

    def state(self) -> Any:
        if self.is_torn:
            self._mend()
        return super().state()

    def restore(self, state: Any) -> None:
        self.restored = _copied(state)
        super().restore(state)


def _copied(state: Any) -> Any:
    """A restored cursor goes on changing the lists that it was given."""
    return list(map(_copied, state)) if isinstance(state, list) else state


class Concatenate(_Merge):
    """Each input in turn."""

    saved = ("current",)
    current = 0

    @staticmethod
    def size(*sources: Plan) -> int:
        sizes = [source.size for source in sources]
        return INFINITE if INFINITE in sizes else UNKNOWN if UNKNOWN in sizes else sum(sizes)

    def __next__(self) -> Element:
        while self.current < len(self.sources):
            try:
                return next(self.sources[self.current])
            except StopIteration:
                self.current += 1
        raise StopIteration


def concatenation(*sources: Plan) -> Plan:
    """One stage for a whole chain of them, which could else be deeper than Python's stack."""
    chains = [source.args if source.kind is Concatenate else [source] for source in sources]
    return Plan(Concatenate, *itertools.chain.from_iterable(chains))


class Choose(_Merge):
    """Reads the input that the next element of the last one names."""

    saved = ("live",)

    def __init__(self, run: Pass, stop_on_empty: bool, *sources: Plan) -> None:
        super().__init__(run, *sources)
        self.stop_on_empty, self.live = stop_on_empty, [True] * (len(sources) - 1)

    def choice(self) -> int:
        number = int(next(self.sources[-1])[0])
        if not 0 <= number < len(self.live):
            raise InvalidArgumentError(f"choice {number} is not one of {len(self.live)} datasets.")
        return number

    def __next__(self) -> Element:
        while any(self.live):
            number = self.choice()
            try:
                return next(self.sources[number])
            except StopIteration:
                self.live[number] = False
                if self.stop_on_empty:
                    self.live = [False] * len(self.live)
        raise StopIteration


class Sample(Choose):
    """Reads a random input. The last one gives the weights."""

    saved = ("live", "random")  # type: ignore[assignment]

    def __init__(self, run: Pass, order: Order, stop_on_empty: bool, *sources: Plan) -> None:
        super().__init__(run, stop_on_empty, *sources)
        self.random = Uniforms(run.key(order))

    def choice(self) -> int:
        weights = next(self.sources[-1])[0].tolist()
        if len(weights) != len(self.live) or not all(weight >= 0 for weight in weights):
            message = f"expected {len(self.live)} weights that are not negative, got {weights}."
            raise InvalidArgumentError(message)
        ends = list(itertools.accumulate(w * on for w, on in zip(weights, self.live, strict=True)))
        if not ends[-1]:
            raise StopIteration
        return bisect.bisect_right(ends, self.random.draw() * ends[-1])


class Interleave(Cursor):
    """Makes a dataset of each element, and reads several of them in turn."""

    saved = ("source", "count", "turn", "given")

    def __init__(self, run: Pass, source: Plan, function: Bound, cycle: int, block: int) -> None:
        self.run, self.source, self.call = run, source.open(run), function.caller(run)
        self.block = block
        # For each open dataset: the element that it was made from, its number and its cursor.
        self.open: list[tuple[Element, int, Cursor] | None] = [None] * cycle
        self.count = self.turn = self.given = 0
        self.unopened: Element | None = None  # Kept from Ctrl-C, which would lose a whole dataset.

    @staticmethod
    def size(source: Plan, function: Bound, cycle: int, block: int) -> int:
        require_positive(cycle_length=cycle, block_length=block)
        return UNKNOWN

    def _opened(self, element: Element, number: int) -> tuple[Element, int, Cursor]:
        plan = self.call(element, number)[0].item()
        return element, number, plan.open(self.run.branch(number))

    def _open_next(self, element: Element) -> None:
        try:
            self.open[self.turn] = self._opened(element, self.count + 1)
        except Exception:
            self.count, self.unopened = self.count + 1, None
            raise
        self.count, self.unopened = self.count + 1, None

    def _pass_turn(self) -> None:
        self.turn, self.given = (self.turn + 1) % len(self.open), 0

    def __next__(self) -> Element:
        while True:
            current = self.open[self.turn]
            if current is None:
                if self.unopened is None:
                    self.unopened = next(self.source, None)
                if self.unopened is not None:
                    self._open_next(self.unopened)
                    continue
                if not any(self.open):
                    raise StopIteration
            elif (element := next(current[2], None)) is not None:
                self.given += 1
                if self.given >= self.block:
                    self._pass_turn()
                return element
            self.open[self.turn] = None
            self._pass_turn()

    def state(self) -> Any:
        if self.unopened is not None:
            self._open_next(self.unopened)
        return [super().state(), [o and [o[0], o[1], o[2].state()] for o in self.open]]

    def restore(self, state: Any) -> None:
        super().restore(state[0])
        for turn, saved in zip(range(len(self.open)), state[1], strict=True):
            if saved is not None:
                self.open[turn] = current = self._opened(*saved[:2])
                current[2].restore(saved[2])
