"""Windows of one size, each at its own place in its image."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.shaping import ensure_shape, shape
from eagerflow._src.ops.math.arithmetic import maximum, minimum
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.math.reductions import reduce_max, reduce_mean, reduce_min
from eagerflow._src.ops.math.statistics import reduce_std
from eagerflow._src.ops.nn.layouts import refusal
from eagerflow._src.ops.random.draws import normal, uniform


def _filler(images: Tensor, sizes: Tensor, noise: str) -> Any:
    """Uniform noise spans an image's values. Gaussian noise has the moments of each channel."""
    if noise == "zero":
        return 0
    if noise not in ("uniform", "gaussian"):
        raise refusal(f"noise must be 'uniform', 'gaussian' or 'zero', got {noise!r}.")
    axes = [1, 2, 3] if noise == "uniform" else [1, 2]
    low, high = reduce_min(images, axes, True), reduce_max(images, axes, True)
    if noise == "uniform":
        return low + (high - low) * uniform(sizes, dtype=images.dtype)
    spread = reduce_std(images, axes, True) * normal(sizes, dtype=images.dtype)
    return minimum(maximum(reduce_mean(images, axes, True) + spread, low), high)


def glimpses(
    input: TensorLike,
    size: Any,
    offsets: TensorLike,
    centered: bool,
    normalized: bool,
    noise: str,
    marks_middle: bool,
    name: str | None,
) -> Tensor:
    """With `marks_middle` an offset gives the middle of its window, and else the corner."""
    images = ensure_shape(convert(input, None, dtypes.float32), [None] * 4)
    size = ensure_shape(convert(size, dtypes.int32), [2])
    at = ensure_shape(convert(offsets, dtypes.float32), [images.shape[0], 2])
    extents = shape(images)[1:3]
    whole = cast(extents, dtypes.float32)
    at = at * whole if normalized else at
    if centered:
        at = (at / 2 if marks_middle else at) + whole / 2
    corners = cast(at - cast(size, dtypes.float32) / 2 if marks_middle else at, dtypes.int32)
    found, is_inside = images, []
    for axis in (0, 1):
        places = corners[:, axis, None] + counting(size[axis])
        is_inside.append((places >= 0) & (places < extents[axis]))
        found = gather(found, select(is_inside[axis], places, 0), axis=axis + 1, batch_dims=1)
    is_seen = is_inside[0][:, :, None, None] & is_inside[1][:, None, :, None]
    return select(is_seen, found, _filler(images, shape(found), noise), name)


def extract_glimpse(
    input: TensorLike,
    size: Any,
    offsets: TensorLike,
    centered: bool = True,
    normalized: bool = True,
    noise: str = "uniform",
    name: str | None = None,
) -> Tensor:
    """A window of each image of a batch, with noise where it lies outside.

    An offset is `(y, x)` of the window's corner: from the image's middle if `centered`, and in
    shares of its size if `normalized`. With both, -1 to 1 spans the image, for the window's middle.
    """
    return glimpses(
        input, size, offsets, centered, normalized, noise, centered and normalized, name
    )
