"""Changes to the parts of Keras that have no hook for a back end."""

from __future__ import annotations

import functools
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np
from keras.src import backend, optimizers
from keras.src.backend import config
from keras.src.backend.common import dtypes, masking
from keras.src.callbacks import tensorboard
from keras.src.layers import AugMix, TimeDistributed
from keras.src.layers.preprocessing import (
    feature_space,
    hashed_crossing,
    integer_lookup,
    string_lookup,
    text_vectorization,
)
from keras.src.layers.preprocessing.image_preprocessing.base_image_preprocessing_layer import (
    BaseImagePreprocessingLayer,
)
from keras.src.metrics.metric import Metric
from keras.src.optimizers.optimizer import BackendOptimizer
from keras.src.trainers.data_adapters import array_slicing
from keras.src.utils import backend_utils, dataset_utils, module_utils

import eagerflow as tf
from keras_eagerflow.src import ops
from keras_eagerflow.src.layer import checkpoint_children, module_members
from keras_eagerflow.src.optimizers import as_keras_optimizer
from keras_eagerflow.src.profiling import adapt_profiling
from keras_eagerflow.src.state import adapt_state
from keras_eagerflow.src.tensors import convert_to_tensor, from_scipy, inexact


def adapt_keras() -> None:
    _stand_in_for_tensorflow()
    tensorboard.TensorBoard.summary = property(lambda self: tf.summary)

    for kind in (BackendOptimizer, Metric):
        kind._checkpoint_children, kind._module_members = checkpoint_children, module_members
    # KerasHub imports these from where Keras 3.15 had them.
    backend.get_keras_mask, backend.set_keras_mask = masking.get_keras_mask, masking.set_keras_mask
    BaseImagePreprocessingLayer._needs_sizes = True  # Such as `CenterCrop`.
    dtypes.PYTHON_DTYPES_MAP["int"] = "int64"  # For counters, as on TensorFlow.
    adapt_state()
    adapt_profiling()
    _accept_own_optimizers()
    _accept_sliced_gradients()
    _keep_preprocessing_here()
    _distribute_over_open_lengths()


def _stand_in_for_tensorflow() -> None:
    """Keras's text, lookup and legacy code is written in TensorFlow, whatever the back end."""
    module_utils.tensorflow.name, module_utils.tensorflow.module = tf.__name__, tf
    image = SimpleNamespace(
        resize=lambda x, *args, **kwargs: ops.image.resize(inexact(x), *args, **kwargs)
    )
    own_ops = SimpleNamespace(**vars(ops) | {"image": image})  # TensorFlow's resize gives floats.
    backend.tensorflow = SimpleNamespace(__name__="tensorflow", ops=own_ops)
    # These refuse sparse and ragged results, and `tf.strings` in callbacks, on other back ends.
    for module in (
        feature_space,
        hashed_crossing,
        integer_lookup,
        string_lookup,
        text_vectorization,
    ):
        module.config = SimpleNamespace(**vars(config) | {"backend": lambda: "tensorflow"})
    is_dataset = dataset_utils.is_tf_dataset
    dataset_utils.is_tf_dataset = lambda x: isinstance(x, tf.data.Dataset) or is_dataset(x)
    is_float = array_slicing.is_float_dtype  # Tensors of strings are sliced as arrays of objects.
    array_slicing.is_float_dtype = lambda dtype: dtype != np.object_ and is_float(dtype)
    array_slicing.ScipySparseSliceable.convert_to_numpy = staticmethod(from_scipy)


def _accept_own_optimizers() -> None:
    """In `get`, since Keras does not reload the compiled state if `compile` is overridden."""
    get = optimizers.get
    optimizers.get = functools.wraps(get)(lambda identifier: get(as_keras_optimizer(identifier)))


def _accept_sliced_gradients() -> None:
    """A tape gives `IndexedSlices` for an embedding, and Keras's optimizers expect tensors."""
    filtered = BackendOptimizer._filter_empty_gradients

    def as_dense(self: Any, grads: Any, variables: Any) -> Any:
        dense = [convert_to_tensor(g) if isinstance(g, tf.IndexedSlices) else g for g in grads]
        return filtered(self, dense, variables)

    BackendOptimizer._filter_empty_gradients = as_dense


def _keep_preprocessing_here() -> None:
    """Only a graph of the real TensorFlow is a reason to switch to Keras's back end for that."""

    def in_real_graph() -> bool:
        module: Any = sys.modules.get("tensorflow")
        is_real = getattr(module, "Tensor", tf.Tensor) is not tf.Tensor
        return is_real and not module.executing_eagerly()

    backend_utils.in_tf_graph = in_real_graph
    is_tracing = AugMix._is_tracing  # It knows only TensorFlow's traces and JAX's.
    AugMix._is_tracing = lambda self, index: not tf.executing_eagerly() or is_tracing(self, index)


def _distribute_over_open_lengths() -> None:
    """Where the number of steps is unknown, `TimeDistributed` takes the batch's size for it."""
    call = TimeDistributed.call

    @functools.wraps(call)
    def over_steps(self: Any, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        if inputs.shape[1] is not None:
            return call(self, inputs, training, mask)

        def step(index: Any) -> Any:
            its_mask = None if mask is None else mask[:, index, None]
            return call(self, inputs[:, index, None], training, its_mask)[:, 0]

        steps = tf.vectorized_map(step, tf.range(tf.shape(inputs)[1]))
        return ops.numpy.swapaxes(steps, 0, 1)

    TimeDistributed.call = over_steps
