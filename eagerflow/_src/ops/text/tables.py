"""Tables that map keys to values and never change once they are filled."""

from __future__ import annotations

import itertools
import os
import weakref
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core import graph as graphs
from eagerflow._src.core.context import overridden, state
from eagerflow._src.core.convert import as_attribute, convert
from eagerflow._src.core.dispatch import apply, apply_multiple, wrap
from eagerflow._src.core.dtypes import DType, as_dtype
from eagerflow._src.core.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    ShapeError,
    locate,
)
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.partial_values import static_value
from eagerflow._src.core.scopes import init_scope, inside_function
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.core.variable import ASSIGN, read_slot
from eagerflow._src.ops.arrays.conversion import cast, constant, optional_dtype
from eagerflow._src.ops.arrays.creation import require_scalar, zero_of
from eagerflow._src.ops.arrays.shaping import size
from eagerflow._src.ops.math.logic import equal, select
from eagerflow._src.ops.ragged.tensor import RaggedTensor
from eagerflow._src.ops.sparse.tensor import SparseTensor
from eagerflow._src.ops.text.editing import bytes_of, fixed_text
from eagerflow._src.ops.text.fingerprint import fingerprints64
from eagerflow._src.ops.text.numbers import as_string, to_number

_KEY_TYPES = dtypes.INTEGERS | {dtypes.string}
_PLACES: dict[int, dict[bytes, int]] = {}  # For each living array of keys, by its identity.


def _infer_contents(keys: Typed, values: Typed) -> list[Spec]:
    shapes.merge(shapes.merge(keys.dims, (None,)), values.dims)
    return [Spec((None,), require_dtype(_KEY_TYPES, keys)), Spec((None,), values.dtype)]


def _contents(xp: Any, keys: Array, values: Array) -> list[Array]:
    distinct, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    differs = (values != values[firsts][groups]) & (values == values)
    if differs.any():
        raise FailedPreconditionError(f"key {keys[differs].tolist()[0]!r} has two values.")
    return [distinct, values[firsts]]


def _require_filled(keys: Array) -> None:
    if not keys.ndim:
        raise FailedPreconditionError("the table is uninitialised. Run tables_initializer() first.")


def _infer_find(keys: Typed, values: Typed, wanted: Typed, default: Typed) -> Spec:
    require_dtype(_KEY_TYPES, keys, wanted)
    require_scalar(default_value=default)
    return Spec(wanted.dims, require_dtype(dtypes.ANY, values, default))


def _places_of(keys: Array) -> dict[bytes, int]:
    """Hashing a string is many times quicker than a search that compares it."""
    if id(keys) not in _PLACES:
        _PLACES[id(keys)] = dict(zip(keys.tolist(), itertools.count()))
        weakref.finalize(keys, _PLACES.pop, id(keys), None)
    return _PLACES[id(keys)]


def _find(xp: Any, keys: Array, values: Array, wanted: Array, default: Array) -> Array:
    _require_filled(keys)
    if not keys.size:
        return np.full(wanted.shape, default, default.dtype)
    flat = wanted.reshape(-1)
    if keys.dtype.hasobject:
        found = map(_places_of(keys).get, flat.tolist(), itertools.repeat(-1))
        places = np.fromiter(found, np.intp, len(flat))
        is_found = places >= 0
    else:
        places = np.minimum(np.searchsorted(keys, flat), len(keys) - 1)
        is_found = keys[places] == flat
    return np.where(is_found, values[places], default).reshape(wanted.shape)


def _export(xp: Any, keys: Array, values: Array) -> list[Array]:
    _require_filled(keys)
    return [keys, values]


# A table is its sorted, distinct keys and their values. Scalars stand for one not yet filled.
CONTENTS = Op("InitializeTableV2", impl=_contents, infer=_infer_contents)
FIND = Op("LookupTableFindV2", impl=_find, infer=_infer_find)
EXPORT = Op(
    "LookupTableExportV2",
    impl=_export,
    infer=lambda keys, values: [Spec((None,), keys.dtype), Spec((None,), values.dtype)],
)


def _hash_unknown(xp: Any, ids: Array, texts: Array, *, first: int, count: int) -> Array:
    result, is_unknown = ids.copy(), ids == -1
    if unknown := texts[is_unknown].tolist():
        result[is_unknown] = [first + code % count for code in fingerprints64(unknown)]
    return result


def _infer_hash_unknown(ids: Typed, texts: Typed, *, first: Any, count: int) -> Spec:
    require_dtype({dtypes.string}, texts)
    if count < 1:
        raise ShapeError(f"the number of buckets must be positive, got {count}.")
    return Spec(shapes.merge(ids.dims, texts.dims), require_dtype({dtypes.int64}, ids))


# Each id of -1 becomes one of `count` ids from `first`, by the hash of its text.
HASH_UNKNOWN = Op(
    "HashUnknownIds",
    impl=_hash_unknown,
    infer=_infer_hash_unknown,
    attributes={"first": Kind.INTS, "count": Kind.INTS},
)


class KeyValueTensorInitializer:
    """Fills a table from a vector of keys and a vector of values."""

    def __init__(
        self,
        keys: TensorLike,
        values: TensorLike,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        self.keys = convert(keys, optional_dtype(key_dtype))
        self.values = convert(values, optional_dtype(value_dtype))
        self.key_dtype, self.value_dtype = self.keys.dtype, self.values.dtype


class TextFileIndex:
    """What `TextFileInitializer` can take from a line besides a column."""

    WHOLE_LINE = -2
    LINE_NUMBER = -1


class TextFileInitializer(KeyValueTensorInitializer):
    """Fills a table from a text file, which is read at once. An index names a column."""

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        is_tensor = isinstance(filename, Tensor)
        path = os.fsdecode(bytes_of(fixed_text(filename, "filename")) if is_tensor else filename)
        try:
            with open(path, "rb") as file:
                lines = file.read().splitlines()[:vocab_size]
        except FileNotFoundError:
            raise locate(NotFoundError(f"{path} does not exist.")) from None
        if b"" in lines or len(lines) < (vocab_size or 0):
            raise locate(InvalidArgumentError(f"{path} has an empty line, or too few lines."))

        def column(index: int, dtype: DType, offset: int) -> Any:
            if index == TextFileIndex.LINE_NUMBER:
                return cast(wrap(np.arange(len(lines)) + offset), dtype)
            texts = lines
            if index != TextFileIndex.WHOLE_LINE:
                rows = [line.split(delimiter.encode()) for line in lines]
                if not all(0 <= index < len(row) for row in rows):
                    raise locate(InvalidArgumentError(f"a line of {path} has no column {index}."))
                texts = [row[index] for row in rows]
            strings = convert(texts, dtypes.string)
            if dtype is dtypes.string:
                return strings
            return to_number(strings, dtype) + offset

        with overridden(graph=None):
            keys = column(key_index, as_dtype(key_dtype), 0)
            super().__init__(keys, column(value_index, as_dtype(value_dtype), value_index_offset))


class StaticHashTable:
    """Maps integers or strings to values, with `default_value` for a key that it lacks.

    In a session's graph, each session must run `initializer` before it uses the table.
    """

    def __init__(
        self, initializer: Any, default_value: TensorLike, name: str | None = None
    ) -> None:
        self.name = name or "hash_table"
        self.key_dtype, self.value_dtype = map(
            as_dtype, (initializer.key_dtype, initializer.value_dtype)
        )
        self.default_value = _hoisted(convert(default_value, self.value_dtype))
        self.initializer: graphs.Node | None = None
        # Keras's empty tables have an initializer of their own, without contents.
        keys = _hoisted(convert(getattr(initializer, "keys", []), self.key_dtype))
        values = _hoisted(convert(getattr(initializer, "values", []), self.value_dtype))
        with init_scope():
            self._parts: list[Any] = apply_multiple(CONTENTS, keys, values)
            if state.graph is not None:
                self._move_to_sessions(state.graph)

    def _move_to_sessions(self, graph: Any) -> None:
        slots, writes = [], []
        for part in self._parts:
            slots.append(slot := Slot(self.name, None, part.dtype))
            slot.restart = zero_of(part.dtype).array.copy
            writes.append(graph.add(ASSIGN, [part], {"slot": slot}))
        with graph.control_dependencies(writes):
            self.initializer = graph.add(graphs.NO_OP, (), {}, f"{self.name}/table_init")
        graph.add_to_collection("table_initializer", self.initializer)
        self._parts = slots

    def _read(self) -> list[Tensor]:
        return [read_slot(part) if isinstance(part, Slot) else part for part in self._parts]

    def _found(self, keys: Tensor, name: str | None) -> Tensor:
        return apply(FIND, *self._read(), keys, self.default_value, name=name)

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value for each key of a dense, sparse or ragged tensor."""
        if isinstance(keys, SparseTensor | RaggedTensor):
            return keys.with_values(self.lookup(keys.values, name))
        return self._found(convert(keys, self.key_dtype), name)

    __getitem__ = lookup

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """All the keys, and their values."""
        keys, values = apply_multiple(EXPORT, *self._read(), name=name)
        return keys, values

    def size(self, name: str | None = None) -> Tensor:
        """The number of keys."""
        if isinstance(keys := self._parts[0], Tensor):
            return constant(len(keys), dtypes.int64, name=name)
        return size(self.export()[0], dtypes.int64, name)


def _hoisted(tensor: Tensor) -> Tensor:
    """`tensor` in a form that outlives the function being traced."""
    if not inside_function() or not getattr(tensor, "graph", state.graph).is_function:  # type: ignore[union-attr]
        return tensor
    known = static_value(tensor)
    if known is None:
        raise ValueError("a table's contents must be constants; make it outside the function")
    return wrap(known)


class StaticVocabularyTable(StaticHashTable):
    """Maps keys to int64 ids. Other keys hash to `num_oov_buckets` ids after the table's own."""

    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        if num_oov_buckets < 1:
            raise ValueError(f"num_oov_buckets must be positive, got {num_oov_buckets}")
        if initializer.value_dtype is not dtypes.int64:
            raise TypeError(f"the values must be int64, got {initializer.value_dtype.name}")
        super().__init__(initializer, -1, name)
        self._stored_dtype, self._buckets = self.key_dtype, num_oov_buckets
        self.key_dtype = optional_dtype(lookup_key_dtype) or self.key_dtype

    def _found(self, keys: Tensor, name: str | None) -> Tensor:
        ids = super()._found(cast(keys, self._stored_dtype), None)
        first = as_attribute(super().size())
        if self._buckets == 1:
            return select(equal(ids, -1), cast(first, ids.dtype), ids, name)
        texts = keys if keys.dtype is dtypes.string else as_string(keys)
        return apply(HASH_UNKNOWN, ids, texts, first=first, count=self._buckets, name=name)

    def size(self, name: str | None = None) -> Tensor:
        """The number of ids."""
        return super().size(name) + self._buckets
