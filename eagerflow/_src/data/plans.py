"""A dataset at run time: a `Plan` says what to read, and a `Cursor` is a place in it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.tensor import Array
from eagerflow._src.data.draws import Lineage, Pass

Element: TypeAlias = Sequence[Array]  # One array for each tensor in the element's structure.
Stack: TypeAlias = Callable[[list[Element]], Element]
INFINITE, UNKNOWN = -1, -2


def boxed(value: Any) -> Array:
    """A handle: the array of a scalar string tensor, holding any object."""
    array = np.empty((), object)
    array[()] = value
    return array


def held_objects(arrays: Iterable[Array]) -> list[Any]:
    """What those of the arrays that may be handles hold."""
    return [array.item() for array in arrays if not array.ndim and array.dtype.hasobject]


def require_positive(**values: int) -> None:
    for name, value in values.items():
        if value <= 0:
            raise ShapeError(f"{name} must be positive, got {value}.")


class Column(NamedTuple):
    """The rows `index` of an array in memory, not gathered yet."""

    array: Array
    index: Any  # A `range` with a positive step, or an integer array.

    def select(self, chosen: slice | Array) -> Column:
        index = self.index
        if isinstance(index, range) and not isinstance(chosen, slice):
            return Column(self.array, index.start + chosen * index.step)
        return Column(self.array, index[chosen])

    def gather(self, start: int, stop: int) -> Array:
        index = self.index[start:stop]
        if isinstance(index, range):
            return self.array[index.start : index.stop : index.step]
        return self.array.take(index, 0)


class Cursor:
    """Gives a stage's elements. It is made from a `Pass` and the arguments of the stage's plan.

    An error belongs to one element: the next call goes on with the following one.
    """

    saved: ClassVar[tuple[str, ...]] = ()  # The attributes that say where the cursor is.

    @staticmethod
    def size(*args: Any, **kwargs: Any) -> int:
        """Check the plan's arguments, and give its cardinality."""
        return UNKNOWN

    @staticmethod
    def origins(*args: Any, **kwargs: Any) -> Sequence[Any]:
        """What the stage's lineage is made from."""
        return args

    @staticmethod
    def keeps_shuffles(*args: Any, **kwargs: Any) -> bool:
        """Whether its elements are those of one pass over its inputs' shuffles."""
        return True

    @staticmethod
    def is_table(*args: Any, **kwargs: Any) -> bool:
        """Whether the stage only picks rows of arrays in memory, so that `columns` works."""
        return False

    @staticmethod
    def columns(*args: Any, **kwargs: Any) -> list[Column]:
        """A whole pass, from the same arguments as the cursor."""
        raise NotImplementedError

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Element:
        raise NotImplementedError

    def batch(self, count: int, stack: Stack) -> tuple[Element, int]:
        """Up to `count` elements as one, and their number. At the end, as `next`."""
        elements = [element for _, element in zip(range(count), self, strict=False)]
        if not elements:
            raise StopIteration
        return stack(elements), len(elements)

    def peek(self, count: int) -> Element:
        """From 1 to `count` of the next elements as a batch, leaving them unread; or nothing.

        It does only what `next` would do now, so it raises only what `next` would raise.
        """
        return ()

    def advance(self, count: int) -> None:
        """Pass over elements that `peek` has shown."""
        raise NotImplementedError

    def peeked_batch(self, count: int, stack: Stack) -> tuple[Element, int]:
        """As `batch`, taking what it can through `peek`."""

        def piece(wanted: int) -> tuple[Element, int]:
            if not (rows := self.peek(wanted)):
                return Cursor.batch(self, wanted, stack)
            self.advance(length := len(rows[0]))
            return rows, length

        return joined_pieces(piece, count)

    def state(self) -> Any:
        """Lists of numbers, arrays and None. Later calls of `next` do not change it."""
        values = [getattr(self, name) for name in self.saved]
        return [
            v.state() if isinstance(v, Cursor) else list(v) if isinstance(v, list) else v
            for v in values
        ]

    def restore(self, state: Any) -> None:
        """Move a new cursor to where `state` was taken."""
        for name, value in zip(self.saved, state, strict=True):
            if isinstance(inner := getattr(self, name), Cursor):
                inner.restore(value)
            else:
                setattr(self, name, value)


class Plan:
    """One stage with its arguments, among which are the plans of its inputs."""

    __slots__ = ("args", "is_table", "kind", "lineage", "size")

    def __init__(self, kind: type[Cursor], *args: Any) -> None:
        self.kind, self.args = kind, args
        self.size: int = kind.size(*args)
        self.is_table: bool = kind.is_table(*args)
        self.lineage: Lineage = Lineage.of(kind.origins(*args), kind.keeps_shuffles(*args))

    def open(self, run: Pass) -> Cursor:
        return Gather(self.columns(run)) if self.is_table else self.kind(run, *self.args)  # type: ignore[call-arg]

    def columns(self, run: Pass) -> list[Column]:
        return self.kind.columns(run, *self.args)

    def outline(self) -> str:
        """The stages and their sizes, to tell whether a saved state belongs to this plan."""
        inputs = ", ".join(arg.outline() for arg in self.args if isinstance(arg, Plan))
        return f"{self.kind.__name__}[{self.size}]({inputs})"


class Gather(Cursor):
    """Reads a plan that is a table. A batch is one gather from each array."""

    saved = ("position",)

    def __init__(self, columns: list[Column]) -> None:
        self.table, self.position, self.count = columns, 0, len(columns[0].index)

    def __next__(self) -> Element:
        position = self.position
        if position >= self.count:
            raise StopIteration
        self.position = position + 1
        return [array[index[position], ...] for array, index in self.table]

    def peek(self, count: int) -> Element:
        if (start := self.position) >= self.count:
            raise StopIteration
        return [column.gather(start, start + count) for column in self.table]

    def advance(self, count: int) -> None:
        self.position += count

    def batch(self, count: int, stack: Stack) -> tuple[Element, int]:
        rows = self.peek(count)
        self.position += (length := len(rows[0]))
        return rows, length


class Blocks(Cursor):
    """A stage that makes its elements many at a time, as arrays with a leading axis."""

    block: Element = ()
    at = length = 0

    def next_block(self) -> Element:
        raise NotImplementedError

    def fill(self) -> None:
        while self.at >= self.length:
            block = self.next_block()  # No call follows, so Ctrl-C cannot lose the block.
            self.block, self.at, self.length = block, 0, block[0].shape[0]

    def __next__(self) -> Element:
        if self.at >= self.length:
            self.fill()
        at = self.at
        self.at = at + 1
        # A view would keep the whole block alive in a shuffle buffer or a cache.
        return [array[at, ...].copy() for array in self.block]

    def peek(self, count: int) -> Element:
        self.fill()
        return [array[self.at : self.at + count] for array in self.block]

    def advance(self, count: int) -> None:
        self.at += count

    batch = Cursor.peeked_batch


def joined_pieces(piece: Callable[[int], tuple[Element, int]], count: int) -> tuple[Element, int]:
    """A batch of dense elements from smaller batches, each of at most the number asked for."""
    pieces, total = [], 0
    while total < count:
        try:
            arrays, length = piece(count - total)
        except StopIteration:
            if not total:
                raise
            break
        pieces.append(arrays)
        total += length
    if len(pieces) == 1:
        return pieces[0], total
    for parts in zip(*pieces, strict=True):
        require_one_shape([part.shape[1:] for part in parts])
    return [np.concatenate(parts) for parts in zip(*pieces, strict=True)], total


def require_one_shape(found: Sequence[tuple[int, ...]]) -> None:
    for shape in found:
        if shape != found[0]:
            raise ShapeError(
                f"cannot batch elements of shapes {list(found[0])} and {list(shape)}. "
                "Use padded_batch or ragged_batch."
            )
