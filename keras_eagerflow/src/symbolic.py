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
from keras_eagerflow.src.tensors import is_tensor


def compute_output_spec(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    graph = FunctionGraph()

    def placeholder(x: Any) -> Any:
        is_spec = isinstance(x, KerasTensor)
        return graph.parameter(Spec(tuple(x.shape), tf.as_dtype(x.dtype))) if is_spec else x

    def described(x: Any) -> Any:
        return KerasTensor(x.dims, x.dtype.name) if is_tensor(x) else x

    with StatelessScope(), SymbolicScope(), graph.tracing():
        args, kwargs = tree.map_structure(placeholder, (args, kwargs))
        return tree.map_structure(described, fn(*args, **kwargs))
