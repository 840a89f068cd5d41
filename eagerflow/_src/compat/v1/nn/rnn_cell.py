"""Recurrent cells, with TensorFlow 1's variable names and gate order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import eagerflow as v2
from eagerflow._src.compat.v1 import initializers
from eagerflow._src.compat.v1.layers.base import Layer, known_size
from eagerflow._src.compat.v1.nn.spellings import dropout, xw_plus_b
from eagerflow._src.compat.v1.scopes import variable_scope
from eagerflow._src.core import nest
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.tensor_shape import as_dims


class LSTMStateTuple(NamedTuple):
    """An LSTM's memory and its output."""

    c: Any
    h: Any

    @property
    def dtype(self) -> Any:
        return self.c.dtype


class RNNCell(Layer):
    """Maps an input and a state to an output and the next state."""

    state_size: Any
    output_size: Any

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        return super().__call__(inputs, state, scope=scope)

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        """Zeros in the structure of `state_size`."""
        with v2.name_scope(f"{type(self).__name__}ZeroState"):
            return nest.map_structure(
                lambda size: v2.zeros([batch_size, *(as_dims(size) or ())], dtype), self.state_size
            )

    def get_initial_state(
        self, inputs: Any = None, batch_size: Any = None, dtype: Any = None
    ) -> Any:
        if inputs is not None:
            batch_size, dtype = v2.shape(inputs)[0], inputs.dtype
        return self.zero_state(batch_size, dtype)


class _Gated(RNNCell):
    """A cell that multiplies its input and its last output, side by side, by kernels."""

    def __init__(self, num_units: int, activation: Any, reuse: Any, name: Any, dtype: Any) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse)
        self._num_units = self.state_size = self.output_size = num_units
        self._activation = activation or v2.tanh

    def add_gates(
        self, input_shape: Any, count: int, prefix: str = "", kernel: Any = None, bias: Any = None
    ) -> tuple[Any, Any]:
        """The kernel and the bias of `count` gates, from these initializers."""
        rows = known_size(input_shape.with_rank(2), 1, self) + self.output_size
        columns = count * self._num_units
        return (
            self.add_weight(f"{prefix}kernel", [rows, columns], initializer=kernel),
            self.add_weight(f"{prefix}bias", [columns], initializer=bias or initializers.zeros),
        )


class BasicRNNCell(_Gated):
    """`activation([input, state] @ kernel + bias)`."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype)

    def build(self, input_shape: Any) -> None:
        self._gates = self.add_gates(input_shape, 1)

    def call(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        output = self._activation(xw_plus_b(v2.concat([inputs, state], 1), *self._gates))
        return output, output


class GRUCell(_Gated):
    """A gated recurrent unit."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype)
        self._initializers = kernel_initializer, bias_initializer

    def build(self, input_shape: Any) -> None:
        kernel, bias = self._initializers
        self._gates = self.add_gates(input_shape, 2, "gates/", kernel, bias or initializers.ones)
        self._candidate = self.add_gates(input_shape, 1, "candidate/", kernel, bias)

    def call(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        gates = v2.sigmoid(xw_plus_b(v2.concat([inputs, state], 1), *self._gates))
        reset, update = v2.split(gates, 2, 1)
        candidate = xw_plus_b(v2.concat([inputs, reset * state], 1), *self._candidate)
        output = update * state + (1 - update) * self._activation(candidate)
        return output, output


class LSTMCell(_Gated):
    """Long short-term memory, optionally with peepholes, clipping and a projection."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: float | None = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        *,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype)
        self._use_peepholes, self._initializer = use_peepholes, initializer
        self._cell_clip, self._num_proj, self._proj_clip = cell_clip, num_proj, proj_clip
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple
        self.output_size = num_proj or num_units
        sizes = LSTMStateTuple(num_units, self.output_size)
        self.state_size = sizes if state_is_tuple else sum(sizes)

    def build(self, input_shape: Any) -> None:
        def add(name: str, *columns: int) -> Any:
            return self.add_weight(name, [self._num_units, *columns], None, self._initializer)

        self._gates = self.add_gates(input_shape, 4, kernel=self._initializer)
        self._peepholes = {gate: add(f"w_{gate}_diag") for gate in "fio" if self._use_peepholes}
        if self._num_proj:
            self._projection = add("projection/kernel", self._num_proj)

    def _gate(self, name: str, logits: Tensor, memory: Tensor) -> Tensor:
        return v2.sigmoid(logits + self._peepholes[name] * memory if self._peepholes else logits)

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        sizes = [self._num_units, self.output_size]
        c, h = state if self._state_is_tuple else v2.split(state, sizes, 1)
        i, j, f, o = v2.split(xw_plus_b(v2.concat([inputs, h], 1), *self._gates), 4, 1)
        kept = self._gate("f", f + self._forget_bias, c) * c
        c = _clipped(kept + self._gate("i", i, c) * self._activation(j), self._cell_clip)
        h = self._gate("o", o, c) * self._activation(c)
        if self._num_proj:
            h = _clipped(v2.matmul(h, self._projection), self._proj_clip)
        return h, LSTMStateTuple(c, h) if self._state_is_tuple else v2.concat([c, h], 1)


def _clipped(x: Tensor, limit: float | None) -> Tensor:
    return x if limit is None else v2.clip_by_value(x, -limit, limit)


class BasicLSTMCell(LSTMCell):
    """Long short-term memory."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(
            num_units, forget_bias=forget_bias, state_is_tuple=state_is_tuple,
            activation=activation, reuse=reuse, name=name, dtype=dtype,
        )  # fmt: skip


class MultiRNNCell(RNNCell):
    """Cells in a stack, each taking the output of the one before."""

    def __init__(self, cells: Sequence[Any], state_is_tuple: bool = True) -> None:
        if not isinstance(cells, list | tuple):
            raise TypeError(f"cells must be a list, got {type(cells).__name__}")
        sizes = tuple(cell.state_size for cell in cells)
        if not cells or (not state_is_tuple and any(map(nest.is_nested, sizes))):
            raise ValueError("give at least one cell, and state_is_tuple=True for tuple states")
        self._cells, self._state_is_tuple = list(cells), state_is_tuple
        self.state_size = sizes if state_is_tuple else sum(sizes)
        self.output_size = cells[-1].output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        if not self._state_is_tuple:
            return super().zero_state(batch_size, dtype)
        return tuple(cell.zero_state(batch_size, dtype) for cell in self._cells)

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        if not self._state_is_tuple:
            state = v2.split(state, [cell.state_size for cell in self._cells], 1)
        if not nest.is_nested(state) or len(state) != len(self._cells):
            raise ValueError(f"expected a tuple of {len(self._cells)} states, got {state}")
        states = list(state)
        for number, cell in enumerate(self._cells):
            with variable_scope(f"cell_{number}"):
                inputs, states[number] = cell(inputs, states[number])
        return inputs, tuple(states) if self._state_is_tuple else v2.concat(states, 1)


class Wrapper(RNNCell):
    """A cell that adds something to another, in the other's scope."""

    def __init__(self, cell: Any) -> None:
        if not all(hasattr(cell, name) for name in ("state_size", "output_size", "zero_state")):
            raise TypeError(f"expected an RNNCell, got {type(cell).__name__}")
        self.wrapped_cell = cell
        self.state_size, self.output_size = cell.state_size, cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self.wrapped_cell.zero_state(batch_size, dtype)

    def inner(self, inputs: Any, state: Any, scope: Any) -> Any:
        return self.wrapped_cell(inputs, state, **({} if scope is None else {"scope": scope}))


class DropoutWrapper(Wrapper):
    """Drops elements of a cell's input, output and state, but never of an LSTM's memory."""

    def __init__(
        self,
        cell: Any,
        input_keep_prob: Any = 1.0,
        output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0,
        variational_recurrent: bool = False,
        input_size: Any = None,
        dtype: Any = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(cell)
        self._keeps = {
            "input": input_keep_prob,
            "output": output_keep_prob,
            "state": state_keep_prob,
        }
        for kind, keep in self._keeps.items():
            if not v2.is_tensor(keep) and not 0 <= keep <= 1:
                raise ValueError(f"{kind}_keep_prob must be between 0 and 1, got {keep}")
        self._seed = seed
        self._masks: dict[str, Any] = {}
        if variational_recurrent:  # One mask serves every step of a run.
            if dtype is None or (input_size is None and self._drops("input")):
                raise ValueError("variational_recurrent needs a dtype, and the input_size to drop")
            sizes = {"input": input_size, "output": self.output_size, "state": self.state_size}
            for kind in filter(self._drops, sizes):
                ones = nest.map_structure(lambda n: v2.ones([1, *as_dims(n)], dtype), sizes[kind])  # type: ignore[misc]
                self._masks[kind] = self._dropped(kind, ones)

    def _drops(self, kind: str) -> bool:
        return v2.is_tensor(self._keeps[kind]) or bool(self._keeps[kind] < 1)

    def _dropped(self, kind: str, value: Any) -> Any:
        if kind in self._masks:
            return nest.map_structure(v2.multiply, value, self._masks[kind])
        if isinstance(value, LSTMStateTuple):
            return value._replace(h=self._dropped(kind, value.h))
        if (children := nest.children(value)) is not None:
            return nest.rebuild(value, [self._dropped(kind, child) for child in children])
        if not self._drops(kind):
            return value
        self._seed = None if self._seed is None else self._seed + 1
        return dropout(value, self._keeps[kind], seed=self._seed)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        output, state = self.inner(self._dropped("input", inputs), state, scope)
        return self._dropped("output", output), self._dropped("state", state)


class ResidualWrapper(Wrapper):
    """Adds a cell's input to its output, or combines them with `residual_fn`."""

    def __init__(self, cell: Any, residual_fn: Callable[[Any, Any], Any] | None = None) -> None:
        super().__init__(cell)
        self._combine = residual_fn or (lambda x, y: nest.map_structure(v2.add, x, y))

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        output, state = self.inner(inputs, state, scope)
        return self._combine(inputs, output), state
