"""TensorFlow 1's optimizers, as adapters over the shared update rules."""

from __future__ import annotations

from typing import Any, ClassVar

from eagerflow._src.compat.v1.train.optimizer import Optimizer, hyperparameter
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.variable import Variable
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.math.arithmetic import multiply, sqrt
from eagerflow._src.train import update_rules
from eagerflow._src.train.update_rules import State


class GradientDescentOptimizer(Optimizer):
    """Plain gradient descent."""

    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(use_locking, name)
        self._hyperparameters = (learning_rate,)

    def step(self, gradient: Tensor, state: State, *hyperparameters: Any) -> Tensor:
        return multiply(gradient, hyperparameters[0])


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
        self._hyperparameters, self._use_nesterov = (learning_rate, momentum), use_nesterov

    def step(self, gradient: Tensor, state: State, *hyperparameters: Any) -> Tensor:
        rate, momentum = hyperparameters
        velocity = update_rules.with_momentum(gradient, state, momentum, self._use_nesterov)
        return multiply(velocity, rate)


class AdagradOptimizer(Optimizer):
    """Divides the gradient by the root of the sum of its squares so far."""

    slots: ClassVar = {"accumulator": "square"}

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        if initial_accumulator_value <= 0:
            raise ValueError(f"the accumulator must start above 0, got {initial_accumulator_value}")
        super().__init__(use_locking, name)
        self._hyperparameters = (learning_rate,)
        self._initial_values = {"accumulator": initial_accumulator_value}

    def step(self, gradient: Tensor, state: State, *hyperparameters: Any) -> Tensor:
        return update_rules.adagrad(gradient, state, *hyperparameters)


class AdadeltaOptimizer(Optimizer):
    """Scales the gradient by the ratio of recent steps to recent gradients."""

    slots: ClassVar = {"accum": "square", "accum_update": "step_square"}

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(use_locking, name)
        self._hyperparameters = learning_rate, rho, epsilon

    def step(self, gradient: Tensor, state: State, *hyperparameters: Any) -> Tensor:
        return update_rules.adadelta(gradient, state, *hyperparameters)


class RMSPropOptimizer(Optimizer):
    """RMSProp, whose mean square starts at 1."""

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
        mean = {"mg": "mean"} if centered else {}
        self._slot_names = {"rms": "square", **mean, "momentum": "momentum"}
        self._hyperparameters = learning_rate, decay, momentum, epsilon
        self._initial_values = {"rms": 1.0}

    def step(self, gradient: Tensor, state: State, *hyperparameters: Any) -> Tensor:
        return update_rules.rmsprop(gradient, state, *hyperparameters)


class AdamOptimizer(Optimizer):
    """Adam. Rows that a sparse gradient leaves out still move with their momentum."""

    slots: ClassVar = {"m": "mean", "v": "square"}
    is_lazy = False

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

    def prepare(self, variables: list[Variable]) -> None:
        graph = getattr(variables[0], "graph", None)
        for name, beta in zip(
            ("beta1_power", "beta2_power"), self._hyperparameters[1:3], strict=True
        ):
            if name not in self._shared or getattr(self._shared[name], "graph", None) is not graph:
                self._shared[name] = Variable(beta, trainable=False, name=name)

    def step(self, gradient: Tensor, state: State, *hyperparameters: Any) -> Tensor:
        rate, *others = hyperparameters
        powers = [cast(power, gradient.dtype) for power in self._shared.values()]
        return update_rules.adam(gradient, state, update_rules.adam_rate(rate, *powers), *others)

    def finish(self, *hyperparameters: Any) -> list[Any]:
        pairs = zip(self._shared.values(), hyperparameters[1:3], strict=True)
        return [power.assign(power * hyperparameter(beta, power)) for power, beta in pairs]


class FtrlOptimizer(Optimizer):
    """Follow the regularised leader. L1 regularisation makes weights exactly 0."""

    slots: ClassVar = {"accum": "square", "linear": "linear"}
    reads_weight = True

    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
        *,
        l2_shrinkage_regularization_strength: float = 0.0,
    ) -> None:
        strengths = (
            l1_regularization_strength,
            l2_regularization_strength,
            l2_shrinkage_regularization_strength,
        )
        if learning_rate_power > 0 or min(initial_accumulator_value, *strengths) < 0:
            raise ValueError("the power cannot be positive, nor a strength or accumulator negative")
        super().__init__(use_locking, name)
        self._hyperparameters = learning_rate, learning_rate_power, *strengths
        self._initial_values = {"accum": initial_accumulator_value}

    def step(self, gradient: Tensor, state: State, *hyperparameters: Any) -> Tensor:
        return update_rules.ftrl(gradient, state, *hyperparameters)


class ProximalGradientDescentOptimizer(Optimizer):
    """Gradient descent, followed by a proximal step for L1 and L2 penalties."""

    reads_weight = True

    def __init__(
        self,
        learning_rate: Any,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalGradientDescent",
    ) -> None:
        super().__init__(use_locking, name)
        strengths = l1_regularization_strength, l2_regularization_strength
        self._hyperparameters = learning_rate, *strengths

    def step(self, gradient: Tensor, state: State, *hyperparameters: Any) -> Tensor:
        step = gradient * hyperparameters[0]
        return update_rules.proximal(state["weight"], step, *hyperparameters)


class ProximalAdagradOptimizer(AdagradOptimizer):
    """Adagrad, followed by a proximal step for L1 and L2 penalties."""

    reads_weight = True

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalAdagrad",
    ) -> None:
        super().__init__(learning_rate, initial_accumulator_value, use_locking, name)
        self._hyperparameters += (l1_regularization_strength, l2_regularization_strength)

    def step(self, gradient: Tensor, state: State, *hyperparameters: Any) -> Tensor:
        rate, l1, l2 = hyperparameters
        step = update_rules.adagrad(gradient, state, rate)
        return update_rules.proximal(state["weight"], step, rate / sqrt(state["square"]), l1, l2)
