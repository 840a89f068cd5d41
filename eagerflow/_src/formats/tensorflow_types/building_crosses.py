"""Builds the crosses of sparse features: in each row, every choice of one value from each."""

from __future__ import annotations

from typing import Any

import eagerflow as tf
from eagerflow._src.formats.tensorflow_types.building import with_rank


def _features(indices: Any, values: Any, shapes: Any, dense: Any) -> list[Any]:
    sparse = zip(indices, values, shapes, strict=True)
    return [tf.SparseTensor(with_rank(at, 2), *rest) for at, *rest in sparse] + [
        with_rank(x, 2) for x in dense
    ]


def joined_cross(indices: Any, values: Any, shapes: Any, dense: Any, separator: Any) -> Any:
    features = _features(indices, values, shapes, dense)
    return tf.sparse.cross(features, separator=separator).components()


def cross(*inputs: Any, hashed_output: bool, num_buckets: int, hash_key: int) -> Any:
    indices, values, shapes, dense = inputs
    if not hashed_output:
        return joined_cross(indices, values, shapes, dense, "_X_")
    return tf.sparse.cross_hashed(_features(*inputs), num_buckets, hash_key % 2**64).components()
