"""Array and math functions whose TensorFlow 1 names or arguments differ."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import eagerflow as v2
from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert, convert_pair, to_array
from eagerflow._src.core.dispatch import apply_multiple
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.op import Op, Spec
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.core.tensor_shape import as_dims
from eagerflow._src.ops.arrays.conversion import optional_dtype
from eagerflow._src.ops.arrays.masking import where_by_rows

Function = Callable[..., Tensor]

IDENTITY_N = Op(
    "IdentityN",
    impl=lambda xp, *arrays: list(arrays),
    infer=lambda *inputs: [Spec(x.dims, x.dtype) for x in inputs],
    gradient=lambda g: g,
    lower=lambda out, *fields: list(fields),
)


def either(new_name: str, new: Any, old_name: str, old: Any) -> Any:
    """Whichever of an argument and its older spelling was given."""
    if new is not None and old is not None:
        raise ValueError(f"give {new_name} or {old_name}, not both")
    return old if new is None else new


def like(original: Callable[..., Any]) -> Callable[[Function], Function]:
    """Gives an adapter the name and the docstring of the function that it calls."""

    def describe(adapter: Function) -> Function:
        adapter.__name__ = adapter.__qualname__ = original.__name__
        adapter.__doc__ = original.__doc__
        return adapter

    return describe


def _reduction(reduce: Function) -> Function:
    @like(reduce)
    def adapter(
        input_tensor: TensorLike,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = either("axis", axis, "reduction_indices", reduction_indices)
        keepdims = either("keepdims", keepdims, "keep_dims", keep_dims)
        return reduce(input_tensor, axis, bool(keepdims), name)

    return adapter


reduce_sum = _reduction(v2.reduce_sum)
reduce_mean = _reduction(v2.reduce_mean)
reduce_max = _reduction(v2.reduce_max)
reduce_min = _reduction(v2.reduce_min)
reduce_prod = _reduction(v2.reduce_prod)
reduce_any = _reduction(v2.reduce_any)
reduce_all = _reduction(v2.reduce_all)
reduce_logsumexp = _reduction(v2.reduce_logsumexp)


def _position_of(find: Function) -> tuple[Function, Function]:
    @like(find)
    def newer(
        input: TensorLike,
        axis: Any = None,
        name: str | None = None,
        dimension: Any = None,
        output_type: Any = dtypes.int64,
    ) -> Tensor:
        return find(input, either("axis", axis, "dimension", dimension), output_type, name)

    @like(find)
    def older(
        input: TensorLike, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None
    ) -> Tensor:
        return find(input, dimension, output_type, name)

    return newer, older


argmax, arg_max = _position_of(v2.argmax)
argmin, arg_min = _position_of(v2.argmin)


def _caster(dtype: dtypes.DType, default_name: str) -> Function:
    def to_dtype(x: TensorLike, name: str = default_name) -> Tensor:
        return v2.cast(x, dtype, name)

    to_dtype.__doc__ = f"`cast(x, {dtype.name})`."
    return to_dtype


to_float, to_double = _caster(dtypes.float32, "ToFloat"), _caster(dtypes.float64, "ToDouble")
to_int32, to_int64 = _caster(dtypes.int32, "ToInt32"), _caster(dtypes.int64, "ToInt64")
to_bfloat16 = _caster(dtypes.bfloat16, "ToBFloat16")
to_complex64 = _caster(dtypes.complex64, "ToComplex64")
to_complex128 = _caster(dtypes.complex128, "ToComplex128")


def constant(
    value: Any,
    dtype: Any = None,
    shape: Any = None,
    name: str | None = "Const",
    verify_shape: bool = False,
) -> Tensor:
    """A tensor with the given value. The last element is repeated to fill `shape`."""
    if shape is None:
        return v2.constant(value, dtype, None, name)
    array, dims = to_array(value, optional_dtype(dtype)), as_dims(shape) or ()
    if verify_shape and array.shape != dims:
        raise TypeError(f"expected shape {shapes.show(dims)}, got {shapes.show(array.shape)}")
    spare = math.prod(dims) - array.size
    if spare < 0 and array.size > 1:
        raise locate(ShapeError(f"{array.size} elements do not fit in {shapes.show(dims)}."))
    if spare > 0 and not array.size:
        return v2.zeros(dims, array.dtype, name)
    if spare > 0 and array.size > 1:
        array = np.concatenate([array.ravel(), np.repeat(array.ravel()[-1:], spare)])
    return v2.constant(array, None, dims, name)


def convert_to_tensor(
    value: TensorLike,
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: Any = None,
    dtype_hint: Any = None,
) -> Tensor:
    """`value` as a tensor: of `dtype`, or else of `preferred_dtype` if it fits."""
    hint = either("dtype_hint", dtype_hint, "preferred_dtype", preferred_dtype)
    return v2.convert_to_tensor(value, dtype, hint, name)


def identity_n(input: Sequence[TensorLike], name: str | None = None) -> list[Tensor]:
    """New tensors with the same values, as the outputs of one node."""
    return apply_multiple(IDENTITY_N, *map(convert, input), name=name)


def top_k(input: TensorLike, k: Any = 1, sorted: bool = True, name: str | None = None) -> Any:
    """The `k` largest values along the last axis and their indices, as the outputs of one node."""
    with v2.name_scope(name or "TopKV2") as scope:
        found = v2.math.top_k(input, k, sorted)
        return type(found)(*identity_n(found, scope))


def div(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Python 2's division: integers round down."""
    x, y = convert_pair(x, y)
    return (v2.math.floordiv if x.dtype.is_integer else v2.divide)(x, y, name or "div")


def where(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """As in TensorFlow 2, except that a vector of conditions chooses whole rows."""
    return where_by_rows(condition, x, y, name)


def expand_dims(
    input: TensorLike, axis: Any = None, name: str | None = None, dim: Any = None
) -> Tensor:
    """`input` with a new axis of size 1."""
    if (axis := either("axis", axis, "dim", dim)) is None:
        raise ValueError("expand_dims needs an axis")
    return v2.expand_dims(input, axis, name)


def squeeze(
    input: TensorLike, axis: Any = None, name: str | None = None, squeeze_dims: Any = None
) -> Tensor:
    """`input` without these axes of size 1, or without all of them."""
    return v2.squeeze(input, either("axis", axis, "squeeze_dims", squeeze_dims), name)


def shape(input: TensorLike, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """The shape, as a vector."""
    return v2.shape(input, out_type, name)


def size(input: TensorLike, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """The number of elements."""
    return v2.size(input, out_type, name)


def transpose(
    a: TensorLike, perm: Any = None, name: str = "transpose", conjugate: bool = False
) -> Tensor:
    """`a` with its axes in the order `perm`, or reversed."""
    return v2.transpose(a, perm, conjugate, name)


def zeros_like(
    tensor: TensorLike, dtype: Any = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    """Zeros in the shape of `tensor`. `optimize` is a performance hint, and is ignored."""
    return v2.zeros_like(tensor, dtype, name)


def ones_like(
    tensor: TensorLike, dtype: Any = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    """Ones in the shape of `tensor`. `optimize` is a performance hint, and is ignored."""
    return v2.ones_like(tensor, dtype, name)


def gather(
    params: TensorLike,
    indices: TensorLike,
    validate_indices: bool | None = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Tensor:
    """The slices of `params` at `indices` along an axis. Indices are always checked."""
    return v2.gather(params, indices, None, axis, batch_dims, name)


def batch_gather(params: TensorLike, indices: TensorLike, name: str | None = None) -> Tensor:
    """`gather`, with every axis of `indices` but the last as a batch axis."""
    return v2.gather(params, indices, batch_dims=-1, name=name)


def gather_nd(
    params: TensorLike, indices: TensorLike, name: str | None = None, batch_dims: int = 0
) -> Tensor:
    """The slices of `params` that the rows of `indices` point to."""
    return v2.gather_nd(params, indices, batch_dims, name)


def boolean_mask(
    tensor: TensorLike, mask: TensorLike, name: str = "boolean_mask", axis: Any = None
) -> Tensor:
    """The slices of `tensor` where `mask` is true."""
    return v2.boolean_mask(tensor, mask, axis, name)


def pad(
    tensor: TensorLike,
    paddings: Any,
    mode: str = "CONSTANT",
    name: str | None = None,
    constant_values: Any = 0,
) -> Tensor:
    """`tensor` with elements added before and after each axis."""
    return v2.pad(tensor, paddings, mode, constant_values, name)


def reverse_sequence(
    input: TensorLike,
    seq_lengths: TensorLike,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    """Reverse the first `seq_lengths[i]` steps of each sequence `i`."""
    seq_axis = either("seq_axis", seq_axis, "seq_dim", seq_dim)
    batch_axis = either("batch_axis", batch_axis, "batch_dim", batch_dim)
    return v2.reverse_sequence(input, seq_lengths, seq_axis, batch_axis or 0, name)


def norm(
    tensor: TensorLike,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The norm of vectors or of matrices."""
    return v2.norm(tensor, ord, axis, either("keepdims", keepdims, "keep_dims", keep_dims), name)


def clip_by_average_norm(t: TensorLike, clip_norm: TensorLike, name: str | None = None) -> Tensor:
    """`t`, scaled down until its L2 norm divided by its size is at most `clip_norm`."""
    t = convert(t)
    return v2.clip_by_norm(t, v2.cast(v2.size(t), t.dtype) * clip_norm, name=name)  # type: ignore[no-any-return]


class Difference(NamedTuple):
    """What `setdiff1d` gives."""

    out: Tensor
    idx: Tensor


def setdiff1d(
    x: TensorLike, y: TensorLike, index_dtype: Any = dtypes.int32, name: str | None = None
) -> Difference:
    """The elements of `x` that are not in `y`, and their places."""
    x, y = convert_pair(x, y)
    places = v2.where(v2.reduce_all(v2.not_equal(x[:, None], y), 1))[:, 0]
    return Difference(v2.gather(x, places, name=name), v2.cast(places, index_dtype))


def count_nonzero(
    input_tensor: TensorLike = None,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
    input: TensorLike = None,
) -> Tensor:
    """The number of elements that are not zero."""
    x = either("input", input, "input_tensor", input_tensor)
    axis = either("axis", axis, "reduction_indices", reduction_indices)
    keepdims = either("keepdims", keepdims, "keep_dims", keep_dims)
    return v2.math.count_nonzero(x, axis, keepdims, dtype, name)


def confusion_matrix(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    weights: TensorLike = None,
) -> Tensor:
    """Counts with a row for each label and a column for each prediction."""
    return v2.math.confusion_matrix(labels, predictions, num_classes, weights, dtype, name)
