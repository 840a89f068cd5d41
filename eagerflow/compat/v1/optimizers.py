"""TensorFlow 1's optimizers, as adapters over the shared update rules."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

from eagerflow.autodiff.graph_gradients import gradients
from eagerflow.autodiff.tape import GradientTape
from eagerflow.compat.v1.graphs import GraphKeys, group, outermost_graph
from eagerflow.core import nest
from eagerflow.core.context import state
from eagerflow.core.convert import convert
from eagerflow.core.scopes import control_dependencies, init_scope, name_scope
from eagerflow.core.tensor import Tensor
from eagerflow.core.variable import Variable
from eagerflow.ops.arithmetic import multiply
from eagerflow.ops.conversion import cast
from eagerflow.ops.creation import fill, zeros
from eagerflow.ops.gathering import IndexedSlices
from eagerflow.train import update_rules
from eagerflow.train.update_rules import State


class Optimizer:
    """Base class. Updates are always atomic, whatever `use_locking` says."""

    GATE_NONE, GATE_OP, GATE_GRAPH = 0, 1, 2

    # The name of each slot, and the name that the update rule knows it by.
    slots: ClassVar[dict[str, str]] = {}
    initial_slot_values: ClassVar[dict[str, float]] = {}

    def __init__(self, use_locking: bool, name: str) -> None:
        self._name = name
        self._slot_names = dict(self.slots)
        self._slots: dict[int, dict[str, Variable]] = {}
        self._shared: dict[str, Variable] = {}

    def step(self, gradient: Tensor, state: State) -> Tensor:
        """Update `state`, and give what to subtract from the variable."""
        raise NotImplementedError

    def prepare(self, variables: list[Variable]) -> None:
        """Make any state that the variables share."""

    def finish(self) -> list[Any]:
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
        pairs = [(g, variable) for g, variable in given if g is not None]
        if not pairs:
            names = [variable.name for _, variable in given]
            raise ValueError(f"no gradients were provided for any variable: {names}")
        with init_scope():
            self.prepare([variable for _, variable in pairs])
            for _, variable in pairs:
                self._make_slots(variable)
        with name_scope(name or self._name) as scope:
            updates = [self._update(g, variable) for g, variable in pairs] + self.finish()
            if global_step is not None:
                updates.append(global_step.assign_add(1))
            return group(updates, name=scope) if state.graph is not None else None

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
        if variable.uid not in self._slots:
            with name_scope(variable.name.removesuffix(":0") + "/"):
                self._slots[variable.uid] = {
                    name: Variable(
                        lambda n=name: fill(
                            variable.shape, cast(self.initial_slot_values.get(n, 0), variable.dtype)
                        ),
                        trainable=False,
                        name=self._name,
                    )
                    for name in self._slot_names
                }

    def _update(self, g: Any, variable: Variable) -> list[Any]:
        slots = {self._slot_names[name]: slot for name, slot in self._slots[variable.uid].items()}
        values: State = {name: slot.read() for name, slot in slots.items()}
        if isinstance(g, IndexedSlices) and not slots:
            updates = [variable.scatter_sub(g.with_values(self.step(convert(g.values), values)))]
        else:
            g = g.added_to(zeros(variable.shape, g.dtype)) if isinstance(g, IndexedSlices) else g
            updates = [variable.assign_sub(self.step(convert(g, variable.dtype), values))]
            updates += [slots[name].assign(value) for name, value in values.items()]
        if variable.constraint is not None:
            with control_dependencies(updates):
                updates.append(variable.assign(variable.constraint(variable.read())))
        return updates


def hyperparameter(value: Any, like: Tensor) -> Any:
    """A number, or a tensor or function's value in the dtype of `like`."""
    value = value() if callable(value) else value
    return value if isinstance(value, int | float) else cast(value, like.dtype)


class GradientDescentOptimizer(Optimizer):
    """Plain gradient descent."""

    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate

    def step(self, gradient: Tensor, state: State) -> Tensor:
        return multiply(gradient, hyperparameter(self._learning_rate, gradient))


class MomentumOptimizer(Optimizer):
    """Gradient descent with momentum."""

    slots: ClassVar = {"momentum": "momentum"}

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._momentum, self._use_nesterov = (
            learning_rate,
            momentum,
            use_nesterov,
        )

    def step(self, gradient: Tensor, state: State) -> Tensor:
        momentum = hyperparameter(self._momentum, gradient)
        velocity = update_rules.with_momentum(gradient, state, momentum, self._use_nesterov)
        return multiply(velocity, hyperparameter(self._learning_rate, gradient))


class RMSPropOptimizer(Optimizer):
    """RMSProp, whose mean square starts at 1."""

    initial_slot_values: ClassVar = {"rms": 1.0}

    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(use_locking, name)
        self._slot_names = {
            "rms": "square",
            **({"mg": "mean"} if centered else {}),
            "momentum": "momentum",
        }
        self._hyperparameters = learning_rate, decay, momentum, epsilon

    def step(self, gradient: Tensor, state: State) -> Tensor:
        values = [hyperparameter(value, gradient) for value in self._hyperparameters]
        return update_rules.rmsprop(gradient, state, *values)


class AdamOptimizer(Optimizer):
    """Adam."""

    slots: ClassVar = {"m": "mean", "v": "square"}

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(use_locking, name)
        self._hyperparameters = learning_rate, beta1, beta2, epsilon
        self._betas = {"beta1_power": beta1, "beta2_power": beta2}

    def prepare(self, variables: list[Variable]) -> None:
        for name, beta in self._betas.items():
            if name not in self._shared:
                self._shared[name] = Variable(beta, trainable=False, name=name)

    def step(self, gradient: Tensor, state: State) -> Tensor:
        rate, *others = (hyperparameter(value, gradient) for value in self._hyperparameters)
        powers = [cast(power, gradient.dtype) for power in self._shared.values()]
        return update_rules.adam(gradient, state, update_rules.adam_rate(rate, *powers), *others)

    def finish(self) -> list[Any]:
        pairs = [(self._shared[name], beta) for name, beta in self._betas.items()]
        return [power.assign(power * hyperparameter(beta, power.read())) for power, beta in pairs]
