"""Convolution and its two transposes, which are each other's gradients.

`x` is `[batch, *spatial, channels]`, `filters` are `[*taps, channels / groups, outputs]` and `y` is
`[batch, *windows, outputs]`. Each group of channels feeds a contiguous run of the outputs.
`ops.window_geometry` describes the attributes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_shape
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.forking import blas
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.shapes import Dims, show
from eagerflow._src.core.tensor import Array, Tensor
from eagerflow._src.ops.arrays.shaping import requested_dims, reshape
from eagerflow._src.ops.arrays.transposing import permute
from eagerflow._src.ops.batch_rules import all_batched, sizes_of
from eagerflow._src.ops.math.exponentials import widened
from eagerflow._src.ops.nn import window_lowering
from eagerflow._src.ops.nn.window_geometry import (
    WINDOW_ATTRIBUTES,
    Axis,
    of_window_rank,
    patches,
    tap_slices,
    window_axes,
    windowed_dims,
)

_DTYPES = {*dtypes.FLOATS, dtypes.int32, dtypes.int64}
# Patches are copied for a few examples at a time, so that they stay in cache.
_PATCH_ELEMENTS = 1 << 19


def _output_dims(x: Dims, filters: Dims, strides: Any, dilations: Any, padding: Any) -> Dims:
    *window, per_group, outputs = of_window_rank(filters, strides, "the filters")
    *leading, channels = windowed_dims(x, window, strides, dilations, padding)
    if None not in (channels, per_group):
        groups, remainder = divmod(channels, per_group) if per_group else (0, 0)
        if remainder or not groups or (outputs or 0) % groups:
            raise ShapeError(
                f"filters {show(filters)} do not fit input {show(x)}: the input's channels must be "
                "whole groups of the filters' inputs, and the groups must share the outputs evenly."
            )
    return (*leading, outputs)


def _require_output(y: Dims, x: Dims, filters: Dims, attrs: dict[str, Any]) -> None:
    if not shapes.compatible(y, expected := _output_dims(x, filters, **attrs)):
        raise ShapeError(
            f"convolving {show(x)} with filters {show(filters)} gives {show(expected)}, "
            f"but the tensor to spread back is {show(y)}."
        )


def _infer_by_input(y: Typed, filters: Typed, *, shape: Any, **attrs: Any) -> Spec:
    dims = of_window_rank(requested_dims(shape), attrs["strides"], "the output")
    _require_output(y.dims, dims, filters.dims, attrs)
    batch = y.dims[0] if y.dims and dims[0] is None else dims[0]
    return Spec((batch, *dims[1:]), require_dtype(_DTYPES, y, filters))


def _infer_by_filters(x: Typed, y: Typed, *, shape: Any, **attrs: Any) -> Spec:
    dims = of_window_rank(requested_dims(shape), attrs["strides"], "the filters")
    _require_output(y.dims, x.dims, dims, attrs)
    return Spec(dims, require_dtype(_DTYPES, x, y))


def _patch_matrices(
    xp: Any, x: Array, axes: Sequence[Axis], groups: int
) -> Iterator[tuple[slice, Array]]:
    """Runs of examples, each with its matrices `[groups, windows, taps * channels / groups]`."""
    taps, per_group = math.prod(axis.taps for axis in axes), x.shape[-1] // groups
    windows = math.prod(axis.windows for axis in axes)
    step = max(1, _PATCH_ELEMENTS // max(1, windows * taps * x.shape[-1]))
    for start in range(0, len(x) if windows else 0, step):
        run = slice(start, start + step)
        view = patches(xp, widened(x[run]), axes)
        grouped = xp.moveaxis(view.reshape(*view.shape[:-1], groups, per_group), -2, 0)
        yield run, grouped.reshape(groups, -1, taps * per_group)


def _by_group(x: Array, groups: int) -> Array:
    """The matrices `[groups, all leading axes, last axis / groups]`."""
    return x.reshape(math.prod(x.shape[:-1]), groups, x.shape[-1] // groups).swapaxes(0, 1)


def _convolve(xp: Any, x: Array, filters: Array, **attrs: Any) -> Array:
    axes = window_axes(x.shape, filters.shape[:-2], **attrs)
    weights, groups = widened(filters), x.shape[-1] // filters.shape[-2]
    y = xp.zeros((len(x), *[axis.windows for axis in axes], filters.shape[-1]), weights.dtype)
    if groups == x.shape[-1] == y.shape[-1]:
        for (windows, elements), row in zip(
            tap_slices(axes), weights.reshape(-1, groups), strict=True
        ):
            y[windows] += x[elements] * row
    else:
        for run, matrices in _patch_matrices(xp, x, axes, groups):
            with blas.lock:
                xp.matmul(matrices, _by_group(weights, groups), out=_by_group(y[run], groups))
    return y.astype(x.dtype, copy=False)


def _by_input(xp: Any, y: Array, filters: Array, *, shape: Any, **attrs: Any) -> Array:
    axes = window_axes(shape, filters.shape[:-2], **attrs)
    weights, groups = widened(filters), shape[-1] // filters.shape[-2]
    weights = weights.reshape(math.prod(filters.shape[:-2]), *filters.shape[-2:])
    rows, x = _by_group(widened(y), groups), xp.zeros(shape, weights.dtype)
    share = xp.empty((*y.shape[:-1], shape[-1]), weights.dtype)
    for (windows, elements), tap in zip(tap_slices(axes), weights, strict=True):
        if groups == shape[-1] == y.shape[-1]:
            xp.multiply(y, tap[0], out=share)
        else:
            with blas.lock:
                xp.matmul(rows, _by_group(tap, groups).mT, out=_by_group(share, groups))
        x[elements] += share[windows]
    return x.astype(y.dtype, copy=False)


def _by_filters(xp: Any, x: Array, y: Array, *, shape: Any, **attrs: Any) -> Array:
    axes, groups = window_axes(x.shape, shape[:-2], **attrs), x.shape[-1] // shape[-2]
    filters = xp.zeros(shape, x.dtype if x.dtype.kind == "i" else "float64")
    totals = _by_group(filters, groups)
    for run, matrices in _patch_matrices(xp, x, axes, groups):
        with blas.lock:
            totals += matrices.mT @ _by_group(widened(y[run]), groups)
    return filters.astype(x.dtype, copy=False)


def _into_channels(x: Tensor) -> Tensor:
    """Join the leading axis to the last, where it counts groups."""
    size, *middle, last = sizes_of(x)
    return reshape(permute(x, (*range(1, len(middle) + 1), 0, -1)), [*middle, size * last])


def _batch(
    op: Op, inputs: Sequence[Tensor], batched: Sequence[bool], size: Any, **attrs: Any
) -> Any:
    """With shared filters the batch is more examples. Otherwise it is more groups."""
    shape = attrs.get("shape", ())
    sizes = [shape[axis] for axis in range(len(attrs["strides"]) + 2)] if "shape" in attrs else []
    if op is not CONVOLUTION_BY_FILTERS and not batched[1]:
        _, examples, *rest = sizes_of(inputs[0])
        attrs |= {"shape": as_shape([size * examples, *sizes[1:]])} if sizes else {}
        out = apply(op, reshape(inputs[0], [size * examples, *rest]), inputs[1], **attrs)
        return reshape(out, [size, examples, *sizes_of(out)[1:]])
    attrs |= {"shape": as_shape([*sizes[:-1], size * sizes[-1]])} if sizes else {}
    out = apply(op, *map(_into_channels, all_batched(inputs, batched, size)), **attrs)
    *middle, _ = sizes_of(out)
    last = sizes[-1] if sizes else sizes_of(inputs[1])[-1]
    return permute(reshape(out, [*middle, size, last]), (-2, *range(len(middle)), -1))


def _with_shape(op: Op, first: Tensor, second: Tensor, shape: Any, attrs: dict[str, Any]) -> Tensor:
    return apply(op, first, second, **attrs | {"shape": as_shape(shape)})


def _convolved(x: Tensor, filters: Tensor, attrs: dict[str, Any]) -> Tensor:
    return apply(CONVOLUTION, x, filters, **{k: v for k, v in attrs.items() if k != "shape"})


CONVOLUTION: Op = Op(
    "Conv",
    impl=_convolve,
    infer=lambda x, filters, **attrs: Spec(
        _output_dims(x.dims, filters.dims, **attrs), require_dtype(_DTYPES, x, filters)
    ),
    gradient=(
        lambda g, filters, x_shape, attrs: _with_shape(
            CONVOLUTION_BY_INPUT, g, filters, x_shape, attrs
        ),
        lambda g, x, filters_shape, attrs: _with_shape(
            CONVOLUTION_BY_FILTERS, x, g, filters_shape, attrs
        ),
    ),
    lower=window_lowering.convolution,
    batch=_batch,
    attributes=WINDOW_ATTRIBUTES,
)
# `(y, filters)` to the `x` of the attribute `shape`.
CONVOLUTION_BY_INPUT: Op = Op(
    "ConvBackpropInput",
    impl=_by_input,
    infer=_infer_by_input,
    gradient=(
        lambda g, filters, attrs: _convolved(g, filters, attrs),
        lambda g, y, filters_shape, attrs: _with_shape(
            CONVOLUTION_BY_FILTERS, g, y, filters_shape, attrs
        ),
    ),
    lower=window_lowering.convolution_by_input,
    batch=_batch,
    attributes={**WINDOW_ATTRIBUTES, "shape": Kind.INTS},
)
# `(x, y)` to the filters of the attribute `shape`.
CONVOLUTION_BY_FILTERS: Op = Op(
    "ConvBackpropFilter",
    impl=_by_filters,
    infer=_infer_by_filters,
    gradient=(
        lambda g, y, x_shape, attrs: _with_shape(CONVOLUTION_BY_INPUT, y, g, x_shape, attrs),
        lambda g, x, attrs: _convolved(x, g, attrs),
    ),
    lower=window_lowering.convolution_by_filters,
    batch=_batch,
    attributes={**WINDOW_ATTRIBUTES, "shape": Kind.INTS},
)
