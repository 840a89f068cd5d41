"""`RaggedTensor`: rows of different lengths, kept as one flat tensor and where each row starts."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, nest, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import InvalidArgumentError, ShapeError, UnimplementedError, locate
from eagerflow._src.core.op import Op, Spec
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.core.tensor_spec import CompositeSpec, TensorSpec
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.conversion import cast, convert_to_tensor, get_static_value
from eagerflow._src.ops.arrays.coordinates import tensor_scatter_nd_update
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.creation import zero_of
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat, stack
from eagerflow._src.ops.arrays.masking import boolean_mask, sequence_mask
from eagerflow._src.ops.arrays.repeating import length_of, repeat
from eagerflow._src.ops.arrays.shaping import ensure_shape, shape
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.math.arithmetic import maximum, minimum
from eagerflow._src.ops.math.logic import equal, not_equal, select
from eagerflow._src.ops.math.reductions import reduce_all, reduce_any, reduce_max
from eagerflow._src.ops.math.scans import cumsum
from eagerflow._src.ops.operators import equality
from eagerflow._src.ops.sparse.tensor import SparseTensor, checked, index_tensor

_INDEX = dtypes.int64


def _checked_splits(xp: Any, splits: Array, count: Array) -> Array:
    if not splits.size or splits[0] or splits[-1] != count or (splits[1:] < splits[:-1]).any():
        raise InvalidArgumentError(f"the rows must cover the {count} values in order.")
    return splits


def _splits_of_rows(xp: Any, rows: Array, count: Array) -> Array:
    if rows.size and (rows[0] < 0 or rows[-1] >= count or (rows[1:] < rows[:-1]).any()):
        raise InvalidArgumentError(f"row ids must be sorted and in [0, {count}).")
    return xp.searchsorted(rows, xp.arange(count + 1)).astype("int64")


CHECKED_SPLITS = Op(
    "RaggedCheckSplits",
    impl=_checked_splits,
    infer=lambda splits, count: Spec(shapes.merge(splits.dims, (None,)), splits.dtype),
)
SPLITS_OF_ROWS = Op(
    "RaggedRowSplits",
    impl=_splits_of_rows,
    infer=lambda rows, count: Spec(shapes.merge(rows.dims, (None,)) and (None,), _INDEX),
)


def ragged_or_tensor(value: Any) -> Any:
    return value if isinstance(value, RaggedTensor | Tensor) else convert_to_tensor(value)


def _row_count(values: Any) -> Tensor:
    return (
        values.nrows() if isinstance(values, RaggedTensor) else index_tensor(length_of(values, 0))
    )


def row_splits_to_segment_ids(
    splits: TensorLike, name: str | None = None, out_type: Any = None
) -> Tensor:
    """The row of each value, from where the rows start."""
    splits = index_tensor(splits)
    rows = counting(length_of(splits, 0) - 1, dtype=out_type or _INDEX)
    return repeat(rows, splits[1:] - splits[:-1], 0, name)


def segment_ids_to_row_splits(
    segment_ids: TensorLike, num_segments: Any = None, out_type: Any = None, name: str | None = None
) -> Tensor:
    """Where the rows start, from the sorted row of each value."""
    rows = index_tensor(segment_ids)
    count = (
        maximum(reduce_max(rows), -1) + 1 if num_segments is None else index_tensor(num_segments)
    )
    return cast(apply(SPLITS_OF_ROWS, rows, count, name=name), out_type or _INDEX)


class RaggedTensor(nest.Composite):
    """Row `i` is `values[row_splits[i] : row_splits[i + 1]]`. The values may be ragged too."""

    is_tensor_like = True
    __array_ufunc__ = None  # So that an array on the left leaves operators to this class.

    def __init__(self, values: Any, row_splits: Any) -> None:
        """Takes the parts as they are. The `from_` methods convert and check them."""
        self.values, self.row_splits = values, row_splits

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
    def from_tensor(
        cls, tensor: TensorLike, lengths: TensorLike = None, padding: TensorLike = None
    ) -> RaggedTensor:
        """A dense tensor's rows, cut to `lengths` or stripped of trailing `padding`."""
        x = convert(tensor)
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
        is_packed = equal(result._coordinates(), indices)
        return cls(result.values, checked(result.row_splits, is_packed, "the rows have gaps."))

    @property
    def type_spec(self) -> Any:
        return RaggedTensorSpec.from_value(self)

    def components(self) -> tuple[Any, ...]:
        return self.values, self.row_splits

    def with_components(self, components: Sequence[Any]) -> RaggedTensor:
        return RaggedTensor(*components)

    def with_values(self, new_values: Any) -> RaggedTensor:
        """The same rows over other values."""
        return RaggedTensor(ragged_or_tensor(new_values), self.row_splits)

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
        return TensorShape([rows, None]).concatenate(self.values.shape[1:])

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

    def row_lengths(self, axis: int = 1) -> Any:
        """The length of each row along a ragged axis."""
        if not 1 <= axis <= self.ragged_rank:
            raise ValueError(f"axis {axis} is not ragged in shape {self.shape}")
        if axis > 1:
            return self.with_values(self.values.row_lengths(axis - 1))
        return self.row_limits() - self.row_starts()

    def nested_row_lengths(self) -> tuple[Tensor, ...]:
        """The lengths of the rows of each ragged axis, outermost first."""
        return tuple(splits[1:] - splits[:-1] for splits in self.nested_row_splits)

    def value_rowids(self) -> Tensor:
        """The row of each value."""
        return row_splits_to_segment_ids(self.row_splits)

    def bounding_shape(self, axis: Any = None) -> Tensor:
        """The shape of the smallest dense tensor that holds it."""
        widths = [maximum(reduce_max(lengths), 0) for lengths in self.nested_row_lengths()]
        sizes = concat([stack([self.nrows(), *widths]), shape(self.flat_values, _INDEX)[1:]], 0)
        return sizes if axis is None else gather(sizes, axis)

    def _coordinates(self) -> Tensor:
        """Where each of the flat values goes along the ragged axes."""
        rows = self.value_rowids()
        own = stack([rows, counting(_row_count(self.values)) - gather(self.row_splits, rows)], 1)
        if not isinstance(self.values, RaggedTensor):
            return own
        inner = self.values._coordinates()
        return concat([gather(own, inner[:, 0]), inner[:, 1:]], 1)

    def to_tensor(
        self, default_value: TensorLike = None, name: str | None = None, shape: Any = None
    ) -> Tensor:
        """A dense tensor, filled with `default_value`. `shape` pads or cuts; None keeps a size."""
        coordinates, values, bounds = self._coordinates(), self.flat_values, self.bounding_shape()
        static = self.shape.as_list()
        sizes = [bounds[axis] if n is None else n for axis, n in enumerate(static)]
        if shape is not None:
            sizes = [own if n is None else n for own, n in zip(sizes, shape, strict=True)]
            fits = reduce_all(coordinates < index_tensor(sizes[: self.ragged_rank + 1]), 1)
            coordinates, values = boolean_mask(coordinates, fits), boolean_mask(values, fits)
        fill = zero_of(self.dtype) if default_value is None else convert(default_value, self.dtype)
        return tensor_scatter_nd_update(broadcast_to(fill, sizes), coordinates, values, name)

    def to_sparse(self, name: str | None = None) -> SparseTensor:
        """The same values as a sparse tensor. The innermost axis must be ragged."""
        return SparseTensor(self._coordinates(), self.flat_values, self.bounding_shape())

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        """The axes from `outer_axis` to `inner_axis` as one."""
        outer, inner = (shapes.positive_axis(a, len(self.shape)) for a in (outer_axis, inner_axis))
        if outer > inner or (outer < inner and inner > self.ragged_rank):
            raise ValueError(f"cannot merge axes {outer} to {inner} of shape {self.shape}")
        if outer == inner:
            return self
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

    def _spans(self, starts: Tensor, lengths: Tensor) -> RaggedTensor:
        """New rows, each a run of the values."""
        splits = concat([[0], cumsum(lengths)], 0)
        picks = counting(splits[-1]) + repeat(starts - splits[:-1], lengths, 0)
        is_nested = isinstance(self.values, RaggedTensor)
        return RaggedTensor(
            self.values.picked(picks) if is_nested else gather(self.values, picks), splits
        )

    def picked(self, rows: Tensor) -> RaggedTensor:
        return self._spans(gather(self.row_starts(), rows), gather(self.row_lengths(), rows))

    def same_rows(self, others: Sequence[RaggedTensor]) -> RaggedTensor:
        """This tensor, once the others are known to have its row splits."""
        splits = self.row_splits
        for own in (
            other.row_splits for other in others if other.row_splits is not self.row_splits
        ):
            splits = checked(splits, equal(splits, own), "the ragged rows differ.")
        return RaggedTensor(self.values, splits)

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

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if isinstance(key, tuple) else (key,)
        if not isinstance(first, slice):
            count = self.shape.as_list()[0] if self.shape else None
            if isinstance(first, int) and count is not None and not -count <= first < count:
                raise IndexError(f"row {first} is out of range for {count} rows")
            row = self.values[self.row_starts()[first] : self.row_limits()[first]]
            return row[tuple(rest)] if rest else row
        rows = self.picked(counting(self.nrows())[first])
        if not rest:
            return rows
        second, *inner = rest
        if not isinstance(second, slice):
            raise ValueError("cannot take one index along a ragged axis")
        if second.step is not None:
            raise locate(UnimplementedError("a slice along a ragged axis cannot have a step."))
        lengths = rows.row_lengths()

        def clamped(bound: Any, default: Any) -> Any:
            if bound is None:
                return default
            place = index_tensor(bound)
            return minimum(maximum(select(place < 0, place + lengths, place), 0), lengths)

        start, stop = clamped(second.start, 0), clamped(second.stop, lengths)
        cut = rows._spans(rows.row_starts() + start, maximum(stop - start, 0))
        return cut.with_values(cut.values[(slice(None), *inner)]) if inner else cut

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


def _bind_operators() -> None:
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
        function = getattr(operator, f"__{name}__")
        setattr(RaggedTensor, f"__{name}__", _elementwise(function))
        setattr(RaggedTensor, f"__r{name}__", _elementwise(lambda y, x, f=function: f(x, y)))
    for name in ("lt", "le", "gt", "ge", "neg", "abs", "invert"):
        setattr(RaggedTensor, f"__{name}__", _elementwise(getattr(operator, name)))
    for name, method in {"eq": equality(equal, False), "ne": equality(not_equal, True)}.items():
        setattr(RaggedTensor, f"__{name}__", method)


_bind_operators()


class RaggedTensorSpec(CompositeSpec):
    """Describes ragged tensors."""

    value_type = RaggedTensor

    def __init__(
        self, shape: Any = None, dtype: Any = dtypes.float32, ragged_rank: int | None = None
    ) -> None:
        super().__init__(shape, dtype)
        self.ragged_rank = len(self.shape) - 1 if ragged_rank is None else ragged_rank
        if self.ragged_rank < 1:
            raise ValueError("a ragged tensor needs a ragged axis; use TensorSpec")

    @classmethod
    def from_value(cls, value: Any) -> RaggedTensorSpec:
        return cls(value.shape, value.dtype, value.ragged_rank)

    def components(self) -> tuple[Any, ...]:
        inner, rows = TensorShape([None]) + self.shape[2:], self.shape[0]
        splits = TensorSpec([None if rows is None else rows + 1], dtypes.int64)
        if self.ragged_rank == 1:
            return TensorSpec(inner, self.dtype), splits
        return RaggedTensorSpec(inner, self.dtype, self.ragged_rank - 1), splits

    def with_components(self, components: Sequence[Any]) -> Any:
        value = RaggedTensor(*components)
        return self if isinstance(value.row_splits, TensorSpec) else value
