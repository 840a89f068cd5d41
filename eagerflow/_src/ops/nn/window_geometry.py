"""The geometry of the sliding windows of convolution and pooling.

Those ops take `[batch, *spatial, channels]` arrays, and the attributes `strides` and `dilations`
(an int per spatial axis) and `padding` ("SAME", "VALID", or a pair per spatial axis).
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.op import Kind
from eagerflow._src.core.shapes import Dims, show
from eagerflow._src.core.tensor import Array

WINDOW_ATTRIBUTES = {"strides": Kind.INTS, "dilations": Kind.INTS, "padding": Kind.TEXT | Kind.INTS}


class Axis(NamedTuple):
    """One spatial axis. Tap `t` of window `w` reads `w * stride + t * dilation - before`."""

    size: int
    taps: int
    stride: int
    dilation: int
    # The padding at each end.
    before: int
    after: int

    @property
    def span(self) -> int:
        """The length that one window covers."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def windows(self) -> int:
        """The length of the output."""
        return (self.before + self.size + self.after - self.span) // self.stride + 1

    def reach(self, tap: int) -> tuple[slice, slice]:
        """The windows in which this tap is not padding, and the elements that it reads in them."""
        offset = tap * self.dilation - self.before
        first = max(0, -(offset // self.stride))
        count = max(0, min(self.windows, (self.size - 1 - offset) // self.stride + 1) - first)
        start = first * self.stride + offset
        return slice(first, first + count), slice(start, start + count * self.stride, self.stride)


def _axis(size: int, taps: int, stride: int, dilation: int, padding: Any) -> Axis:
    if taps < 1:
        raise ShapeError(f"a window needs at least one element, got size {taps}.")
    axis = Axis(size, taps, stride, dilation, *((0, 0) if isinstance(padding, str) else padding))
    if padding == "SAME":
        missing = max(0, (-(-size // stride) - 1) * stride + axis.span - size)
        return axis._replace(before=missing // 2, after=missing - missing // 2)
    if axis.windows < 0:
        raise ShapeError(f"a window that spans {axis.span} does not fit in a length of {size}.")
    return axis


def _per_axis(padding: Any, count: int) -> Sequence[Any]:
    return [padding] * count if isinstance(padding, str) else padding


def window_axes(
    shape: Sequence[int],
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Any,
) -> list[Axis]:
    """The spatial axes of an input of this whole shape."""
    return list(
        map(_axis, shape[1:-1], window, strides, dilations, _per_axis(padding, len(window)))
    )


def of_window_rank(dims: Dims, strides: Sequence[int], label: str) -> tuple[Any, ...]:
    """The dims of an operand, which has two axes besides the spatial ones."""
    rank = len(strides) + 2
    if dims is not None and len(dims) != rank:
        raise ShapeError(f"{label} must have rank {rank}, but the shape is {show(dims)}.")
    return dims or (None,) * rank


def windowed_dims(
    dims: Dims, window: Sequence[Any], strides: Any, dilations: Any, padding: Any
) -> tuple[Any, ...]:
    """The input's dims, with the number of windows along each spatial axis."""
    batch, *sizes, channels = of_window_rank(dims, strides, "the input")
    axes = zip(sizes, window, strides, dilations, _per_axis(padding, len(sizes)), strict=True)
    return (batch, *[None if None in axis[:2] else _axis(*axis).windows for axis in axes], channels)


def tap_slices(axes: Sequence[Axis]) -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    """For each tap, in row-major order: an index into the output, and one into the input."""
    for reaches in itertools.product(*[map(axis.reach, range(axis.taps)) for axis in axes]):
        windows, elements = zip(*reaches, strict=True)
        yield (slice(None), *windows), (slice(None), *elements)


def patches(xp: Any, x: Array, axes: Sequence[Axis]) -> Array:
    """A view `[batch, *windows, *taps, channels]` of `x` padded with zeros."""
    if any(axis.before or axis.after for axis in axes):
        lengths = [axis.before + axis.size + axis.after for axis in axes]
        padded = xp.zeros((len(x), *lengths, x.shape[-1]), x.dtype)
        padded[:, *[slice(axis.before, axis.before + axis.size) for axis in axes]] = x
        x = padded
    pairs = list(zip(axes, x.strides[1:-1], strict=True))
    steps = [axis.stride * n for axis, n in pairs] + [axis.dilation * n for axis, n in pairs]
    shape = (len(x), *[a.windows for a in axes], *[a.taps for a in axes], x.shape[-1])
    return xp.lib.stride_tricks.as_strided(x, shape, (x.strides[0], *steps, x.strides[-1]))
