"""The loss of connectionist temporal classification."""

from __future__ import annotations

import math
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import integer_tensor
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.conversion import cast, in_float32_at_least
from eagerflow._src.ops.arrays.coordinates import scatter_nd
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import stack
from eagerflow._src.ops.arrays.padding import pad
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape
from eagerflow._src.ops.arrays.transposing import permute
from eagerflow._src.ops.math.arithmetic import negative
from eagerflow._src.ops.math.logic import equal, not_equal, select
from eagerflow._src.ops.math.reductions import reduce_logsumexp, reduce_max
from eagerflow._src.ops.math.segments import unsorted_segment_sum
from eagerflow._src.ops.nn.softmax import log_softmax
from eagerflow._src.ops.sparse.tensor import SparseTensor
from eagerflow._src.tracing.control_flow import while_loop

_NEVER = -math.inf  # The logarithm of the probability 0.


def _dense(labels: Any, lengths: TensorLike) -> tuple[Tensor, Tensor]:
    if isinstance(labels, SparseTensor):
        ones, rows = creation.ones_like(labels.values), labels.indices[:, 0]
        lengths = unsorted_segment_sum(ones, rows, labels.dense_shape[0])
        labels = scatter_nd(labels.indices, labels.values, labels.dense_shape)
    labels, lengths = (cast(integer_tensor(x), dtypes.int32) for x in (labels, lengths))
    return ensure_shape(labels, [None, None]), ensure_shape(lengths, [None])


def _later(x: Tensor, places: int, filler: TensorLike) -> Tensor:
    return pad(x, [[0, 0], [places, 0]], constant_values=filler)[:, :-places]


def ctc_loss(
    labels: Any,
    logits: TensorLike,
    label_length: TensorLike,
    logit_length: TensorLike,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: int | None = None,
    name: str | None = None,
) -> Tensor:
    """For each example, the negative log-probability of all the paths that spell its labels.

    Labels that need more frames than there are give infinity, and no gradient. `unique` is a
    performance hint, and is ignored.
    """
    if isinstance(labels, SparseTensor) and blank_index is None:
        raise ValueError("sparse labels need a blank_index")
    scores = log_softmax(in_float32_at_least(ensure_shape(logits, [None] * 3)))
    scores = permute(scores, (1, 0, 2)) if logits_time_major else scores
    blank, frames = (blank_index or 0) % length_of(scores, 2), integer_tensor(logit_length)
    symbols, lengths = _dense(labels, label_length)
    count = length_of(symbols, 1)
    symbols = select(creation.range(count) < lengths[:, None], symbols, blank)
    # A path's states are the labels, with a blank before, between and after them.
    pairs = stack([creation.zeros_like(symbols) + blank, symbols], -1)
    states = pad(
        reshape(pairs, [length_of(symbols, 0), 2 * count]), [[0, 0], [0, 1]], constant_values=blank
    )
    may_skip = not_equal(states, _later(states, 2, blank))
    emitted = gather(scores, states, axis=2, batch_dims=1)

    def advance(frame: Tensor, paths: Tensor) -> tuple[Tensor, Tensor]:
        ways = [paths, _later(paths, 1, _NEVER), select(may_skip, _later(paths, 2, _NEVER), _NEVER)]
        extended = reduce_logsumexp(stack(ways), 0) + gather(emitted, frame, axis=1)
        return frame + 1, ensure_shape(
            select(frame < frames[:, None], extended, paths), paths.shape
        )

    places = creation.range(2 * count + 1) + creation.zeros_like(states)
    start = select(equal(places, 0), creation.zeros_like(places, scores.dtype), _NEVER)
    last, first = reduce_max(frames), creation.zeros([], frames.dtype)
    _, paths = while_loop(lambda frame, _: frame < last, advance, (first, start))
    endings = [
        gather(p, 2 * lengths, axis=1, batch_dims=1) for p in (paths, _later(paths, 1, _NEVER))
    ]
    return negative(reduce_logsumexp(stack(endings), 0), name)
