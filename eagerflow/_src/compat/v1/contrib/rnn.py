"""`contrib.rnn`: the cells and the unrolling functions of `nn`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import eagerflow as v2
from eagerflow._src.compat.v1 import initializers
from eagerflow._src.compat.v1.nn.rnn import bidirectional_dynamic_rnn
from eagerflow._src.compat.v1.nn.rnn_cell import RNNCell
from eagerflow._src.compat.v1.nn.spellings import xw_plus_b
from eagerflow._src.compat.v1.scopes import variable_scope


class OutputProjectionWrapper(RNNCell):
    """Passes a cell's output through a dense layer."""

    def __init__(
        self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(_reuse=reuse)
        self._cell, self._activation = cell, activation or v2.identity
        self.state_size, self.output_size = cell.state_size, output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self._cell.zero_state(batch_size, dtype)

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        output, state = self._cell(inputs, state)
        if not self.built:
            self._kernel = self.add_weight("kernel", [self._cell.output_size, self.output_size])
            self._bias = self.add_weight("bias", [self.output_size], None, initializers.zeros)
        return self._activation(xw_plus_b(output, self._kernel, self._bias)), state


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Sequence[Any] | None = None,
    initial_states_bw: Sequence[Any] | None = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """Bidirectional layers, each taking both outputs of the one before. Also gives the states."""
    blank, states = [None] * len(cells_fw), []
    starts = zip(initial_states_fw or blank, initial_states_bw or blank, strict=True)
    with variable_scope(scope or "stack_bidirectional_rnn"):
        for number, (fw, bw, start) in enumerate(zip(cells_fw, cells_bw, starts, strict=True)):
            with variable_scope(f"cell_{number}"):
                outputs, last = bidirectional_dynamic_rnn(
                    fw, bw, inputs, sequence_length, *start, dtype, time_major=time_major
                )
            inputs = v2.concat(outputs, 2)
            states.append(last)
    return inputs, *zip(*states, strict=True)  # type: ignore[return-value]
