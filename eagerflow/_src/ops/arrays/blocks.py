"""Moving blocks of an image between its spatial axes and its depth or batch axis."""

from __future__ import annotations

import math
from typing import Any

from eagerflow._src.core.convert import as_attribute, as_shape, convert, integer_tensor
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.shapes import show
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.creation import zeros
from eagerflow._src.ops.arrays.indexing import slice as block_of
from eagerflow._src.ops.arrays.joining import stack
from eagerflow._src.ops.arrays.padding import pad
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape, shape
from eagerflow._src.ops.arrays.transposing import permute
from eagerflow._src.ops.batch_rules import sizes_of


def _divided(length: Any, parts: Any, x: Tensor, subject: str) -> Any:
    if isinstance(parts, int) and (parts < 1 or (isinstance(length, int) and length % parts)):
        message = f"a length of {length} in shape {show(x.dims)} does not divide by {parts}."
        raise locate(ShapeError(message), subject)
    return length // parts


def _channels_last(input: TensorLike, data_format: str) -> Tensor:
    if data_format not in ("NHWC", "NCHW"):
        raise ValueError(f"data_format must be 'NHWC' or 'NCHW', got {data_format!r}")
    x = ensure_shape(input, [None] * 4)
    return x if data_format == "NHWC" else permute(x, (0, 2, 3, 1))


def _exchanged(x: Tensor, parts: Any, result: Any, data_format: str, name: str | None) -> Tensor:
    y = reshape(permute(reshape(x, parts), (0, 1, 3, 2, 4, 5)), result, name)
    return y if data_format == "NHWC" else permute(y, (0, 3, 1, 2))


def space_to_depth(
    input: TensorLike, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Each square block of pixels becomes one pixel with more channels."""
    x, k = _channels_last(input, data_format), block_size
    count, *image, depth = sizes_of(x)
    rows, columns = (_divided(length, k, x, "space_to_depth") for length in image)
    parts = count, rows, k, columns, k, depth
    return _exchanged(x, parts, (count, rows, columns, depth * k * k), data_format, name)


def depth_to_space(
    input: TensorLike, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Each pixel's channels become a square block of pixels."""
    x, k = _channels_last(input, data_format), block_size
    count, rows, columns, channels = sizes_of(x)
    depth = _divided(channels, k * k, x, "depth_to_space")
    parts = count, rows, columns, k, k, depth
    return _exchanged(x, parts, (count, rows * k, columns * k, depth), data_format, name)


def _interleaved(first: Any, second: Any) -> list[Any]:
    return [item for pair in zip(first, second, strict=True) for item in pair]


def space_to_batch(
    input: TensorLike, block_shape: Any, paddings: Any, name: str | None = None
) -> Tensor:
    """Pad the spatial axes, then move each place within a block to a batch entry of its own."""
    x, block = convert(input), list(as_shape(block_shape))
    end = len(block) + 1
    x = pad(x, [(0, 0), *as_attribute(paddings), *[(0, 0)] * (len(x.shape) - end)])
    sizes = sizes_of(x)
    grid = [_divided(n, k, x, "space_to_batch") for n, k in zip(sizes[1:], block, strict=False)]
    x = reshape(x, [sizes[0], *_interleaved(grid, block), *sizes[end:]])
    rest = range(2 * end - 1, len(x.shape))
    x = permute(x, [*range(2, 2 * end, 2), 0, *range(1, 2 * end - 1, 2), *rest])
    return reshape(x, [sizes[0] * math.prod(block), *grid, *sizes[end:]], name)


def batch_to_space(
    input: TensorLike, block_shape: Any, crops: Any, name: str | None = None
) -> Tensor:
    """The inverse of `space_to_batch`. One number as `block_shape` means a square block."""
    x, block = convert(input), as_attribute(block_shape)
    block = [block] * 2 if isinstance(block, int) else list(block)
    sizes, end = sizes_of(x), len(block) + 1
    count = _divided(sizes[0], math.prod(block), x, "batch_to_space")
    x = reshape(x, [*block, count, *sizes[1:]])
    spatial = _interleaved(range(end, 2 * end - 1), range(end - 1))
    x = permute(x, [end - 1, *spatial, *range(2 * end - 1, len(x.shape))])
    lengths = [n * k for n, k in zip(sizes[1:], block, strict=False)]
    pairs = [list(pair) for pair in as_attribute(crops)]
    kept = [n - before - after for n, (before, after) in zip(lengths, pairs, strict=True)]
    if any(isinstance(n, int) and n < 0 for n in kept):
        raise locate(ShapeError(f"cannot crop {pairs} from {lengths}."), "batch_to_space")
    begin = [0, *[before for before, _ in pairs], *[0] * len(sizes[end:])]
    whole = reshape(x, [count, *lengths, *sizes[end:]])
    return block_of(whole, begin, [count, *kept, *sizes[end:]], name)


def required_space_to_batch_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The paddings that make each size divide by its block, and the crops that undo the extra."""
    sizes, block = integer_tensor(input_shape), integer_tensor(block_shape)
    none = zeros(shape(block), block.dtype)
    base = stack([none, none], 1) if base_paddings is None else integer_tensor(base_paddings)
    crops = stack([none, -(sizes + base[:, 0] + base[:, 1]) % block], 1, name)
    return base + crops, crops
