"""Changes to the parts of Keras that have no hook for a back end."""

from __future__ import annotations

import functools
import sys
from typing import Any

from keras.src import optimizers
from keras.src.backend.common import standardization
from keras.src.callbacks import tensorboard
from keras.src.layers import AugMix
from keras.src.metrics.metric import Metric
from keras.src.optimizers.optimizer import BackendOptimizer
from keras.src.saving import serialization_lib
from keras.src.utils import backend_utils, rng_utils
from keras.src.utils.module_utils import LazyModule

import eagerflow as tf
from keras_eagerflow.src.layer import checkpoint_children, module_members
from keras_eagerflow.src.optimizers import as_keras_optimizer
from keras_eagerflow.src.state import adapt_state
from keras_eagerflow.src.tensors import convert_to_tensor


def adapt_keras() -> None:
    # These want TensorFlow only for its shapes, dtypes, seed and summaries.
    stand_in = LazyModule("eagerflow")
    standardization.tf = serialization_lib.tf = rng_utils.tf = tensorboard.tensorflow = stand_in
    tensorboard.TensorBoard.summary = property(lambda self: tf.summary)

    for kind in (BackendOptimizer, Metric):
        kind._checkpoint_children, kind._module_members = checkpoint_children, module_members
    adapt_state()
    _accept_own_optimizers()
    _accept_sliced_gradients()
    _keep_preprocessing_here()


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
    """Under `eagerflow run`, a trace is no reason to switch to Keras's TensorFlow back end."""
    in_tf_graph = backend_utils.in_tf_graph

    def in_real_graph() -> bool:
        is_alias = getattr(sys.modules.get("tensorflow"), "Tensor", None) is tf.Tensor
        return not is_alias and bool(in_tf_graph())

    backend_utils.in_tf_graph = in_real_graph
    is_tracing = AugMix._is_tracing  # It knows only TensorFlow's traces and JAX's.
    AugMix._is_tracing = lambda self, index: not tf.executing_eagerly() or is_tracing(self, index)
