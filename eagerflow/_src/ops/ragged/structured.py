"""`StructuredTensor`: an array of records, kept as one tensor for each field."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.ops.arrays.creation import zeros
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.arrays.shaping import size
from eagerflow._src.ops.composites.extension_types import BatchableExtensionType
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.logic import equal
from eagerflow._src.ops.ragged.making import constant
from eagerflow._src.ops.ragged.row_partition import RowPartition
from eagerflow._src.ops.ragged.tensor import RaggedTensor, as_uniform_rows, ragged_or_tensor
from eagerflow._src.ops.sparse.tensor import index_tensor

_Path = str | Sequence[str]


def _steps(path: _Path) -> tuple[str, ...]:
    return (path,) if isinstance(path, str) else tuple(path)


def _in_rows(x: Any, rank: int) -> Any:
    """A field whose first `rank` axes are all kept as row splits."""
    if rank < 2 or isinstance(x, StructuredTensor):
        return x
    rows = x if isinstance(x, RaggedTensor) else as_uniform_rows(x)
    return rows.with_values(_in_rows(rows.values, rank - 1))


def _frame_of(x: Any, rank: int) -> Any:
    x = x._frame if isinstance(x, StructuredTensor) else x
    if rank > 1:
        return x.with_values(_frame_of(x.values, rank - 1))
    if isinstance(x, RaggedTensor):
        return zeros([length_of(x.row_splits, 0) - 1][:rank], dtypes.bool_)
    return zeros([length_of(x, 0)] if rank else [], dtypes.bool_)


def _frame_for(sizes: Sequence[Any], nrows: Any, partitions: Sequence[RowPartition]) -> Any:
    """For records without fields."""
    if partitions:
        values: Any = zeros([partitions[-1].nvals()], dtypes.bool_)
        return functools.reduce(lambda x, rows: rows.applied_to(x), partitions[::-1], values)
    sizes = sizes if nrows is None else [nrows, *sizes[1:]]
    if any(n is None for n in sizes):
        raise ValueError("without fields, give a whole shape, or nrows or row_partitions")
    return _in_rows(zeros(sizes, dtypes.bool_), len(sizes))


def _agreed(frame: Any, other: Any) -> Any:
    """`frame`, once the other is known to have its rows."""
    if isinstance(frame, RaggedTensor):
        return frame.same_rows([other]).with_values(_agreed(frame.values, other.values))
    return frame & require(equal(size(frame), size(other)), "the fields differ in length.")


def _at_depth(function: Callable[..., Any], depth: int, *lists: Any) -> Any:
    if not depth:
        return function(*lists)
    return [_at_depth(function, depth - 1, *items) for items in zip(*lists, strict=True)]


def _from_python(value: Any) -> Any:
    leaves, rank = [value], 0
    while leaves and all(isinstance(leaf, list | tuple) for leaf in leaves):
        leaves, rank = [item for row in leaves for item in row], rank + 1
    if not any(isinstance(leaf, Mapping) for leaf in leaves):
        return constant(value)
    if not all(isinstance(leaf, Mapping) and leaf.keys() == leaves[0].keys() for leaf in leaves):
        raise ValueError("all records must be nested equally deep, and have the same fields")
    columns = {name: _at_depth(operator.itemgetter(name), rank, value) for name in leaves[0]}
    frame = constant(_at_depth(lambda _: False, rank, value), dtypes.bool_)
    return StructuredTensor({name: _from_python(x) for name, x in columns.items()}, frame)


def _to_python(x: Any) -> Any:
    if isinstance(x, Tensor):
        return x.array.tolist()
    return x.to_list() if isinstance(x, RaggedTensor) else x.to_pyval()


class StructuredTensor(BatchableExtensionType):
    """Records with the same fields. Each field's shape starts with the shape of the whole."""

    _members: Mapping[str, StructuredTensor | RaggedTensor | Tensor]
    _frame: RaggedTensor | Tensor  # Has only the shape, which may be ragged.

    @classmethod
    def from_fields(
        cls,
        fields: Mapping[str, Any],
        shape: Any = (),
        nrows: Any = None,
        row_partitions: Sequence[RowPartition] | None = None,
        validate: bool = False,
    ) -> StructuredTensor:
        """Static shapes are always checked; with `validate`, so are the lengths of all rows."""
        stated = TensorShape(shape)
        rank, members = len(stated), {}
        for name, given in fields.items():
            x = given if isinstance(given, StructuredTensor) else ragged_or_tensor(given)
            if len(x.shape) < rank or not stated.is_compatible_with(x.shape[:rank]):
                raise ValueError(f"field {name!r} of shape {x.shape} must start with {stated}")
            stated, members[name] = stated.merge_with(x.shape[:rank]), _in_rows(x, rank)
        frames = [_frame_of(x, rank) for x in members.values()]
        if not frames or row_partitions or (nrows is not None and rank == 1):
            frames.insert(0, _frame_for(stated.as_list(), nrows, row_partitions or ()))
        if not stated.is_compatible_with(frames[0].shape):
            raise ValueError(f"the rows have shape {frames[0].shape}, but the fields {stated}")
        return cls(members, functools.reduce(_agreed, frames) if validate else frames[0])

    @classmethod
    def from_fields_and_rank(
        cls, fields: Mapping[str, Any], rank: int, validate: bool = False
    ) -> StructuredTensor:
        """The shape is the first `rank` axes of the fields."""
        return cls.from_fields(fields, [None] * rank, validate=validate)

    @classmethod
    def from_pyval(cls, pyval: Any) -> StructuredTensor:
        """From a dictionary, or from nested lists of them. Lists inside become ragged."""
        if not isinstance(result := _from_python(pyval), StructuredTensor):
            raise ValueError(f"expected dictionaries or lists of them, got {pyval!r:.80}")
        return result

    def to_pyval(self) -> Any:
        """The inverse of `from_pyval`."""
        columns = map(_to_python, [self._frame, *self._members.values()])
        return _at_depth(
            lambda _, *values: dict(zip(self._members, values, strict=True)), self.rank, *columns
        )

    @property
    def shape(self) -> TensorShape:
        return self._frame.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    def nrows(self) -> Tensor | None:
        """The size of the first axis, if there is one."""
        if isinstance(self._frame, RaggedTensor):
            return self._frame.nrows()
        return index_tensor(length_of(self._frame, 0)) if self.rank else None

    @property
    def row_partitions(self) -> tuple[RowPartition, ...]:
        """The rows of each axis after the first."""
        found, frame = [], self._frame
        while isinstance(frame, RaggedTensor):
            found.append(RowPartition.of(frame))
            frame = frame.values
        return tuple(found)

    def field_names(self) -> tuple[str, ...]:
        return tuple(self._members)

    def field_value(self, field_name: _Path) -> Any:
        """A field of every record, by its name or by a path of names."""
        found: Any = self
        for step in _steps(field_name):
            if not isinstance(found, StructuredTensor) or step not in found._members:
                raise KeyError(f"there is no field {field_name!r}")
            found = found._members[step]
        return found

    def _mapped(self, change: Callable[[Any], Any]) -> StructuredTensor:
        """`change` acts on the leading axes of each tensor inside."""
        members = {
            name: x._mapped(change) if isinstance(x, StructuredTensor) else change(x)
            for name, x in self._members.items()
        }
        return StructuredTensor(members, change(self._frame))

    def __getitem__(self, key: Any) -> Any:
        """Integers and slices pick records. A name picks a field, and the rest indexes that."""
        items = tuple(key) if isinstance(key, list | tuple) else (key,)
        count = next((n for n, item in enumerate(items) if isinstance(item, str)), len(items))
        if count > self.rank or any(item is None or item is ... for item in items[:count]):
            raise ValueError(f"cannot index records of shape {self.shape} with {key!r}")
        picked = self._mapped(lambda x: x[items[:count]]) if count else self
        if count == len(items):
            return picked
        field, rest = picked.field_value(items[count]), items[count + 1 :]
        return field[*[slice(None)] * picked.rank, *rest] if rest else field

    def merge_dims(self, outer_axis: int, inner_axis: int) -> StructuredTensor:
        """The axes from `outer_axis` to `inner_axis` as one."""
        outer, inner = (shapes.positive_axis(axis, self.rank) for axis in (outer_axis, inner_axis))
        return self if outer == inner else self._mapped(lambda x: x.merge_dims(outer, inner))

    def partition_outer_dimension(self, row_partition: RowPartition) -> StructuredTensor:
        """The first axis, divided into rows."""
        return self._mapped(row_partition.applied_to)

    def with_updates(self, updates: Mapping[Any, Any], validate: bool = False) -> StructuredTensor:
        """Other fields, by name or path: a value, a function of the old one, or None to drop it."""
        members: dict[str, Any] = dict(self._members)
        inner: dict[str, dict[tuple[str, ...], Any]] = {}
        for path, update in updates.items():
            name, *rest = _steps(path)
            if (rest or update is None or callable(update)) and name not in members:
                raise ValueError(f"there is no field {name!r} to update")
            if rest:
                inner.setdefault(name, {})[tuple(rest)] = update
            else:
                members[name] = update(members[name]) if callable(update) else update
        for name, each in inner.items():
            if not isinstance(members[name], StructuredTensor):
                raise ValueError(f"the field {name!r} has no fields")
            members[name] = members[name].with_updates(each, validate)
        kept = {name: x for name, x in members.items() if x is not None}
        return self.from_fields(kept, self.shape, self.nrows(), self.row_partitions, validate)

    def promote(self, source_path: _Path, new_name: str) -> StructuredTensor:
        """With a copy of a field beside its parent, in which the parent's own axes are merged."""
        if len(path := _steps(source_path)) < 2:
            raise ValueError(f"only a field of a field can be promoted, got {source_path!r}")
        source, outer = self.field_value(path), self.field_value(path[:-2]).rank
        inner = min(self.field_value(path[:-1]).rank, len(source.shape) - 1)
        if inner > outer:
            source = source if isinstance(source, StructuredTensor) else _in_rows(source, inner + 1)
            source = source.merge_dims(outer, inner)
        return self.with_updates({(*path[:-2], new_name): source})

    def __repr__(self) -> str:
        pairs = [f'"{name}": {self._members[name]!s}' for name in sorted(self._members)]
        return f"<StructuredTensor(fields={{{', '.join(pairs)}}}, shape={self.shape})>"
