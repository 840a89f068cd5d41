"""`TensorSpec`: the shape and dtype that a tensor must have."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.nest import Composite
from eagerflow._src.core.tensor_shape import TensorShape, as_dims


class TypeSpec:
    """Describes values, for input signatures and concrete functions.

    The spec of a composite is a `nest.Composite` too: its components are `TensorSpec`s, its
    `with_components` gives a value, and `value_type` is that value's class.
    """

    __slots__ = ()


class TensorSpec(TypeSpec):
    """Describes tensors."""

    __slots__ = ("dims", "dtype", "name")

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self.dims, self.dtype, self.name = as_dims(shape), dtypes.as_dtype(dtype), name

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> TensorSpec:
        return cls(tensor.shape, tensor.dtype, name)

    @classmethod
    def from_spec(cls, spec: TensorSpec, name: str | None = None) -> TensorSpec:
        return cls(spec.shape, spec.dtype, name or spec.name)

    @property
    def shape(self) -> TensorShape:
        return TensorShape.of(self.dims)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        dims = as_dims(spec_or_tensor.shape)
        return self.dtype == spec_or_tensor.dtype and shapes.compatible(self.dims, dims)

    def is_subtype_of(self, other: TensorSpec) -> bool:
        return self.dtype == other.dtype and shapes.covers(other.dims, self.dims)

    def most_specific_common_supertype(self, others: Sequence[TensorSpec]) -> TensorSpec | None:
        if any(other.dtype != self.dtype for other in others):
            return None
        dims = functools.reduce(shapes.generalise, [other.dims for other in others], self.dims)
        return TensorSpec(dims, self.dtype)

    # The next four are private in TensorFlow, but the specs of libraries' composites call them.
    def _batch(self, batch_size: int | None) -> TensorSpec:
        return TensorSpec([batch_size] + self.shape, self.dtype)

    def _unbatch(self) -> TensorSpec:
        return TensorSpec(self.shape.with_rank_at_least(1)[1:], self.dtype)

    def _with_tensor_ranks_only(self) -> TensorSpec:
        return TensorSpec(self.dims and [None] * len(self.dims), self.dtype)

    def _without_tensor_names(self) -> TensorSpec:
        return TensorSpec(self.dims, self.dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and self.__reduce__() == other.__reduce__()

    def __hash__(self) -> int:
        return hash((self.dims, self.dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorSpec, (self.dims, self.dtype, self.name)

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"


class CompositeSpec(TypeSpec, Composite):
    """Describes values of `value_type`. Its components describe theirs, and rebuild one."""

    value_type: ClassVar[type]

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        self.shape, self.dtype = TensorShape(shape), dtypes.as_dtype(dtype)

    @classmethod
    def from_value(cls, value: Any) -> Any:
        return cls(value.shape, value.dtype)

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        is_alike = isinstance(spec_or_value, (self.value_type, type(self)))
        return (
            is_alike
            and spec_or_value.dtype is self.dtype
            and self.shape.is_compatible_with(spec_or_value.shape)
        )

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, vars(self).values()))})"
