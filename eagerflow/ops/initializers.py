"""Callables that make a variable's first value from a shape and a dtype."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

from eagerflow.core import dtypes
from eagerflow.core.errors import ShapeError, locate
from eagerflow.core.tensor import Tensor
from eagerflow.core.tensor_shape import as_dims
from eagerflow.ops import creation, random
from eagerflow.ops.conversion import constant

_TRUNCATED_STDDEV = 0.8796256610342398  # Of a standard normal cut at two deviations.


@dataclass
class Initializer:
    """Call it with a shape and a dtype."""

    def __call__(self, shape: Any, dtype: Any = None, partition_info: None = None) -> Tensor:
        if partition_info is not None:
            raise ValueError("partitioned variables are not supported")
        return self.make(as_dims(shape) or (), dtypes.as_dtype(dtype or dtypes.float32))

    def make(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Tensor:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


class Zeros(Initializer):
    """All zeros."""

    def make(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Tensor:
        return creation.zeros(shape, dtype)


class Ones(Initializer):
    """All ones."""

    def make(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Tensor:
        return creation.ones(shape, dtype)


@dataclass
class Constant(Initializer):
    """One value everywhere, or one per element."""

    value: Any = 0

    def make(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Tensor:
        try:
            return constant(self.value, dtype, shape)
        except TypeError as error:
            raise locate(ShapeError(f"{error}."), "Constant") from None


@dataclass
class RandomUniform(Initializer):
    """Uniform draws."""

    minval: Any = -0.05
    maxval: Any = 0.05
    seed: int | None = None

    def make(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Tensor:
        return random.uniform(shape, self.minval, self.maxval, dtype, self.seed)


@dataclass
class RandomNormal(Initializer):
    """Normal draws."""

    mean: Any = 0.0
    stddev: Any = 0.05
    seed: int | None = None

    def make(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Tensor:
        return random.normal(shape, self.mean, self.stddev, dtype, self.seed)


class TruncatedNormal(RandomNormal):
    """Normal draws within two deviations of the mean."""

    def make(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Tensor:
        return random.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


@dataclass
class VarianceScaling(Initializer):
    """Draws with variance `scale` divided by the number of inputs, of outputs, or their mean."""

    scale: float = 1.0
    mode: str = "fan_in"
    distribution: str = "truncated_normal"
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.scale <= 0 or self.mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"need a positive scale and fan_in, fan_out or fan_avg, got {self}")
        if self.distribution not in ("uniform", "normal", "truncated_normal", "untruncated_normal"):
            raise ValueError(f"unknown distribution {self.distribution!r}")

    def make(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Tensor:
        inputs, outputs = shape[-2:] if len(shape) > 1 else (math.prod(shape),) * 2
        fans = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}
        stddev = math.sqrt(self.scale / max(1, fans[self.mode] * math.prod(shape[:-2])))
        if self.distribution == "uniform":
            limit = math.sqrt(3) * stddev
            return random.uniform(shape, -limit, limit, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return random.normal(shape, 0.0, stddev, dtype, self.seed)
        return random.truncated_normal(shape, 0.0, stddev / _TRUNCATED_STDDEV, dtype, self.seed)


class _Preset(VarianceScaling):
    preset: tuple[float, str, str]

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(*self.preset, seed)

    def get_config(self) -> dict[str, Any]:
        return {"seed": self.seed}


class GlorotUniform(_Preset):
    """Uniform draws with variance 2 / (inputs + outputs)."""

    preset = (1.0, "fan_avg", "uniform")


class GlorotNormal(_Preset):
    """Truncated normal draws with variance 2 / (inputs + outputs)."""

    preset = (1.0, "fan_avg", "truncated_normal")


class HeUniform(_Preset):
    """Uniform draws with variance 2 / inputs."""

    preset = (2.0, "fan_in", "uniform")


class HeNormal(_Preset):
    """Truncated normal draws with variance 2 / inputs."""

    preset = (2.0, "fan_in", "truncated_normal")


class LecunUniform(_Preset):
    """Uniform draws with variance 1 / inputs."""

    preset = (1.0, "fan_in", "uniform")


class LecunNormal(_Preset):
    """Truncated normal draws with variance 1 / inputs."""

    preset = (1.0, "fan_in", "truncated_normal")
