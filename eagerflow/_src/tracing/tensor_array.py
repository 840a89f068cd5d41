"""`TensorArray`: a list of tensors that loops in a graph can read and write."""

from __future__ import annotations

import copy
import functools
import warnings
from collections.abc import Sequence
from typing import Any

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.context import state
from eagerflow._src.core.convert import as_attribute, convert, integer_tensor
from eagerflow._src.core.errors import InvalidArgumentError, OutOfRangeError, ShapeError, locate
from eagerflow._src.core.nest import Composite
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.source import SourceLine, user_line
from eagerflow._src.core.tensor import Tensor, TensorLike, next_uid
from eagerflow._src.core.tensor_shape import TensorShape, as_dims
from eagerflow._src.ops.arrays import lists
from eagerflow._src.ops.arrays.conversion import cast, identity
from eagerflow._src.ops.arrays.creation import range as arange
from eagerflow._src.ops.arrays.creation import zeros, zeros_like
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat, split, stack, unstack
from eagerflow._src.ops.arrays.shaping import reshape, shape
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.arithmetic import maximum
from eagerflow._src.ops.math.logic import equal, select
from eagerflow._src.tracing.control_flow import while_loop


class TensorArray(Composite):
    """A list of tensors. A write changes the array, and also returns it. Unwritten items are zeros.

    While all indices are known it is a Python list, whose items may differ in shape. Otherwise it
    is one buffer, which compiled code writes in place. `clear_after_read` and the colocation option
    are performance hints, and are ignored.
    """

    loop_dims = (None, ())  # Of the buffer and the size.
    _unused_write: SourceLine | None = None

    def __init__(
        self,
        dtype: Any,
        size: TensorLike = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        *,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if size is None:
            raise ValueError("a TensorArray needs a size")
        self.dtype, self.dynamic_size = dtypes.as_dtype(dtype), bool(dynamic_size)
        self._infers_shape, self._dims = infer_shape, as_dims(element_shape)
        self._growth_key = next_uid() if dynamic_size else None
        self._graph = state.graph
        self._size = as_attribute(size)
        self._items: dict[int, Tensor] = {}
        self._buffer: Tensor | None = None

    @property
    def element_shape(self) -> TensorShape:
        return TensorShape.of(self._dims)

    @property
    def flow(self) -> Tensor:
        return self._packed()

    def components(self) -> tuple[Any, ...]:
        return self._packed(), self.size()

    def with_components(self, components: Sequence[Any]) -> TensorArray:
        other = self._copy()
        other._buffer, other._items = components[0], {}
        other._size = (
            components[1] if self.dynamic_size or not isinstance(self._size, int) else self._size
        )
        return other

    def merged_with(self, others: Sequence[TensorArray]) -> TensorArray:
        """This array, knowing the items' shape from whichever of `others` has had a write."""
        merged = self._copy()
        known: list[Dims] = [array._dims for array in (self, *others) if array._dims is not None]
        merged._dims = functools.reduce(shapes.generalise, known) if known else None
        return merged

    def _copy(self) -> TensorArray:
        self._unused_write = None
        other = copy.copy(self)
        other._graph, other._items = state.graph, dict(self._items)
        return other

    def _writable(self) -> TensorArray:
        """A branch or a loop body must not change an array of the graph outside it."""
        if self._graph is state.graph:
            return self
        other = self._copy()
        other._unused_write = user_line()
        return other

    def __del__(self) -> None:
        if self._unused_write is not None:
            message = "a write to a TensorArray was lost; return the array from the branch or loop"
            warnings.warn(f"{message}\n  {self._unused_write}", stacklevel=1)

    def _packed(self) -> Tensor:
        self._unused_write = None
        if self._buffer is not None:
            return self._buffer
        buffer = lists.new_list(self._size, self.dtype, self._dims)
        for index, item in self._items.items():
            buffer = lists.write_item(buffer, convert(index), item, self._growth_key)
        return buffer

    def _is_listed(self, index: Any) -> bool:
        self._unused_write = None
        return self._buffer is None and isinstance(self._size, int) and isinstance(index, int)

    def _fitted(self, dims: Dims) -> None:
        try:
            merged = shapes.merge(self._dims, dims)
        except ShapeError as error:
            raise locate(error, "TensorArray") from None
        self._dims = merged if self._infers_shape else self._dims

    def size(self, name: str | None = None) -> Tensor:
        """The number of items."""
        return cast(self._size, dtypes.int32)

    def write(self, index: TensorLike, value: TensorLike, name: str | None = None) -> TensorArray:
        """Set one item."""
        array, place, item = self._writable(), as_attribute(index), convert(value, self.dtype)
        unused = array._unused_write
        array._fitted(item.dims)
        if array._is_listed(place):
            if place < 0 or (place >= array._size and not self.dynamic_size):
                raise locate(
                    _IndexError(f"cannot write item {place} of {array._size}."), "TensorArray"
                )
            array._items[place], array._size = item, max(array._size, place + 1)
        else:
            row = cast(place, dtypes.int32)
            array._buffer = lists.write_item(array._packed(), row, item, self._growth_key)
            if self.dynamic_size:
                array._size = as_attribute(maximum(array.size(), row + 1))
        array._unused_write = unused
        return array

    def _checked(self, indices: Tensor) -> Tensor:
        """A growing array's buffer is longer than the array, so its own check is not enough."""
        if not self.dynamic_size:
            return indices
        rows, size = cast(indices, dtypes.int32), self.size()
        message = "TensorArray: cannot read item {} of {}."
        return select(require(rows < size, message, rows, size), rows, 0)

    def read(self, index: TensorLike, name: str | None = None) -> Tensor:
        """One item."""
        place = as_attribute(index)
        if not self._is_listed(place):
            return lists.read_item(self._packed(), self._checked(integer_tensor(place)), self._dims)
        if not 0 <= place < self._size:
            raise locate(_IndexError(f"cannot read item {place} of {self._size}."), "TensorArray")
        if place in self._items:
            return self._items[place]
        if self._items:
            return zeros_like(next(iter(self._items.values())))
        if not shapes.is_static(self._dims):
            message = f"item {place} was never written, and there is no element_shape."
            raise locate(InvalidArgumentError(message), "TensorArray")
        return zeros(self._dims, self.dtype)

    def gather(self, indices: TensorLike, name: str | None = None) -> Tensor:
        """Some items, stacked."""
        places = as_attribute(indices)
        if isinstance(places, tuple) and places and self._is_listed(0):
            return stack([self.read(place) for place in places], name=name)
        rows = gather(self._packed(), self._checked(integer_tensor(places)))
        return lists.stacked(rows, self._dims, name)

    def stack(self, name: str | None = None) -> Tensor:
        """All the items, stacked."""
        if self._is_listed(0) and self._size:
            return self.gather(list(range(self._size)), name)
        buffer = self._packed()
        rows = gather(buffer, arange(self.size())) if self.dynamic_size else buffer
        rows = lists.stacked(rows, self._dims, name)
        if isinstance(self._size, int) and rows.dims is not None:
            rows.set_shape([self._size, *rows.dims[1:]])
        return rows

    def concat(self, name: str | None = None) -> Tensor:
        """All the items, joined along their first axis."""
        if self._is_listed(0) and self._size:
            return concat([self.read(place) for place in range(self._size)], 0, name)
        rows = self.stack()
        sizes = shape(rows)
        return reshape(rows, concat([[sizes[0] * sizes[1]], sizes[2:]], 0), name)

    def unstack(self, value: TensorLike, name: str | None = None) -> TensorArray:
        """Set the first items to the rows of `value`."""
        rows = convert(value, self.dtype)
        count = None if rows.dims is None else rows.dims[0]
        fills_all = isinstance(self._size, Tensor) or count in (None, self._size)
        if state.graph is None or self.dynamic_size or not fills_all:
            return self.scatter(
                arange(shape(rows)[0]) if count is None else list(range(count)), rows
            )
        array, length = self._writable(), shape(rows)[0]
        array._fitted(rows.dims and rows.dims[1:])
        message = "TensorArray: cannot unstack {} rows into {} items."
        require(equal(length, self.size()), message, length, self.size())
        array._buffer, array._items = identity(rows), {}
        return array

    def scatter(
        self, indices: TensorLike, value: TensorLike, name: str | None = None
    ) -> TensorArray:
        """Set the items at `indices` to the rows of `value`."""
        places, rows = as_attribute(indices), convert(value, self.dtype)
        if isinstance(places, tuple) and self._is_listed(0):
            return self._written(places, unstack(rows, len(places)))
        places, array = integer_tensor(places), self._writable()

        def put(number: Tensor, array: TensorArray) -> tuple[Tensor, TensorArray]:
            return number + 1, array.write(places[number], rows[number])

        _, filled = while_loop(lambda number, _: number < shape(places)[0], put, (0, array))
        vars(array).update(vars(filled))
        return array

    def split(self, value: TensorLike, lengths: TensorLike, name: str | None = None) -> TensorArray:
        """Set the items to consecutive runs of `value`'s rows."""
        parts = split(convert(value, self.dtype), lengths)
        return self._written(range(len(parts)), parts)

    def _written(self, places: Sequence[int], items: Sequence[Tensor]) -> TensorArray:
        array = self._writable()
        for place, item in zip(places, items, strict=True):
            array.write(place, item)
        return array

    def identity(self) -> TensorArray:
        return self

    def close(self, name: str | None = None) -> None:
        """Memory is freed when the array is no longer used, so there is nothing to do."""

    def __repr__(self) -> str:
        return f"<tf.TensorArray dtype={self.dtype.name} element_shape={self.element_shape}>"


class _IndexError(OutOfRangeError, InvalidArgumentError):
    """TensorFlow raises the first in eager mode and the second in a graph."""
