"""Builds the crosses of sparse features: in each row, every choice of one value from each."""

from __future__ import annotations

import functools
from typing import Any

import eagerflow as tf
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.formats.tensorflow_types.building import with_rank

_FACTOR = 0xC6A4A7935BD1E995


def _fingerprints(values: Tensor) -> Tensor:
    """An integer is its own. The top bit of a string's changes its remainder by 3."""
    if values.dtype is not tf.string:
        return tf.cast(values, tf.uint64)
    low, by_three = (tf.strings.to_hash_bucket_fast(values, count) for count in (2**63, 3))
    return tf.cast(low, tf.uint64) + tf.cast(tf.not_equal(low % 3, by_three), tf.uint64) * 2**63


def _joined_fingerprint(first: Tensor, second: Tensor) -> Tensor:
    """TensorFlow's `FingerprintCat64`."""

    def mixed(x: Tensor) -> Tensor:
        return x ^ tf.bitwise.right_shift(x, 47)

    return mixed(mixed((first ^ _FACTOR ^ mixed(second * _FACTOR) * _FACTOR) * _FACTOR) * _FACTOR)


def _choices(indices: Any, values: Any, shapes: Any, dense: Any) -> tuple[Any, list[Tensor]]:
    """The ragged numbers of the crosses in each row, and each feature's value in each cross."""
    height = shapes[0][0] if shapes else tf.shape(dense[0], tf.int64)[0]
    splits = [tf.ragged.segment_ids_to_row_splits(at[:, 0], height) for at in indices]
    splits += [tf.range(height + 1) * tf.shape(x, tf.int64)[1] for x in dense]
    counts = [each[1:] - each[:-1] for each in splits]
    crosses = tf.ragged.range(functools.reduce(tf.multiply, counts))
    rows, numbers, chosen = crosses.value_rowids(), crosses.values, []
    for x, starts, count in reversed(list(zip([*values, *dense], splits, counts, strict=True))):
        own = tf.gather(count, rows)
        chosen.append(tf.gather(tf.reshape(x, [-1]), tf.gather(starts, rows) + numbers % own))
        numbers //= own
    return crosses, chosen[::-1]


def joined_cross(indices: Any, values: Any, shapes: Any, dense: Any, separator: Any) -> Any:
    crosses, chosen = _choices([with_rank(at, 2) for at in indices], values, shapes, dense)
    texts = [x if x.dtype is tf.string else tf.as_string(x) for x in chosen]
    return crosses.with_values(tf.strings.join(texts, separator)).to_sparse().components()


def cross(*inputs: Any, hashed_output: bool, num_buckets: int, hash_key: int) -> Any:
    indices, values, shapes, dense = inputs
    if not hashed_output:
        return joined_cross(indices, values, shapes, dense, "_X_")
    crosses, chosen = _choices([with_rank(at, 2) for at in indices], values, shapes, dense)
    start = tf.constant(hash_key % 2**64, tf.uint64)
    hashes = functools.reduce(_joined_fingerprint, map(_fingerprints, chosen), start)
    buckets = tf.cast(hashes % (num_buckets or 2**63 - 1), tf.int64)
    return crosses.with_values(buckets).to_sparse().components()
