"""Max and average pooling, and the ops that their gradients are made of.

The attributes are `window` (the taps along each spatial axis) and those of `ops.window_geometry`.
Padding is never the maximum, and an average does not count it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_shape
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.shapes import Dims, show
from eagerflow._src.core.tensor import Array, Tensor
from eagerflow._src.ops.arrays.shaping import requested_dims, reshape
from eagerflow._src.ops.batch_rules import all_batched, sizes_of
from eagerflow._src.ops.nn import window_lowering
from eagerflow._src.ops.nn.window_geometry import (
    WINDOW_ATTRIBUTES,
    Axis,
    of_window_rank,
    tap_slices,
    window_axes,
    windowed_dims,
)

# Longer windows are summed in float64, since taps are added one by one.
_SHORT_WINDOW = 64


def _pooled_dims(x: Dims, others: Sequence[Typed], attrs: dict[str, Any]) -> Dims:
    """The dims that pooling `x` gives, which `others` must have."""
    dims: Dims = windowed_dims(x, **attrs)
    for other in others:
        if not shapes.compatible(dims, other.dims):
            raise ShapeError(f"pooling {show(x)} gives {show(dims)}, not {show(other.dims)}.")
        dims = shapes.merge(dims, other.dims)
    return dims


def _infer_spread(y: Typed, *choice: Typed, shape: Any, **attrs: Any) -> Spec:
    dims = of_window_rank(requested_dims(shape), attrs["strides"], "the input")
    _pooled_dims(dims, (y, *choice), attrs)
    return Spec(dims, require_dtype(dtypes.FLOATS, y))


def _pooled_shape(shape: Sequence[int], axes: Sequence[Axis]) -> tuple[int, ...]:
    return (shape[0], *[axis.windows for axis in axes], shape[-1])


def _max_pool(xp: Any, x: Array, **attrs: Any) -> Array:
    axes = window_axes(x.shape, **attrs)
    lowest = xp.iinfo(x.dtype).min if x.dtype.kind in "iu" else -math.inf
    y = xp.full(_pooled_shape(x.shape, axes), lowest, x.dtype)
    for windows, elements in tap_slices(axes):
        xp.maximum(y[windows], x[elements], out=y[windows])
    return y


def _choose(xp: Any, x: Array, y: Array, **attrs: Any) -> Array:
    choice = xp.zeros(y.shape, "int32")
    has_nan = (y != y).any()
    for tap, (windows, elements) in reversed(
        list(enumerate(tap_slices(window_axes(x.shape, **attrs))))
    ):
        is_peak = x[elements] == y[windows]
        if has_nan:
            is_peak |= x[elements] != x[elements]
        choice[windows] += is_peak * (tap - choice[windows])
    return choice


def _pick(xp: Any, x: Array, choice: Array, **attrs: Any) -> Array:
    y = xp.zeros(choice.shape, x.dtype)
    for tap, (windows, elements) in enumerate(tap_slices(window_axes(x.shape, **attrs))):
        xp.copyto(y[windows], x[elements], where=choice[windows] == tap)
    return y


def _sum_type(x: Array, window: Sequence[int]) -> str:
    is_wide = x.dtype.itemsize == 8 or math.prod(window) > _SHORT_WINDOW
    return "float64" if is_wide else "float32"


def _unpool(xp: Any, y: Array, choice: Array, *, shape: Any, **attrs: Any) -> Array:
    x = xp.zeros(shape, _sum_type(y, attrs["window"]))
    for tap, (windows, elements) in enumerate(tap_slices(window_axes(shape, **attrs))):
        x[elements] += xp.where(choice[windows] == tap, y[windows], y.dtype.type(0))
    return x.astype(y.dtype, copy=False)


def _counts(xp: Any, axes: Sequence[Axis], dtype: str) -> Array:
    """How many taps of each window are not padding."""
    counts = xp.zeros(_pooled_shape((1,), axes), dtype)
    for windows, _ in tap_slices(axes):
        counts[windows] += 1
    return counts


def _average(xp: Any, x: Array, **attrs: Any) -> Array:
    axes, dtype = window_axes(x.shape, **attrs), _sum_type(x, attrs["window"])
    y = xp.zeros(_pooled_shape(x.shape, axes), dtype)
    for windows, elements in tap_slices(axes):
        y[windows] += x[elements]
    return (y / _counts(xp, axes, dtype)).astype(x.dtype, copy=False)


def _spread_average(xp: Any, y: Array, *, shape: Any, **attrs: Any) -> Array:
    axes, dtype = window_axes(shape, **attrs), _sum_type(y, attrs["window"])
    x, shares = xp.zeros(shape, dtype), y / _counts(xp, axes, dtype)
    for windows, elements in tap_slices(axes):
        x[elements] += shares[windows]
    return x.astype(y.dtype, copy=False)


def _batch(
    op: Op, inputs: Sequence[Tensor], batched: Sequence[bool], size: Any, **attrs: Any
) -> Any:
    inputs = all_batched(inputs, batched, size)
    examples = sizes_of(inputs[0])[1]
    if "shape" in attrs:
        rest = [attrs["shape"][axis] for axis in range(1, len(attrs["window"]) + 2)]
        attrs["shape"] = as_shape([size * examples, *rest])
    out = apply(op, *[reshape(x, [size * examples, *sizes_of(x)[2:]]) for x in inputs], **attrs)
    return reshape(out, [size, examples, *sizes_of(out)[1:]])


def _without_shape(attrs: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attrs.items() if name != "shape"}


def _max_gradient(g: Tensor, x: Tensor, out: Tensor, x_shape: Any, attrs: Any) -> Tensor:
    choice = apply(MAX_POOL_CHOICE, x, out, **attrs)
    return apply(UNPOOL, g, choice, shape=as_shape(x_shape), **attrs)


_ATTRIBUTES = {**WINDOW_ATTRIBUTES, "window": Kind.INTS}
MAX_POOL = Op(
    "MaxPool",
    impl=_max_pool,
    infer=lambda x, **attrs: Spec(windowed_dims(x.dims, **attrs), require_dtype(dtypes.REALS, x)),
    gradient=_max_gradient,
    lower=window_lowering.max_pool,
    batch=_batch,
    attributes=_ATTRIBUTES,
)
# From `x` and its maxima `y`: the row-major number of the first tap that holds each maximum.
MAX_POOL_CHOICE = Op(
    "MaxPoolChoice",
    impl=_choose,
    infer=lambda x, y, **attrs: Spec(_pooled_dims(x.dims, [y], attrs), dtypes.int32),
    lower=window_lowering.max_pool_choice,
    batch=_batch,
    attributes=_ATTRIBUTES,
)
# Adds each element of `y` to the chosen tap of its window, in zeros of the attribute `shape`.
UNPOOL: Op = Op(
    "MaxPoolGrad",
    impl=_unpool,
    infer=_infer_spread,
    gradient=(lambda g, choice, attrs: apply(PICK, g, choice, **_without_shape(attrs)), None),
    lower=window_lowering.unpool,
    batch=_batch,
    attributes={**_ATTRIBUTES, "shape": Kind.INTS},
)
# The chosen tap of each window of `x`.
PICK: Op = Op(
    "MaxPoolGradGrad",
    impl=_pick,
    infer=lambda x, choice, **attrs: Spec(_pooled_dims(x.dims, [choice], attrs), x.dtype),
    gradient=(
        lambda g, choice, x_shape, attrs: apply(
            UNPOOL, g, choice, shape=as_shape(x_shape), **attrs
        ),
        None,
    ),
    lower=window_lowering.pick,
    batch=_batch,
    attributes=_ATTRIBUTES,
)
AVERAGE_POOL: Op = Op(
    "AvgPool",
    impl=_average,
    infer=lambda x, **attrs: Spec(windowed_dims(x.dims, **attrs), require_dtype(dtypes.FLOATS, x)),
    gradient=lambda g, x_shape, attrs: apply(SPREAD_AVERAGE, g, shape=as_shape(x_shape), **attrs),
    lower=window_lowering.average_pool,
    batch=_batch,
    attributes=_ATTRIBUTES,
)
# Shares each element of `y` among the taps of its window, in zeros of the attribute `shape`.
SPREAD_AVERAGE: Op = Op(
    "AvgPoolGrad",
    impl=_spread_average,
    infer=_infer_spread,
    gradient=lambda g, attrs: apply(AVERAGE_POOL, g, **_without_shape(attrs)),
    lower=window_lowering.spread_average,
    batch=_batch,
    attributes={**_ATTRIBUTES, "shape": Kind.INTS},
)
