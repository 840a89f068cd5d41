"""`ExponentialMovingAverage`: slowly moving copies of variables."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from eagerflow._src.core.context import state
from eagerflow._src.core.dispatch import add_node
from eagerflow._src.core.graph import NO_OP
from eagerflow._src.core.scopes import control_dependencies, init_scope, name_scope
from eagerflow._src.core.tensor import SymbolicTensor
from eagerflow._src.core.variable import Variable
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import zeros
from eagerflow._src.ops.math.arithmetic import minimum
from eagerflow._src.train.update_rules import slot_dtype

_AVERAGED = "moving_average_variables"


def _collection(name: str) -> list[Any]:
    """One of the collections of the session's graph being built. Eager mode has none."""
    with init_scope():
        graph: Any = state.graph
    return [] if graph is None else graph.get_collection_ref(name)


def _stem(value: Any) -> str:
    return str(value.name).rpartition(":")[0]


class ExponentialMovingAverage:
    """Each `apply` moves an average a fraction `1 - decay` of the way to its variable.

    With `num_updates`, the decay is at most `(1 + num_updates) / (10 + num_updates)`. The average
    of a tensor starts at 0, and `zero_debias` corrects for that.
    """

    def __init__(
        self,
        decay: Any,
        num_updates: Any = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self._decay, self._num_updates, self._zero_debias = decay, num_updates, zero_debias
        self.name = name
        # By uid: the average; then, to debias it, the biased average and the number of steps.
        self._state: dict[int, list[Variable]] = {}
        self._remainders: dict[int, Variable] = {}  # What rounding to a half type has left out.

    def apply(self, var_list: Iterable[Any] | None = None) -> Any:
        """Update the averages, by default of a graph's trainable variables."""
        values = list(_collection("trainable_variables") if var_list is None else var_list)
        for value in values:
            if not isinstance(value, Variable | SymbolicTensor) or not value.dtype.is_floating:
                raise TypeError(f"can only average float variables or graph tensors, got {value!r}")
            if value.uid not in self._state:
                self._state[value.uid] = self._new_state(value)
        with name_scope(self.name) as scope:
            updates = [self._update(value, *self._state[value.uid]) for value in values]
            with control_dependencies(updates):
                return None if state.graph is None else add_node(NO_OP, (), {}, scope)

    def _new_name(self, value: Any) -> str:
        return self.average_name(value)

    def _new_state(self, value: Any) -> list[Variable]:
        name = self._new_name(value)
        with init_scope(), name_scope(""):
            if isinstance(value, Variable):
                _collection(_AVERAGED).append(value)
                if value.dtype is not slot_dtype(value) and state.graph is None:
                    self._remainders[value.uid] = Variable(zeros(value.shape), trainable=False)
                return [Variable(value, trainable=False, name=name)]
            parts = {name: value.shape}
            if self._zero_debias:
                parts |= {f"{name}/biased": value.shape, f"{name}/local_step": ()}
            return [
                Variable(zeros(shape, value.dtype), trainable=False, name=key)
                for key, shape in parts.items()
            ]

    def _update(self, value: Any, average: Variable, *debiasing: Variable) -> Any:
        dtype = slot_dtype(average)
        decay = cast(self._decay, dtype)
        if self._num_updates is not None:
            count = cast(self._num_updates, dtype)
            decay = minimum(decay, (1 + count) / (10 + count))
        moving = debiasing[0] if debiasing else average
        step = (cast(moving, dtype) - cast(value, dtype)) * (1 - decay)
        if (remainder := self._remainders.get(value.uid)) is not None:
            exact = cast(moving, dtype) + remainder - (step + remainder * (1 - decay))
            remainder.assign(exact - cast(cast(exact, moving.dtype), dtype))
            return moving.assign(cast(exact, moving.dtype))
        moved = moving.assign_sub(cast(step, moving.dtype))
        if not debiasing:
            return moved
        steps = cast(debiasing[1].assign_add(1), dtype)
        return average.assign(cast(cast(moved, dtype) / (1 - decay**steps), average.dtype))

    def average(self, var: Any) -> Variable | None:
        """The variable that holds the average, if `apply` has made one."""
        return self._state[var.uid][0] if var.uid in self._state else None

    def average_name(self, var: Any) -> str:
        """The name that the average has, or would have, in a checkpoint."""
        average = self.average(var)
        return f"{_stem(var)}/{self.name}" if average is None else _stem(average)

    def variables_to_restore(self, moving_avg_variables: Any = None) -> dict[str, Variable]:
        """For a `Saver` that loads each average into its variable, and other variables as usual."""
        if moving_avg_variables is None:
            moving_avg_variables = _collection("trainable_variables") + _collection(_AVERAGED)
        averaged = {self.average_name(variable): variable for variable in moving_avg_variables}
        uids = {variable.uid for variable in averaged.values()}
        return {_stem(v): v for v in _collection("variables") if v.uid not in uids} | averaged
