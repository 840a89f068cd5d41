"""Builds the types that make and use variables and lookup tables, and that read a model's files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

import eagerflow as tf
from eagerflow._src.core.context import state
from eagerflow._src.core.dispatch import apply, apply_multiple, wrap
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.errors import NotFoundError
from eagerflow._src.core.op import Op
from eagerflow._src.core.storage import UNSET, WRITE_LOCK, Slot
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.variable import ASSIGN, Variable, read_slot, write_slot
from eagerflow._src.formats.streams import file_errors
from eagerflow._src.formats.tensorflow_types.building import slice_attributes
from eagerflow._src.formats.tensorflow_types.rows import Builder, Importing, known
from eagerflow._src.ops.arrays import variable_updates as updates
from eagerflow._src.ops.arrays.creation import zero_of
from eagerflow._src.ops.text import tables
from eagerflow._src.ops.text.mutable_tables import with_entries, without_keys


def variable(knows_scalars: bool) -> Builder:
    """The first form could not tell a scalar from an unknown shape."""

    def build(
        graph: Importing,
        *,
        dtype: Any,
        container: str,
        shared_name: str,
        shape: Any = None,
        restarts: Any = None,
    ) -> Any:
        is_known = knows_scalars or shape is None or shape.rank
        return graph.variable(
            dtype, shape if is_known else None, (container, shared_name), restarts
        )

    return build


def assign(graph: Importing, target: Any, value: Tensor, *, validate_shape: bool) -> Any:
    if not validate_shape and value.dims != target.dims and isinstance(target, Variable):
        target.slot.dims = None
    return graph.assign(ASSIGN, target, value)


def assign_resource(graph: Importing, target: Any, value: Tensor, *, validate_shape: bool) -> Any:
    """These are not validated by default, yet TensorFlow goes on trusting their shapes."""
    is_checked = validate_shape or value.shape.is_compatible_with(target.dims)
    return assign(graph, target, value, validate_shape=is_checked)


def update(op: Op, **attrs: Any) -> Builder:
    return lambda graph, target, *inputs: graph.assign(op, target, *inputs, **attrs)


def assign_slice(graph: Importing, target: Any, *inputs: Tensor, **masks: int) -> Any:
    begin, end, strides, value = inputs
    attrs = slice_attributes(begin, end, strides, **masks)
    return graph.assign(updates.ASSIGN_SLICE, target, value, **attrs)


def destroy(target: Any, *, ignore_lookup_error: bool) -> None:
    if state.graph is not None or not isinstance(target, Variable):
        raise ValueError("only a variable can be destroyed, and only eagerly")
    with WRITE_LOCK:
        if target.slot.cell.get() is UNSET and not ignore_lookup_error:
            raise NotFoundError("the variable has no value to destroy.")
        target.slot.cell.array = UNSET


def read_and_skip(graph: Importing, target: Any, alg: Tensor, count: Tensor) -> Tensor:
    """A generator's state, whose counter then moves on."""
    old = tf.identity(target)
    step = tf.one_hot(0, tf.size(old), dtype=old.dtype) * tf.cast(count, old.dtype) * 256
    graph.assign(ASSIGN, target, old + step)
    return tf.pad(old, [[0, 3 - tf.size(old)]])


class Table:
    """The keys and values of a table that is filled once. Each session has its own."""

    def __init__(self, key_dtype: DType, value_dtype: DType) -> None:
        self.parts: list[Any] = [self._start(dtype) for dtype in (key_dtype, value_dtype)]
        if state.graph is not None and not state.graph.is_function:
            starts, self.parts = self.parts, [Slot("table", None, x.dtype) for x in self.parts]
            for slot, start in zip(self.parts, starts, strict=True):
                slot.restart = start.array.copy

    def _start(self, dtype: DType) -> Any:
        return zero_of(dtype)

    def read(self) -> list[Tensor]:
        return [
            read_slot(x)
            if isinstance(x, Slot)
            else tf.convert_to_tensor(x)
            if isinstance(x, Variable)
            else x
            for x in self.parts
        ]

    def _write(self, contents: list[Tensor]) -> None:
        for part, content in zip(self.parts, contents, strict=True):
            write_slot(ASSIGN, getattr(part, "slot", part), content)

    def fill(self, keys: Tensor, values: Tensor) -> None:
        contents = apply_multiple(tables.CONTENTS, keys, values)
        if isinstance(self.parts[0], Slot | Variable):
            self._write(contents)
        elif self.parts[0].dims == ():  # Filling it again must not change it.
            self.parts = contents

    def find(self, keys: Tensor, default: Tensor) -> Tensor:
        return apply(tables.FIND, *self.read(), keys, default)

    def export(self) -> list[Tensor]:
        return apply_multiple(tables.EXPORT, *self.read())


class MutableTable(Table):
    """Where an imported table that can change is kept: outside sessions, in two variables."""

    def __init__(self, key_dtype: DType, value_dtype: DType) -> None:
        super().__init__(key_dtype, value_dtype)
        if state.graph is None:
            self.parts = [Variable(x, False, name="table", shape=[None]) for x in self.parts]

    def _start(self, dtype: DType) -> Any:
        return wrap(np.zeros(0, dtype.numpy))

    def _keep(self, contents: list[Tensor]) -> None:
        if isinstance(self.parts[0], Tensor):
            self.parts = contents
        else:
            self._write(contents)

    def fill(self, keys: Tensor, values: Tensor) -> None:
        self._keep(with_entries([self._start(x.dtype) for x in self.parts], keys, values))

    def insert(self, keys: Tensor, values: Tensor) -> None:
        self._keep(with_entries(self.export(), keys, values))

    def remove(self, keys: Tensor) -> None:
        self._keep(without_keys(self.export(), keys))


def table(kind: type[Table]) -> Builder:
    return lambda graph, *, key_dtype, value_dtype, container="", shared_name="": graph.table(
        kind, key_dtype, value_dtype, (container, shared_name)
    )


def fill_from_file(
    graph: Importing,
    table: Table,
    filename: Tensor,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: str,
    offset: int,
) -> None:
    key_dtype, value_dtype = (part.dtype for part in table.parts)
    size, path = None if vocab_size < 0 else vocab_size, graph.file_path(filename)
    lines = tables.TextFileInitializer(
        path, key_dtype, key_index, value_dtype, value_index, size, delimiter
    )
    columns = (lines.keys, key_index), (lines.values, value_index)
    table.fill(
        *[x + offset if offset and x.dtype.is_numeric and n != -2 else x for x, n in columns]
    )


def read_file(graph: Importing, filename: Tensor) -> Tensor:
    with file_errors(path := graph.file_path(filename)):
        return tf.constant(Path(path).read_bytes())


def restore(graph: Importing, prefix: Any, keys: Tensor, slices: Tensor) -> list[Tensor]:
    """A slice is the whole shape, then `start,length` or `-` for each axis: "4 3 0,2:-"."""
    arrays: list[Tensor] = []
    for key, spec in zip(known(keys, "keys"), known(slices, "slices"), strict=True):
        spans = [span.split(b",") for span in spec.rpartition(b" ")[2].split(b":") if span]
        place = [slice(None) if s == [b"-"] else slice(int(s[0]), sum(map(int, s))) for s in spans]
        array = graph.restored(key.decode())
        arrays.append(wrap(array[tuple(place)].copy() if place else array))
    return arrays
