"""Encodings of labels, and losses."""

from __future__ import annotations

from typing import Any

from keras.src.backend.common.dtypes import standardize_dtype
from keras.src.backend.config import epsilon

import eagerflow as tf
from keras_eagerflow.src.ops import numpy as knp
from keras_eagerflow.src.tensors import cast, inexact, shape, sparse_if, widened


def one_hot(
    x: Any, num_classes: Any, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Any:
    hot = tf.one_hot(cast(x, "int64"), num_classes, dtype=standardize_dtype(dtype))
    return sparse_if(sparse, knp.moveaxis(hot, -1, axis))


def multi_hot(
    x: Any, num_classes: Any, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Any:
    hot = one_hot(x, num_classes, axis, dtype)
    return sparse_if(sparse, knp.max(hot, int(knp.ndim(x) > 1)))


def _logits_of(output: Any, kind: str, axis: int = -1) -> Any:
    """What a softmax along `axis`, or a sigmoid, was applied to; else None."""
    origin = output.origin
    if origin is None or origin.kind != kind:
        return None
    is_same_axis = kind == "sigmoid" or (origin.axis - axis) % output.ndim == 0
    return cast(origin.sources[-1], output.dtype) if is_same_axis else None


def _log_probabilities(output: Any, from_logits: bool, axis: int) -> Any:
    logits = output if from_logits else _logits_of(output, "softmax", axis)
    if logits is not None:
        return tf.nn.log_softmax(logits, axis)
    output /= tf.reduce_sum(output, axis, keepdims=True)
    return tf.math.log(tf.clip_by_value(output, epsilon(), 1 - epsilon()))


def _require_same_shape(target: Any, output: Any, wanted: Any, detail: str = "") -> None:
    if not target.shape.is_compatible_with(wanted):
        aspect = "shape" if detail or target.ndim == len(wanted) else "rank (ndim)"
        raise ValueError(
            f"Arguments `target` and `output` must have the same {aspect}{detail}. "
            f"Received: target.shape={target.shape}, output.shape={output.shape}"
        )


def _require_classes(output: Any) -> None:
    if not output.ndim:
        raise ValueError(f"Argument `output` must be at least rank 1. Received: {output.shape}")


def categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Any:
    output = inexact(output)
    target = cast(target, output.dtype)
    _require_classes(output)
    _require_same_shape(target, output, output.dims)
    logarithms = _log_probabilities(output, from_logits, axis)
    return -tf.reduce_sum(tf.math.multiply_no_nan(logarithms, target), axis)


def sparse_categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Any:
    output, target = inexact(output), cast(target, "int64")
    _require_classes(output)
    if target.ndim == output.ndim and target.dims[axis] == 1:
        target = tf.squeeze(target, [axis])
    logits = output if from_logits else _logits_of(output, "softmax", axis)
    if logits is None:
        logits = tf.math.log(tf.clip_by_value(output, epsilon(), 1 - epsilon()))
    logits = knp.moveaxis(logits, axis, -1)
    _require_same_shape(target, output, logits.dims[:-1], " up until the last dimension")
    return tf.nn.sparse_softmax_cross_entropy_with_logits(target, logits)


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Any:
    output = inexact(output)
    target = cast(target, output.dtype)
    _require_same_shape(target, output, output.dims)
    logits = output if from_logits else _logits_of(output, "sigmoid")
    if logits is not None:
        return tf.nn.sigmoid_cross_entropy_with_logits(target, logits)
    output = tf.clip_by_value(output, epsilon(), 1 - epsilon())
    return -(tf.math.xlogy(target, output) + tf.math.xlogy(1 - target, 1 - output))


def ctc_loss(
    target: Any, output: Any, target_length: Any, output_length: Any, mask_index: int = 0
) -> Any:
    lengths = cast(target_length, "int32"), cast(output_length, "int32")
    labels, logits = cast(target, "int32"), widened(output)
    return tf.nn.ctc_loss(labels, logits, *lengths, logits_time_major=False, blank_index=mask_index)


def ctc_decode(
    inputs: Any,
    sequence_lengths: Any,
    strategy: str = "greedy",
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
    mask_index: int | None = 0,
) -> Any:
    if strategy != "greedy":
        raise ValueError(f"Invalid strategy {strategy}. Keras on eagerflow has only 'greedy'.")
    inputs = widened(inputs)
    _, steps, classes = shape(inputs)
    labels, is_valid = knp.argmax(inputs, -1), tf.sequence_mask(sequence_lengths, steps)
    is_kept = is_valid & tf.not_equal(labels, classes - 1 if mask_index is None else mask_index)
    if merge_repeated:
        is_kept &= tf.not_equal(
            labels, tf.pad(labels[:, :-1], [[0, 0], [1, 0]], constant_values=-1)
        )
    decoded = knp.take_along_axis(tf.where(is_kept, labels, -1), knp.argsort(~is_kept), -1)
    scores = -tf.reduce_sum(tf.where(is_valid, tf.reduce_max(inputs, -1), 0), 1, keepdims=True)
    return decoded[None], scores


def psnr(x1: Any, x2: Any, max_val: Any) -> Any:
    x1, x2 = inexact(x1), inexact(x2)
    if not x1.shape.is_compatible_with(x2.shape):
        raise ValueError(f"Input shapes {x1.shape} and {x2.shape} must match for PSNR calculation.")
    error = knp.mean(knp.square(knp.subtract(x1, x2)))
    return 20 * knp.log10(cast(max_val, error.dtype)) - 10 * knp.log10(error)
