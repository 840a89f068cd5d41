"""Losses beyond the plain cross-entropies, and the scaling of losses across replicas."""

from __future__ import annotations

import math

from eagerflow._src.core import shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.replicas import Workers, running
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast, in_float32_at_least
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.arrays.shaping import expand_dims, squeeze
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.arithmetic import add, maximum, square
from eagerflow._src.ops.math.exponentials import exp, log
from eagerflow._src.ops.math.logic import keep_where
from eagerflow._src.ops.math.reductions import reduce_sum
from eagerflow._src.ops.math.safe_arithmetic import divide_no_nan, multiply_no_nan
from eagerflow._src.ops.nn.layouts import refusal
from eagerflow._src.ops.nn.softmax import two_class_cross_entropy


def _alike(targets: TensorLike, outputs: TensorLike) -> tuple[Tensor, Tensor]:
    z = convert(outputs)
    y = convert(targets, None, z.dtype)
    if not shapes.compatible(y.dims, z.dims):
        raise refusal(f"the targets are {y.shape}, but the predictions are {z.shape}.")
    return y, z


def l2_loss(t: TensorLike, name: str | None = None) -> Tensor:
    """Half the sum of squares."""
    x = convert(t)
    return cast(reduce_sum(square(in_float32_at_least(x))) * 0.5, x.dtype, name)


def weighted_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, pos_weight: TensorLike, name: str | None = None
) -> Tensor:
    """`sigmoid_cross_entropy_with_logits`, with errors on positive labels weighted."""
    y, z = _alike(labels, logits)
    return two_class_cross_entropy(z, y * pos_weight, 1 - y, name)


def log_poisson_loss(
    targets: TensorLike,
    log_input: TensorLike,
    compute_full_loss: bool = False,
    name: str | None = None,
) -> Tensor:
    """The negative log-likelihood of counts. The full loss adds Stirling's `log(targets!)`."""
    counts, z = _alike(targets, log_input)
    loss = exp(z) - multiply_no_nan(z, counts)
    if not compute_full_loss:
        return loss
    n = maximum(counts, 1)
    return add(loss, keep_where(counts > 1, n * log(n) - n + 0.5 * log(2 * math.pi * n)), name)


def compute_average_loss(
    per_example_loss: TensorLike,
    sample_weight: TensorLike = None,
    global_batch_size: TensorLike = None,
) -> Tensor:
    """The weighted sum of the losses, divided by the size of all replicas' batches together."""
    given = convert(per_example_loss)
    losses = in_float32_at_least(given)
    if global_batch_size is None:
        global_batch_size = length_of(losses, 0)
        if running.replica is not None:  # The replicas' batches may differ in size.
            global_batch_size = running.replica.all_reduce("SUM", global_batch_size)
    if sample_weight is not None:
        weights = cast(sample_weight, losses.dtype)
        if weights.ndim and losses.ndim == weights.ndim + 1:
            weights = expand_dims(weights, -1)
        elif losses.ndim and weights.ndim == losses.ndim + 1:
            weights = squeeze(weights, -1)
        losses = multiply_no_nan(losses, weights)
    size = convert(global_batch_size)
    is_valid = require(size >= 0, "global_batch_size must not be negative, got {}.", size)
    mean = divide_no_nan(reduce_sum(losses), cast(keep_where(is_valid, size), losses.dtype))
    return cast(mean, given.dtype)


def scale_regularization_loss(regularization_loss: TensorLike) -> Tensor:
    """The sum of the losses, divided by the number of replicas."""
    return reduce_sum(regularization_loss) / (1 if running.replica is None else Workers.count)
