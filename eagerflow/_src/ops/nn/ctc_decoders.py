"""The likeliest labels for the frames of a network trained with `ctc_loss`."""

from __future__ import annotations

from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import integer_tensor
from eagerflow._src.core.dispatch import apply_multiple
from eagerflow._src.core.errors import InvalidArgumentError, ShapeError
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.padding import pad
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.arrays.shaping import ensure_shape
from eagerflow._src.ops.arrays.transposing import permute
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.logic import keep_where, not_equal
from eagerflow._src.ops.math.reductions import argmax, reduce_max, reduce_sum
from eagerflow._src.ops.nn.softmax import log_softmax
from eagerflow._src.ops.ragged import making as ragged_making
from eagerflow._src.ops.sparse.tensor import SparseTensor, checked

Labels = tuple[int, ...]


def _by_example(inputs: TensorLike, sequence_length: TensorLike) -> tuple[Tensor, Tensor]:
    """The logits as [example, frame, class], and each example's number of frames."""
    logits = permute(ensure_shape(inputs, [None] * 3), (1, 0, 2))
    lengths = ensure_shape(cast(integer_tensor(sequence_length), dtypes.int32), logits.shape[:1])
    fits = (lengths >= 0) & (lengths <= length_of(logits, 1))
    return logits, checked(lengths, fits, "the lengths {} do not fit the frames.", lengths)


def _spelled(symbols: Tensor, is_kept: Tensor, merges: bool) -> SparseTensor:
    if merges:
        is_kept &= not_equal(symbols, pad(symbols, [[0, 0], [1, 0]], constant_values=-1)[:, :-1])
    labels: SparseTensor = ragged_making.boolean_mask(symbols, is_kept).to_sparse()
    return labels


def ctc_greedy_decoder(
    inputs: TensorLike,
    sequence_length: TensorLike,
    merge_repeated: bool = True,
    blank_index: int | None = None,
) -> tuple[list[SparseTensor], Tensor]:
    """The labels of each frame's largest logit `[time, batch, class]`, and minus their sum."""
    logits, lengths = _by_example(inputs, sequence_length)
    blank, classes = -1 if blank_index is None else blank_index, length_of(logits, 2)
    is_real = creation.range(length_of(logits, 1)) < lengths[:, None]
    is_real &= require((-classes <= blank) & (blank < classes), f"there is no class {blank}.")
    symbols = argmax(logits, 2)
    is_label = not_equal(symbols, cast(blank % classes, dtypes.int64))
    total = reduce_sum(keep_where(is_real, reduce_max(logits, 2)), 1, keepdims=True)
    return [_spelled(symbols, is_real & is_label, merge_repeated)], -total


def _search(frames: Array, width: int) -> tuple[list[Labels], Array]:
    """The likeliest prefixes, best first, and their log-probabilities. The last class is blank."""
    beam: list[Labels] = [()]
    # For each prefix: the paths that end in a blank, and those that end in its last label.
    in_blank, in_label, blank = np.zeros(1), np.full(1, -np.inf), frames.shape[1] - 1
    for frame in frames:
        totals, count = np.logaddexp(in_blank, in_label), len(beam)
        last = np.array([prefix[-1] if prefix else blank for prefix in beam])
        longer = totals[:, None] + frame
        longer[np.arange(count), last] = in_blank + frame[last]  # A repeat needs a blank between.
        longer[:, blank] = -np.inf
        in_blank, in_label = totals + frame[blank], in_label + frame[last]
        places = {prefix: place for place, prefix in enumerate(beam)}
        for place, prefix in enumerate(beam):
            if prefix and (parent := places.get(prefix[:-1])) is not None:
                in_label[place] = np.logaddexp(in_label[place], longer[parent, prefix[-1]])
                longer[parent, prefix[-1]] = -np.inf
        scores = np.concatenate([np.logaddexp(in_blank, in_label), longer.ravel()])
        best = np.argpartition(-scores, min(width, len(scores) - 1))[:width]
        best = best[np.lexsort([best, -scores[best]])]
        best = best[: max(1, np.count_nonzero(scores[best] > -np.inf))]
        in_blank = np.concatenate([in_blank, np.full(longer.size, -np.inf)])[best]
        in_label = np.concatenate([in_label, longer.ravel()])[best]
        steps = [divmod(n - count, blank + 1) for n in best.tolist()]
        beam = [
            beam[n] if n < count else (*beam[parent], label)
            for n, (parent, label) in zip(best.tolist(), steps, strict=True)
        ]
    return beam, np.logaddexp(in_blank, in_label)


def _beam_search(xp: Any, scores: Array, lengths: Array, *, width: int, paths: int) -> list[Array]:
    symbols = np.full((paths, *scores.shape[:2]), -1, np.int64)
    totals = np.empty((len(scores), paths), scores.dtype)
    for example, (frames, length) in enumerate(zip(scores, lengths, strict=True)):
        beam, found = _search(frames[:length].astype(np.float64), width)
        if len(beam) < paths:
            raise InvalidArgumentError(f"example {example} has only {len(beam)} of {paths} paths.")
        totals[example] = found[:paths]
        for row, labels in zip(symbols[:, example], beam, strict=False):
            row[: len(labels)] = labels
    return [symbols, totals]


def _infer_search(scores: Typed, lengths: Typed, *, width: int, paths: int) -> list[Spec]:
    if not 0 < paths <= width:
        raise ShapeError(f"needs 0 < top_paths <= beam_width, got {paths} and {width}.")
    examples, frames, _ = scores.dims or (None,) * 3
    shapes.merge(lengths.dims, (examples,))
    totals = Spec((examples, paths), require_dtype(dtypes.FLOATS, scores))
    return [Spec((paths, examples, frames), dtypes.int64), totals]


BEAM_SEARCH = Op(
    "CTCBeamSearchDecoder",
    impl=_beam_search,
    infer=_infer_search,
    attributes={"width": Kind.INTS, "paths": Kind.INTS},
)


def beam_search(
    inputs: TensorLike,
    sequence_length: TensorLike,
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
) -> tuple[list[SparseTensor], Tensor]:
    """`nn.ctc_beam_search_decoder`, which may then merge equal neighbours, as TensorFlow 1 does."""
    logits, lengths = _by_example(inputs, sequence_length)
    sizes: dict[str, Any] = {"width": int(beam_width), "paths": int(top_paths)}
    symbols, totals = apply_multiple(BEAM_SEARCH, log_softmax(logits), lengths, **sizes)
    paths = [symbols[number] for number in range(top_paths)]
    return [_spelled(path, path >= 0, merge_repeated) for path in paths], totals


def ctc_beam_search_decoder(
    inputs: TensorLike, sequence_length: TensorLike, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    """The likeliest labels and their log-probabilities. The last class is the blank."""
    return beam_search(inputs, sequence_length, beam_width, top_paths, False)
