"""`SparseTensor`: coordinates, the values at them, and the shape around them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert, integer_tensor
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.nest import Composite
from eagerflow._src.core.shapes import Dims, show
from eagerflow._src.core.tensor import EagerTensor, Tensor, TensorLike
from eagerflow._src.core.tensor_shape import TensorShape, as_dims
from eagerflow._src.core.tensor_spec import CompositeSpec, TensorSpec
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.conversion import cast, get_static_value, placed
from eagerflow._src.ops.arrays.coordinates import gather_nd
from eagerflow._src.ops.arrays.shaping import reshape
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.reductions import reduce_all


class SparseTensorValue(NamedTuple):
    """A sparse tensor's parts as arrays: what a session takes and gives."""

    indices: Any
    values: Any
    dense_shape: Any


def index_tensor(value: TensorLike) -> Tensor:
    """Integers as int64, the type of sparse and ragged indices."""
    tensor = integer_tensor(value)
    if isinstance(tensor, EagerTensor) and tensor is not value:
        return placed(convert(tensor.array, dtypes.int64))
    return cast(tensor, dtypes.int64)


def checked(indices: Tensor, condition: Tensor, message: str, *data: Tensor) -> Tensor:
    """`indices`, given only once all of the condition is known to hold."""
    return indices * cast(require(reduce_all(condition), message, *data), indices.dtype)


class SparseTensor(Composite):
    """A tensor that is zero except for `values[i]` at the coordinates `indices[i]`."""

    is_tensor_like = True
    __array_ufunc__ = None  # So that an array on the left leaves the product to this class.
    _stated_dims: Dims = None

    def __init__(self, indices: TensorLike, values: TensorLike, dense_shape: TensorLike) -> None:
        self.indices, self.dense_shape = index_tensor(indices), index_tensor(dense_shape)
        self.values = placed(convert(values)) if not isinstance(values, Tensor) else values
        if self.indices.dims == (0,) and self.dense_shape.dims:
            self.indices = reshape(self.indices, [0, self.dense_shape.dims[0] or 0])
        count, rank = ((None,) if t.dims is None else t.dims for t in self.components()[1:])
        if (
            len(count) != 1
            or len(rank) != 1
            or not shapes.compatible(self.indices.dims, count + rank)
        ):
            given = ", ".join(show(tensor.dims) for tensor in self.components())
            message = f"the parts must have shapes [n, rank], [n] and [rank], but have {given}."
            raise locate(ShapeError(message), "SparseTensor")

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        """A sparse tensor from anything with the same three attributes."""
        value = sparse_tensor_value
        return cls(value.indices, value.values, value.dense_shape)

    @property
    def dtype(self) -> dtypes.DType:
        return self.values.dtype

    @property
    def dims(self) -> Dims:
        known = get_static_value(self.dense_shape, partial=True)
        rank = (self.dense_shape.dims or (None,))[0]
        found = as_dims(known) if known is not None or rank is None else (None,) * rank
        return shapes.merge(found, self._stated_dims)

    @property
    def shape(self) -> TensorShape:
        return TensorShape.of(self.dims)

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Check and refine the static shape."""
        self._stated_dims = shapes.merge(self.dims, as_dims(shape))

    @property
    def graph(self) -> Any:
        return self.values.graph  # type: ignore[attr-defined]

    @property
    def op(self) -> Any:
        return self.values.op  # type: ignore[attr-defined]

    def eval(self, feed_dict: Any = None, session: Any = None) -> SparseTensorValue:
        """The value in `session`, or in the default session."""
        return SparseTensorValue(*self.graph.run_in_session(self.components(), feed_dict, session))

    @property
    def type_spec(self) -> Any:
        return SparseTensorSpec.from_value(self)

    def components(self) -> tuple[Any, ...]:
        return self.indices, self.values, self.dense_shape

    def with_components(self, components: Sequence[Any]) -> SparseTensor:
        result = object.__new__(SparseTensor)
        result.indices, result.values, result.dense_shape = components
        return result

    def with_values(self, new_values: TensorLike) -> SparseTensor:
        """A sparse tensor with other values at the same coordinates."""
        return self.with_entries(self.indices, new_values)

    def with_entries(self, indices: TensorLike, values: TensorLike) -> SparseTensor:
        """A sparse tensor of the same shape with other entries."""
        result = SparseTensor(indices, values, self.dense_shape)
        result._stated_dims = self._stated_dims
        return result

    def _matching(self, dense: TensorLike) -> Tensor:
        other = convert(dense, self.dtype)
        if other.dims == ():
            return other
        return gather_nd(broadcast_to(other, self.dense_shape), self.indices)

    def __mul__(self, dense: TensorLike) -> SparseTensor:
        return self.with_values(self.values * self._matching(dense))

    __rmul__ = __mul__

    def __truediv__(self, dense: TensorLike) -> SparseTensor:
        return self.with_values(self.values / self._matching(dense))

    def __neg__(self) -> SparseTensor:
        return self.with_values(-self.values)

    def __abs__(self) -> SparseTensor:
        return self.with_values(abs(self.values))

    def __repr__(self) -> str:
        parts = f"indices={self.indices!s}, values={self.values!s}"
        return f"SparseTensor({parts}, dense_shape={self.dense_shape!s})"


def as_sparse(value: Any) -> SparseTensor:
    if isinstance(value, SparseTensorValue):
        return SparseTensor(*value)
    if not isinstance(value, SparseTensor):
        raise TypeError(f"expected a SparseTensor, got {type(value).__name__}")
    return value


class SparseTensorSpec(CompositeSpec):
    """Describes sparse tensors."""

    value_type = SparseTensor

    def components(self) -> tuple[Any, ...]:
        rank = self.shape.rank
        indices, sizes = TensorSpec([None, rank], dtypes.int64), TensorSpec([rank], dtypes.int64)
        return indices, TensorSpec([None], self.dtype), sizes

    def with_components(self, components: Sequence[Any]) -> Any:
        if isinstance(components[1], TensorSpec):
            return SparseTensorSpec(self.shape, components[1].dtype)
        result = object.__new__(SparseTensor).with_components(components)
        result._stated_dims = as_dims(self.shape)
        return result
