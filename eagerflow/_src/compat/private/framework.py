"""Modes, static values and control flow, for TensorFlow Probability and Keras."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any

import eagerflow as tf
from eagerflow._src.compat.v1.graphs import get_default_graph
from eagerflow._src.core.context import overridden, state

try_evaluate_constant = constant_value = tf.get_static_value


def eager_mode() -> AbstractContextManager[None]:
    return overridden(graph=None)


def graph_mode() -> AbstractContextManager[None]:
    return overridden(graph=get_default_graph())


def context() -> Any:
    """Tells Sonnet to choose the code for a device itself, as it would in eager mode."""
    device = tf.DeviceSpec.from_string(state.device)
    return SimpleNamespace(executing_eagerly=lambda: True, device_spec=device)


def GraphOrParentsInXlaContext(graph: Any) -> bool:
    """Compiled code has none of XLA's limits, so libraries need not work around them."""
    return False


def as_shape(shape: Any) -> tf.TensorShape:
    return tf.TensorShape(shape)


def constant_value_as_shape(tensor: Any) -> tf.TensorShape:
    """What is known of the shape that a vector of sizes stands for. -1 is an unknown size."""
    sizes = tf.get_static_value(tensor, partial=True)
    if sizes is None:
        length = tensor.shape.with_rank(1).as_list()[0]
        return tf.TensorShape(None if length is None else [None] * length)
    if not sizes.ndim:
        return tf.TensorShape(None if sizes == -1 else sizes)
    return tf.TensorShape([None if size is None or size < 0 else size for size in sizes])


def prevent_gradient(input: Any, message: str = "", name: str | None = None) -> Any:
    def refuse(g: Any) -> Any:
        raise LookupError(f"this has no gradient: {message}")

    return tf.custom_gradient(lambda x: (tf.identity(x, name), refuse))(tf.convert_to_tensor(input))


def parameterized_truncated_normal(
    shape: Any,
    means: Any = 0.0,
    stddevs: Any = 1.0,
    minvals: Any = -2.0,
    maxvals: Any = 2.0,
    dtype: Any = tf.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Each parameter is a scalar, or has an element for each row."""
    key = tf.random.uniform([2], 0, tf.int32.max, tf.int32, seed)
    mean, scale, low, high = [
        tf.reshape(tf.cast(x, dtype), tf.concat([[-1], tf.ones_like(shape)[1:]], 0))
        for x in (means, stddevs, minvals, maxvals)
    ]
    return tf.random.stateless_parameterized_truncated_normal(
        shape, key, mean, scale, low, high, name
    )


def pfor(loop_fn: Callable[[Any], Any], iters: Any, fallback_to_while_loop: bool = True) -> Any:
    """A composite that `loop_fn` gives comes back with a new first axis on each of its tensors."""
    results = []

    def flat(index: Any) -> list[Any]:
        results.append(loop_fn(index))
        return tf.nest.flatten(results[-1], expand_composites=True)

    parts = tf.vectorized_map(flat, tf.range(iters), fallback_to_while_loop)
    return tf.nest.pack_sequence_as(results[-1], parts, expand_composites=True)


def _case_helper(
    cond_fn: Any, pred_fn_pairs: Any, default: Any, exclusive: bool, name: str, **options: Any
) -> Any:
    """`case` without the branches that are known not to run, which may not even be traceable."""
    pairs = []
    for predicate, function in (
        dict.items(pred_fn_pairs) if isinstance(pred_fn_pairs, dict) else pred_fn_pairs
    ):
        if tf.is_tensor(predicate):
            pairs.append((predicate, function))
        elif predicate and not (exclusive and pairs):
            default = function
            break
        elif predicate:
            pairs.append((tf.constant(True), function))
    return tf.case(pairs, default, exclusive, True, name) if pairs else default()
