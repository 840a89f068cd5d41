"""SGD, RMSprop, Adam and AdamW, with Keras's signatures and formulas.

`options` are those of `Optimizer`: weight decay, clipping, averaging and accumulation.
"""

from __future__ import annotations

from typing import Any

from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.train import update_rules
from eagerflow._src.train.optimizer import Optimizer
from eagerflow._src.train.update_rules import State


class SGD(Optimizer):
    """Gradient descent, optionally with momentum."""

    def __init__(
        self,
        learning_rate: Any = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        **options: Any,
    ) -> None:
        if not 0 <= momentum <= 1:
            raise ValueError(f"momentum must be between 0 and 1, got {momentum}")
        options.setdefault("name", "SGD")
        super().__init__(learning_rate, **options)
        self.momentum, self.nesterov = momentum, nesterov

    def slot_names(self) -> list[str]:
        return ["momentum"] * bool(self.momentum)

    def step(self, gradient: Tensor, state: State, rate: Tensor) -> Tensor:
        if not state:
            return gradient * rate
        return -update_rules.with_momentum(gradient * -rate, state, self.momentum, self.nesterov)


class RMSprop(Optimizer):
    """Divides the gradient by the root of its recent mean square."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-7,
        centered: bool = False,
        **options: Any,
    ) -> None:
        options.setdefault("name", "rmsprop")
        super().__init__(learning_rate, **options)
        self.rho, self.momentum, self.epsilon, self.centered = rho, momentum, epsilon, centered

    def slot_names(self) -> list[str]:
        return ["square"] + ["momentum"] * bool(self.momentum) + ["mean"] * self.centered

    def step(self, gradient: Tensor, state: State, rate: Tensor) -> Tensor:
        return update_rules.rmsprop(gradient, state, rate, self.rho, self.momentum, self.epsilon)


class Adam(Optimizer):
    """Follows the gradient's recent mean, divided by the root of its recent mean square."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        **options: Any,
    ) -> None:
        options.setdefault("name", "adam")
        super().__init__(learning_rate, **options)
        self.beta_1, self.beta_2, self.epsilon, self.amsgrad = beta_1, beta_2, epsilon, amsgrad

    def slot_names(self) -> list[str]:
        return ["mean", "square"] + ["peak"] * self.amsgrad

    def step(self, gradient: Tensor, state: State, rate: Tensor) -> Tensor:
        count = cast(self.iterations + 1, rate.dtype)
        rate = update_rules.adam_rate(rate, self.beta_1**count, self.beta_2**count)
        return update_rules.adam(gradient, state, rate, self.beta_1, self.beta_2, self.epsilon)


class AdamW(Adam):
    """Adam, with weight decay that does not pass through the averages."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        weight_decay: float = 0.004,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        **options: Any,
    ) -> None:
        options = {"name": "adamw", "weight_decay": weight_decay} | options
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, **options)
