"""`TensorShape`, the public form of a partly known shape."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from eagerflow._src.core import shapes
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.source import note_unknown_size


def as_dims(shape: Any) -> Dims:
    """`Dims` from a `TensorShape`, a sequence of sizes, one size or None."""
    if shape is None or isinstance(shape, TensorShape):
        return None if shape is None else shape._dims
    try:
        listed = list(shape)
    except TypeError:
        listed = [shape]
    sizes = [getattr(size, "value", size) for size in listed]  # Unwraps v1's Dimension.
    dims = tuple(None if size is None else operator.index(size) for size in sizes)
    if any(size is not None and size < 0 for size in dims):
        raise ShapeError(f"shape {list(dims)} has a negative size.")
    return dims


class TensorShape:
    """A shape whose sizes, or whose rank, may be unknown."""

    __slots__ = ("_dims",)

    # With TensorFlow 2 behaviour off, sizes come wrapped in this class.
    size_class: ClassVar[Callable[[int | None], Any] | None] = None

    def __init__(self, dims: Any) -> None:
        self._dims: Dims = as_dims(dims)

    @classmethod
    def of(cls, dims: Dims) -> TensorShape:
        """Wrap dims that are known to be valid."""
        shape = cls.__new__(cls)
        shape._dims = dims
        return shape

    @property
    def rank(self) -> int | None:
        if self._dims is None:
            note_unknown_size()
        return None if self._dims is None else len(self._dims)

    def _told(self) -> Dims:
        """Its sizes, for a method whose result shows whether they are known."""
        if self._dims is None or None in self._dims:
            note_unknown_size()
        return self._dims

    ndims = rank

    @property
    def dims(self) -> list[Any] | None:
        return None if self._dims is None else list(self)

    def _known(self) -> tuple[Any, ...]:
        if (dims := self._told()) is None:
            raise ValueError("this shape's rank is unknown")
        return dims

    def as_list(self) -> list[Any]:
        return list(self._known())

    def is_fully_defined(self) -> bool:
        return shapes.is_static(self._told())

    def num_elements(self) -> int | None:
        return shapes.element_count(self._told())

    def is_compatible_with(self, other: Any) -> bool:
        return shapes.compatible(self._told(), as_dims(other))

    def is_subtype_of(self, other: Any) -> bool:
        return shapes.covers(as_dims(other), self._told())

    def merge_with(self, other: Any) -> TensorShape:
        return self.of(shapes.merge(self._dims, as_dims(other)))

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        return self.of(shapes.generalise(self._dims, as_dims(other)))

    def concatenate(self, other: Any) -> TensorShape:
        tail = as_dims(other)
        return self.of(None if self._dims is None or tail is None else self._dims + tail)

    def with_rank(self, rank: int) -> TensorShape:
        return self.merge_with([None] * rank)

    def with_rank_at_least(self, rank: int) -> TensorShape:
        if self.rank is not None and self.rank < rank:
            raise ValueError(f"shape {self} must have rank {rank} or more")
        return self

    def with_rank_at_most(self, rank: int) -> TensorShape:
        if self.rank is not None and self.rank > rank:
            raise ValueError(f"shape {self} must have rank {rank} or less")
        return self

    def assert_has_rank(self, rank: int) -> None:
        self.with_rank(rank)

    def assert_same_rank(self, other: Any) -> None:
        if (dims := as_dims(other)) is not None:
            self.with_rank(len(dims))

    def assert_is_compatible_with(self, other: Any) -> None:
        self.merge_with(other)

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"shape {self} is not fully defined")

    def __len__(self) -> int:
        return len(self._dims or self._known())

    def __bool__(self) -> bool:
        return self._dims is not None

    def __iter__(self) -> Iterator[Any]:
        wrap = TensorShape.size_class
        return iter(self._known()) if wrap is None else map(wrap, self._known())

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self.of(None if self._dims is None else self._dims[key])
        size = None if self._dims is None else self._dims[key]
        if size is None:
            note_unknown_size()
        wrap = TensorShape.size_class
        return size if wrap is None else wrap(size)

    __add__ = concatenate

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def __eq__(self, other: object) -> bool:
        try:
            return self._told() == (other._told() if type(other) is TensorShape else as_dims(other))
        except (TypeError, ValueError):
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self._dims)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self._dims,)

    def __repr__(self) -> str:
        return f"TensorShape({self.dims!r})"

    def __str__(self) -> str:
        if self._dims is None:
            return "<unknown>"
        return f"({', '.join(map(str, self))}{',' if len(self._dims) == 1 else ''})"
