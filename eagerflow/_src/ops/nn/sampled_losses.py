"""Losses that compare the true classes with a sample of the others."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert, integer_tensor
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast, stop_gradient
from eagerflow._src.ops.arrays.creation import ones_like, zeros_like
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.shaping import reshape
from eagerflow._src.ops.linalg.matmul import matmul
from eagerflow._src.ops.math.exponentials import log
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.math.reductions import reduce_any, reduce_sum
from eagerflow._src.ops.nn.candidates import log_uniform_candidate_sampler, matches
from eagerflow._src.ops.nn.embeddings import embedding_lookup
from eagerflow._src.ops.nn.softmax import (
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
)


def _targets_and_logits(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int,
    sampled_values: Any,
    remove_accidental_hits: bool,
    seed: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Each `[batch, num_true + num_sampled]`, with the true classes first."""
    true, x = reshape(cast(integer_tensor(labels), dtypes.int64), [-1, num_true]), convert(inputs)
    if sampled_values is None:
        sampled_values = log_uniform_candidate_sampler(
            true, num_true, num_sampled, True, num_classes, seed
        )
    sampled, true_count, sampled_count = map(stop_gradient, sampled_values)

    def offsets(ids: Tensor, expected_count: Tensor) -> Tensor:
        return cast(embedding_lookup(biases, ids), x.dtype) - cast(log(expected_count), x.dtype)

    true_rows, other_rows = (cast(embedding_lookup(weights, i), x.dtype) for i in (true, sampled))
    right = reduce_sum(true_rows * x[:, None], -1) + offsets(true, true_count)
    wrong = matmul(x, other_rows, transpose_b=True) + offsets(sampled, sampled_count)
    if remove_accidental_hits:
        # Half the lowest value, so that subtracting the largest logit cannot overflow.
        wrong = select(reduce_any(matches(true, sampled), 1), float(x.dtype.min) / 2, wrong)
    return concat([ones_like(right) / num_true, zeros_like(wrong)], 1), concat([right, wrong], 1)


def nce_loss(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    name: str | None = "nce_loss",
) -> Tensor:
    """Each example's noise-contrastive loss. By default the noise is log-uniform."""
    sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits
    pair = _targets_and_logits(weights, biases, labels, inputs, *sampling)
    return reduce_sum(sigmoid_cross_entropy_with_logits(*pair), 1, name=name)


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    seed: int | None = None,
    name: str | None = "sampled_softmax_loss",
) -> Tensor:
    """Each example's softmax cross-entropy among its true classes and a sample of the others."""
    sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits, seed
    pair = _targets_and_logits(weights, biases, labels, inputs, *sampling)
    return softmax_cross_entropy_with_logits(*pair, name=name)
