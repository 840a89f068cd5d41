"""Runs a recurrent cell over a sequence: unrolled, in a loop, or in both directions.

`parallel_iterations` and `swap_memory` are performance hints, and are ignored.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import eagerflow as v2
from eagerflow._src.compat.v1.scopes import variable_scope
from eagerflow._src.core import nest
from eagerflow._src.core.convert import convert, integer_tensor
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.shaping import shape_of


def _first_state(cell: Any, initial_state: Any, dtype: Any, batch_size: Any) -> Any:
    if not hasattr(cell, "state_size") or not callable(cell):
        raise TypeError(f"expected an RNNCell, got {type(cell).__name__}")
    if initial_state is not None:
        return _tensors(initial_state)
    if dtype is None:
        raise ValueError("give an initial_state, or a dtype for the zero state")
    return cell.zero_state(batch_size, dtype)


def _tensors(value: Any) -> Any:
    """A structure of tensors; nested lists of numbers are one tensor."""
    is_structure = not any(isinstance(leaf, int | float) for leaf in nest.flatten(value))
    return nest.map_structure(v2.convert_to_tensor, value) if is_structure else convert(value)


def _step(cell: Any, inputs: Any, state: Any, time: Any, lengths: Tensor | None) -> tuple[Any, Any]:
    """A sequence that has ended gives zeros and keeps its state."""
    output, new_state = cell(inputs, state)
    if lengths is None:
        return output, new_state
    is_live = v2.cast(time, lengths.dtype) < lengths

    def chosen(new: Tensor, old: Any) -> Tensor:
        if not new.ndim:
            return new
        return v2.where(is_live[(slice(None), *[None] * (new.ndim - 1))], new, old)

    return (
        nest.map_structure(lambda x: chosen(x, v2.zeros([], x.dtype)), output),
        nest.map_structure(chosen, new_state, state, check_types=False),
    )


def _lengths(sequence_length: TensorLike) -> Tensor | None:
    if sequence_length is None:
        return None
    return v2.ensure_shape(integer_tensor(v2.cast(sequence_length, v2.int32)), [None])


def _swapped(x: Tensor) -> Tensor:
    return v2.transpose(x, [1, 0, *range(2, len(x.shape))])


def static_rnn(
    cell: Any,
    inputs: Sequence[Any],
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: TensorLike = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """The outputs for a list of steps, and the last state. The graph holds every step."""
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"inputs must be a list of steps, got {type(inputs).__name__}")
    if not inputs:
        raise ValueError("inputs must hold at least one step")
    with variable_scope(scope or "rnn") as opened:
        batch_size = shape_of(convert(nest.flatten(_tensors(inputs[0]))[0]))[0]
        state = _first_state(cell, initial_state, dtype, batch_size)
        outputs, lengths = [], _lengths(sequence_length)
        for time, step in enumerate(inputs):
            output, state = _step(cell, step, state, time, lengths)
            outputs.append(output)
            opened.reuse_variables()
    return outputs, state


def dynamic_rnn(
    cell: Any,
    inputs: Any,
    sequence_length: TensorLike = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """The outputs for a `[batch, time, ...]` tensor, and the last state. The graph holds a loop."""
    with variable_scope(scope or "rnn"):
        inputs = _tensors(inputs)
        for x in nest.flatten(inputs):
            if (x.ndim or 0) < 3:
                raise ValueError(f"dynamic_rnn needs inputs of rank 3 or more, got shape {x.shape}")
        steps = inputs if time_major else nest.map_structure(_swapped, inputs)
        first = nest.flatten(steps)[0]
        count, batch_size = (
            v2.shape(first)[a] if n is None else n for a, n in enumerate(first.dims[:2])
        )
        start = _first_state(cell, initial_state, dtype, batch_size)
        lengths, dtype = _lengths(sequence_length), dtype or nest.flatten(start)[0].dtype
        shapes: list[Any] = []

        def body(time: Tensor, arrays: list[Any], state: Any) -> tuple[Any, ...]:
            output, new = _step(
                cell, nest.map_structure(lambda x: x[time], steps), state, time, lengths
            )
            shapes[:] = [x.shape for x in nest.flatten(output)]
            written = [a.write(time, x) for a, x in zip(arrays, nest.flatten(output), strict=True)]
            return time + 1, written, _shaped_like(state, new)

        arrays = [v2.TensorArray(dtype, count) for _ in nest.flatten(cell.output_size)]
        _, arrays, state = v2.while_loop(lambda time, *_: time < count, body, (0, arrays, start))
        outputs = [array.stack() for array in arrays]
        for output, shape in zip(outputs, shapes, strict=False):
            output.set_shape([first.dims[0], *shape])
        outputs = outputs if time_major else list(map(_swapped, outputs))
        return nest.pack_sequence_as(cell.output_size, outputs), state


def _shaped_like(old: Any, new: Any) -> Any:
    """A state keeps its structure and shapes, even where the input's batch size is unknown."""
    pairs = zip(nest.flatten(old), nest.flatten(new), strict=True)
    fitted = [
        y if y.shape.is_subtype_of(x.shape) else v2.ensure_shape(y, x.shape) for x, y in pairs
    ]
    return nest.pack_sequence_as(old, fitted)


def _reverser(lengths: TensorLike, time_axis: int) -> Callable[[Any], Any]:
    def reverse(x: Tensor) -> Tensor:
        if lengths is None:
            return v2.reverse(x, [time_axis])
        return v2.reverse_sequence(x, lengths, time_axis, 1 - time_axis)

    return lambda value: nest.map_structure(reverse, value)


def bidirectional_dynamic_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    sequence_length: TensorLike = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
    """The forward and the backward outputs, and the two last states."""
    reverse = _reverser(sequence_length, 0 if time_major else 1)

    def run(cell: Any, x: Any, state: Any, name: str) -> tuple[Any, Any]:
        return dynamic_rnn(
            cell, x, sequence_length, state, dtype, time_major=time_major, scope=name
        )

    with variable_scope(scope or "bidirectional_rnn"):
        forward, state_fw = run(cell_fw, inputs, initial_state_fw, "fw")
        backward, state_bw = run(cell_bw, reverse(_tensors(inputs)), initial_state_bw, "bw")
        return (forward, reverse(backward)), (state_fw, state_bw)


def static_bidirectional_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Sequence[Any],
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: TensorLike = None,
    scope: Any = None,
) -> tuple[list[Any], Any, Any]:
    """Each step's forward and backward outputs side by side, and the two last states."""
    lengths = sequence_length

    def reverse(steps: Sequence[Any]) -> list[Any]:
        if lengths is None:
            return list(steps)[::-1]
        whole = _reverser(lengths, 0)(nest.map_structure(lambda *xs: v2.stack(xs), *steps))
        columns = [v2.unstack(x) for x in nest.flatten(whole)]
        return [nest.pack_sequence_as(whole, row) for row in zip(*columns, strict=True)]

    with variable_scope(scope or "bidirectional_rnn"):
        forward, state_fw = static_rnn(cell_fw, inputs, initial_state_fw, dtype, lengths, "fw")
        back, state_bw = static_rnn(
            cell_bw, reverse(inputs), initial_state_bw, dtype, lengths, "bw"
        )
        outputs = nest.map_structure(lambda *xs: v2.concat(xs, -1), forward, reverse(back))
    return outputs, state_fw, state_bw
