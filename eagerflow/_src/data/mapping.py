"""Stages that call a traced function on each element."""

from __future__ import annotations

import os
import time
from collections import deque
from typing import Any, ClassVar

from eagerflow._src.core.cores import available_cores
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.data.draws import Pass, sifted
from eagerflow._src.data.functions import Bound
from eagerflow._src.data.plans import Cursor, Element, Plan
from eagerflow._src.data.threads import Call, Threads

AUTOTUNE = -1
_TRIAL_CALLS = 8
_SINGLE_CALLS = 32  # Before the first block, so that a look at a few elements traces nothing more.
_WORTH_A_THREAD = 200e-6  # Seconds per call. Handing over less costs more than it saves.


class _Calling(Cursor):
    """Calls a function on its input's elements, which it counts."""

    saved: ClassVar[tuple[str, ...]] = ("source", "count")

    def __init__(self, run: Pass, source: Plan, function: Bound) -> None:
        self.source, self.call, self.count = source.open(run), function.caller(run), 0


class Map(_Calling):
    """The function's result for each element.

    Where it can, it maps a block of elements in one call. They stay unread in the input until they
    are given, so a saved state does not show it. A block that fails is mapped one by one.
    """

    block: Element = ()
    at = length = 0
    next_try = pause = _SINGLE_CALLS

    def __init__(self, run: Pass, source: Plan, function: Bound) -> None:
        super().__init__(run, source, function)
        self.function = function

    @staticmethod
    def size(source: Plan, *rest: Any) -> int:
        return source.size

    def _has_block(self) -> bool:
        if self.at < self.length or self.count < self.next_try:
            return self.at < self.length
        self.at = self.length = 0
        if (count := self.function.traced.rows_at_once) and (rows := self.source.peek(count)):
            self.block = self.function.map_block(rows)
            self.length = len(rows[0]) if self.block else 0
        self.pause = _SINGLE_CALLS if self.length else 2 * self.pause
        self.next_try = self.count + (self.length or self.pause)
        return self.length > 0

    def peek(self, count: int) -> Element:
        if not self._has_block():
            return ()
        return [array[self.at : self.at + count] for array in self.block]

    def advance(self, count: int) -> None:
        self.source.advance(count)
        self.at += count
        self.count += count

    batch = Cursor.peeked_batch

    def __next__(self) -> Element:
        if not self._has_block():
            return self._next_alone()
        at = self.at
        self.advance(1)
        return [array[at, ...].copy() for array in self.block]

    def _next_alone(self) -> Element:
        element = next(self.source)
        self.count += 1
        return self.call(element, self.count)


class ParallelMap(Map):
    """As `Map`, in the same order, on threads if the first calls show that it pays."""

    def __init__(self, run: Pass, source: Plan, function: Bound, calls: int) -> None:
        super().__init__(run, source, function)
        self.workers = available_cores() if calls == AUTOTUNE else calls
        self.trials = _TRIAL_CALLS if calls == AUTOTUNE else 0
        self.fastest = float("inf")
        self.threads: Threads | None = None
        # Each input that has been read, or its error; its number; and its call, once submitted.
        self.waiting: deque[tuple[Any, int, Call | None]] = deque()

    @staticmethod
    def size(source: Plan, function: Bound, calls: int) -> int:
        if calls <= 0 and calls != AUTOTUNE:
            raise ShapeError(f"num_parallel_calls must be positive or AUTOTUNE, got {calls}.")
        return source.size

    def _has_block(self) -> bool:
        return not self.waiting and super()._has_block()

    def _next_alone(self) -> Element:
        if not self.trials and self.workers > 1 and self.fastest > _WORTH_A_THREAD:
            self._submit()
        if self.waiting:
            return self._next_waiting()
        if not self.trials:
            return super()._next_alone()
        element = next(self.source)
        self.count, self.trials, start = self.count + 1, self.trials - 1, time.perf_counter()
        result = self.call(element, self.count)
        self.fastest = min(self.fastest, time.perf_counter() - start)
        return result

    def _next_waiting(self) -> Element:
        element, number, call = self.waiting[0]
        outcome = element if call is None else call.wait()
        self.waiting.popleft()
        if isinstance(outcome, BaseException):
            raise outcome
        return self.call(element, number) if call is None else outcome

    def _submit(self) -> None:
        if self.threads is None or self.threads.process != os.getpid():
            # A forked child has none of the threads that were making these calls.
            self.waiting = deque((element, number, None) for element, number, _ in self.waiting)
            self.threads = Threads(self.workers, "eagerflow map")
        while len(self.waiting) < 2 * self.workers and self.count < self.next_try:
            try:
                element = next(self.source)
            except StopIteration:
                return
            except Exception as error:
                self.waiting.append((error, 0, None))
            else:
                self.count += 1
                self.waiting.append((element, self.count, None))
                self.threads.run(call := Call(self.call, element, self.count))
                self.waiting[-1] = element, self.count, call

    def state(self) -> Any:
        return [super().state(), [entry[:2] for entry in self.waiting]]

    def restore(self, state: Any) -> None:
        super().restore(state[0])
        self.waiting.extend((element, number, None) for element, number in state[1])


class Filter(_Calling):
    """The elements for which the function is true."""

    origins = staticmethod(sifted)

    def __next__(self) -> Element:
        for element in self.source:
            self.count += 1
            if self.call(element, self.count)[0]:
                return element
        raise StopIteration


class TakeWhile(Filter):
    """The elements before the first for which the function is false."""

    origins = staticmethod(Cursor.origins)  # What it keeps stays in place.

    saved = ("source", "count", "is_over")
    is_over = False

    def __next__(self) -> Element:
        if not self.is_over:
            element = next(self.source)
            self.count += 1
            if self.call(element, self.count)[0]:
                return element
            self.is_over = True
        raise StopIteration


class Scan(_Calling):
    """A map with a state, which comes first in the function's arguments and in its results."""

    saved: ClassVar[tuple[str, ...]] = ("source", "count", "carried")
    size = staticmethod(Map.size)

    def __init__(self, run: Pass, source: Plan, function: Bound, initial: Element) -> None:
        super().__init__(run, source, function)
        self.carried = initial

    def __next__(self) -> Element:
        element, width = next(self.source), len(self.carried)
        self.count += 1
        results = self.call([*self.carried, *element], self.count)
        self.carried = results[:width]
        return results[width:]


class Reduce(Scan):
    """One element: the last state of a scan."""

    saved = ("is_over",)
    is_over = False

    @staticmethod
    def size(source: Plan, *rest: Any) -> int:
        return 1

    def __next__(self) -> Element:
        if self.is_over:
            raise StopIteration
        self.is_over = True
        for self.count, element in enumerate(self.source, 1):  # noqa: B020
            self.carried = self.call([*self.carried, *element], self.count)
        return self.carried


class Unique(Cursor):
    """Each element the first time that it comes."""

    saved = ("source", "found")
    origins = staticmethod(sifted)

    def __init__(self, run: Pass, source: Plan) -> None:
        self.source = source.open(run)
        self.found: list[Any] = []
        self.seen: set[Any] = set()

    def __next__(self) -> Element:
        for element in self.source:
            if (key := _identity(element[0])) not in self.seen:
                self.seen.add(key)
                self.found.append(element[0])
                return element
        raise StopIteration

    def restore(self, state: Any) -> None:
        super().restore(state)
        self.seen = set(map(_identity, self.found))


def _identity(array: Any) -> Any:
    return array.shape, tuple(array.ravel().tolist())
