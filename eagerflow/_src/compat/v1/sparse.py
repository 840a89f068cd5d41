"""`compat.v1.sparse`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import eagerflow as v2
from eagerflow._src.compat.v1 import graphs
from eagerflow._src.compat.v1.spellings import either
from eagerflow._src.core import shapes
from eagerflow._src.core.convert import as_shape, convert, integer_tensor
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.core.tensor_shape import as_dims


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Any:
    """A `SparseTensor` to feed with a `SparseTensorValue`, or with its three parts."""
    dims = as_dims(v2.get_static_value(shape, partial=True))
    rank = None if dims is None else len(dims)
    values = graphs.placeholder(dtype, [None], name and f"{name}/values")
    indices = graphs.placeholder(v2.int64, [None, rank], name and f"{name}/indices")
    shape_name = name and f"{name}/shape"
    if shapes.is_static(dims):
        dense_shape = graphs.placeholder_with_default(np.array(dims, np.int64), [rank], shape_name)
    else:
        dense_shape = graphs.placeholder(v2.int64, [rank], shape_name)
    return v2.SparseTensor(indices, values, dense_shape)


def _reduction(function_name: str) -> Callable[..., Any]:
    def adapter(
        sp_input: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        reduction_axes: Any = None,
        keep_dims: bool | None = None,
    ) -> Any:
        """Reduce a `SparseTensor` along axes, to a dense tensor."""
        axis = either("axis", axis, "reduction_axes", reduction_axes)
        keepdims = either("keepdims", keepdims, "keep_dims", keep_dims)
        return getattr(v2.sparse, function_name)(sp_input, axis, keepdims)

    return adapter


reduce_max, reduce_sum = _reduction("reduce_max"), _reduction("reduce_sum")


def sparse_to_dense(
    sparse_indices: TensorLike,
    output_shape: Any,
    sparse_values: TensorLike,
    default_value: TensorLike = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """A tensor of `default_value` with `sparse_values` at the indices, which are always checked."""
    indices, values = integer_tensor(sparse_indices), convert(sparse_values)
    indices = v2.reshape(indices, [-1, 1]) if indices.ndim in (0, 1) else indices
    blank = v2.fill(as_shape(output_shape), convert(default_value, values.dtype))
    values = v2.broadcast_to(values, v2.shape(indices)[:1])
    return v2.tensor_scatter_nd_update(blank, indices, values, name=name)
