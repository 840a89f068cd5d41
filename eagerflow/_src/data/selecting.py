"""Stages that choose and reorder elements without looking at them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from eagerflow._src.core.errors import FailedPreconditionError, OpError, ShapeError
from eagerflow._src.core.tensor import Array
from eagerflow._src.data.draws import Order, Part, Pass
from eagerflow._src.data.plans import (
    INFINITE,
    UNKNOWN,
    Column,
    Cursor,
    Element,
    Plan,
    Stack,
    require_positive,
)

_BLOCK = 1024
_ENDLESS = 2**63


class Uniforms(Cursor):
    """Random numbers in [0, 1), as Python floats."""

    saved = ("count",)

    def __init__(self, key: int) -> None:
        self.key, self.count = key, 0
        self.ready: Iterator[float] = iter(())

    def draw(self) -> float:
        value = next(self.ready, None)
        if value is None:
            number, used = divmod(self.count, _BLOCK)
            block = np.random.default_rng([self.key, number]).random(_BLOCK)
            self.ready = iter(block[used:].tolist())
            value = next(self.ready)
        self.count += 1
        return value


def _buffered_permutation(key: int, count: int, buffer_size: int) -> Array:
    """The order in which a shuffle buffer gives `count` elements, worked out at once."""
    random = np.random.default_rng(key)
    if not 0 < buffer_size < count:
        return random.permutation(count)
    # Step t gives what a random place holds, and puts element buffer_size + t there. The last steps
    # empty the places in random order.
    steps = random.integers(0, buffer_size, count - buffer_size)
    places = np.concatenate([steps, random.permutation(buffer_size)])
    by_place = np.argsort(places.astype(np.min_scalar_type(buffer_size)), kind="stable")
    earlier, later = by_place[:-1], by_place[1:]
    is_revisit = places[earlier] == places[later]
    places[later[is_revisit]] = buffer_size + earlier[is_revisit]
    return places


class Shuffle(Cursor):
    """Gives a random element of a buffer, and refills it. A negative size buffers everything."""

    saved = ("source", "buffer", "random")

    def __init__(self, run: Pass, source: Plan, buffer_size: int, order: Order) -> None:
        self.source, self.random = source.open(run), Uniforms(run.key(order))
        self.capacity = buffer_size if buffer_size > 0 else _ENDLESS
        self.buffer: list[Element] = []

    @staticmethod
    def size(source: Plan, buffer_size: int, order: Order) -> int:
        if buffer_size != UNKNOWN:
            require_positive(buffer_size=buffer_size)
        return source.size

    @staticmethod
    def is_table(source: Plan, buffer_size: int, order: Order) -> bool:
        return source.is_table

    @staticmethod
    def columns(run: Pass, source: Plan, buffer_size: int, order: Order) -> list[Column]:
        chosen = _buffered_permutation(run.key(order), source.size, buffer_size)
        return [column.select(chosen) for column in source.columns(run)]

    def __next__(self) -> Element:
        buffer = self.buffer
        try:
            while len(buffer) < self.capacity:
                buffer.append(next(self.source))
        except StopIteration:
            self.capacity = 0
            if not buffer:
                raise
        if not buffer:
            raise StopIteration
        place = int(self.random.draw() * len(buffer))
        element = buffer[place]
        buffer[place] = buffer[-1]
        buffer.pop()
        return element


def positions_of(part: Part) -> range:
    """Which of its input's elements a part holds."""
    method, count, index = part.method, part.count, part.index
    if method == "shard":
        if not 0 <= index < count:
            raise ShapeError(f"shard {index} is not one of {count} shards.")
        return range(index, _ENDLESS - 1, count)
    cut = count if count >= 0 else _ENDLESS - 1
    return range(cut) if method == "take" else range(cut, _ENDLESS - 1)


def _pass_for(part: Part, run: Pass, source: Plan) -> Pass:
    return run if part.is_whole else run.for_part_of(source.lineage)


class Select(Cursor):
    """`take`, `skip` and `shard`."""

    saved = ("source", "position")

    def __init__(self, run: Pass, source: Plan, part: Part) -> None:
        self.source = source.open(_pass_for(part, run, source))
        self.wanted, self.position = positions_of(part), 0

    @staticmethod
    def size(source: Plan, part: Part) -> int:
        wanted = positions_of(part)
        if source.size >= 0:
            return len(range(source.size)[wanted.start : wanted.stop : wanted.step])
        is_bounded = part.method == "take" and not part.is_whole
        return (
            len(wanted) if not wanted or (is_bounded and source.size == INFINITE) else source.size
        )

    @staticmethod
    def is_table(source: Plan, part: Part) -> bool:
        return source.is_table

    @staticmethod
    def columns(run: Pass, source: Plan, part: Part) -> list[Column]:
        wanted = positions_of(part)
        columns = source.columns(_pass_for(part, run, source))
        return [column.select(slice(wanted.start, wanted.stop, wanted.step)) for column in columns]

    def __next__(self) -> Element:
        wanted = self.wanted
        while wanted and self.position < wanted.stop:
            element = next(self.source)
            self.position += 1
            if self.position - 1 in wanted:
                return element
        raise StopIteration

    def _in_a_row(self, count: int) -> int:
        """How many of the input's next `count` elements are wanted without a gap."""
        wanted = self.wanted
        is_inside = wanted.step == 1 and self.position in wanted
        return min(count, wanted.stop - self.position) if is_inside else 0

    def peek(self, count: int) -> Element:
        return self.source.peek(count) if (count := self._in_a_row(count)) else ()

    def advance(self, count: int) -> None:
        self.source.advance(count)
        self.position += count

    def batch(self, count: int, stack: Stack) -> tuple[Element, int]:
        if not (in_a_row := self._in_a_row(count)):
            return super().batch(count, stack)
        element, length = self.source.batch(in_a_row, stack)
        self.position += length
        return element, length


class Reshuffle(Shuffle):
    """Follows a `Select` of a split shuffle, and mixes the part unless that is cut further."""

    def __init__(self, run: Pass, source: Plan, buffer_size: int, order: Order) -> None:
        super().__init__(run, source, buffer_size if _is_mixed(run, order) else 1, order)

    @staticmethod
    def origins(source: Plan, *rest: Any) -> list[Plan]:
        return [source]

    @staticmethod
    def columns(run: Pass, source: Plan, buffer_size: int, order: Order) -> list[Column]:
        if _is_mixed(run, order):
            return Shuffle.columns(run, source, buffer_size, order)
        return source.columns(run)


def _is_mixed(run: Pass, order: Order) -> bool:
    return order.is_split and order not in run.cut


def selection(source: Plan, method: str, count: int, index: int) -> Plan:
    """The plan of `take`, `skip` or `shard`."""
    part = Part(method, count, index)
    plan = Plan(Select, source, part)
    if issubclass(source.kind, Shuffle) and source.args[2].changes and not part.is_whole:
        return Plan(Reshuffle, plan, *source.args[1:])
    return plan


class Repeat(Cursor):
    """Reads its input several times, or for a negative count until a pass is empty."""

    saved = ("epoch", "is_fresh", "source")

    def __init__(self, run: Pass, source: Plan, count: int) -> None:
        self.run, self.plan, self.count = run, source, count if count >= 0 else _ENDLESS
        self._start(0)

    @staticmethod
    def size(source: Plan, count: int) -> int:
        if not count or not source.size:
            return 0
        if count < 0:
            return INFINITE
        return source.size * count if source.size > 0 else source.size

    @staticmethod
    def keeps_shuffles(source: Any, count: Any) -> bool:
        return isinstance(count, int) and count == 1

    def _start(self, epoch: int) -> None:
        self.source = self.plan.open(self.run.branch(epoch))
        self.epoch, self.is_fresh = epoch, True

    def _end_epoch(self) -> None:
        # Saved states of a table can be fresh at the end of an epoch, so its size decides.
        is_empty = not self.plan.size if self.plan.is_table else self.is_fresh
        if self.epoch + 1 >= self.count or (is_empty and self.count == _ENDLESS):
            raise StopIteration
        self._start(self.epoch + 1)

    def __next__(self) -> Element:
        while self.count:
            try:
                element = next(self.source)
            except StopIteration:
                self._end_epoch()
            else:
                self.is_fresh = False
                return element
        raise StopIteration

    def peek(self, count: int) -> Element:
        while self.count:
            try:
                return self.source.peek(count)
            except StopIteration:
                self._end_epoch()
        raise StopIteration

    def advance(self, count: int) -> None:
        self.source.advance(count)
        self.is_fresh = False

    batch = Cursor.peeked_batch

    def restore(self, state: Any) -> None:
        self._start(state[0])
        super().restore(state)


class IgnoreErrors(Cursor):
    """Drops the elements that fail."""

    saved = ("source",)

    def __init__(self, run: Pass, source: Plan, report: Any) -> None:
        self.source, self.report = source.open(run), report

    def __next__(self) -> Element:
        while True:
            try:
                return next(self.source)
            except StopIteration:
                raise
            except Exception as error:  # Python code in a pipeline raises its own classes.
                if self.report is not None:
                    self.report(error.message if isinstance(error, OpError) else repr(error))


class AssertCardinality(Cursor):
    """Fails if its input turns out to have another length."""

    saved = ("source", "count", "has_failed")

    def __init__(self, run: Pass, source: Plan, expected: int) -> None:
        self.source, self.expected = source.open(run), expected
        self.count, self.has_failed = 0, False

    @staticmethod
    def size(source: Plan, expected: int) -> int:
        return expected

    def __next__(self) -> Element:
        element = None if self.has_failed else next(self.source, None)
        if element is not None and self.count != self.expected:
            self.count += 1
            return element
        if self.has_failed or (element is None and self.count == self.expected):
            raise StopIteration
        self.has_failed = True
        found = self.count if element is None else "more"
        raise FailedPreconditionError(f"expected {self.expected} elements, but found {found}.")
