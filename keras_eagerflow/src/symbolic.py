"""Finds the shapes and dtypes that a function gives, by tracing it into a graph that never runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from keras.src import tree
from keras.src.backend.common.keras_tensor import KerasTensor
from keras.src.backend.common.stateless_scope import StatelessScope
from keras.src.backend.common.symbolic_scope import SymbolicScope

import eagerflow as tf
from eagerflow._src.core.op import Spec
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.core.tensor_shape import as_dims
from keras_eagerflow.src.tensors import is_tensor


def compute_output_spec(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    graph = FunctionGraph()

    def placeholder(x: Any) -> Any:
        if not isinstance(x, KerasTensor):
            return x
        dense = graph.parameter(Spec(tuple(x.shape), tf.as_dtype(x.dtype)))
        if x.sparse:
            (sparse := tf.sparse.from_dense(dense)).set_shape(dense.shape)
            return sparse
        return tf.RaggedTensor.from_tensor(dense) if x.ragged else dense

    def described(x: Any) -> Any:
        if not is_tensor(x):
            return x
        kinds = {"sparse": isinstance(x, tf.SparseTensor), "ragged": isinstance(x, tf.RaggedTensor)}
        return KerasTensor(as_dims(x.shape), x.dtype.name, **kinds)

    with StatelessScope(), SymbolicScope(), graph.tracing():
        args, kwargs = tree.map_structure(placeholder, (args, kwargs))
        return tree.map_structure(described, fn(*args, **kwargs))
