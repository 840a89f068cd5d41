"""Combining a tensor's elements along axes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_attribute, convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import BOOLS, NUMBERS, REALS, DType, as_dtype
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.nest import Composite
from eagerflow._src.core.op import (
    UNKNOWN,
    Kind,
    Op,
    Rule,
    Spec,
    Typed,
    require_dtype,
    require_index_fits,
)
from eagerflow._src.core.overrides import is_overridden, overridden_result
from eagerflow._src.core.shapes import Dims, positive_axes
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import Field, Indices, identity_of
from eagerflow._src.ops.arrays.broadcasting import accumulator_type, sum_array
from eagerflow._src.ops.arrays.conversion import cast, identity, in_float32_at_least, stop_gradient
from eagerflow._src.ops.arrays.creation import ones_like
from eagerflow._src.ops.arrays.shaping import requested_dims, reshape, shape_of, single_axis, size
from eagerflow._src.ops.batch_rules import past_batch, same_op
from eagerflow._src.ops.families import rearrangement, refuse_dtypes
from eagerflow._src.ops.math.arithmetic import add, maximum
from eagerflow._src.ops.math.exponentials import exp, log
from eagerflow._src.ops.math.logic import equal, keep_where, select

Axes = tuple[int, ...]


def reduced_dims(dims: Dims, axis: Any, keepdims: bool) -> Dims:
    if axis is None and not keepdims:
        return ()
    if dims is None:
        return None
    if axis is UNKNOWN or (isinstance(axis, tuple) and None in axis):
        if keepdims or axis is not UNKNOWN:
            return (None,) * (len(dims) - (0 if keepdims else len(axis)))
        return None
    axes = positive_axes(axis, len(dims))
    if keepdims:
        return tuple(1 if a in axes else n for a, n in enumerate(dims))
    return tuple(n for a, n in enumerate(dims) if a not in axes)


def reduction(
    name: str,
    *,
    dtypes: Collection[DType],
    impl: Callable[[Any, Array, Axes, bool], Array],
    lower: Callable[..., Field],
    gradient: Rule | None = None,
) -> Op:
    """An op with `axis` and `keepdims`. `impl` and `lower` get sorted, non-negative axes."""
    return Op(
        name,
        impl=lambda xp, x, *, axis, keepdims: impl(xp, x, positive_axes(axis, x.ndim), keepdims),
        infer=lambda x, *, axis, keepdims: Spec(
            reduced_dims(x.dims, axis, keepdims), require_dtype(dtypes, x)
        ),
        gradient=gradient,
        lower=lambda out, x, *, axis, keepdims, **how: fields.stored_as(
            lower(x, positive_axes(axis, x.rank), keepdims, **how), x.dtype
        ),
        batch=same_op("axis"),
        dtypes=dtypes,
        checks_itself=True,
        attributes={"axis": Kind.INTS, "keepdims": Kind.FLAG},
    )


def reduce(op: Op, x: TensorLike, axis: Any, keepdims: bool | None, name: str | None) -> Tensor:
    """Apply an op made by `reduction`."""
    if (
        isinstance(x, Composite)
        and (found := overridden_result(reduce, op, x, axis, keepdims, name)) is not NotImplemented
    ):
        return found  # type: ignore[no-any-return]
    tensor = convert(x)
    if tensor.dtype not in op.dtypes:
        refuse_dtypes(op, tensor)
    return apply(op, tensor, axis=as_attribute(axis), keepdims=bool(keepdims), name=name)


def folding(combine: str) -> Callable[..., Field]:
    return functools.partial(fields.reduce, combine)


def _unreduce(xp: Any, x: Array, *, shape: tuple[int, ...], axis: Any) -> Array:
    return xp.broadcast_to(x.reshape(reduced_dims(shape, axis, True)), shape)


def _batch_unreduce(op: Op, inputs: Any, batched: Any, size: Any, *, shape: Any, axis: Any) -> Any:
    rank = len(shape) if isinstance(shape, tuple) else shape.shape[0]
    if rank is None or isinstance(axis, Tensor):
        return NotImplemented
    return unreduce(inputs[0], [size, *[shape[a] for a in range(rank)]], past_batch(axis, rank))


UNREDUCE = rearrangement(
    "Unreduce",
    impl=_unreduce,
    dims=lambda dims, *, shape, axis: requested_dims(shape),
    lower=lambda out, x, shape, axis: fields.broadcast(
        fields.reshape(x, reduced_dims(shape, axis, True) or ()), shape
    ),
    gradient=lambda g, x_shape, axis: reshape(reduce_sum(g, axis), x_shape),
    batch=_batch_unreduce,
    checks_itself=True,
    attributes={"shape": Kind.INTS, "axis": Kind.INTS},
)


def unreduce(x: Tensor, shape: Any, axis: Any) -> Tensor:
    """Repeat the result of a reduction along the reduced axes, back to the input's shape."""
    return apply(UNREDUCE, x, shape=as_attribute(shape), axis=axis)


def _mean(xp: Any, x: Array, axes: Axes, keepdims: bool) -> Array:
    count = math.prod([x.shape[axis] for axis in axes])
    if x.dtype.kind in "iu":
        total = xp.sum(x, axes, x.dtype.kind + "8", keepdims=keepdims)
        return ((total - xp.fmod(total, max(count, 1))) // max(count, 1)).astype(x.dtype)
    total = xp.sum(x, axes, accumulator_type(x, axes), keepdims=keepdims)
    return (total / count).astype(x.dtype, copy=False)


def _lower_mean(x: Field, axes: Axes, keepdims: bool, **how: Any) -> Field:
    count = math.prod(x.shape[axis] for axis in axes)
    if x.dtype.kind in "iu":
        x, count = fields.stored_as(x, np.dtype(x.dtype.kind + "8")), max(count, 1)
    totals = fields.reduce("add", x, axes, keepdims, **how)
    return fields.pointwise(lambda total: total / count, totals)


def _mean_gradient(g: Tensor, x_shape: Any, axis: Any) -> Tensor:
    if isinstance(x_shape, tuple) and not isinstance(axis, Tensor):
        count: Any = math.prod(x_shape[a] for a in positive_axes(axis, len(x_shape)))
    else:
        count = size(unreduce(g, x_shape, axis)) / size(g)
    return unreduce(shared_among(g, count), x_shape, axis)


def shared_among(g: Tensor, count: TensorLike) -> Tensor:
    """`g / count`, for a count that a half type might not hold."""
    wide = in_float32_at_least(g)
    return cast(wide / cast(count, wide.dtype), g.dtype)


def _extremum_gradient(g: Tensor, x: Tensor, out: Tensor, axis: Any) -> Tensor:
    """Ties share the gradient equally."""
    shape = shape_of(x)
    is_chosen = equal(x, unreduce(out, shape, axis))
    ties = reshape(reduce_sum(cast(is_chosen, dtypes.int32), axis), shape_of(g))
    return keep_where(is_chosen, unreduce(shared_among(g, ties), shape, axis))


def _extremum(name: str, combine: str, dtypes: Collection[DType]) -> Op:
    return reduction(
        name,
        dtypes=dtypes,
        impl=lambda xp, x, axes, keepdims: getattr(xp, combine)(
            x, axes, keepdims=keepdims, initial=identity_of(combine, x.dtype)
        ),
        lower=folding(combine),
        gradient=_extremum_gradient,
    )


SUM = reduction(
    "Sum",
    dtypes=NUMBERS,
    impl=sum_array,
    lower=folding("add"),
    gradient=lambda g, x_shape, axis: unreduce(g, x_shape, axis),
)
MEAN = reduction("Mean", dtypes=NUMBERS, impl=_mean, lower=_lower_mean, gradient=_mean_gradient)
MAX = _extremum("Max", "max", REALS)
MIN = _extremum("Min", "min", REALS)
ANY = _extremum("Any", "max", BOOLS)
ALL = _extremum("All", "min", BOOLS)


def reduce_sum(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The sum along the given axes, or all of them."""
    return reduce(SUM, input_tensor, axis, keepdims, name)


def reduce_mean(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The mean along the given axes, or all of them. That of integers is rounded toward zero."""
    is_ready = isinstance(input_tensor, Tensor) or is_overridden(reduce, input_tensor)
    x = input_tensor if is_ready else convert(input_tensor)
    # Narrower integers are summed in 64 bits.
    if x.dtype.size < 8 or not x.dtype.is_integer or not isinstance(x, Tensor):
        return reduce(MEAN, x, axis, keepdims, name)

    def add_up(terms: Tensor) -> Tensor:
        return reduce_sum(terms, axis, keepdims)

    return identity(integer_mean(x, add_up), name or "Mean")


def integer_mean(x: Tensor, add_up: Callable[[Tensor], Tensor]) -> Tensor:
    """The exact mean of each group that `add_up` sums, rounded toward zero; 0 for an empty one.

    The high and low bits are summed apart, so nothing overflows, and divided in two steps.
    """
    wide, base = cast(x, dtypes.uint64 if x.dtype.is_unsigned else dtypes.int64), 1 << 31
    high, count = add_up(wide // base), maximum(add_up(ones_like(wide)), 1)
    rest = high % count * base + add_up(wide % base)
    mean = high // count * base + rest // count
    return cast(select((mean < 0) & (rest % count > 0), mean + 1, mean), x.dtype)


def reduce_max(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The largest element along the given axes, or all of them."""
    return reduce(MAX, input_tensor, axis, keepdims, name)


def reduce_min(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The smallest element along the given axes, or all of them."""
    return reduce(MIN, input_tensor, axis, keepdims, name)


def reduce_any(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Whether any element is true along the given axes, or all of them."""
    return reduce(ANY, input_tensor, axis, keepdims, name)


def reduce_all(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Whether every element is true along the given axes, or all of them."""
    return reduce(ALL, input_tensor, axis, keepdims, name)


def reduce_logsumexp(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """`log(reduce_sum(exp(x)))`, which does not overflow."""
    x = convert(input_tensor)
    wide = in_float32_at_least(x)
    peak = stop_gradient(reduce_max(wide, axis, keepdims=True))
    total = reduce_sum(exp(wide - keep_where(abs(peak) < math.inf, peak)), axis, keepdims)
    # Where all terms are -inf, so is the peak, and the logarithm of their total has no slope.
    logarithm = log(select(equal(total, 0), 1, total))
    return cast(add(logarithm, reshape(peak, shape_of(total)), name), x.dtype)


def _arg_extremum(name: str, combine: str) -> Op:
    def infer(x: Typed, *, axis: Any, dtype: DType) -> Spec:
        require_dtype(REALS | BOOLS, x)
        dims = reduced_dims(x.dims, (None,) if axis is UNKNOWN else axis, False)
        length = None if x.dims is None or axis is UNKNOWN else x.dims[axis]
        if length == 0:
            raise ShapeError(f"axis {axis} of shape {shapes.show(x.dims)} is empty.")
        require_index_fits(length and length - 1, dtype)
        return Spec(dims, dtype)

    def lower(out: Any, x: Field, *, axis: int, dtype: DType) -> Field:
        axis %= x.rank
        best = fields.reduce(combine, x, [axis])
        counter = np.dtype(np.int32 if x.shape[axis] < 2**31 else np.int64)

        def place_if_best(at: Indices, k: Indices) -> ex.Expr:
            value = x[at[:axis] + k + at[axis:]]
            is_best = value.eq(best[at]) | value.ne(value)  # As in NumPy, a NaN wins.
            return ex.select(is_best, ex.position(k[0]).astype(counter), x.shape[axis] - 1)

        first = fields.fold("min", out.dims, [x.shape[axis]], place_if_best, counter)
        return fields.stored_as(first, dtype.numpy)

    return Op(
        name,
        impl=lambda xp, x, *, axis, dtype: getattr(x, f"arg{combine}")(axis).astype(dtype.numpy),
        infer=infer,
        lower=lower,
        batch=same_op("axis"),
        attributes={"axis": Kind.INTS, "dtype": Kind.DTYPE},
    )


ARG_MAX = _arg_extremum("ArgMax", "max")
ARG_MIN = _arg_extremum("ArgMin", "min")


def argmax(
    input: TensorLike, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the first largest element along an axis, by default axis 0."""
    axis = 0 if axis is None else single_axis(axis)
    return apply(ARG_MAX, convert(input), axis=axis, dtype=as_dtype(output_type), name=name)


def argmin(
    input: TensorLike, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the first smallest element along an axis, by default axis 0."""
    axis = 0 if axis is None else single_axis(axis)
    return apply(ARG_MIN, convert(input), axis=axis, dtype=as_dtype(output_type), name=name)
