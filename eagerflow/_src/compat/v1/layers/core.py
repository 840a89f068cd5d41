"""The layers that have no spatial axes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import eagerflow as v2
from eagerflow._src.compat.v1 import initializers
from eagerflow._src.compat.v1.layers.base import Configured, known_size
from eagerflow._src.compat.v1.nn.spellings import dropout as nn_dropout
from eagerflow._src.core.shapes import positive_axes
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.nn.normalisation import unbiased


class Affine(Configured):
    """What layers with a kernel, a bias and an activation share."""

    kernel_name, bias_name = "kernel", "bias"
    activation: Any
    use_bias: bool

    def add_part(self, part: str, shape: list[int], name: str) -> Any:
        """A variable with the initializer, regularizer and constraint given for `part`."""
        kinds = ("initializer", "regularizer", "constraint")
        return self.add_weight(name, shape, **{k: getattr(self, f"{part}_{k}") for k in kinds})

    def add_kernel_and_bias(self, shape: list[int], units: int) -> None:
        self.kernel = self.add_part("kernel", shape, self.kernel_name)
        self.add_bias(units)

    def add_bias(self, units: int) -> None:
        self.bias = self.add_part("bias", [units], self.bias_name) if self.use_bias else None

    def biased(self, x: Tensor) -> Tensor:
        return x if self.bias is None else v2.nn.bias_add(x, self.bias)

    def activated(self, x: Tensor) -> Any:
        activation = self.activation
        activation = getattr(v2.nn, activation) if isinstance(activation, str) else activation
        return x if activation is None else activation(x)


@dataclass(eq=False, repr=False)
class Dense(Affine):
    """`activation(inputs @ kernel + bias)`, on the last axis."""

    units: int
    activation: Any = None
    use_bias: bool = True
    kernel_initializer: Any = None
    bias_initializer: Any = initializers.zeros
    kernel_regularizer: Any = None
    bias_regularizer: Any = None
    activity_regularizer: Any = None
    kernel_constraint: Any = None
    bias_constraint: Any = None

    def build(self, input_shape: Any) -> None:
        input_shape.with_rank_at_least(2)
        units = int(self.units)
        self.add_kernel_and_bias([known_size(input_shape, -1, self), units], units)

    def call(self, inputs: Tensor) -> Any:
        return self.activated(self.biased(v2.matmul(inputs, self.kernel)))


@dataclass(eq=False, repr=False)
class Flatten(Configured):
    """Keeps the first axis, and joins the others."""

    data_format: str = "channels_last"

    def call(self, inputs: Tensor) -> Tensor:
        if self.data_format == "channels_first" and (inputs.ndim or 0) > 2:
            inputs = v2.transpose(inputs, [0, *range(2, len(inputs.shape)), 1])
        if inputs.dims and None not in inputs.dims[1:]:
            return v2.reshape(inputs, [-1, math.prod(inputs.dims[1:])])
        return v2.reshape(inputs, [v2.shape(inputs)[0], -1])


def flatten(inputs: TensorLike, name: str | None = None, data_format: str = "channels_last") -> Any:
    """Keep the first axis, and join the others."""
    return Flatten(data_format, name=name)(inputs)


def _chosen(training: TensorLike, when_training: Any, otherwise: Any) -> Any:
    """Both are cheap, so a fed flag selects between them and the step needs no branch."""
    if v2.is_tensor(training):
        return v2.where(v2.cast(training, v2.bool), when_training, otherwise)
    return when_training if training else otherwise


@dataclass(eq=False, repr=False)
class Dropout(Configured):
    """Drops elements with probability `rate`, while training."""

    rate: Any = 0.5
    noise_shape: Any = None
    seed: int | None = None

    def call(self, inputs: Tensor, training: TensorLike = False) -> Tensor:
        rate = _chosen(training, self.rate, 0.0)
        return nn_dropout(inputs, None, self.noise_shape, self.seed, rate=rate)


def dropout(
    inputs: TensorLike,
    rate: Any = 0.5,
    noise_shape: Any = None,
    seed: int | None = None,
    training: TensorLike = False,
    name: str | None = None,
) -> Any:
    """Drop elements with probability `rate`, if `training`."""
    return Dropout(rate, noise_shape, seed, name=name)(inputs, training=training)


@dataclass(eq=False, repr=False)
class BatchNormalization(Configured):
    """Normalises by the batch's statistics while training, and else by their moving averages.

    The averages move only when the UPDATE_OPS collection runs.
    """

    axis: Any = -1
    momentum: Any = 0.99
    epsilon: Any = 1e-3
    center: bool = True
    scale: bool = True
    beta_initializer: Any = initializers.zeros
    gamma_initializer: Any = initializers.ones
    moving_mean_initializer: Any = initializers.zeros
    moving_variance_initializer: Any = initializers.ones
    beta_regularizer: Any = None
    gamma_regularizer: Any = None
    beta_constraint: Any = None
    gamma_constraint: Any = None
    fused: bool | None = None

    def build(self, input_shape: Any) -> None:
        rank = len(input_shape)
        kept = positive_axes(self.axis, rank)
        self._axes = [axis for axis in range(rank) if axis not in kept]
        self._spread = [known_size(input_shape, a, self) if a in kept else 1 for a in range(rank)]
        # For images, TensorFlow's fused kernel averages the unbiased variance.
        self._is_unbiased = (
            self.fused is not False and rank in (4, 5) and kept in ((1,), (rank - 1,))
        )
        shape = self._spread if len(kept) > 1 else [self._spread[kept[0]]]

        def learnt(name: str) -> Any:
            kinds = ("initializer", "regularizer", "constraint")
            return self.add_weight(name, shape, **{k: getattr(self, f"{name}_{k}") for k in kinds})

        def tracked(name: str, initializer: Any) -> Any:
            return self.add_weight(name, shape, None, initializer, lambda _: None, False)

        self.gamma = learnt("gamma") if self.scale else None
        self.beta = learnt("beta") if self.center else None
        self.moving_mean = tracked("moving_mean", self.moving_mean_initializer)
        self.moving_variance = tracked("moving_variance", self.moving_variance_initializer)

    def call(self, inputs: Tensor, training: TensorLike = False) -> Tensor:
        averages = self.moving_mean, self.moving_variance
        used = [v2.convert_to_tensor(average) for average in averages]
        if v2.is_tensor(training) or training:
            mean, variance = (
                v2.reshape(x, used[0].shape) for x in v2.nn.moments(inputs, self._axes)
            )
            tracked = mean, unbiased(variance, inputs) if self._is_unbiased else variance
            for average, old, new in zip(averages, used, tracked, strict=True):
                change = _chosen(training, (old - new) * (1 - self.momentum), 0)
                if self.trainable:
                    self.add_update(average.assign_sub(change, name="AssignMovingAvg"))
            used = [_chosen(training, mean, used[0]), _chosen(training, variance, used[1])]
        mean, variance = (v2.reshape(x, self._spread) for x in used)
        learnt = self.beta, self.gamma
        beta, gamma = (x if x is None else v2.reshape(x, self._spread) for x in learnt)
        return v2.nn.batch_normalization(inputs, mean, variance, beta, gamma, self.epsilon)
