"""Isotonic regression, by pooling adjacent values that are out of order."""

from __future__ import annotations

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast, stop_gradient
from eagerflow._src.ops.arrays.creation import ones_like
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.repeating import roll
from eagerflow._src.ops.arrays.shaping import reshape, shape, size
from eagerflow._src.ops.arrays.transposing import permute
from eagerflow._src.ops.math.reductions import reduce_any
from eagerflow._src.ops.math.scans import cumsum
from eagerflow._src.ops.math.segments import unsorted_segment_mean
from eagerflow._src.tracing.control_flow import while_loop


def _pooled(x: Tensor, is_start: Tensor) -> Tensor:
    """Each element as the mean of its run."""
    runs = cumsum(cast(reshape(is_start, [-1]), dtypes.int32)) - 1
    return reshape(gather(unsorted_segment_mean(reshape(x, [-1]), runs, size(x)), runs), shape(x))


def _run_starts(x: Tensor) -> Tensor:
    """Where the runs of the best decreasing fit begin, along the last axis."""
    is_later = cumsum(ones_like(x, dtypes.int32), -1) > 1

    def merge(is_start: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        means = _pooled(x, is_start)
        is_rise = is_start & is_later & (means > roll(means, 1, -1))
        return is_start & ~is_rise, reduce_any(is_rise)

    start = ones_like(is_later), convert(True)
    is_start: Tensor = while_loop(lambda _, has_merged: has_merged, merge, start)[0]
    return is_start


def isotonic_regression(
    inputs: TensorLike, decreasing: bool = True, axis: int = -1
) -> tuple[Tensor, Tensor]:
    """The nearest values that are in order along an axis, and the number of the run of each."""
    x = convert(inputs)
    if not x.dtype.is_floating:
        x = cast(x, dtypes.float64 if x.dtype.size > 2 else dtypes.float32)
    order = list(range(len(x.shape)))
    axis = shapes.positive_axis(axis, len(order))
    order[axis], order[-1] = order[-1], order[axis]
    wide = cast(permute(x, order), dtypes.float64)
    is_start = _run_starts(stop_gradient(wide if decreasing else -wide))
    runs = cumsum(cast(is_start, dtypes.int32), -1) - 1
    return permute(cast(_pooled(wide, is_start), x.dtype), order), permute(runs, order)
