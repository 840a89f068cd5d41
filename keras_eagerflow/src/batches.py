"""Feeds the trainer: Keras's iterator over an epoch, taught about tensors and datasets."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from keras.src import tree
from keras.src.trainers.data_adapters import data_adapter_utils, raise_unsupported_arg
from keras.src.trainers.data_adapters.data_adapter import DataAdapter
from keras.src.trainers.epoch_iterator import EpochIterator

import eagerflow as tf
from keras_eagerflow.src.tensors import convert_to_numpy, convert_to_tensor


def as_arrays(data: Any) -> Any:
    """Keras slices its inputs with NumPy's indexing."""
    return tree.map_structure(lambda x: convert_to_numpy(x) if tf.is_tensor(x) else x, data)


def weighted_by_class(x: Any, y: Any, sample_weight: Any, class_weight: Any) -> tuple[Any, ...]:
    if sample_weight is not None:
        raise ValueError(
            "Arguments `sample_weight` and `class_weight` cannot be specified at the same time."
        )
    if tree.is_nested(y):
        raise ValueError("`class_weight` is only supported for models with a single output.")
    return x, y, data_adapter_utils.class_weight_to_sample_weights(y, class_weight)


class DatasetAdapter(DataAdapter):
    """The batches of a `tf.data.Dataset`."""

    batch_size = has_partial_batch = partial_batch_size = None

    def __init__(self, dataset: Any, class_weight: Any) -> None:
        self._dataset, self._class_weight = dataset, class_weight

    @property
    def num_batches(self) -> int | None:
        count = int(self._dataset.cardinality())
        return None if count < 0 else count

    def get_numpy_iterator(self) -> Iterator[Any]:
        """Tensors, in fact: a compiled step takes them as they are."""
        batches: Iterator[Any] = iter(self._dataset)
        specs = tf.nest.flatten(self._dataset.element_spec)
        if any(isinstance(spec, tf.SparseTensorSpec | tf.RaggedTensorSpec) for spec in specs):
            batches = (tf.nest.map_structure(convert_to_tensor, batch) for batch in batches)
        if self._class_weight is None:
            return batches
        parts = map(data_adapter_utils.unpack_x_y_sample_weight, batches)
        return (weighted_by_class(x, y, w, self._class_weight) for x, y, w in parts)


def epoch_iterator(x: Any, y: Any = None, sample_weight: Any = None, **options: Any) -> Any:
    if not isinstance(x, tf.data.Dataset):
        return EpochIterator(*as_arrays((x, y, sample_weight)), **options)
    if y is not None:
        raise_unsupported_arg("y", "the targets", "tf.data.Dataset")
    if sample_weight is not None:
        raise_unsupported_arg("sample_weight", "the sample weights", "tf.data.Dataset")
    return EpochIterator(DatasetAdapter(x, options.get("class_weight")), **options)
