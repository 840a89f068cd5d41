"""Stages that have no dataset as their input, other than file readers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from eagerflow._src.core.context import overridden
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.data.draws import Order, Pass
from eagerflow._src.data.plans import INFINITE, Blocks, Column, Cursor, Element, held_objects

_BLOCK = 1024
_LARGEST_RANGE_TABLE = 1 << 20


class Slices(Cursor):
    """The rows of arrays."""

    @staticmethod
    def size(arrays: Element) -> int:
        lengths = {array.shape[:1] for array in arrays}
        if len(lengths) != 1 or lengths == {()}:
            found = ", ".join(str(list(array.shape)) for array in arrays)
            raise ShapeError(f"slices need tensors with the same first size, got {found}.")
        return len(arrays[0])

    @staticmethod
    def is_table(arrays: Element) -> bool:
        return True

    @staticmethod
    def columns(run: Pass, arrays: Element) -> list[Column]:
        return [Column(array, range(len(array))) for array in arrays]


class Listed(Cursor):
    """Elements that are at hand."""

    saved = ("position",)

    def __init__(self, run: Pass, *elements: Element) -> None:
        self.elements, self.position = elements, 0

    @staticmethod
    def size(*elements: Element) -> int:
        return len(elements)

    @staticmethod
    def origins(*elements: Element) -> Sequence[Any]:
        """Elements may be datasets."""
        return held_objects(array for element in elements for array in element)

    def __next__(self) -> Element:
        if self.position >= len(self.elements):
            raise StopIteration
        self.position += 1
        return self.elements[self.position - 1]


class Numbered(Blocks):
    """A source whose blocks can be made in any order."""

    saved = ("blocks_made", "at")
    blocks_made = 0

    def block_number(self, number: int) -> Element:
        raise NotImplementedError

    def next_block(self) -> Element:
        block = self.block_number(self.blocks_made)
        self.blocks_made += 1
        return block

    def restore(self, state: Any) -> None:
        if state[0]:
            self.blocks_made = state[0] - 1
            self.fill()
            self.at = state[1]


class Range(Numbered):
    """Evenly spaced numbers. Without `stop`, it has no end."""

    def __init__(self, run: Pass, start: int, stop: int | None, step: int, dtype: DType) -> None:
        self.start, self.step, self.dtype = start, step, dtype
        self.count = self.size(start, stop, step, dtype)

    @staticmethod
    def size(start: int, stop: int | None, step: int, dtype: DType) -> int:
        if stop is None:
            return INFINITE
        if not step:
            raise ShapeError("the step of a range cannot be 0.")
        return min(max(0, -((start - stop) // step)), 2**63 - 1)

    @staticmethod
    def is_table(*args: Any) -> bool:
        return 0 <= Range.size(*args) <= _LARGEST_RANGE_TABLE

    @staticmethod
    def columns(run: Pass, *args: Any) -> list[Column]:
        numbers = Range(run, *args)
        return [Column(numbers.between(0, numbers.count), range(numbers.count))]

    def between(self, first: int, last: int) -> Any:
        with np.errstate(over="ignore"):
            return (self.start + self.step * np.arange(first, last)).astype(self.dtype.numpy)

    def block_number(self, number: int) -> Element:
        first, last = number * _BLOCK, (number + 1) * _BLOCK
        if 0 <= self.count <= first:
            raise StopIteration
        return [self.between(first, last if self.count < 0 else min(last, self.count))]


class RandomIntegers(Numbered):
    """Endless draws below 2**32."""

    def __init__(self, run: Pass, order: Order) -> None:
        self.key = run.key(order)

    @staticmethod
    def size(order: Order) -> int:
        return INFINITE

    @staticmethod
    def keeps_shuffles(order: Order) -> bool:
        return False

    def block_number(self, number: int) -> Element:
        return [np.random.default_rng([self.key, number]).integers(0, 2**32, _BLOCK)]


class Generated(Cursor):
    """What a Python generator yields. It resumes by running again up to the same place."""

    saved = ("count",)

    def __init__(
        self,
        run: Pass,
        generator: Callable[..., Any],
        flatten: Callable[[Any], Element],
        arguments: Sequence[Any],
    ) -> None:
        self.generator, self.flatten, self.count = generator, flatten, 0
        self.arguments = [array.copy()[()] for array in arguments]
        self.values: Iterator[Any] | None = None
        self.made: Any = None

    def __next__(self) -> Element:
        with overridden(graph=None, recorders=()):
            try:
                if self.values is None:
                    self.values = iter(())  # If the call fails, that is the end.
                    self.made = self.generator(*self.arguments)
                    self.values = islice(self.made, self.count, None)
                value = next(self.values)
            except KeyboardInterrupt:
                if self.made is None or getattr(self.made, "gi_frame", True) is None:
                    self.values = self.made = None  # It has ended the generator, not the data.
                raise
            self.count += 1
            return self.flatten(value)
