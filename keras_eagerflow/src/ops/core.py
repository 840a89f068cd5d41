"""Keras's core ops: slices, scatters and gradients, with conversion and control flow."""

# ruff: noqa: F401
from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

from keras.src import tree
from keras.src.backend.common.backend_utils import standardize_argnums

import eagerflow as tf
from keras_eagerflow.src import tensors
from keras_eagerflow.src.ops.control import (
    associative_scan,
    cond,
    fori_loop,
    map,
    scan,
    switch,
    vectorized_map,
    while_loop,
)
from keras_eagerflow.src.tensors import convert_keeping_kind as convert_to_tensor
from keras_eagerflow.src.tensors import convert_to_numpy, is_tensor, shape

_SCATTERS = {
    None: tf.tensor_scatter_nd_update,
    "add": tf.tensor_scatter_nd_add,
    "max": tf.tensor_scatter_nd_max,
    "min": tf.tensor_scatter_nd_min,
}


def cast(x: Any, dtype: Any) -> Any:
    return convert_to_tensor(x, dtype)


def scatter(indices: Any, values: Any, shape: Any) -> Any:
    return tf.scatter_nd(
        tensors.cast(indices, "int32"), tensors.convert_to_tensor(values), tensors.as_sizes(shape)
    )


def scatter_update(inputs: Any, indices: Any, updates: Any, reduction: str | None = None) -> Any:
    tensors.require_choice("reduction", reduction, [*_SCATTERS, "mul"])
    inputs, indices = tensors.convert_to_tensor(inputs), tensors.cast(indices, "int32")
    updates = tensors.cast(updates, inputs.dtype)
    if reduction != "mul":
        return _SCATTERS[reduction](inputs, indices, updates)
    sizes = shape(inputs)[: indices.dims[-1]]
    strides = tensors.cast([prod(sizes[axis + 1 :]) for axis in range(len(sizes))], "int32")
    rows = tf.reduce_sum(indices * strides, -1)
    factors = tf.math.unsorted_segment_prod(updates, rows, prod(sizes))
    return inputs * tf.reshape(factors, shape(inputs))


def slice(inputs: Any, start_indices: Any, shape: Any) -> Any:
    return tf.slice(tensors.convert_to_tensor(inputs), start_indices, tensors.as_sizes(shape))


def slice_update(inputs: Any, start_indices: Any, updates: Any) -> Any:
    """As in XLA, a start that would put the update out of bounds is moved."""
    inputs = tensors.convert_to_tensor(inputs)
    updates = tensors.cast(updates, inputs.dtype)
    room = tf.shape(inputs) - tf.shape(updates)
    tf.debugging.assert_non_negative(room, "slice_update: the updates are larger than the inputs")
    before = tf.clip_by_value(tensors.cast(start_indices, "int32"), 0, room)
    is_new, rank = tf.constant(True), inputs.ndim
    # By gathers, so that no shape depends on the start and one program serves every place.
    for axis, (whole, part) in enumerate(zip(shape(inputs), shape(updates), strict=True)):
        if type(whole) is type(part) is int and whole == part:
            continue
        if type(part) is not int or not part:  # There may be nothing to gather.
            updates = tf.pad(updates, [(0, int(n == axis)) for n in range(rank)])
        places = tf.range(whole) - before[axis]
        is_inside = (places >= 0) & (places < part)
        updates = tf.gather(updates, tf.where(is_inside, places, 0), axis=axis)
        is_new &= tf.reshape(is_inside, [-1] + [1] * (rank - 1 - axis))
    return tf.ensure_shape(tf.where(is_new, updates, inputs), inputs.shape)


def stop_gradient(variable: Any) -> Any:
    return tf.stop_gradient(tensors.convert_to_tensor(variable))


def unstack(x: Any, num: int | None = None, axis: int = 0) -> Any:
    return tf.unstack(tensors.convert_to_tensor(x), num, axis)


def custom_gradient(fun: Callable[..., Any]) -> Callable[..., Any]:
    wrapped = tf.custom_gradient(fun)
    return lambda *args, **kwargs: wrapped(*[_read(x) for x in args], **kwargs)


def _read(x: Any) -> Any:
    return tensors.convert_to_tensor(x) if tf.is_tensor(x) else x


def remat(f: Callable[..., Any]) -> Any:
    return tf.recompute_grad(f)


def grad(f: Callable[..., Any], argnums: Any = 0) -> Callable[..., Any]:
    def gradient(*args: Any, **kwargs: Any) -> Any:
        given, positions = list(args), standardize_argnums(argnums, len(args))
        for position in positions:
            # Copies, so that a tensor that is passed twice gets two gradients.
            given[position] = tree.map_structure(
                lambda x: tf.identity(tensors.convert_to_tensor(x)), given[position]
            )
        sources = tuple(given[position] for position in positions)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            value = f(*given, **kwargs)
        found = tape.gradient(value, sources, unconnected_gradients="zero")
        found = tf.nest.map_structure(tensors.convert_to_tensor, found)
        return found[0] if isinstance(argnums, int) else found

    return gradient
