"""Convolution and pooling layers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import eagerflow as v2
from eagerflow._src.compat.v1 import initializers
from eagerflow._src.compat.v1.layers.base import Configured, known_size
from eagerflow._src.compat.v1.layers.core import Affine
from eagerflow._src.core.tensor import Tensor


class _Spatial(Configured):
    rank: ClassVar[int]
    data_format: str

    def sizes(self, value: Any) -> list[int]:
        """One size for each spatial axis."""
        sizes = [int(size) for size in np.atleast_1d(value)]
        if len(sizes) not in (1, self.rank):
            raise ValueError(f"{self.name} needs one size or {self.rank}, got {value}")
        return sizes * (self.rank // len(sizes))

    def channel_axis(self) -> int:
        if self.data_format not in ("channels_last", "channels_first"):
            raise ValueError(f"unknown data_format {self.data_format!r}")
        return -1 if self.data_format == "channels_last" else 1

    def channels(self, shape: Any) -> int:
        return known_size(shape.with_rank(self.rank + 2), self.channel_axis(), self)

    def compute(self, x: Tensor) -> Tensor:
        """The layer's work, with the channels last."""
        raise NotImplementedError

    def call(self, inputs: Tensor) -> Any:
        if self.channel_axis() == -1:
            return self.compute(inputs)
        result = self.compute(v2.transpose(inputs, [0, *range(2, self.rank + 2), 1]))
        return v2.transpose(result, [0, self.rank + 1, *range(1, self.rank + 1)])


class _Convolution(_Spatial, Affine):
    def call(self, inputs: Tensor) -> Any:
        return self.activated(super().call(inputs))


@dataclass(eq=False, repr=False)
class _Conv(_Convolution):
    filters: int
    kernel_size: Any
    strides: Any = 1
    padding: str = "valid"
    data_format: str = "channels_last"
    dilation_rate: Any = 1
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
        shape = [*self.sizes(self.kernel_size), self.channels(input_shape), self.filters]
        self.add_kernel_and_bias(shape, self.filters)

    def compute(self, x: Tensor) -> Tensor:
        padding, rates = self.padding.upper(), self.sizes(self.dilation_rate)
        if padding == "CAUSAL" and self.rank == 1:
            reach = (self.sizes(self.kernel_size)[0] - 1) * rates[0]
            x, padding = v2.pad(x, [[0, 0], [reach, 0], [0, 0]]), "VALID"
        strides = self.sizes(self.strides)
        return self.biased(v2.nn.convolution(x, self.kernel, strides, padding, dilations=rates))


class Conv1D(_Conv):
    """A convolution over one axis, with a bias and an activation."""

    rank = 1


class Conv2D(_Conv):
    """A convolution over two axes, with a bias and an activation."""

    rank = 2


class Conv3D(_Conv):
    """A convolution over three axes, with a bias and an activation."""

    rank = 3


@dataclass(eq=False, repr=False)
class _ConvTranspose(_Convolution):
    filters: int
    kernel_size: Any
    strides: Any = 1
    padding: str = "valid"
    data_format: str = "channels_last"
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
        shape = [*self.sizes(self.kernel_size), self.filters, self.channels(input_shape)]
        self.add_kernel_and_bias(shape, self.filters)

    def compute(self, x: Tensor) -> Tensor:
        padding, strides = self.padding.upper(), self.sizes(self.strides)
        batch, *sizes, _ = (v2.shape(x)[a] if n is None else n for a, n in enumerate(x.dims or ()))
        grown = [
            size * stride + (max(window - stride, 0) if padding == "VALID" else 0)
            for size, stride, window in zip(
                sizes, strides, self.sizes(self.kernel_size), strict=True
            )
        ]
        shape = [batch, *grown, self.filters]
        return self.biased(v2.nn.conv_transpose(x, self.kernel, shape, strides, padding))


class Conv2DTranspose(_ConvTranspose):
    """The transpose of a convolution over two axes, with a bias and an activation."""

    rank = 2


class Conv3DTranspose(_ConvTranspose):
    """The transpose of a convolution over three axes, with a bias and an activation."""

    rank = 3


@dataclass(eq=False, repr=False)
class SeparableConv2D(_Convolution):
    """A convolution of each channel, then one across the channels."""

    rank = 2

    filters: int
    kernel_size: Any
    strides: Any = 1
    padding: str = "valid"
    data_format: str = "channels_last"
    dilation_rate: Any = 1
    depth_multiplier: int = 1
    activation: Any = None
    use_bias: bool = True
    depthwise_initializer: Any = None
    pointwise_initializer: Any = None
    bias_initializer: Any = initializers.zeros
    depthwise_regularizer: Any = None
    pointwise_regularizer: Any = None
    bias_regularizer: Any = None
    activity_regularizer: Any = None
    depthwise_constraint: Any = None
    pointwise_constraint: Any = None
    bias_constraint: Any = None

    def build(self, input_shape: Any) -> None:
        channels = self.channels(input_shape)
        shape = [*self.sizes(self.kernel_size), channels, self.depth_multiplier]
        self.depthwise_kernel = self.add_part("depthwise", shape, "depthwise_kernel")
        shape = [1, 1, channels * self.depth_multiplier, self.filters]
        self.pointwise_kernel = self.add_part("pointwise", shape, "pointwise_kernel")
        self.add_bias(self.filters)

    def compute(self, x: Tensor) -> Tensor:
        kernels = self.depthwise_kernel, self.pointwise_kernel
        strides, rates = [1, *self.sizes(self.strides), 1], self.sizes(self.dilation_rate)
        padding = self.padding.upper()
        return self.biased(v2.nn.separable_conv2d(x, *kernels, strides, padding, dilations=rates))


@dataclass(eq=False, repr=False)
class _Pooling(_Spatial):
    is_max: ClassVar[bool]

    pool_size: Any
    strides: Any
    padding: str = "valid"
    data_format: str = "channels_last"

    def compute(self, x: Tensor) -> Tensor:
        pooled = v2.nn.max_pool if self.is_max else v2.nn.avg_pool
        return pooled(x, self.sizes(self.pool_size), self.sizes(self.strides), self.padding.upper())


def _pooling(kind: str, rank: int) -> type[_Pooling]:
    doc = f"{kind} pooling over {rank} axes."
    members = {"rank": rank, "is_max": kind == "Max", "__doc__": doc}
    return type(f"{kind}Pooling{rank}D", (_Pooling,), members)


MaxPooling2D: type[_Pooling]
AveragePooling2D: type[_Pooling]
MaxPooling1D, MaxPooling2D, MaxPooling3D = (_pooling("Max", rank) for rank in (1, 2, 3))
AveragePooling1D, AveragePooling2D, AveragePooling3D = (_pooling("Average", n) for n in (1, 2, 3))
