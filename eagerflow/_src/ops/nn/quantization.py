"""Rounding to the grid of a quantized model, for training that allows for it."""

from __future__ import annotations

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast, identity, stop_gradient
from eagerflow._src.ops.math.arithmetic import floor
from eagerflow._src.ops.math.clipping import clip_by_value
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.math.safe_arithmetic import divide_no_nan, reciprocal_no_nan


def fake_quant_with_min_max_vars(
    inputs: TensorLike,
    min: TensorLike,
    max: TensorLike,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """`inputs` on a grid that is nudged to hold 0. The bounds may have a value for each channel.

    Inside the grid the gradient passes through. Outside it goes to the nearer bound.
    """
    if not 2 <= num_bits <= 16:
        raise ValueError(f"num_bits must be from 2 to 16, got {num_bits}")
    first, last = float(narrow_range), 2.0**num_bits - 1
    x, low, high = convert(inputs, dtypes.float32), cast(min, "float32"), cast(max, "float32")
    step = (high - low) / (last - first)
    zero = floor(clip_by_value(first - divide_no_nan(low, step), first, last) + 0.5)
    start, end = (first - zero) * step, (last - zero) * step
    rounded = floor((clip_by_value(x, start, end) - start) * reciprocal_no_nan(step) + 0.5)
    followed = select(x < start, low, select(x > end, high, x))
    return identity(
        stop_gradient(rounded * step + start) + (followed - stop_gradient(followed)), name
    )


def fake_quant_with_min_max_args(
    inputs: TensorLike,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """`fake_quant_with_min_max_vars`, with numbers as the bounds."""
    if min >= max:
        raise ValueError(f"min must be less than max, got {min} and {max}")
    return fake_quant_with_min_max_vars(inputs, min, max, num_bits, narrow_range, name)


fake_quant_with_min_max_vars_per_channel = fake_quant_with_min_max_vars
