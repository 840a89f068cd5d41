"""The plain parts of `contrib.seq2seq` and `contrib.legacy_seq2seq`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import eagerflow as v2
from eagerflow._src.compat.v1.scopes import variable_scope
from eagerflow._src.core.tensor import Tensor, TensorLike


def rnn_decoder(
    decoder_inputs: Sequence[Tensor],
    initial_state: Any,
    cell: Any,
    loop_function: Callable[[Tensor, int], Tensor] | None = None,
    scope: Any = None,
) -> tuple[list[Tensor], Any]:
    """Unroll a cell. With `loop_function`, each later input is made from the last output."""
    outputs: list[Tensor] = []
    state = initial_state
    with variable_scope(scope or "rnn_decoder") as opened:
        for time, step in enumerate(decoder_inputs):
            output, state = cell(
                loop_function(outputs[-1], time) if loop_function and time else step, state
            )
            outputs.append(output)
            opened.reuse_variables()
    return outputs, state


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    name: str | None = None,
) -> Tensor:
    """The weighted cross-entropy of `[batch, time, classes]` logits, or of a list of steps."""
    if isinstance(logits, list | tuple):
        losses = sequence_loss_by_example(logits, targets, weights, average_across_timesteps)
        return (v2.reduce_mean if average_across_batch else v2.reduce_sum)(losses, name=name)
    losses = v2.nn.sparse_softmax_cross_entropy_with_logits(targets, logits) * weights
    axes = [0] * average_across_batch + [1] * average_across_timesteps
    if not axes:
        return v2.identity(losses, name)
    return v2.math.divide_no_nan(v2.reduce_sum(losses, axes), v2.reduce_sum(weights, axes), name)


def sequence_loss_by_example(
    logits: Sequence[TensorLike],
    targets: Sequence[TensorLike],
    weights: Sequence[TensorLike],
    average_across_timesteps: bool = True,
    name: str | None = None,
) -> Tensor:
    """Each example's weighted cross-entropy over a list of steps."""
    steps = [
        v2.nn.sparse_softmax_cross_entropy_with_logits(v2.reshape(target, [-1]), step) * weight
        for step, target, weight in zip(logits, targets, weights, strict=True)
    ]
    divisor = v2.add_n(weights) if average_across_timesteps else 1
    return v2.math.divide_no_nan(v2.add_n(steps), divisor, name)
