"""Builds the types of TensorFlow's two kinds of lists: `TensorList` and `TensorArray`."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import eagerflow as tf
from eagerflow._src.core import shapes
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.tensor import Tensor, next_uid
from eagerflow._src.core.tensor_shape import TensorShape, as_dims
from eagerflow._src.formats.tensorflow_types.rows import Builder, UnsupportedNodeError
from eagerflow._src.ops.arrays import lists
from eagerflow._src.ops.debugging.checks import require


def _dims(shape: Any) -> Dims:
    """What is known of a shape in which -1 stands for an unknown size, or rank."""
    if not isinstance(shape, Tensor):
        return as_dims(shape)
    sizes = tf.get_static_value(shape, partial=True)
    if shape.ndim != 1 or shape.shape[0] is None:
        return None
    listed = [None] * shape.shape[0] if sizes is None else sizes.tolist()
    return tuple(None if size is None or size < 0 else size for size in listed)


@dataclass(frozen=True)
class Items:
    """A list as the rows of a buffer. One with a `size` can grow, and has room to spare."""

    buffer: Tensor
    dims: Dims  # Of an item.
    size: Tensor | None = None
    grows: bool = False  # Whether any write past the end makes it longer.
    key: int = field(default_factory=next_uid)

    @property
    def loop_dims(self) -> list[Dims]:
        dims = None if lists.is_unshaped(self.buffer.dims) else self.buffer.dims
        return [dims] if self.size is None else [dims and (None, *dims[1:]), ()]

    def length(self) -> Tensor:
        return tf.shape(self.buffer)[0] if self.size is None else self.size

    def growing(self) -> Items:
        return replace(self, size=self.length())

    def _shaped(self, shape: Any) -> Items:
        dims = shapes.merge(self.dims, _dims(shape))
        if lists.is_unshaped(self.buffer.dims) and shapes.is_static(dims):
            return replace(
                self, buffer=_blank(tf.shape(self.buffer)[0], self.buffer.dtype, dims), dims=dims
            )
        return replace(self, dims=dims)

    def _checked(self, indices: Tensor) -> Tensor:
        if self.size is None:
            return indices
        message = "cannot use item {} of a list of {}."
        return tf.where(require(indices < self.size, message, indices, self.size), indices, 0)

    def read(self, index: Tensor, shape: Any = None) -> Tensor:
        own = self._shaped(shape)
        return lists.read_item(own.buffer, self._checked(index), own.dims)

    def write(self, index: Tensor, item: Tensor, grows: bool = False) -> Items:
        if not isinstance(item, Tensor):
            raise UnsupportedNodeError("a list can hold only tensors")
        dims = item.dims if self.dims is None else self.dims
        if not (grows or self.grows):
            buffer = lists.write_item(self.buffer, self._checked(index), item, None)
            return replace(self, buffer=buffer, dims=dims)
        buffer = lists.write_item(self.buffer, index, item, self.key)
        return replace(self, buffer=buffer, dims=dims, size=tf.maximum(self.length(), index + 1))

    def push(self, item: Tensor) -> Items:
        return self.write(self.length(), item, grows=True)

    def pop(self, shape: Any) -> list[Any]:
        last = self.length() - 1
        return [replace(self, size=last), self.read(last, shape)]

    def gather(self, indices: Tensor, shape: Any = None) -> Tensor:
        own = self._shaped(shape)
        return lists.stacked(tf.gather(own.buffer, self._checked(indices)), own.dims)

    def stack(self, shape: Any = None, *, num_elements: int = -1) -> Tensor:
        own = self._shaped(shape)
        rows = lists.stacked(own.buffer if self.size is None else own.buffer[: self.size], own.dims)
        is_counted = num_elements >= 0 and rows.dims is not None
        return tf.ensure_shape(rows, [num_elements, *rows.shape[1:]]) if is_counted else rows

    def concat(self, shape: Any = None) -> list[Tensor]:
        rows = self.stack(shape)
        sizes = tf.shape(rows, tf.int64)
        joined = tf.reshape(rows, tf.concat([[sizes[0] * sizes[1]], sizes[2:]], 0))
        joined.set_shape(rows.dims and [None, *rows.dims[2:]])
        return [joined, tf.fill(sizes[:1], sizes[1])]

    def resized(self, length: Tensor) -> Items:
        rows = self.buffer if self.size is None else self.buffer[: self.size]
        blank = tf.zeros(tf.concat([[length], tf.shape(rows)[1:]], 0), rows.dtype)
        buffer = tf.concat([rows, blank], 0)[:length]
        return replace(self, buffer=buffer, size=None if self.size is None else length)

    def scatter(self, rows: Tensor, indices: Tensor, grows: bool = False) -> Items:
        own = self
        if grows or self.grows:
            own = self.resized(tf.maximum(self.length(), tf.reduce_max(indices) + 1))
        buffer = own.buffer
        if buffer.dims is None or lists.is_unshaped(buffer.dims):
            shape = tf.concat([tf.shape(buffer)[:1], tf.shape(rows)[1:]], 0)
            flat = tf.reshape(buffer, [-1])
            buffer = tf.reshape(tf.pad(flat, [[0, tf.reduce_prod(shape) - tf.size(flat)]]), shape)
        buffer = tf.tensor_scatter_nd_update(buffer, own._checked(indices)[:, None], rows)
        return replace(own, buffer=buffer, dims=shapes.merge(own.dims, rows.dims and rows.dims[1:]))

    def item_shape(self, *, shape_type: DType) -> Tensor:
        if self.buffer.dims is not None and not lists.is_unshaped(self.buffer.dims):
            return tf.shape(self.buffer, shape_type)[1:]
        sizes = -1 if self.dims is None else [-1 if n is None else n for n in self.dims]
        return tf.constant(sizes, shape_type)


def _blank(count: Any, dtype: DType, dims: Dims) -> Tensor:
    return tf.zeros([count], dtype) if dims == () else lists.new_list(count, dtype, dims)


def reserved(shape: Any, count: Any, *, element_dtype: Any) -> Items | None:
    """A list of lists is None, and fails only if it is used: such lists are kept for gradients."""
    if not isinstance(element_dtype, DType):
        return None
    return Items(_blank(count, element_dtype, _dims(shape)), _dims(shape))


def empty(shape: Tensor, most: Tensor, *, element_dtype: Any) -> Items | None:
    items = reserved(shape, 0, element_dtype=element_dtype)
    return items and items.growing()


def from_tensor(rows: Tensor, shape: Tensor) -> Items:
    return Items(rows, shapes.merge(rows.dims and rows.dims[1:], _dims(shape)))


def scattered(rows: Tensor, indices: Tensor, shape: Tensor, count: Any = 0) -> Items:
    length = tf.maximum(tf.maximum(count, 0), tf.reduce_max(indices) + 1)
    return Items(_blank(length, rows.dtype, None), _dims(shape)).scatter(rows, indices)


def zeros_like(x: Any) -> Any:
    return replace(x, buffer=tf.zeros_like(x.buffer)) if isinstance(x, Items) else tf.zeros_like(x)


def total(terms: list[Any]) -> Any:
    """Of tensors, or of the lists that are one list's gradients."""
    if not isinstance(terms[0], Items):
        return tf.add_n(terms)
    buffers = [x.buffer if x.size is None else x.buffer[: x.size] for x in terms]
    return Items(functools.reduce(lists.add_lists, buffers), terms[0].dims)


def array(size: Tensor, *, dtype: DType, element_shape: TensorShape, dynamic_size: bool) -> Any:
    """The handle says nothing. The items travel as the "flow", which orders reads and writes."""
    dims = as_dims(element_shape)
    items = Items(_blank(size, dtype, dims), dims, grows=dynamic_size)
    return [None, items.growing() if dynamic_size else items]


def by_flow(method: Builder) -> Builder:
    return lambda handle, *inputs, **attrs: method(inputs[-1], *inputs[:-1], *attrs.values())
