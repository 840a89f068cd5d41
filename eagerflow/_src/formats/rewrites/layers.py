"""Rewrites of convolutions and poolings. TensorFlow's CPU kernels lack many of their options."""

from __future__ import annotations

import math
from typing import Any

import eagerflow as tf
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.formats.portable.scopes import NoFormError
from eagerflow._src.formats.rewrites.foreign import counting, joined, longs, raw, rewrites, sizes
from eagerflow._src.ops.arrays.conversion import in_float32_at_least
from eagerflow._src.ops.arrays.shaping import sizes_of


def is_depthwise(filters: Dims, x: Dims, strides: Any) -> bool:
    """Whether TensorFlow's depthwise types compute it."""
    if len(strides) != 2 or strides[0] != strides[1] or not filters or not x:
        return False
    return filters[2] == 1 and (x[3] or 1) > 1 and filters[3] is not None


def _listed(shape: Any, rank: int) -> list[Any]:
    """Each size as an integer, or else as a tensor."""
    parts = shape if isinstance(shape, tuple) else tf.unstack(longs(shape), rank + 2)
    return [n if isinstance(n, int) else longs(n) for n in parts]


def _shape(x: Tensor, rank: int) -> list[Any]:
    return _listed(tuple(sizes_of(tf.ensure_shape(x, [None] * (rank + 2)))), rank)


def _static(shape: list[Any]) -> Dims:
    return tuple(size if isinstance(size, int) else None for size in shape)


def _dilated(filters: Tensor, dilations: Any) -> Tensor:
    """With zeros between the taps."""
    for axis, rate in enumerate(dilations):
        if rate > 1:
            shape = _shape(filters, len(dilations))
            rows = tf.reshape(filters, [math.prod(shape[:axis]), shape[axis], 1, -1])
            spaced = tf.pad(rows, [[0, 0], [0, 0], [0, rate - 1], [0, 0]])
            filters = tf.reshape(spaced, [*shape[:axis], shape[axis] * rate, *shape[axis + 1 :]])
            filters = filters[*[slice(None)] * axis, : 1 - rate]
    return filters


def _own_channels(channels: Any, shape: list[Any]) -> Tensor:
    """For each channel and each output, whether they are in one group."""
    per_group, outputs = longs(shape[-2]), longs(shape[-1])
    group = counting(shape[-1]) // (outputs * per_group // longs(channels))
    return tf.equal(counting(channels)[:, None] // per_group, group)


def _ungrouped(filters: Tensor, channels: Any, rank: int) -> Tensor:
    """Filters for all channels, with zeros for those of other groups."""
    shape = _shape(filters, rank)
    if isinstance(channels, int) and isinstance(shape[-2], int) and channels == shape[-2]:
        return filters
    repeated = tf.gather(filters, counting(channels) % longs(shape[-2]), axis=rank)
    return tf.where(_own_channels(channels, shape), repeated, 0)


def _window(strides: Any, padding: Any, **others: Any) -> dict[str, Any]:
    """Explicit padding is added beforehand."""
    attrs = {name: [1, *value, 1] for name, value in {"strides": strides, **others}.items()}
    return attrs | {"padding": padding if isinstance(padding, str) else "VALID"}


def _pairs(padding: Any) -> Any:
    return None if isinstance(padding, str) else [(0, 0), *padding, (0, 0)]


def _padded(x: Tensor, padding: Any) -> Tensor:
    return x if isinstance(padding, str) else tf.pad(x, _pairs(padding))


def _in_two_axes(attrs: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a window over one axis, for an axis of size 1 before it."""
    first = {"strides": attrs["strides"][0], "padding": (0, 0)}
    return {n: v if isinstance(v, str) else (first.get(n, 1), *v) for n, v in attrs.items()}


def _type(rank: int, is_by_channel: bool, suffix: str = "") -> str:
    if rank > 3:
        raise NoFormError
    if rank == 3:
        return f"Conv3D{suffix}V2" if suffix else "Conv3D"
    return ("DepthwiseConv2dNative" if is_by_channel else "Conv2D") + suffix


def _by_channel(shape: list[Any], channels: int) -> list[Any]:
    return [*shape[:2], channels, shape[3] // channels]


@rewrites("Conv")
def _convolve(x: Tensor, filters: Tensor, **attrs: Any) -> Any:
    strides, dilations, padding = attrs["strides"], attrs["dilations"], attrs["padding"]
    if (rank := len(strides)) == 1:
        return tf.squeeze(_convolve(x[:, None], filters[None], **_in_two_axes(attrs)), [1])
    channels, window = _shape(x, rank)[-1], _window(strides, padding)
    if is_by_channel := is_depthwise(filters.dims, x.dims, strides):
        filters = _dilated(
            tf.reshape(filters, _by_channel(_shape(filters, 2), channels)), dilations
        )
    elif rank == 2:
        window = _window(strides, padding, dilations=dilations)
    else:
        filters = _dilated(_ungrouped(filters, channels, rank), dilations)
    dims = (None,) * (rank + 2)
    return raw(_type(rank, is_by_channel), _padded(x, padding), filters, dims=dims, **window)


@rewrites("ConvBackpropInput")
def _by_input(y: Tensor, filters: Tensor, shape: Any, **attrs: Any) -> Any:
    strides, padding = attrs["strides"], attrs["padding"]
    full = _listed(shape, rank := len(strides))
    if rank == 1:
        wide = (full[0], 1, *full[1:])
        return tf.squeeze(_by_input(y[:, None], filters[None], wide, **_in_two_axes(attrs)), [1])
    if is_by_channel := is_depthwise(filters.dims, _static(full), strides):
        filters = tf.reshape(filters, _by_channel(_shape(filters, 2), full[-1]))
    else:
        filters = _ungrouped(filters, full[-1], rank)
    pairs = _pairs(padding) or [(0, 0)] * (rank + 2)
    padded = tf.cast(
        longs([size + sum(pair) for size, pair in zip(full, pairs, strict=True)]), tf.int32
    )
    inputs = padded, _dilated(filters, attrs["dilations"]), y
    type = _type(rank, is_by_channel, "BackpropInput")
    x = raw(type, *inputs, dims=(None,) * (rank + 2), **_window(strides, padding))
    return x if isinstance(padding, str) else x[tuple(slice(a, -b or None) for a, b in pairs)]


@rewrites("ConvBackpropFilter")
def _by_filters(x: Tensor, y: Tensor, shape: Any, **attrs: Any) -> Tensor:
    strides, dilations, padding = attrs["strides"], attrs["dilations"], attrs["padding"]
    own = _listed(shape, rank := len(strides))
    if rank == 1:
        return _by_filters(x[:, None], y[:, None], (1, *own), **_in_two_axes(attrs))[0]
    channels, is_by_channel = _shape(x, rank)[-1], is_depthwise(_static(own), x.dims, strides)
    spans = [(taps - 1) * rate + 1 for taps, rate in zip(own, dilations, strict=False)]
    wide = [*spans, *(_by_channel(own, channels)[2:] if is_by_channel else [channels, own[-1]])]
    type = _type(rank, is_by_channel, "BackpropFilter")
    found = raw(type, _padded(x, padding), wide, y, dims=_static(wide), **_window(strides, padding))
    found = found[tuple(slice(None, None, rate) for rate in dilations)]
    if is_by_channel or (_static([channels]) == _static(own[-2:-1]) != (None,)):
        return tf.reshape(found, own)
    grouped = tf.reshape(
        tf.where(_own_channels(channels, own), found, 0), [math.prod(own[:-2]), -1, *own[-2:]]
    )
    return tf.reshape(tf.reduce_sum(grouped, 1), own)


def _taps(shape: list[Any], window: Any, strides: Any, dilations: Any, padding: Any) -> Any:
    """The pixel that each tap of each window reads, or -1; and the windows along each axis."""
    pixels, counts = tf.zeros([1, 1], tf.int64), []
    axes = zip(map(longs, shape[1:-1]), window, strides, dilations, strict=True)
    for axis, (size, taps, stride, rate) in enumerate(axes):
        span = (taps - 1) * rate + 1
        if padding == "SAME":
            count = (size + stride - 1) // stride
            before = tf.maximum((count - 1) * stride + span - size, 0) // 2
        else:
            pair: Any = (0, 0) if padding == "VALID" else padding[axis]
            before, after = pair
            count = (size + before + after - span) // stride + 1
        own = (counting(count)[:, None] * stride + counting(taps) * rate - before)[:, None]
        earlier = pixels[:, None, :, None]
        pixels = tf.where((earlier >= 0) & (own >= 0) & (own < size), earlier * size + own, -1)
        pixels = tf.reshape(pixels, [-1, math.prod(window[: axis + 1])])
        counts.append(count)
    return pixels, counts


def _as_pixels(x: Tensor) -> Tensor:
    """With the spatial axes joined into one."""
    return tf.reshape(x, [sizes(x)[0], tf.reduce_prod(sizes(x)[1:-1]), sizes(x)[-1]])


def _windows(x: Tensor, outside: Any, attrs: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """`[batch, windows, taps, channels]`, and the shape of one value for each window."""
    shape = _shape(x, len(attrs["strides"]))
    pixels, counts = _taps(shape, **attrs)
    padded = tf.pad(_as_pixels(x), [[0, 0], [1, 0], [0, 0]], constant_values=outside)
    return tf.gather(padded, pixels + 1, axis=1), joined([shape[0]], counts, [shape[-1]])


def _native_pool(type: str, x: Tensor, attrs: dict[str, Any]) -> Any:
    rank = len(attrs["strides"])
    if rank > 3 or set(attrs["dilations"]) != {1} or not isinstance(attrs["padding"], str):
        return None
    x, attrs = (x[:, None], _in_two_axes(attrs)) if rank == 1 else (x, attrs)
    window = _window(attrs["strides"], attrs["padding"], ksize=attrs["window"])
    y = raw(type + "3D" * (rank == 3), x, **window)
    return tf.squeeze(y, [1]) if rank == 1 else y


def _lowest(x: Tensor) -> Any:
    return x.dtype.min if x.dtype.is_integer else -math.inf


@rewrites("MaxPool")
def _max_pool(x: Tensor, **attrs: Any) -> Any:
    if x.dtype.size < 8 and (y := _native_pool("MaxPool", x, attrs)) is not None:
        return y
    windows, shape = _windows(x, _lowest(x), attrs)
    return tf.reshape(tf.reduce_max(windows, 2), shape)


def _counts(shape: list[Any], dtype: Any, attrs: dict[str, Any]) -> Tensor:
    return tf.reduce_sum(tf.cast(_taps(shape, **attrs)[0] >= 0, dtype), 1, keepdims=True)


@rewrites("AvgPool")
def _average_pool(x: Tensor, **attrs: Any) -> Any:
    if x.dtype.size < 8 and (y := _native_pool("AvgPool", x, attrs)) is not None:
        return y
    windows, shape = _windows(in_float32_at_least(x), 0, attrs)
    counts = _counts(_shape(x, len(attrs["strides"])), windows.dtype, attrs)
    return tf.cast(tf.reshape(tf.reduce_sum(windows, 2) / counts, shape), x.dtype)


@rewrites("MaxPoolChoice")
def _choice(x: Tensor, y: Tensor, **attrs: Any) -> Tensor:
    windows, shape = _windows(x, _lowest(x), attrs)
    is_peak = tf.equal(windows, _as_pixels(y)[:, :, None]) | tf.not_equal(windows, windows)
    is_peak &= _taps(_shape(x, len(attrs["strides"])), **attrs)[0][..., None] >= 0
    taps = tf.range(math.prod(attrs["window"]))[:, None]
    return tf.reshape(tf.reduce_min(tf.where(is_peak, taps, taps[-1]), 2), shape)


def _is_chosen(choice: Tensor, attrs: dict[str, Any]) -> Tensor:
    return tf.equal(_as_pixels(choice)[:, :, None], tf.range(math.prod(attrs["window"]))[:, None])


@rewrites("MaxPoolGradGrad")
def _pick(x: Tensor, choice: Tensor, **attrs: Any) -> Tensor:
    windows, shape = _windows(x, 0, attrs)
    return tf.reshape(tf.reduce_sum(tf.where(_is_chosen(choice, attrs), windows, 0), 2), shape)


def _spread(shares: Tensor, shape: list[Any], attrs: dict[str, Any]) -> Tensor:
    """Adds up what each tap gives to its pixel."""
    pixels, count = _taps(shape, **attrs)[0], math.prod(shape[1:-1])
    totals = tf.math.unsorted_segment_sum(tf.transpose(shares, [1, 2, 0, 3]), pixels, count)
    return tf.reshape(tf.transpose(totals, [1, 0, 2]), shape)


@rewrites("MaxPoolGrad")
def _unpool(y: Tensor, choice: Tensor, shape: Any, **attrs: Any) -> Tensor:
    shares = tf.where(_is_chosen(choice, attrs), _as_pixels(y)[:, :, None], 0)
    return _spread(shares, _listed(shape, len(attrs["strides"])), attrs)


@rewrites("AvgPoolGrad")
def _spread_average(y: Tensor, shape: Any, **attrs: Any) -> Tensor:
    full = _listed(shape, len(attrs["strides"]))
    shares = (_as_pixels(y) / _counts(full, y.dtype, attrs))[:, :, None]
    return _spread(tf.tile(shares, [1, 1, math.prod(attrs["window"]), 1]), full, attrs)
