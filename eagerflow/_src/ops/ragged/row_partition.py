"""`RowPartition`: the rows of a ragged axis, apart from any values."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.tensor import EagerTensor, Tensor, TensorLike
from eagerflow._src.ops.arrays.creation import zeros
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.composites.extension_types import ExtensionType
from eagerflow._src.ops.math.reductions import reduce_sum
from eagerflow._src.ops.ragged.tensor import RaggedTensor
from eagerflow._src.ops.sparse.tensor import index_tensor


def _blank(count: Any) -> Tensor:
    return zeros([count, 0], dtypes.bool_)


class RowPartition(ExtensionType):
    """Divides values into rows. The methods mean what `RaggedTensor`'s do."""

    _rows: RaggedTensor
    dtype = dtypes.int64

    @classmethod
    def of(cls, ragged: RaggedTensor) -> RowPartition:
        """The first ragged axis of a tensor."""
        return cls(ragged.with_values(_blank(ragged.row_splits[-1])))

    @classmethod
    def from_row_splits(cls, row_splits: TensorLike, validate: bool = True) -> RowPartition:
        splits = index_tensor(row_splits)
        return cls(RaggedTensor.from_row_splits(_blank(splits[-1]), splits, validate=validate))

    @classmethod
    def from_row_lengths(cls, row_lengths: TensorLike, validate: bool = True) -> RowPartition:
        values = _blank(reduce_sum(lengths := index_tensor(row_lengths)))
        return cls(RaggedTensor.from_row_lengths(values, lengths, validate=validate))

    @classmethod
    def from_row_starts(
        cls, row_starts: TensorLike, nvals: TensorLike, validate: bool = True
    ) -> RowPartition:
        return cls(RaggedTensor.from_row_starts(_blank(nvals), row_starts, validate=validate))

    @classmethod
    def from_row_limits(cls, row_limits: TensorLike, validate: bool = True) -> RowPartition:
        return cls.from_row_splits(concat([[0], index_tensor(row_limits)], 0), validate)

    @classmethod
    def from_value_rowids(
        cls, value_rowids: TensorLike, nrows: Any = None, validate: bool = True
    ) -> RowPartition:
        values = _blank(length_of(rows := index_tensor(value_rowids), 0))
        return cls(RaggedTensor.from_value_rowids(values, rows, nrows, validate=validate))

    @classmethod
    def from_uniform_row_length(
        cls, uniform_row_length: Any, nvals: Any = None, nrows: Any = None, validate: bool = True
    ) -> RowPartition:
        if nvals is None and nrows is None:
            raise ValueError("give nvals or nrows")
        count = index_tensor(nrows) * index_tensor(uniform_row_length) if nvals is None else nvals
        make = RaggedTensor.from_uniform_row_length
        return cls(make(_blank(count), uniform_row_length, nrows, validate))

    def row_splits(self) -> Any:
        return self._rows.row_splits

    def row_lengths(self) -> Any:
        return self._rows.row_lengths()

    def row_starts(self) -> Any:
        return self._rows.row_starts()

    def row_limits(self) -> Any:
        return self._rows.row_limits()

    def value_rowids(self) -> Tensor:
        return self._rows.value_rowids()

    def nrows(self) -> Tensor:
        return self._rows.nrows()

    def nvals(self) -> Any:
        return self._rows.row_splits[-1]

    def uniform_row_length(self) -> Tensor | None:
        return self._rows.uniform_row_length

    def is_uniform(self) -> bool:
        return self._rows.trace_key is not None

    def applied_to(self, values: Any) -> RaggedTensor:
        """These rows over some values, whose number is checked."""
        splits = RaggedTensor.from_row_splits(values, self.row_splits()).row_splits
        return RaggedTensor(values, splits, self._rows.trace_key)

    def __repr__(self) -> str:
        splits = self.row_splits()
        shown = splits.numpy() if isinstance(splits, EagerTensor) else splits
        return f"tf.RowPartition(row_splits={shown})"
