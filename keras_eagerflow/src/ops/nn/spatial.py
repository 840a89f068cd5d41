"""Convolutions, pools and patches. Each works with the channels last."""

from __future__ import annotations

from typing import Any

import numpy as np
from keras.src.backend.common import backend_utils
from keras.src.backend.common.standardization import standardize_data_format

import eagerflow as tf
from keras_eagerflow.src.ops.numpy import moveaxis
from keras_eagerflow.src.tensors import cast, convert_to_tensor, inexact, shape


def to_channels_last(x: Any, data_format: str | None, axis: int = 1) -> Any:
    is_first = standardize_data_format(data_format) == "channels_first"
    return moveaxis(x, axis, -1) if is_first else convert_to_tensor(x)


def from_channels_last(x: Any, data_format: str | None, axis: int = 1) -> Any:
    return moveaxis(x, -1, axis) if standardize_data_format(data_format) == "channels_first" else x


def _per_axis(value: Any, count: int) -> list[Any]:
    return [value] * count if value is None or np.ndim(value) == 0 else list(value)


def _pool(op: Any) -> Any:
    def pooled(
        inputs: Any,
        pool_size: Any,
        strides: Any = None,
        padding: str = "valid",
        data_format: str | None = None,
    ) -> Any:
        x = to_channels_last(inputs, data_format)
        window = _per_axis(pool_size, x.ndim - 2)
        steps = window if strides is None else _per_axis(strides, x.ndim - 2)
        return from_channels_last(op(x, window, steps, padding.upper()), data_format)

    return pooled


max_pool = _pool(tf.nn.max_pool)
average_pool = _pool(tf.nn.avg_pool)


def _adaptive_pool(reduce: Any) -> Any:
    def pooled(inputs: Any, output_size: Any, data_format: str | None = None) -> Any:
        x = to_channels_last(inputs, data_format)
        for axis, count in enumerate(_per_axis(output_size, x.ndim - 2), 1):
            length, before = shape(x)[axis], [slice(None)] * axis
            spans = [
                slice(i * length // count, -(-(i + 1) * length // count)) for i in range(count)
            ]
            x = tf.stack([reduce(x[(*before, span)], axis) for span in spans], axis)
        return from_channels_last(x, data_format)

    return pooled


adaptive_max_pool = _adaptive_pool(tf.reduce_max)
adaptive_average_pool = _adaptive_pool(tf.reduce_mean)


def conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Any:
    kernel = inexact(kernel)
    x = to_channels_last(cast(inputs, kernel.dtype), data_format)
    if (x.dims[-1] or 0) % (kernel.dims[-2] or 1):  # A multiple makes groups.
        backend_utils.check_conv_input_channels(x, kernel, "channels_last")
    steps, rates = _per_axis(strides, x.ndim - 2), _per_axis(dilation_rate, x.ndim - 2)
    y: Any = tf.nn.convolution(x, kernel, steps, padding.upper(), dilations=rates)
    if 0 in y.dims[1:-1] and 0 not in x.dims:
        raise ValueError(
            "The convolution operation resulted in an empty output. The input, of shape "
            f"{x.shape}, is too small for a kernel of shape {kernel.shape}."
        )
    return from_channels_last(y, data_format)


def depthwise_conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Any:
    inputs, kernel = convert_to_tensor(inputs), convert_to_tensor(kernel)
    backend_utils.check_conv_input_channels(inputs, kernel, standardize_data_format(data_format))
    *window, channels, multiplier = shape(kernel)
    grouped = tf.reshape(kernel, [*window, 1, channels * multiplier])
    return conv(inputs, grouped, strides, padding, data_format, dilation_rate)


def separable_conv(
    inputs: Any,
    depthwise_kernel: Any,
    pointwise_kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Any:
    x = depthwise_conv(inputs, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return conv(x, pointwise_kernel, data_format=data_format)


def conv_transpose(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    output_padding: Any = None,
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Any:
    """The whole transposed convolution, then cropped or padded to what Keras asks for."""
    kernel = inexact(kernel)
    x = to_channels_last(cast(inputs, kernel.dtype), data_format)
    backend_utils.check_conv_transpose_input_channels(x, kernel, "channels_last")
    batch, *lengths, _ = shape(x)
    steps, rates = _per_axis(strides, len(lengths)), _per_axis(dilation_rate, len(lengths))
    reaches = [(size - 1) * rate for size, rate in zip(kernel.dims, rates, strict=False)]
    whole = [(n - 1) * step + r + 1 for n, step, r in zip(lengths, steps, reaches, strict=True)]
    sizes = [batch, *whole, kernel.dims[-2]]
    y = tf.nn.conv_transpose(x, kernel, sizes, steps, "VALID", dilations=rates)
    pads = backend_utils.compute_conv_transpose_padding_args_for_jax(
        x.dims, kernel.dims, steps, padding, output_padding, rates
    )
    extra = np.array([(0, 0), *np.subtract(pads, np.array(reaches)[:, None]), (0, 0)])
    if (extra > 0).any():
        y = tf.pad(y, np.maximum(extra, 0))
    cuts = np.maximum(-extra, 0).tolist()
    return from_channels_last(y[tuple(slice(a, -b or None) for a, b in cuts)], data_format)


def _patch_kernel(window: list[int], channels: int, dtype: Any) -> Any:
    """The kernel that copies each patch into the channels."""
    count = channels * window[0] * window[1]
    return tf.transpose(
        tf.reshape(tf.eye(count, dtype=dtype), [channels, *window, count]), [1, 2, 0, 3]
    )


def unfold(
    input: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Any:
    window, rates, pads, steps = (_per_axis(v, 2) for v in (kernel_size, dilation, padding, stride))
    x = tf.pad(moveaxis(input, 1, -1), [[0, 0], *[[p, p] for p in pads], [0, 0]])
    patches = tf.image.extract_patches(x, [1, *window, 1], [1, *steps, 1], [1, *rates, 1], "VALID")
    batch, rows, columns, depth = shape(patches)
    patches = tf.reshape(patches, [batch, rows * columns, window[0] * window[1], shape(x)[-1]])
    return tf.reshape(tf.transpose(patches, [0, 3, 2, 1]), [batch, depth, rows * columns])


def fold(
    x: Any, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Any:
    x = inexact(x)
    given = (output_size, kernel_size, dilation, padding, stride)
    sizes, window, rates, pads, steps = (np.array(_per_axis(v, 2)) for v in given)
    batch, depth, _ = shape(x)
    padded, channels = sizes + 2 * pads, depth // int(window.prod())
    counts = (padded - rates * (window - 1) - 1) // steps + 1
    patches = moveaxis(tf.reshape(x, [batch, depth, *counts.tolist()]), 1, -1)
    kernel, whole = (
        _patch_kernel(window.tolist(), channels, x.dtype),
        [batch, *padded.tolist(), channels],
    )
    y = tf.nn.conv_transpose(
        patches, kernel, whole, steps.tolist(), "VALID", dilations=rates.tolist()
    )
    (top, left), (bottom, right) = pads.tolist(), (pads + sizes).tolist()
    return moveaxis(y[:, top:bottom, left:right], -1, 1)


def depth_to_space(x: Any, block_size: int, data_format: str = "channels_last") -> Any:
    x = convert_to_tensor(x)
    if data_format == "channels_last":
        return tf.nn.depth_to_space(x, block_size)
    batch, _, rows, columns = shape(x)
    x = tf.reshape(x, [batch, -1, block_size, block_size, rows, columns])
    x = tf.transpose(x, [0, 1, 4, 2, 5, 3])
    return tf.reshape(x, [batch, shape(x)[1], rows * block_size, columns * block_size])


def space_to_depth(x: Any, block_size: int, data_format: str = "channels_last") -> Any:
    x = convert_to_tensor(x)
    if data_format == "channels_last":
        return tf.nn.space_to_depth(x, block_size)
    batch, channels, height, width = shape(x)
    rows, columns = height // block_size, width // block_size
    x = tf.reshape(x, [batch, channels, rows, block_size, columns, block_size])
    x = tf.transpose(x, [0, 1, 3, 5, 2, 4])
    return tf.reshape(x, [batch, channels * block_size**2, rows, columns])
