"""The convolution functions."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core.convert import as_shape, convert, convert_pair
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.nn.convolution_ops import (
    CONVOLUTION,
    CONVOLUTION_BY_FILTERS,
    CONVOLUTION_BY_INPUT,
)
from eagerflow._src.ops.nn.layouts import Layout, layout_of, refusal


def _convolve(
    layout: Layout,
    input: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: Any,
    dilations: Any,
    name: str,
) -> Tensor:
    x, w = convert_pair(input, filters)
    attrs = layout.attributes(strides, dilations, padding)
    return layout.run_batched(lambda x: apply(CONVOLUTION, x, w, name=name, **attrs), x)


def _spatial_rank(*tensors: Tensor) -> int | None:
    return next((t.ndim - 2 for t in tensors if t.ndim is not None), None)


def convolution(
    input: TensorLike,
    filters: TensorLike,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Slide filters `[*window, inputs, outputs]` over any number of spatial axes.

    Filters with fewer inputs than there are channels make a grouped convolution.
    """
    x, w = convert_pair(input, filters)
    layout = layout_of(data_format, _spatial_rank(w, x))
    return _convolve(layout, x, w, strides, padding, dilations, name or "convolution")


def conv1d(
    input: TensorLike,
    filters: TensorLike,
    stride: Any,
    padding: Any,
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`convolution` along one axis."""
    layout = layout_of(data_format, 1)
    return _convolve(layout, input, filters, stride, padding, dilations, name or "conv1d")


def conv2d(
    input: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`convolution` along two axes."""
    layout = layout_of(data_format, 2)
    return _convolve(layout, input, filters, strides, padding, dilations, name or "Conv2D")


def conv3d(
    input: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`convolution` along three axes."""
    layout = layout_of(data_format, 3)
    return _convolve(layout, input, filters, strides, padding, dilations, name or "Conv3D")


def atrous_conv2d(
    value: TensorLike, filters: TensorLike, rate: int, padding: str, name: str | None = None
) -> Tensor:
    """`conv2d` with `rate` as both dilations."""
    return conv2d(value, filters, 1, padding, dilations=rate, name=name)


def _as_grouped(shape: Any) -> list[Any]:
    """The shape of depthwise filters as those of a convolution with a group per channel."""
    return [shape[0], shape[1], 1, shape[2] * shape[3]]


def _grouped_filters(filter: Tensor) -> Tensor:
    return reshape(filter, _as_grouped(sizes_of(ensure_shape(filter, [None] * 4))))


def depthwise_conv2d(
    input: TensorLike,
    filter: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Convolve each channel alone, with filters `[height, width, channels, multiplier]`."""
    x, w = convert_pair(input, filter)
    layout = layout_of(data_format, 2)
    channels = x.shape[-3 if layout.channels_first else -1]
    if w.ndim == 4 and None not in (channels, w.shape[2]) and channels != w.shape[2]:
        raise refusal(f"the input has {channels} channels, but the filter is {w.shape}.")
    return _convolve(
        layout, x, _grouped_filters(w), strides, padding, dilations, name or "depthwise"
    )


def separable_conv2d(
    input: TensorLike,
    depthwise_filter: TensorLike,
    pointwise_filter: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`depthwise_conv2d`, and then a 1 by 1 convolution that mixes the channels."""
    x = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    mixer = ensure_shape(convert(pointwise_filter, None, x.dtype), [1, 1, None, None])
    return conv2d(x, mixer, 1, "VALID", data_format, name=name or "separable_conv2d")


def _channels_last_shape(layout: Layout, shape: Any) -> list[Any]:
    shape = as_shape(shape)
    length = shape.shape[0] if isinstance(shape, Tensor) else len(shape)
    if length not in (None, layout.rank + 2):
        raise refusal(f"the output shape needs {layout.rank + 2} sizes, but has {length}.")
    return layout.channels_last([shape[axis] for axis in range(layout.rank + 2)])


def _transposed(
    layout: Layout,
    input: TensorLike,
    filters: TensorLike,
    output_shape: Any,
    strides: Any,
    padding: Any,
    dilations: Any,
    name: str | None,
) -> Tensor:
    y, w = convert_pair(input, filters)
    attrs = layout.attributes(strides, dilations, padding)
    attrs |= {"shape": as_shape(_channels_last_shape(layout, output_shape))}
    name = name or f"conv{layout.rank}d_transpose"
    return layout.run(lambda y: apply(CONVOLUTION_BY_INPUT, y, w, name=name, **attrs), y)


def conv_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `convolution`, with filters `[*window, outputs, inputs]`."""
    y, w = convert_pair(input, filters)
    layout = layout_of(data_format, _spatial_rank(w, y))
    return _transposed(layout, y, w, output_shape, strides, padding, dilations, name)


def conv1d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv1d`."""
    layout = layout_of(data_format, 1)
    return _transposed(layout, input, filters, output_shape, strides, padding, dilations, name)


def conv2d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv2d`."""
    layout = layout_of(data_format, 2)
    return _transposed(layout, input, filters, output_shape, strides, padding, dilations, name)


def conv3d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv3d`."""
    layout = layout_of(data_format, 3)
    return _transposed(layout, input, filters, output_shape, strides, padding, dilations, name)


def atrous_conv2d_transpose(
    value: TensorLike,
    filters: TensorLike,
    output_shape: Any,
    rate: int,
    padding: str,
    name: str | None = None,
) -> Tensor:
    """The transpose of `atrous_conv2d`."""
    return conv2d_transpose(value, filters, output_shape, 1, padding, dilations=rate, name=name)


def depthwise_conv2d_backprop_input(
    input_sizes: Any,
    filter: TensorLike,
    out_backprop: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d` by its input."""
    y, w = convert_pair(out_backprop, filter)
    w = _grouped_filters(w)
    return conv2d_transpose(y, w, input_sizes, strides, padding, data_format, dilations, name)


def conv2d_backprop_filter(
    input: TensorLike,
    filter_sizes: Any,
    out_backprop: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv2d` by its filters."""
    layout = layout_of(data_format, 2)
    operands = map(layout.to_channels_last, convert_pair(input, out_backprop))
    attrs = layout.attributes(strides, dilations, padding)
    return apply(
        CONVOLUTION_BY_FILTERS, *operands, shape=as_shape(filter_sizes), name=name, **attrs
    )


def depthwise_conv2d_backprop_filter(
    input: TensorLike,
    filter_sizes: Any,
    out_backprop: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d` by its filter."""
    shape = as_shape(filter_sizes)
    grouped = conv2d_backprop_filter(
        input, _as_grouped(shape), out_backprop, strides, padding, data_format, dilations
    )
    return reshape(grouped, shape, name)
