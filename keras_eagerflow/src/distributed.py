"""Runs a model's steps under the `tf.distribute` strategy that it was made in."""

from __future__ import annotations

import random
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.callbacks.backup_and_restore import BackupAndRestore
from keras.src.callbacks.csv_logger import CSVLogger
from keras.src.layers.normalization.batch_normalization import BatchNormalization
from keras.src.losses import loss as loss_module
from keras.src.optimizers.loss_scale_optimizer import LossScaleOptimizer
from keras.src.optimizers.optimizer import BackendOptimizer
from keras.src.saving import saving_lib

import eagerflow as tf
from eagerflow._src.core.replicas import Workers, on_first_worker, running
from eagerflow._src.distribute.datasets import DistributedDataset, own_rows
from eagerflow._src.distribute.job import this_job
from eagerflow._src.tracing.autograph.calls import converted
from keras_eagerflow.src.batches import epoch_iterator
from keras_eagerflow.src.tensors import shape

_WRITERS = {
    saving_lib: ["save_model", "save_weights_only"],
    BackupAndRestore: ["_save_model", "on_train_end"],
    CSVLogger: ["on_train_begin", "on_epoch_end", "on_train_end"],
}


class _Step(threading.local):
    share: Any = None  # This worker's fraction of the batch, during a step.


_step = _Step()


def _share(dtype: Any) -> Any:
    return tf.cast(1 / Workers.count if _step.share is None else _step.share, dtype)


def scaled(loss: Any) -> Any:
    """A mean over this worker's rows, as its part of the mean over the whole batch."""
    return loss if running.replica is None else loss * _share(loss.dtype)


def unscaled(loss: Any) -> Any:
    """The inverse of `scaled`."""
    return loss if running.replica is None else tf.math.divide_no_nan(loss, _share(loss.dtype))


def _by_weight(weights: Any, dtype: Any) -> Any:
    """The factor that makes a step's loss count by this worker's weights, and not by its rows."""
    total = tf.reduce_sum(tf.cast(weights, tf.float64))
    even = running.replica.all_reduce("SUM", total) * _share(tf.float64)
    return tf.cast(tf.math.divide_no_nan(total, even), dtype)


def adapt_keras_to_workers() -> None:
    """Keras only does these things on TensorFlow's back end, if at all."""
    if loss_module.scale_loss_for_distribution is scaled:
        return
    reduce_values, check_finite = loss_module.reduce_values, LossScaleOptimizer.check_finite
    filtered, apply_mask = BackendOptimizer._filter_empty_gradients, loss_module.apply_mask

    def reduce_even_none(values: Any, weight: Any = None, reduction: Any = "mean") -> Any:
        is_empty = tuple(values.shape) == (0,) and reduction not in (None, "none")
        loss = tf.reduce_sum(values) if is_empty else reduce_values(values, weight, reduction)
        is_weighted = reduction == "mean_with_sample_weight" and weight is not None
        is_shared = _step.share is not None and values.shape.rank != 0
        return loss * _by_weight(weight, loss.dtype) if is_weighted and is_shared else loss

    def mask_whole_batch(weight: Any, mask: Any, dtype: Any, reduction: Any) -> Any:
        weight = apply_mask(weight, mask, dtype, reduction)
        is_mean = mask is not None and reduction in ("mean", "sum_over_batch_size")
        return weight * _by_weight(mask, dtype) if is_mean and _step.share is not None else weight

    def summed(self: Any, grads: Any, variables: Any) -> Any:
        return filtered(self, Workers.sum_gradients(list(grads), variables), variables)

    def finite_everywhere(self: Any, grads: Any) -> Any:
        is_finite, replica = check_finite(self, grads), running.replica
        return (
            replica.all_reduce("SUM", tf.cast(~is_finite, tf.int32)) < 1 if replica else is_finite
        )

    loss_module.scale_loss_for_distribution = scaled
    loss_module.unscale_loss_for_distribution = unscaled
    loss_module.reduce_values, loss_module.apply_mask = reduce_even_none, mask_whole_batch
    BackendOptimizer._filter_empty_gradients = summed
    LossScaleOptimizer.check_finite = finite_everywhere
    for owner, names in _WRITERS.items():
        for name in names:
            setattr(owner, name, on_first_worker(getattr(owner, name)))


def own_epochs(strategy: Any, x: Any, *data: Any, **options: Any) -> Any:
    """As `epoch_iterator`, with this worker's rows of each batch."""
    if isinstance(x, tf.data.Dataset):
        own = (
            x if isinstance(x, DistributedDataset) else strategy.experimental_distribute_dataset(x)
        )
        return epoch_iterator(own, *data, **options)
    epoch = epoch_iterator(x, *data, **options)
    whole_batches = epoch.data_adapter.get_numpy_iterator

    def own_batches() -> Iterator[Any]:
        # Keras shuffles with these two generators.
        states = np.random.get_state(), random.getstate()
        numpy_state, python_state = this_job().from_first(states, "is starting an epoch")
        np.random.set_state(numpy_state)
        random.setstate(python_state)
        return (tree.map_structure(own_rows, batch) for batch in whole_batches())

    epoch.data_adapter.get_numpy_iterator = own_batches
    return epoch


def _average_statistics(model: Any) -> None:
    """Each worker normalises by its own rows, and the moving statistics are their mean."""
    layers = [x for x in model._flatten_layers() if isinstance(x, BatchNormalization) and x.built]
    variables = [v for x in layers if x.trainable for v in (x.moving_mean, x.moving_variance)]
    parts = [tf.math.multiply_no_nan(v.value, _share(v.dtype)) for v in variables]
    for variable, mean in zip(variables, running.replica.all_reduce("SUM", parts), strict=True):
        variable.assign(mean)


def on_all_workers(model: Any, step: Callable[[Any], Any], trains: bool) -> Callable[[Any], Any]:
    """A step on this worker's rows, which gives the logs of the whole batch."""
    strategy = model._strategy
    if not strategy.shares(model._loss_tracker.variables[0]):
        raise ValueError("the model was made in a strategy's scope; compile it there too")

    def on_replica(batch: Any) -> Any:
        first = next(part for part in tree.flatten(batch) if part is not None)
        rows = tf.cast(shape(first)[0], tf.float64)
        _step.share = tf.math.divide_no_nan(rows, running.replica.all_reduce("SUM", rows))
        try:
            logs = converted(step)(batch)
            if trains:
                _average_statistics(model)
            return logs
        finally:
            _step.share = None

    def distributed_step(batch: Any) -> Any:
        logs = strategy.run(on_replica, [batch])
        totals = model.get_metrics_result() if isinstance(logs, dict) else None
        return logs if totals is None else {name: totals.get(name, logs[name]) for name in logs}

    return distributed_step
