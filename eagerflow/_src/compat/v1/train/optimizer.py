"""The base class of TensorFlow 1's optimizers: slots, and dense and sparse updates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, ClassVar

from eagerflow._src.autodiff.graph_gradients import gradients
from eagerflow._src.autodiff.tape import GradientTape
from eagerflow._src.compat.v1.graphs import GraphKeys, add_to_collection, group, outermost_graph
from eagerflow._src.compat.v1.scopes import get_variable_scope
from eagerflow._src.core import nest
from eagerflow._src.core.caching import cached_property
from eagerflow._src.core.convert import convert, integer_tensor
from eagerflow._src.core.dtypes import float64, int32
from eagerflow._src.core.replicas import Workers
from eagerflow._src.core.scopes import control_dependencies, init_scope, name_scope
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.variable import Variable
from eagerflow._src.ops.arrays.conversion import cast, in_float32_at_least
from eagerflow._src.ops.arrays.creation import fill, zeros, zeros_like
from eagerflow._src.ops.arrays.creation import range as arange
from eagerflow._src.ops.arrays.gathering import IndexedSlices, gather, scatter
from eagerflow._src.ops.arrays.shaping import shape_of, size
from eagerflow._src.tracing.autograph.accesses import load
from eagerflow._src.tracing.autograph.calls import converted
from eagerflow._src.train.compiled_updates import CompiledUpdates, is_compiling_updates
from eagerflow._src.train.update_rules import State, as_slot_of, flushed, slot_dtype


class Optimizer:
    """Base class. Updates are atomic, whatever `use_locking` says; an eager one is compiled."""

    GATE_NONE, GATE_OP, GATE_GRAPH = 0, 1, 2

    # The name of each slot, and the name that the update rule knows it by.
    slots: ClassVar[dict[str, str]] = {}
    reads_weight = False  # Whether `step` needs the variable's value, as `state["weight"]`.
    is_lazy = True  # Whether a sparse gradient leaves the other rows and their slots alone.
    _guarded_attributes = ("_hyperparameters", "_shared")  # Besides the constructor's arguments.

    def __init__(self, use_locking: bool, name: str) -> None:
        self._name = name
        self._slot_names = dict(self.slots)
        self._initial_values: dict[str, float] = {}
        self._slots: dict[int, dict[str, Variable]] = {}
        self._shared: dict[str, Variable] = {}
        self._hyperparameters: tuple[Any, ...] = ()

    def step(self, gradient: Tensor, state: State, *hyperparameters: Any) -> Tensor:
        """Update `state`, and give what to subtract from the variable."""
        raise NotImplementedError

    def prepare(self, variables: list[Variable]) -> None:
        """Make any state that the variables share."""

    def finish(self, *hyperparameters: Any) -> list[Any]:
        """Update the shared state, and give the assignments."""
        return []

    def get_name(self) -> str:
        return self._name

    def get_slot_names(self) -> list[str]:
        return sorted(self._slot_names) if self._slots else []

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        return self._slots.get(var.uid, {}).get(name)

    def variables(self) -> list[Variable]:
        slots = [slot for slots in self._slots.values() for slot in slots.values()]
        return sorted([*self._shared.values(), *slots], key=lambda variable: variable.name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Variable]]:
        """Each variable's gradient, paired with it. In eager mode, `loss` is a function.

        The gating, aggregation and colocation options are performance hints, and are ignored.
        """
        variables = None if var_list is None else nest.flatten(var_list)
        if callable(loss):
            with GradientTape() as tape:
                tape.watch(variables or [])
                value = loss()
            variables = list(tape.watched_variables()) if variables is None else variables
            return list(zip(tape.gradient(value, variables, grad_loss), variables, strict=True))
        if variables is None:
            graph = loss.graph if not loss.graph.is_function else outermost_graph()
            variables = graph.get_collection(GraphKeys.TRAINABLE_VARIABLES)
        if not variables:
            raise ValueError("there are no variables to optimize")
        if not loss.dtype.is_inexact:
            raise ValueError(f"a loss must be a float tensor, got {loss.dtype.name}")
        return list(zip(gradients(loss, variables, grad_loss), variables, strict=True))

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Variable]],
        global_step: Variable | None = None,
        name: str | None = None,
    ) -> Any:
        """An operation that updates the variables, and adds 1 to `global_step`."""
        given = list(grads_and_vars)
        grads, variables = [g for g, _ in given], [variable for _, variable in given]
        if is_compiling_updates():
            # A function may give another value on each step, which is then no new trace.
            rates = [convert(f(), None, float64) for f in self._hyperparameters if callable(f)]
            self._compiled.run(self._update_eagerly, grads, variables, *rates)
            if global_step is not None:
                global_step.assign_add(1)
            return None
        values = [value() if callable(value) else value for value in self._hyperparameters]
        pairs = self._prepared(grads, variables)
        with name_scope(name or self._name) as scope:
            updates = self._update_all(pairs, values)
            if global_step is not None:
                updates.append(global_step.assign_add(1))
            operation = group(updates, name=scope)
        if operation is not None and not operation.graph.is_function:
            add_to_collection(GraphKeys.TRAIN_OP, operation)
        return operation

    @cached_property
    def _compiled(self) -> CompiledUpdates:
        return CompiledUpdates()

    def _update_eagerly(self, grads: Any, variables: Sequence[Variable], *called: Tensor) -> None:
        results = iter(called)
        values = [next(results) if callable(value) else value for value in self._hyperparameters]
        self._update_all(self._prepared(grads, variables), values)

    def _prepared(self, grads: Any, variables: Sequence[Variable]) -> list[tuple[Any, Variable]]:
        """The variables that have gradients, each after its own. Their slots then exist."""
        totals = Workers.sum_gradients(grads, variables)
        pairs = [(g, v) for g, v in zip(totals, variables, strict=True) if g is not None]
        if not pairs:
            names = [variable.name for variable in variables]
            raise ValueError(f"no gradients were provided for any variable: {names}")
        with init_scope():
            self.prepare([variable for _, variable in pairs])
            for _, variable in pairs:
                self._make_slots(variable)
        return pairs

    def _update_all(self, pairs: list[tuple[Any, Variable]], values: list[Any]) -> list[Any]:
        return [self._update(g, variable, values) for g, variable in pairs] + self.finish(*values)

    def minimize(
        self,
        loss: Any,
        global_step: Variable | None = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Any:
        """`compute_gradients`, then `apply_gradients`."""
        pairs = self.compute_gradients(loss, var_list, grad_loss=grad_loss)
        return self.apply_gradients(pairs, global_step, name)

    def _make_slots(self, variable: Variable) -> None:
        def first(name: str) -> Tensor:
            return fill(
                variable.shape, cast(self._initial_values.get(name, 0), slot_dtype(variable))
            )

        if variable.uid not in self._slots:
            with name_scope(get_variable_scope().path_of(variable.name.removesuffix(":0") + "/")):
                self._slots[variable.uid] = {
                    name: as_slot_of(
                        variable, Variable(partial(first, name), False, name=self._name)
                    )
                    for name in self._slot_names
                }

    def _step(self, hyperparameters: list[Any], gradient: Tensor, state: State) -> Tensor:
        """Half types are worked on in float32."""
        wide = in_float32_at_least(gradient)
        if "weight" in state:
            state["weight"] = in_float32_at_least(state["weight"])
        values = [hyperparameter(value, wide) for value in hyperparameters]
        state |= {name: flushed(value) for name, value in state.items() if name != "weight"}
        step = converted(self.step)(wide, state, *values)
        return cast(step, gradient.dtype)

    def _update(self, g: Any, variable: Variable, hyperparameters: list[Any]) -> list[Any]:
        step_for = partial(self._step, hyperparameters)
        slots = {self._slot_names[name]: slot for name, slot in self._slots[variable.uid].items()}
        read = slots | ({"weight": variable} if self.reads_weight else {})
        if isinstance(g, IndexedSlices) and not read:
            updates = [variable.scatter_sub(g.with_values(step_for(convert(g.values), {})))]
        elif isinstance(g, IndexedSlices) and self.is_lazy:
            # A repeated row is worked out once for each mention, with the same result.
            rows = {name: gather(source, g.indices) for name, source in read.items()}
            step = step_for(_row_totals(g, shape_of(variable)[0]), rows)
            updates = [variable.scatter_update(g.with_values(gather(variable, g.indices) - step))]
            updates += [slots[name].scatter_update(g.with_values(rows[name])) for name in slots]
        else:
            g = g.added_to(zeros(variable.shape, g.dtype)) if isinstance(g, IndexedSlices) else g
            values = {name: source.read() for name, source in read.items()}
            updates = [variable.assign_sub(step_for(convert(g, variable.dtype), values))]
            updates += [slots[name].assign(values[name]) for name in slots]
        if (constraint := load(variable, "constraint")) is not None:
            with control_dependencies(updates):
                updates.append(variable.assign(converted(constraint)(variable.read())))
        return updates


def hyperparameter(value: Any, like: Any) -> Any:
    """A number, or a tensor in the dtype of `like`."""
    return value if isinstance(value, int | float) else cast(value, like.dtype)


def _row_totals(g: IndexedSlices, row_count: Any) -> Tensor:
    """For each index, the sum of all the values at that index. No shape depends on the data."""
    values, rows = convert(g.values), integer_tensor(g.indices)
    owners = gather(scatter(zeros([row_count], int32), rows, arange(size(rows))), rows)
    return gather(scatter(zeros_like(values), owners, values, "add"), owners)
