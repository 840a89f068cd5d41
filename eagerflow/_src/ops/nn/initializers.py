"""Callables that make a variable's first value from a shape and a dtype."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

from eagerflow._src.core import dtypes
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.op import Op
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.tensor_shape import as_dims
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.conversion import constant
from eagerflow._src.ops.arrays.shaping import reshape
from eagerflow._src.ops.arrays.transposing import permute
from eagerflow._src.ops.linalg.decompositions import qr
from eagerflow._src.ops.linalg.diagonals import diag_part
from eagerflow._src.ops.math.arithmetic import sign
from eagerflow._src.ops.random import draws as random
from eagerflow._src.ops.random.bits import NORMAL, TRUNCATED_NORMAL
from eagerflow._src.ops.random.stateless import key_of
from eagerflow._src.ops.random.streams import next_key

_TRUNCATED_STDDEV = 0.8796256610342398  # Of a standard normal cut at two deviations.


def _key(seed: int | None) -> Tensor:
    """With a seed, every call gives the same values."""
    return next_key() if seed is None else key_of([seed, 0])


def _uniform(shape: Any, low: Any, high: Any, dtype: dtypes.DType, seed: int | None) -> Tensor:
    return random.uniform_from(_key(seed), shape, low, high, dtype, "random_uniform")


def _normal(
    op: Op, shape: Any, mean: Any, stddev: Any, dtype: dtypes.DType, seed: int | None
) -> Tensor:
    return random.scaled_draw(op, _key(seed), shape, mean, stddev, dtype, "random_normal")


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


class _MisfitError(ShapeError, TypeError):
    """TensorFlow 1 raises `ValueError` for a constant of the wrong size, and 2 `TypeError`."""


@dataclass
class Constant(Initializer):
    """One value everywhere, or one per element."""

    value: Any = 0

    def make(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Tensor:
        try:
            return constant(self.value, dtype, shape)
        except TypeError as error:
            raise locate(_MisfitError(f"{error}."), "Constant") from None


@dataclass
class RandomUniform(Initializer):
    """Uniform draws."""

    minval: Any = -0.05
    maxval: Any = 0.05
    seed: int | None = None

    def make(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Tensor:
        return _uniform(shape, self.minval, self.maxval, dtype, self.seed)


@dataclass
class RandomNormal(Initializer):
    """Normal draws."""

    mean: Any = 0.0
    stddev: Any = 0.05
    seed: int | None = None

    def make(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Tensor:
        return _normal(NORMAL, shape, self.mean, self.stddev, dtype, self.seed)


class TruncatedNormal(RandomNormal):
    """Normal draws within two deviations of the mean."""

    def make(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Tensor:
        return _normal(TRUNCATED_NORMAL, shape, self.mean, self.stddev, dtype, self.seed)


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
            return _uniform(shape, -limit, limit, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return _normal(NORMAL, shape, 0.0, stddev, dtype, self.seed)
        return _normal(TRUNCATED_NORMAL, shape, 0.0, stddev / _TRUNCATED_STDDEV, dtype, self.seed)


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


@dataclass
class Orthogonal(Initializer):
    """A random matrix with orthogonal rows or columns of length `gain`. Leading axes are rows."""

    gain: float = 1.0
    seed: int | None = None

    def make(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Tensor:
        if len(shape) < 2:
            raise locate(ShapeError(f"needs at least two axes, got {list(shape)}."), "Orthogonal")
        rows, columns = math.prod(shape[:-1]), shape[-1]
        q, r = qr(_normal(NORMAL, [max(rows, columns), min(rows, columns)], 0, 1, dtype, self.seed))
        q *= sign(diag_part(r)) * self.gain  # Without the signs, some matrices would be likelier.
        return reshape(permute(q) if rows < columns else q, shape)


@dataclass
class Identity(Initializer):
    """A matrix with `gain` on its diagonal."""

    gain: float = 1.0

    def make(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Tensor:
        if len(shape) != 2:
            raise locate(ShapeError(f"needs two axes, got {list(shape)}."), "Identity")
        return creation.eye(shape[0], shape[1], dtype=dtype) * self.gain


_BY_NAME: dict[str, type[Initializer]] = {
    cls.__name__.lower(): cls
    for cls in (
        Constant, GlorotNormal, GlorotUniform, HeNormal, HeUniform, Identity, LecunNormal,
        LecunUniform, Ones, Orthogonal, RandomNormal, RandomUniform, TruncatedNormal,
        VarianceScaling, Zeros,
    )
} | {"normal": RandomNormal, "uniform": RandomUniform, "zero": Zeros, "one": Ones}  # fmt: skip


def serialize(initializer: Initializer) -> dict[str, Any]:
    """The class's name and the configuration, for `deserialize`."""
    return {"class_name": type(initializer).__name__, "config": initializer.get_config()}


def deserialize(config: Any, custom_objects: dict[str, Any] | None = None) -> Any:
    """The initializer that a name, or the result of `serialize`, stands for."""
    name, arguments = (
        (config, {})
        if isinstance(config, str)
        else (config["class_name"], config.get("config", {}))
    )
    cls = (custom_objects or {}).get(name) or _BY_NAME.get(name.lower().replace("_", ""))
    if cls is None:
        raise ValueError(f"there is no initializer named {name!r}")
    return cls.from_config(arguments)


def get(identifier: Any) -> Any:
    """An initializer from a name, a configuration or a class. Callables and None pass through."""
    if isinstance(identifier, str | dict):
        return deserialize(identifier)
    if identifier is not None and not callable(identifier):
        raise ValueError(f"cannot make an initializer of {identifier!r}")
    return identifier() if isinstance(identifier, type) else identifier
