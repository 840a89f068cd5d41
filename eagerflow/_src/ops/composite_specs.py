"""Descriptions of composite values, for input signatures and datasets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.ops.arrays.gathering import IndexedSlices
from eagerflow._src.ops.ragged.tensor import RaggedTensor
from eagerflow._src.ops.sparse.tensor import CompositeSpec, SparseTensorSpec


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


class IndexedSlicesSpec(CompositeSpec):
    """Describes `IndexedSlices`."""

    value_type = IndexedSlices

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        indices_dtype: Any = dtypes.int64,
        dense_shape_dtype: Any = None,
    ) -> None:
        super().__init__(shape, dtype)
        self.indices_dtype, self.dense_shape_dtype = indices_dtype, dense_shape_dtype

    @classmethod
    def from_value(cls, value: Any) -> IndexedSlicesSpec:
        sizes = None if value.dense_shape is None else convert(value.dense_shape).dtype
        return cls(value.shape, value.dtype, convert(value.indices).dtype, sizes)

    def components(self) -> tuple[Any, ...]:
        return (
            TensorSpec(TensorShape([None]) + self.shape[1:], self.dtype),
            TensorSpec([None], self.indices_dtype),
            self.dense_shape_dtype and TensorSpec([self.shape.rank], self.dense_shape_dtype),
        )

    def with_components(self, components: Sequence[Any]) -> Any:
        return self if isinstance(components[0], TensorSpec) else IndexedSlices(*components)


def type_spec_from_value(value: Any) -> Any:
    """The spec that describes a tensor, or a sparse, ragged or indexed value."""
    for spec in (SparseTensorSpec, RaggedTensorSpec, IndexedSlicesSpec):
        if isinstance(value, spec.value_type):
            return spec.from_value(value)
    return TensorSpec.from_tensor(convert(value))
