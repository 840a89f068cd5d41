"""`RaggedTensor`: rows of different lengths, kept as one flat tensor and where each row starts."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from eagerflow._src.core import dtypes, nest, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.errors import (
    DTypeError,
    InvalidArgumentError,
    ShapeError,
    UnimplementedError,
    locate,
)
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.core.tensor_spec import CompositeSpec, TensorSpec
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.conversion import cast, convert_to_tensor, get_static_value, identity
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.creation import zero_of
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat, stack
from eagerflow._src.ops.arrays.masking import boolean_mask, sequence_mask
from eagerflow._src.ops.arrays.repeating import length_of, repeat, take
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape, shape
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.math.arithmetic import maximum, minimum
from eagerflow._src.ops.math.logic import equal, not_equal, select
from eagerflow._src.ops.math.reductions import reduce_any, reduce_max
from eagerflow._src.ops.math.scans import cumsum
from eagerflow._src.ops.operators import equality
from eagerflow._src.ops.ragged.partitions import (
    CHECKED_SPLITS,
    row_splits_to_segment_ids,
    segment_ids_to_row_splits,
)
from eagerflow._src.ops.sparse.tensor import SparseTensor, checked, index_tensor

_INDEX = dtypes.int64


def ragged_or_tensor(value: Any) -> Any:
    return value if isinstance(value, RaggedTensor | Tensor) else convert_to_tensor(value)


def _rows_or_fill(x: Tensor, rows: Tensor, is_there: Tensor, fill: Tensor) -> Tensor:
    filler = broadcast_to(fill, [1, *sizes_of(x)[1:]])
    return take(concat([filler, x], 0), select(is_there, rows + 1, 0), 0)


def as_uniform_rows(x: Tensor) -> RaggedTensor:
    """A dense tensor's second axis as rows of one length."""
    count, width, *rest = sizes_of(x)
    values = reshape(x, [count * width, *rest])
    return RaggedTensor.from_uniform_row_length(values, width, count, validate=False)


def _row_count(values: Any) -> Tensor:
    return (
        values.nrows() if isinstance(values, RaggedTensor) else index_tensor(length_of(values, 0))
    )


class RaggedTensor(nest.Composite):
    """Row `i` is `values[row_splits[i] : row_splits[i + 1]]`. The values may be ragged too."""

    is_tensor_like = True
    __array_ufunc__ = None  # So that an array on the left leaves operators to this class.
    __getitem__: ClassVar[Callable[..., Any]]  # `overrides.py` binds it.
    trace_key: int | None = None  # The length of every row, if it was made with one.

    def __init__(self, values: Any, row_splits: Any, width: int | None = None) -> None:
        """Takes the parts as they are. The `from_` methods convert and check them."""
        self.values, self.row_splits, self.trace_key = values, row_splits, width

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: TensorLike, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """From where each row starts, and where the last one ends."""
        values, splits = ragged_or_tensor(values), index_tensor(row_splits)
        if validate:
            splits = apply(CHECKED_SPLITS, splits, _row_count(values), name=name)
        return cls(values, splits)

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: TensorLike, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """From the length of each row."""
        splits = concat([[0], cumsum(index_tensor(row_lengths))], 0)
        return cls.from_row_splits(values, splits, name, validate)

    @classmethod
    def from_row_starts(
        cls, values: Any, row_starts: TensorLike, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """From where each row starts."""
        values = ragged_or_tensor(values)
        splits = concat([index_tensor(row_starts), _row_count(values)[None]], 0)
        return cls.from_row_splits(values, splits, name, validate)

    @classmethod
    def from_row_limits(
        cls, values: Any, row_limits: TensorLike, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """From where each row ends."""
        return cls.from_row_splits(
            values, concat([[0], index_tensor(row_limits)], 0), name, validate
        )

    @classmethod
    def from_nested_row_splits(
        cls,
        flat_values: Any,
        nested_row_splits: Any,
        name: str | None = None,
        validate: bool = True,
    ) -> Any:
        """From the row splits of each ragged axis, outermost first."""
        for splits in reversed(nested_row_splits):
            flat_values = cls.from_row_splits(flat_values, splits, name, validate)
        return ragged_or_tensor(flat_values)

    @classmethod
    def from_nested_row_lengths(
        cls,
        flat_values: Any,
        nested_row_lengths: Any,
        name: str | None = None,
        validate: bool = True,
    ) -> Any:
        """From the row lengths of each ragged axis, outermost first."""
        for lengths in reversed(nested_row_lengths):
            flat_values = cls.from_row_lengths(flat_values, lengths, name, validate)
        return ragged_or_tensor(flat_values)

    @classmethod
    def from_value_rowids(
        cls,
        values: Any,
        value_rowids: TensorLike,
        nrows: Any = None,
        name: str | None = None,
        validate: bool = True,
    ) -> RaggedTensor:
        """From the sorted row of each value."""
        splits = segment_ids_to_row_splits(value_rowids, nrows)
        return cls.from_row_splits(values, splits, name, validate)

    @classmethod
    def from_nested_value_rowids(
        cls,
        flat_values: Any,
        nested_value_rowids: Any,
        nested_nrows: Any = None,
        name: str | None = None,
        validate: bool = True,
    ) -> Any:
        """From the sorted row of each value along each ragged axis, outermost first."""
        counts = [None] * len(nested_value_rowids) if nested_nrows is None else nested_nrows
        for rows, count in reversed([*zip(nested_value_rowids, counts, strict=True)]):
            flat_values = cls.from_value_rowids(flat_values, rows, count, name, validate)
        return ragged_or_tensor(flat_values)

    @classmethod
    def from_uniform_row_length(
        cls,
        values: Any,
        uniform_row_length: TensorLike,
        nrows: Any = None,
        validate: bool = True,
        name: str | None = None,
    ) -> RaggedTensor:
        """Rows of one length, which is part of the static shape if it is a constant."""
        values, width = ragged_or_tensor(values), index_tensor(uniform_row_length)
        count = _row_count(values) // maximum(width, 1) if nrows is None else index_tensor(nrows)
        rows = cls.from_row_splits(values, counting(count + 1) * width, name, validate)
        known = get_static_value(width)
        return cls(values, rows.row_splits, None if known is None else int(known))

    @classmethod
    def from_tensor(
        cls,
        tensor: TensorLike,
        lengths: TensorLike = None,
        padding: TensorLike = None,
        ragged_rank: int = 1,
        name: str | None = None,
    ) -> RaggedTensor:
        """A dense tensor's rows, cut to `lengths` or stripped of trailing `padding`.

        Those apply to the innermost ragged axis, unless `lengths` has a vector for each.
        """
        x = convert(tensor)
        if isinstance(lengths, list | tuple) and lengths and np.ndim(lengths[0]):
            rows = cls.from_tensor(x, lengths[0])
            rest = lengths[1:]
            return rows.with_values(cls.from_tensor(rows.values, rest)) if rest else rows
        if ragged_rank > 1:
            rows = cls.from_tensor(x)
            return rows.with_values(cls.from_tensor(rows.values, lengths, padding, ragged_rank - 1))
        width = index_tensor(length_of(x, 1))
        if lengths is not None and padding is not None:
            raise ValueError("give lengths or padding, not both")
        if padding is not None:
            is_used = reduce_any(not_equal(x, padding), list(range(2, len(x.shape))))
            lengths = reduce_max(cast(is_used, _INDEX) * counting(1, width + 1), 1)
        lengths = minimum(maximum(index_tensor(width if lengths is None else lengths), 0), width)
        lengths = broadcast_to(lengths, [length_of(x, 0)])
        return cls.from_row_lengths(boolean_mask(x, sequence_mask(lengths, width)), lengths)

    @classmethod
    def from_sparse(cls, st_input: SparseTensor) -> RaggedTensor:
        """From a sparse matrix whose rows are filled from the left."""
        indices = ensure_shape(st_input.indices, [None, 2])
        result = cls.from_value_rowids(st_input.values, indices[:, 0], st_input.dense_shape[0])
        is_packed = equal(result.coordinates(), indices)
        return cls(result.values, checked(result.row_splits, is_packed, "the rows have gaps."))

    @property
    def type_spec(self) -> Any:
        return RaggedTensorSpec.from_value(self)

    def components(self) -> tuple[Any, ...]:
        return self.values, self.row_splits

    def with_components(self, components: Sequence[Any]) -> RaggedTensor:
        values, splits = components
        return RaggedTensor(values, splits, self.trace_key)

    def merged_with(self, others: Sequence[RaggedTensor]) -> RaggedTensor:
        """After a branch or a loop, rows have one length only if they had it on every path."""
        is_nested = isinstance(self.values, RaggedTensor)
        values = self.values.merged_with([x.values for x in others]) if is_nested else self.values
        is_kept = all(other.trace_key == self.trace_key for other in others)
        return RaggedTensor(values, self.row_splits, self.trace_key if is_kept else None)

    def with_values(self, new_values: Any) -> RaggedTensor:
        """The same rows over other values."""
        return RaggedTensor(ragged_or_tensor(new_values), self.row_splits, self.trace_key)

    def with_flat_values(self, new_values: Any) -> RaggedTensor:
        """The same rows over other innermost values."""
        is_nested = isinstance(self.values, RaggedTensor)
        return self.with_values(
            self.values.with_flat_values(new_values) if is_nested else new_values
        )

    @property
    def dtype(self) -> dtypes.DType:
        return dtypes.as_dtype(self.values.dtype)

    @property
    def shape(self) -> TensorShape:
        count = TensorShape(self.row_splits.shape)[0]
        rows = None if count is None else int(count) - 1
        return TensorShape([rows, self.trace_key]).concatenate(self.values.shape[1:])

    def get_shape(self) -> TensorShape:
        return self.shape

    @property
    def uniform_row_length(self) -> Tensor | None:
        return None if self.trace_key is None else index_tensor(self.trace_key)

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        return self.row_splits, *getattr(self.values, "nested_row_splits", ())

    @property
    def ragged_rank(self) -> int:
        return len(self.nested_row_splits)

    @property
    def flat_values(self) -> Any:
        return getattr(self.values, "flat_values", self.values)

    def nrows(self, out_type: Any = _INDEX) -> Tensor:
        """The number of rows."""
        return cast(length_of(self.row_splits, 0) - 1, out_type)

    def row_starts(self) -> Any:
        """Where each row starts in `values`."""
        return self.row_splits[:-1]

    def row_limits(self) -> Any:
        """Where each row ends in `values`."""
        return self.row_splits[1:]

    def row_lengths(self, axis: int = 1, name: str | None = None) -> Any:
        """The length of each row along an axis."""
        if (axis := shapes.positive_axis(axis, len(self.shape))) == 0:
            return self.nrows()
        if axis > 1 and not isinstance(self.values, RaggedTensor):
            sizes = shape(self.values, _INDEX)
            return self.with_values(broadcast_to(sizes[axis - 1], sizes[: axis - 1]))
        if axis > 1:
            return self.with_values(self.values.row_lengths(axis - 1))
        return self.row_limits() - self.row_starts()

    def nested_row_lengths(self) -> tuple[Tensor, ...]:
        """The lengths of the rows of each ragged axis, outermost first."""
        return tuple(splits[1:] - splits[:-1] for splits in self.nested_row_splits)

    def value_rowids(self) -> Tensor:
        """The row of each value."""
        return row_splits_to_segment_ids(self.row_splits)

    def nested_value_rowids(self) -> tuple[Tensor, ...]:
        """`value_rowids` of each ragged axis, outermost first."""
        return tuple(map(row_splits_to_segment_ids, self.nested_row_splits))

    def bounding_shape(
        self, axis: Any = None, name: str | None = None, out_type: Any = _INDEX
    ) -> Tensor:
        """The shape of the smallest dense tensor that holds it."""
        widths = [maximum(reduce_max(lengths), 0) for lengths in self.nested_row_lengths()]
        sizes = concat([stack([self.nrows(), *widths]), shape(self.flat_values, _INDEX)[1:]], 0)
        return cast(sizes if axis is None else gather(sizes, axis), out_type)

    def coordinates(self) -> Tensor:
        """Where each of the flat values goes along the ragged axes."""
        rows = self.value_rowids()
        own = stack([rows, counting(_row_count(self.values)) - gather(self.row_splits, rows)], 1)
        if not isinstance(self.values, RaggedTensor):
            return own
        inner = self.values.coordinates()
        return concat([gather(own, inner[:, 0]), inner[:, 1:]], 1)

    def to_tensor(
        self, default_value: TensorLike = None, name: str | None = None, shape: Any = None
    ) -> Tensor:
        """A dense tensor, filled with `default_value`. `shape` pads or cuts; None keeps a size."""
        fill = zero_of(self.dtype) if default_value is None else convert(default_value, self.dtype)
        given = [None] * len(self.shape) if shape is None else list(shape)
        pairs = zip(self.shape, given, strict=True)
        count, *sizes = [None if type(n) is int and (n < 0 or n == own) else n for own, n in pairs]
        dense = self._padded(fill, sizes)
        if count is not None:
            rows = counting(index_tensor(count))
            dense = _rows_or_fill(dense, rows, rows < self.nrows(), fill)
        return identity(dense, name)

    def _padded(self, fill: Tensor, sizes: Sequence[Any]) -> Tensor:
        """Every row at these sizes. None stands for the longest along its axis."""
        values, starts, limits = self.values, self.row_starts(), self.row_limits()
        if isinstance(values, Tensor) and any(n is not None for n in sizes[1:]):
            values = as_uniform_rows(values)
        if isinstance(values, RaggedTensor):
            values = values._padded(fill, sizes[1:])
        width = self.trace_key if sizes[0] is None else sizes[0]
        width = maximum(reduce_max(limits - starts), 0) if width is None else width
        places = starts[:, None] + counting(index_tensor(width))
        return _rows_or_fill(values, places, places < limits[:, None], fill)

    def to_sparse(self, name: str | None = None) -> SparseTensor:
        """The same values as a sparse tensor. The innermost axis must be ragged."""
        return SparseTensor(self.coordinates(), self.flat_values, self.bounding_shape())

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        """The axes from `outer_axis` to `inner_axis` as one."""
        outer, inner = (shapes.positive_axis(a, len(self.shape)) for a in (outer_axis, inner_axis))
        if outer > inner:
            raise ValueError(f"cannot merge axes {outer} to {inner} of shape {self.shape}")
        if outer == inner:
            return self
        if inner > self.ragged_rank:
            first, flat = max(outer - self.ragged_rank, 0), self.flat_values
            if first:
                sizes = shape(flat)
                kept = [sizes[:first], [-1], sizes[inner - self.ragged_rank + 1 :]]
                return self.with_flat_values(reshape(flat, concat(kept, 0)))
            return self.with_flat_values(RaggedTensor.from_tensor(flat)).merge_dims(outer, inner)
        if outer == 0:
            return self.values if inner == 1 else self.values.merge_dims(0, inner - 1)
        if outer > 1:
            return self.with_values(self.values.merge_dims(outer - 1, inner - 1))
        merged = RaggedTensor(self.values.values, gather(self.values.row_splits, self.row_splits))
        return merged.merge_dims(1, inner - 1)

    def _rows(self, values: Any) -> list[Any]:
        spans = itertools.pairwise(np.asarray(self.row_splits).tolist())
        return [values[start:end] for start, end in spans]

    def to_list(self) -> list[Any]:
        """The rows as nested Python lists."""
        is_nested = isinstance(self.values, RaggedTensor)
        return self._rows(self.values.to_list() if is_nested else np.asarray(self.values).tolist())

    def numpy(self) -> Array:
        """An array of rows, of dtype object unless all have one length."""
        rows = self._rows(self.values.numpy())
        if len({len(row) for row in rows}) < 2:
            return np.array(rows)
        return np.fromiter(rows, object, len(rows))

    def spans(self, starts: Tensor, lengths: Tensor, step: Any = 1) -> RaggedTensor:
        """New rows, each a run of the values."""
        splits = concat([[0], cumsum(lengths)], 0)
        picks = counting(splits[-1]) * step + repeat(starts - splits[:-1] * step, lengths, 0)
        is_nested = isinstance(self.values, RaggedTensor)
        return RaggedTensor(
            self.values.picked(picks) if is_nested else gather(self.values, picks), splits
        )

    def picked(self, rows: Tensor) -> RaggedTensor:
        return self.spans(gather(self.row_starts(), rows), gather(self.row_lengths(), rows))

    def same_rows(self, others: Sequence[RaggedTensor]) -> RaggedTensor:
        """This tensor, once the others are known to have its row splits."""
        splits = self.row_splits
        for own in (
            other.row_splits for other in others if other.row_splits is not self.row_splits
        ):
            splits = checked(splits, equal(splits, own), "the ragged rows differ.")
        return RaggedTensor(self.values, splits, self.trace_key)

    def elementwise(self, function: Callable[..., Any], *operands: Any) -> RaggedTensor:
        """`function` of operands that broadcast, of which this is one."""
        rank = max(
            len(x.shape) if isinstance(x, RaggedTensor) else convert(x).ndim or 0 for x in operands
        )
        parts = [_along_values(x, self, rank) for x in operands]
        is_whole = [isinstance(x, RaggedTensor) for x in parts]
        rows = self.same_rows([*itertools.compress(parts, is_whole)])
        inner = [x.values if whole else x for x, whole in zip(parts, is_whole, strict=True)]
        nested = first_ragged(inner)
        values = function(*inner) if nested is None else nested.elementwise(function, *inner)
        return rows.with_values(values)

    def __iter__(self) -> Iterator[Any]:
        count = get_static_value(self.nrows())
        if count is None:
            raise TypeError("cannot iterate over a ragged tensor with an unknown number of rows")
        return (self[row] for row in range(count))

    def __bool__(self) -> bool:
        raise TypeError("a ragged tensor has no truth value")

    def __repr__(self) -> str:
        if hasattr(self.row_splits, "op") or isinstance(self.row_splits, TensorSpec):
            return f"tf.RaggedTensor(values={self.values}, row_splits={self.row_splits})"
        return f"<tf.RaggedTensor {self.to_list()}>"


def first_ragged(values: Sequence[Any]) -> Any:
    """The first ragged tensor among some operands, or None."""
    return next((value for value in values if isinstance(value, RaggedTensor)), None)


def _along_values(x: Any, like: RaggedTensor, rank: int) -> Any:
    """What of an operand goes with each of `like.values`."""
    if not isinstance(x, RaggedTensor):
        dense = convert(x, None, like.dtype)
        if (dense.ndim or 0) < rank - 1:
            return x
        dense = dense if len(dense.shape) == rank else dense[None]
        if dense.shape[:2] == (1, 1):
            return dense[0]
        dense = broadcast_to(dense, [like.nrows(), *sizes_of(dense)[1:]])
        if dense.shape[1] == 1:
            return gather(dense[:, 0], like.value_rowids())
        x = RaggedTensor.from_tensor(dense)
    if len(x.shape) != rank:
        raise locate(ShapeError(f"cannot broadcast a ragged {x.shape} to {rank} axes."))
    return x


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`op` of the flat values of the ragged arguments, which must have the same rows."""
    ragged = [leaf for leaf in nest.flatten((args, kwargs)) if isinstance(leaf, RaggedTensor)]
    if not ragged:
        return op(*args, **kwargs)
    for other in ragged[1:]:
        if other.ragged_rank != ragged[0].ragged_rank:
            raise ValueError(f"shapes {ragged[0].shape} and {other.shape} differ in ragged axes")
    result = ragged[0].same_rows(ragged)
    args, kwargs = nest.map_structure(
        lambda x: x.values if isinstance(x, RaggedTensor) else x, (args, kwargs)
    )
    return result.with_values(map_flat_values(op, *args, **kwargs))


def _elementwise(function: Callable[..., Any]) -> Any:
    return lambda self, *others: self.elementwise(function, self, *others)


def _unless_unlike(compare: Callable[..., Any], when_unlike: bool) -> Any:
    """As with tensors, `==` is False for shapes that do not go together."""

    def method(x: Any, y: Any) -> Any:
        try:
            return compare(x, y)
        except InvalidArgumentError as error:
            if isinstance(error, DTypeError):
                raise
            return when_unlike

    return method


def require_int64(row_splits_dtype: Any) -> None:
    if as_dtype(row_splits_dtype) is not _INDEX:
        raise locate(UnimplementedError("the row splits of a ragged tensor are always int64."))


def _bind_operators() -> None:
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
        function = getattr(operator, f"__{name}__")
        setattr(RaggedTensor, f"__{name}__", _elementwise(function))
        setattr(RaggedTensor, f"__r{name}__", _elementwise(lambda y, x, f=function: f(x, y)))
    for name in ("lt", "le", "gt", "ge", "neg", "abs", "invert"):
        setattr(RaggedTensor, f"__{name}__", _elementwise(getattr(operator, name)))
    for name, method in {"eq": equality(equal, False), "ne": equality(not_equal, True)}.items():
        setattr(RaggedTensor, f"__{name}__", _unless_unlike(method, name == "ne"))


_bind_operators()


class RaggedTensorSpec(CompositeSpec):
    """Describes ragged tensors."""

    value_type = RaggedTensor
    row_splits_dtype = _INDEX

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = _INDEX,
    ) -> None:
        require_int64(row_splits_dtype)
        super().__init__(shape, dtype)
        self.ragged_rank = len(self.shape) - 1 if ragged_rank is None else ragged_rank
        if self.ragged_rank < 0:
            raise ValueError(f"ragged_rank cannot be {self.ragged_rank}")

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, {_INDEX!r})"

    @classmethod
    def from_value(cls, value: Any) -> RaggedTensorSpec:
        return cls(value.shape, value.dtype, value.ragged_rank)

    def components(self) -> tuple[Any, ...]:
        if not self.ragged_rank:  # A row of a ragged matrix, which is dense.
            return (TensorSpec(self.shape, self.dtype),)
        inner, rows = TensorShape([None]) + self.shape[2:], self.shape[0]
        splits = TensorSpec([None if rows is None else rows + 1], dtypes.int64)
        if self.ragged_rank == 1:
            return TensorSpec(inner, self.dtype), splits
        return RaggedTensorSpec(inner, self.dtype, self.ragged_rank - 1), splits

    def with_components(self, components: Sequence[Any]) -> Any:
        if isinstance(components[-1], TensorSpec):
            return self
        return RaggedTensor(*components) if self.ragged_rank else components[0]
