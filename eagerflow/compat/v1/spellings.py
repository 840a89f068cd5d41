"""Functions whose TensorFlow 1 names or arguments differ."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eagerflow.core.tensor import Tensor, TensorLike
from eagerflow.ops import random, reductions, softmax
from eagerflow.ops.conversion import stop_gradient


def either(new_name: str, new: Any, old_name: str, old: Any) -> Any:
    """Whichever of an argument and its older spelling was given."""
    if new is not None and old is not None:
        raise ValueError(f"give {new_name} or {old_name}, not both")
    return old if new is None else new


def _reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def adapter(
        input_tensor: TensorLike,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = either("axis", axis, "reduction_indices", reduction_indices)
        return reduce(
            input_tensor, axis, either("keepdims", keepdims, "keep_dims", keep_dims), name
        )

    adapter.__name__, adapter.__doc__ = reduce.__name__, reduce.__doc__
    return adapter


reduce_sum = _reduction(reductions.reduce_sum)
reduce_mean = _reduction(reductions.reduce_mean)
reduce_max = _reduction(reductions.reduce_max)
reduce_min = _reduction(reductions.reduce_min)


def dropout(
    x: TensorLike,
    keep_prob: TensorLike = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: TensorLike = None,
) -> Tensor:
    """Keep each element with probability `keep_prob`, or drop it with probability `rate`."""
    rate = either("rate", rate, "keep_prob", None if keep_prob is None else 1 - keep_prob)
    if rate is None:
        raise ValueError("dropout needs keep_prob or rate")
    return random.dropout(x, rate, noise_shape, seed, name)


def softmax_cross_entropy_with_logits(
    labels: TensorLike = None,
    logits: TensorLike = None,
    dim: int = -1,
    name: str | None = None,
    axis: int | None = None,
) -> Tensor:
    """As in TensorFlow 2, but no gradient reaches the labels."""
    axis = dim if axis is None else axis
    return softmax.softmax_cross_entropy_with_logits(stop_gradient(labels), logits, axis, name)
