"""Stages that put elements together in batches, windows and groups, or take batches apart."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from eagerflow._src.core.errors import DataLossError, ShapeError
from eagerflow._src.core.tensor import Array
from eagerflow._src.data.draws import Pass, sifted
from eagerflow._src.data.functions import Bound
from eagerflow._src.data.plans import (
    UNKNOWN,
    Blocks,
    Cursor,
    Element,
    Plan,
    Stack,
    boxed,
    require_positive,
)
from eagerflow._src.data.sources import Listed, Slices


class Batch(Cursor):
    """Consecutive elements, stacked by `stack` or by a quicker way that gives the same."""

    saved = ("source",)

    def __init__(self, run: Pass, source: Plan, count: int, drops: bool, stack: Stack) -> None:
        self.source, self.count, self.drops, self.stack = source.open(run), count, drops, stack

    @staticmethod
    def size(source: Plan, count: int, drops: bool, *rest: Any) -> int:
        require_positive(batch_size=count)
        if source.size < 0:
            return source.size
        return source.size // count if drops else -(-source.size // count)

    def __next__(self) -> Element:
        element, length = self.source.batch(self.count, self.stack)
        if length < self.count and self.drops:
            raise StopIteration
        return element


class CustomBatch(Batch):
    """A batch that only `stack` can make. `extras` are its first arguments."""

    def __init__(
        self, run: Pass, source: Plan, count: int, drops: bool, stack: Any, *extras: Element
    ) -> None:
        super().__init__(run, source, count, drops, lambda elements: stack(*extras, elements))

    def __next__(self) -> Element:
        elements = [element for _, element in zip(range(self.count), self.source, strict=False)]
        if not elements or (len(elements) < self.count and self.drops):
            raise StopIteration
        return self.stack(elements)


class Rebatch(Batch):
    """Batches whose sizes go round a list."""

    saved = ("source", "turn")  # type: ignore[assignment]
    turn = 0

    def __init__(self, run: Pass, source: Plan, sizes: Element, drops: bool, stack: Stack) -> None:
        super().__init__(run, source, 0, drops, stack)
        self.sizes = sizes[0].ravel().tolist()

    @staticmethod
    def size(source: Plan, sizes: Element, *rest: Any) -> int:  # type: ignore[override]
        require_positive(batch_size=min(sizes[0].ravel().tolist(), default=0))
        return UNKNOWN

    def __next__(self) -> Element:
        self.count = self.sizes[self.turn]
        self.turn = (self.turn + 1) % len(self.sizes)
        return super().__next__()


def stack_padded(shapes: Element, values: Element, elements: list[Element]) -> Element:
    """Pad each tensor to its shape, where -1 stands for the largest size in the batch."""
    columns = zip(shapes, values, zip(*elements, strict=True), strict=True)
    return [_padded(shape.tolist(), value, arrays) for shape, value, arrays in columns]


def _padded(shape: list[int], value: Array, arrays: tuple[Array, ...]) -> Array:
    found = [array.shape for array in arrays]
    if any(len(dims) != len(shape) for dims in found):
        raise ShapeError(f"cannot pad elements of another rank to the shape {shape}.")
    largest = list(map(max, zip(*found, strict=True)))
    dims = [most if size < 0 else size for size, most in zip(shape, largest, strict=True)]
    if any(most > size for size, most in zip(dims, largest, strict=True)):
        raise DataLossError(f"elements of up to shape {largest} do not fit in the shape {shape}.")
    batch: Array = np.empty((len(arrays), *dims), value.dtype)
    batch[...] = value
    for row, array in enumerate(arrays):
        batch[(row, *map(slice, array.shape), ...)] = array
    return batch


class Unbatch(Blocks):
    """The rows of dense elements."""

    saved = ("source", "block", "at", "length")

    def __init__(self, run: Pass, source: Plan, rows_each: int | None) -> None:
        self.source = source.open(run)

    @staticmethod
    def size(source: Plan, rows_each: int | None) -> int:
        if rows_each is None:
            return UNKNOWN
        return source.size * rows_each if source.size >= 0 or not rows_each else source.size

    def next_block(self) -> Element:
        element = next(self.source)
        Slices.size(element)
        return element


class Split(Cursor):
    """The rows of elements that hold sparse or ragged tensors."""

    saved = ("source", "rows")

    def __init__(self, run: Pass, source: Plan, split: Callable[[Element], list[Element]]) -> None:
        self.source, self.split = source.open(run), split
        self.rows: list[Element] = []  # Last first.

    def __next__(self) -> Element:
        while not self.rows:
            self.rows = self.split(next(self.source))[::-1]
        return self.rows.pop()


class Window(Cursor):
    """A dataset for each of `parts` of the elements in a sliding window."""

    saved = ("source", "buffer", "passed")

    def __init__(self, run: Pass, source: Plan, parts: list[slice], *settings: int) -> None:
        size, self.shift, self.stride, self.drops = settings
        self.source, self.parts = source.open(run), parts
        self.span = (size - 1) * self.stride + 1
        self.buffer: list[Element] = []
        self.passed = 0  # Elements still to come that lie between two windows.

    @staticmethod
    def size(source: Plan, parts: Any, size: int, shift: int, stride: int, drops: bool) -> int:
        require_positive(size=size, shift=shift, stride=stride)
        if source.size < 0:
            return source.size
        return len(range(0, source.size - ((size - 1) * stride if drops else 0), shift))

    def __next__(self) -> Element:
        buffer = self.buffer
        while len(buffer) < self.span and (element := next(self.source, None)) is not None:
            if self.passed:
                self.passed -= 1
            else:
                buffer.append(element)
        if not buffer or (self.drops and len(buffer) < self.span):
            raise StopIteration
        window = buffer[:: self.stride]
        self.passed = max(0, self.shift - len(buffer))
        del buffer[: self.shift]
        return [boxed(Plan(Listed, *[element[part] for element in window])) for part in self.parts]


class GroupByKey(Cursor):
    """A key and a dataset of the elements that have it, whenever there are enough of them."""

    saved = ("source", "count")
    origins = staticmethod(sifted)

    def __init__(self, run: Pass, source: Plan, key_of: Bound, size_of: Bound) -> None:
        self.source, self.count = source.open(run), 0
        self.key_of, self.size_of = key_of.caller(run), size_of.caller(run)
        self.groups: dict[int, tuple[int, list[Element]]] = {}

    def __next__(self) -> Element:
        for element in self.source:
            self.count += 1
            key = int(self.key_of(element, self.count)[0])
            if key not in self.groups:
                wanted = int(self.size_of([np.array(key, np.int64)], self.count)[0])
                require_positive(window_size=wanted)
                self.groups[key] = (wanted, [])
            wanted, group = self.groups[key]
            group.append(element)
            if len(group) == wanted:
                return self._emit(key)
        if not self.groups:
            raise StopIteration
        return self._emit(min(self.groups))

    def _emit(self, key: int) -> Element:
        return [np.array(key, np.int64), boxed(Plan(Listed, *self.groups.pop(key)[1]))]

    def state(self) -> Any:
        groups = [[key, wanted, list(group)] for key, (wanted, group) in self.groups.items()]
        return [super().state(), groups]

    def restore(self, state: Any) -> None:
        super().restore(state[0])
        self.groups = {key: (wanted, group) for key, wanted, group in state[1]}
