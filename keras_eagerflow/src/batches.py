"""Feeds the trainer: Keras's iterator over an epoch, taught about tensors and datasets."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import scipy.sparse
from keras.src import tree
from keras.src.trainers.data_adapters import (
    data_adapter_utils,
    is_tf_dataset,
    raise_unsupported_arg,
)
from keras.src.trainers.data_adapters.data_adapter import DataAdapter
from keras.src.trainers.epoch_iterator import EpochIterator

import eagerflow as tf
from keras_eagerflow.src.tensors import convert_to_numpy


def as_arrays(data: Any) -> Any:
    """Keras slices its inputs with NumPy's indexing, or SciPy's."""
    return tree.map_structure(_as_array, data)


def _as_array(x: Any) -> Any:
    if isinstance(x, tf.RaggedTensor):
        raise ValueError("Give ragged data to Keras in a Dataset, or pad it with `to_tensor()`.")
    if isinstance(x, tf.SparseTensor) and len(x.shape) == 2 and x.dtype.is_numeric:
        return scipy.sparse.csr_matrix((x.values.numpy(), x.indices.numpy().T), tuple(x.shape))
    return convert_to_numpy(x) if tf.is_tensor(x) else x


def weighted_by_class(x: Any, y: Any, sample_weight: Any, class_weight: Any) -> tuple[Any, ...]:
    if sample_weight is not None:
        raise ValueError(
            "Arguments `sample_weight` and `class_weight` cannot be specified at the same time."
        )
    if tree.is_nested(y):
        raise ValueError("`class_weight` is only supported for models with a single output.")
    return x, y, data_adapter_utils.class_weight_to_sample_weights(y, class_weight)


class DatasetAdapter(DataAdapter):
    """The batches of a `tf.data.Dataset`, eagerflow's or TensorFlow's."""

    batch_size = has_partial_batch = partial_batch_size = None

    def __init__(self, dataset: Any, class_weight: Any) -> None:
        self._dataset, self._class_weight = dataset, class_weight

    @property
    def num_batches(self) -> int | None:
        count = int(self._dataset.cardinality())
        return None if count < 0 else count

    def get_numpy_iterator(self) -> Iterator[Any]:
        """Tensors, in fact: a compiled step takes them as they are."""
        is_own = isinstance(self._dataset, tf.data.Dataset)
        batches: Iterator[Any] = iter(
            self._dataset if is_own else self._dataset.as_numpy_iterator()
        )
        if self._class_weight is None:
            return batches
        parts = map(data_adapter_utils.unpack_x_y_sample_weight, batches)
        return (weighted_by_class(x, y, w, self._class_weight) for x, y, w in parts)


def epoch_iterator(x: Any, y: Any = None, sample_weight: Any = None, **options: Any) -> Any:
    if not (isinstance(x, tf.data.Dataset) or is_tf_dataset(x)):
        return EpochIterator(*as_arrays((x, y, sample_weight)), **options)
    if y is not None:
        raise_unsupported_arg("y", "the targets", "tf.data.Dataset")
    if sample_weight is not None:
        raise_unsupported_arg("sample_weight", "the sample weights", "tf.data.Dataset")
    return EpochIterator(DatasetAdapter(x, options.get("class_weight")), **options)
