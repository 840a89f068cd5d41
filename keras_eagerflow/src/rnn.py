"""Recurrent layers' loops over time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from keras.src import tree

import eagerflow as tf
from eagerflow._src.core.subgraph import FunctionGraph
from keras_eagerflow.src.ops.control import scan
from keras_eagerflow.src.ops.numpy import matmul, swapaxes
from keras_eagerflow.src.tensors import cast, convert_to_tensor, shape


def _where(is_kept: Any, new: Any, old: Any) -> Any:
    """Chooses whole examples of a batch."""

    def chosen(a: Any, b: Any) -> Any:
        return tf.where(is_kept[(..., *[None] * (a.ndim - is_kept.ndim))], a, b)

    pairs = map(chosen, tree.flatten(new), tree.flatten(old))
    return tree.pack_sequence_as(new, list(pairs))


def _zero_output(step: Callable[..., Any], inputs: Any, states: Any) -> Any:
    """Zeros like a step's output, found without running the step."""
    with FunctionGraph().tracing():
        example = step(tree.map_structure(lambda x: x[0], inputs), states)[0]
    batch = shape(tree.flatten(inputs)[0])[1]
    if all(None not in x.dims[1:] for x in tree.flatten(example)):
        return tree.map_structure(lambda x: tf.zeros([batch, *x.dims[1:]], x.dtype), example)
    first = step(tree.map_structure(lambda x: x[0], inputs), states)[0]
    return tree.map_structure(tf.zeros_like, first)


def rnn(
    step_function: Callable[..., Any],
    inputs: Any,
    initial_states: Any,
    go_backwards: bool = False,
    mask: Any = None,
    constants: Any = None,
    unroll: bool = False,
    input_length: Any = None,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
    return_all_outputs: bool = True,
) -> tuple[Any, Any, Any]:
    """The last output, the outputs in the order of computing, and the last states."""

    def swapped(x: Any) -> Any:
        return convert_to_tensor(x) if time_major else swapaxes(x, 0, 1)

    def in_order(x: Any) -> Any:
        return tf.reverse(swapped(x), [0]) if go_backwards else swapped(x)

    def step(x: Any, states: Any) -> Any:
        return step_function(x, (*states, *constants) if constants else states)

    def advance(carry: Any, xs: Any) -> Any:
        (previous, states), (x, is_kept) = carry, xs
        output, new_states = step(x, states)
        new_states = tree.pack_sequence_as(states, tree.flatten(new_states))
        if is_kept is not None:
            if zero_output_for_mask:
                previous = tree.map_structure(tf.zeros_like, output)
            output = _where(is_kept, output, previous)
            new_states = _where(is_kept, new_states, states)
        return (output, new_states), output if return_all_outputs else None

    inputs = tree.map_structure(in_order, inputs)
    states = tree.map_structure(convert_to_tensor, initial_states)
    if mask is not None:
        mask = in_order(cast(mask, "bool"))
        mask = tf.reduce_any(mask, list(range(2, mask.ndim))) if mask.ndim > 2 else mask
    start = (_zero_output(step, inputs, states), states)
    (last, states), outputs = scan(advance, start, (inputs, mask), unroll=unroll)
    if not return_all_outputs:
        outputs = tree.map_structure(lambda x: x[None], last)
    return last, tree.map_structure(swapped, outputs), states


def _projected(inputs: Any, kernel: Any, bias: Any) -> Any:
    product = matmul(inputs, kernel)
    return product if bias is None else product + convert_to_tensor(bias, product.dtype)


def _unmasked(
    step: Callable[..., Any],
    inputs: Any,
    weights: Any,
    states: list[Any],
    mask: Any,
    return_sequences: bool,
    go_backwards: bool,
    unroll: bool,
) -> tuple[Any, Any, Any]:
    """Multiplies the inputs of all steps at once, for a cell whose output is its first state."""
    if mask is not None:
        raise NotImplementedError  # Keras then calls `rnn`, and says what masked steps give.

    def advance(states: Any, x: Any) -> Any:
        states = step(x, *states)
        return states, states[0] if return_sequences else None

    inputs = swapaxes(inputs, 0, 1)
    inputs = _projected(tf.reverse(inputs, [0]) if go_backwards else inputs, *weights)
    start = [convert_to_tensor(state, inputs.dtype) for state in states]
    states, outputs = scan(advance, start, inputs, unroll=unroll)
    return states[0], swapaxes(outputs, 0, 1) if return_sequences else states[0][:, None], states


def lstm(
    inputs: Any,
    initial_state_h: Any,
    initial_state_c: Any,
    mask: Any,
    kernel: Any,
    recurrent_kernel: Any,
    bias: Any,
    activation: Any,
    recurrent_activation: Any,
    return_sequences: bool = False,
    go_backwards: bool = False,
    unroll: bool = False,
) -> tuple[Any, Any, Any]:
    recurrent_kernel = convert_to_tensor(recurrent_kernel)

    def step(x: Any, h: Any, c: Any) -> list[Any]:
        enter, keep, candidate, leave = tf.split(x + matmul(h, recurrent_kernel), 4, axis=1)
        c = recurrent_activation(keep) * c + recurrent_activation(enter) * activation(candidate)
        return [recurrent_activation(leave) * activation(c), c]

    states, options = [initial_state_h, initial_state_c], (return_sequences, go_backwards, unroll)
    return _unmasked(step, inputs, (kernel, bias), states, mask, *options)


def gru(
    inputs: Any,
    initial_state: Any,
    mask: Any,
    kernel: Any,
    recurrent_kernel: Any,
    bias: Any,
    activation: Any,
    recurrent_activation: Any,
    return_sequences: bool = False,
    go_backwards: bool = False,
    unroll: bool = False,
    reset_after: bool = True,
) -> tuple[Any, Any, Any]:
    if not reset_after:
        raise NotImplementedError  # Keras then calls `rnn`.
    recurrent_kernel = convert_to_tensor(recurrent_kernel)
    bias, recurrent_bias = (None, None) if bias is None else tf.unstack(convert_to_tensor(bias))

    def step(x: Any, h: Any) -> list[Any]:
        x_keep, x_reset, x_new = tf.split(x, 3, axis=1)
        h_keep, h_reset, h_new = tf.split(
            _projected(h, recurrent_kernel, recurrent_bias), 3, axis=1
        )
        keep, reset = recurrent_activation(x_keep + h_keep), recurrent_activation(x_reset + h_reset)
        return [keep * h + (1 - keep) * activation(x_new + reset * h_new)]

    options = (return_sequences, go_backwards, unroll)
    return _unmasked(step, inputs, (kernel, bias), [initial_state], mask, *options)


def bidirectional_lstm(*args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError  # Keras then runs the two directions one after the other.


bidirectional_gru = bidirectional_lstm


def cudnn_ok(*args: Any, **kwargs: Any) -> bool:
    return False
