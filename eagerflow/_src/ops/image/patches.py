"""The patches of images, and the grey-scale morphology that is computed from them."""

from __future__ import annotations

import itertools
import math
from typing import Any

from eagerflow._src.core.convert import as_attribute, convert_pair
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.joining import concat, stack
from eagerflow._src.ops.arrays.padding import pad
from eagerflow._src.ops.arrays.repeating import length_of, reverse
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape
from eagerflow._src.ops.image.geometry import height_and_width
from eagerflow._src.ops.math.arithmetic import maximum, negative
from eagerflow._src.ops.math.reductions import reduce_max
from eagerflow._src.ops.nn.layouts import layout_of, refusal


def _taps(
    images: TensorLike, sizes: Any, strides: Any, rates: Any, padding: str, filler: Any = 0
) -> list[Tensor]:
    """For each place in a window, its pixel in every window."""
    x, layout = ensure_shape(images, [None] * 4), layout_of(None, 2)
    taps, steps, gaps = map(layout.steps, (sizes, strides, rates), ("sizes", "strides", "rates"))
    if padding not in ("SAME", "VALID"):
        raise refusal(f"padding must be 'SAME' or 'VALID', got {padding!r}.")
    margins, cuts = [], []
    for size, count, step, gap in zip(height_and_width(x), taps, steps, gaps, strict=True):
        reach = (count - 1) * gap
        missing = as_attribute(maximum(reach - (size - 1) % step, 0)) if padding == "SAME" else 0
        margins.append([missing // 2, missing - missing // 2])
        cuts.append([slice(at, at - reach or None, step) for at in range(0, reach + 1, gap)])
    x = pad(x, [[0, 0], *margins, [0, 0]], constant_values=filler)
    return [x[:, rows, columns] for rows, columns in itertools.product(*cuts)]


def extract_patches(
    images: TensorLike, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    """The pixels of each window of a batch of images, flattened along the last axis."""
    return concat(_taps(images, sizes, strides, rates, padding), -1, name)


def dilation2d(
    input: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """Each window's largest sum of a pixel and its filter entry. Ties share the gradient."""
    x, w = convert_pair(input, filters)
    w = ensure_shape(w, [None, None, x.shape[-1]])
    if data_format != "NHWC" or None in (window := w.shape.as_list()[:2]):
        raise refusal(f"needs 'NHWC' and a known filter size, got {data_format!r} and {w.shape}.")
    if not x.dtype.is_floating:
        raise refusal(f"morphology takes floats, got {x.dtype.name}. Convert them with cast().")
    found = stack(_taps(x, window, strides, dilations, padding, -math.inf), -2)
    return reduce_max(found + reshape(w, [math.prod(window), length_of(w, 2)]), -2, name=name)


def erosion2d(
    value: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """The dual of `dilation2d`: the smallest difference in each window, under mirrored filters."""
    x, w = convert_pair(value, filters)
    return negative(
        dilation2d(-x, reverse(w, [0, 1]), strides, padding, data_format, dilations), name
    )
