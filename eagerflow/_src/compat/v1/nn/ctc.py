"""TensorFlow 1's form of the CTC loss."""

from __future__ import annotations

import eagerflow as v2
from eagerflow._src.core.tensor import Tensor, TensorLike


def ctc_loss(
    labels: v2.SparseTensor,
    inputs: TensorLike = None,
    sequence_length: TensorLike = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    logits: TensorLike = None,
) -> Tensor:
    """The last class is the blank. Labels that need more frames give infinity, or 0 if ignored."""
    if preprocess_collapse_repeated or not ctc_merge_repeated:
        raise NotImplementedError("only the standard treatment of repeated labels is supported")
    if not isinstance(labels, v2.SparseTensor) or (inputs is None) == (logits is None):
        raise TypeError("ctc_loss needs sparse labels, and either inputs or logits")
    scores = logits if inputs is None else inputs
    loss = v2.nn.ctc_loss(labels, scores, None, sequence_length, time_major, blank_index=-1)
    return v2.where(v2.math.is_inf(loss), 0.0, loss) if ignore_longer_outputs_than_inputs else loss
