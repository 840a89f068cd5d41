"""TensorFlow 1's resizing, which lines up the first pixels' centres, not the images' edges."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eagerflow._src.core.convert import as_attribute, convert
from eagerflow._src.core.dtypes import float32, int32
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.conversion import cast, identity
from eagerflow._src.ops.arrays.repeating import length_of, take
from eagerflow._src.ops.image import resizing
from eagerflow._src.ops.math.arithmetic import maximum, minimum


def _resampled(x: Tensor, axis: int, new: Any, is_linear: bool, align_corners: bool) -> Tensor:
    last = length_of(x, axis) - 1
    spans = (last, maximum(new - 1, 1)) if align_corners else (last + 1, new)
    old_span, new_span = (cast(span, float32) for span in spans)
    at = cast(creation.range(new), float32) * (old_span / new_span)

    def pixels(places: Tensor) -> Tensor:
        return take(x, minimum(cast(places, int32), last), axis)

    if not is_linear:
        return pixels(at + 0.5 * align_corners)
    low, high = cast(pixels(at), float32), cast(pixels(at + 1), float32)
    return low + (high - low) * (at % 1)[(..., *[None] * (-1 - axis))]


def resizer(method: str) -> Callable[..., Tensor]:
    def resize(
        images: TensorLike,
        size: Any,
        align_corners: bool = False,
        name: str | None = None,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        """Images of a new height and width."""
        if not align_corners and (half_pixel_centers or method == "area"):
            return resizing.resize(images, size, method, name=name)
        if half_pixel_centers or method not in ("bilinear", "nearest"):
            raise ValueError(f"{method} resizing needs half_pixel_centers without align_corners")
        x = convert(images)
        for axis, new in ((-3, size[0]), (-2, size[1])):
            x = _resampled(x, axis, as_attribute(new), method == "bilinear", align_corners)
        return identity(x, name)

    return resize
