"""The pooling functions."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.op import Op
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.nn.layouts import Layout, layout_of, refusal
from eagerflow._src.ops.nn.pooling_ops import AVERAGE_POOL, MAX_POOL, MAX_POOL_CHOICE, PICK

_OPS = {"MAX": MAX_POOL, "AVG": AVERAGE_POOL}


def _attributes(
    layout: Layout, window: Any, strides: Any, padding: Any, dilations: Any = None
) -> dict[str, Any]:
    attrs = layout.attributes(strides, dilations, padding)
    attrs["window"] = layout.steps(window, "the window")
    if not isinstance(attrs["padding"], str) and any(
        max(pair) >= taps for pair, taps in zip(attrs["padding"], attrs["window"], strict=True)
    ):
        raise refusal(f"padding {padding} must be smaller than the window {window}.")
    return attrs


def _pool(
    op: Op,
    rank: int | None,
    input: TensorLike,
    window: Any,
    strides: Any,
    padding: Any,
    data_format: str | None,
    name: str | None,
    dilations: Any = None,
) -> Tensor:
    x = convert(input)
    layout = layout_of(data_format, rank or (x.ndim and x.ndim - 2))
    attrs = _attributes(layout, window, strides, padding, dilations)
    return layout.run(lambda x: apply(op, x, name=name, **attrs), x)


def pool(
    input: TensorLike,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The "MAX" or "AVG" of each window, which may be dilated."""
    if pooling_type not in _OPS:
        raise refusal(f"pooling_type must be 'MAX' or 'AVG', got {pooling_type!r}.")
    op, rank = _OPS[pooling_type], len(window_shape)
    return _pool(op, rank, input, window_shape, strides, padding, data_format, name, dilations)


def max_pool(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The largest element of each window. On a tie, the first gets the gradient."""
    return _pool(MAX_POOL, None, input, ksize, strides, padding, data_format, name)


def max_pool1d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """`max_pool` along one axis."""
    return _pool(MAX_POOL, 1, input, ksize, strides, padding, data_format, name)


def max_pool2d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """`max_pool` along two axes."""
    return _pool(MAX_POOL, 2, input, ksize, strides, padding, data_format, name)


def max_pool3d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """`max_pool` along three axes."""
    return _pool(MAX_POOL, 3, input, ksize, strides, padding, data_format, name)


def avg_pool(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The mean of each window, not counting padding."""
    return _pool(AVERAGE_POOL, None, input, ksize, strides, padding, data_format, name)


def avg_pool1d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """`avg_pool` along one axis."""
    return _pool(AVERAGE_POOL, 1, input, ksize, strides, padding, data_format, name)


def avg_pool2d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """`avg_pool` along two axes."""
    return _pool(AVERAGE_POOL, 2, input, ksize, strides, padding, data_format, name)


def avg_pool3d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """`avg_pool` along three axes."""
    return _pool(AVERAGE_POOL, 3, input, ksize, strides, padding, data_format, name)


class MaxPoolWithArgmax(NamedTuple):
    output: Tensor
    argmax: Tensor


def max_pool_with_argmax(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    output_dtype: Any = dtypes.int64,
    include_batch_in_index: bool = False,
    name: str | None = None,
) -> MaxPoolWithArgmax:
    """`max_pool2d`, and where each maximum lies in its flattened image or batch."""
    if data_format != "NHWC":
        raise refusal(f"data_format must be 'NHWC', got {data_format!r}.")
    x = ensure_shape(input, [None] * 4)
    attrs = _attributes(layout_of(data_format, 2), ksize, strides, padding)
    maxima = apply(MAX_POOL, x, name=name, **attrs)
    counted = sizes_of(x)[0 if include_batch_in_index else 1 :]
    places = broadcast_to(reshape(creation.range(math.prod(counted)), counted), sizes_of(x))
    argmax = apply(PICK, places, apply(MAX_POOL_CHOICE, x, maxima, **attrs), **attrs)
    return MaxPoolWithArgmax(maxima, cast(argmax, output_dtype))
