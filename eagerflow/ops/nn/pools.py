"""The pooling functions."""

from __future__ import annotations

from typing import Any

from eagerflow.core.convert import convert
from eagerflow.core.dispatch import apply
from eagerflow.core.op import Op
from eagerflow.core.tensor import Tensor, TensorLike
from eagerflow.ops.nn.layouts import layout_of, refusal
from eagerflow.ops.pooling import AVERAGE_POOL, MAX_POOL

_OPS = {"MAX": MAX_POOL, "AVG": AVERAGE_POOL}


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
    attrs = layout.attributes(strides, dilations, padding)
    attrs["window"] = layout.steps(window, "the window")
    if not isinstance(attrs["padding"], str) and any(
        max(pair) >= taps for pair, taps in zip(attrs["padding"], attrs["window"], strict=True)
    ):
        raise refusal(f"padding {padding} must be smaller than the window {window}.")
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
