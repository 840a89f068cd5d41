"""`compat.v1.initializers`: TensorFlow 1's defaults, with a dtype given in advance."""

from __future__ import annotations

import math
from typing import Any

import eagerflow as v2
from eagerflow._src.compat.v1 import spellings
from eagerflow._src.compat.v1.variables import global_variables_initializer as global_variables
from eagerflow._src.compat.v1.variables import local_variables_initializer as local_variables
from eagerflow._src.compat.v1.variables import tables_initializer
from eagerflow._src.compat.v1.variables import variables_initializer as variables
from eagerflow._src.core.dtypes import float32
from eagerflow._src.core.tensor import Tensor

__all__ = ["global_variables", "local_variables", "tables_initializer", "variables"]


class Initializer:
    """Call it with a shape, and a dtype if that differs from its own."""

    def __init__(self, inner: Any, dtype: Any) -> None:
        self._inner, self.dtype = inner, dtype

    def __call__(self, shape: Any, dtype: Any = None, partition_info: None = None) -> Tensor:
        return self._inner(shape, dtype or self.dtype)  # type: ignore[no-any-return]


class zeros(Initializer):
    """All zeros."""

    def __init__(self, dtype: Any = float32) -> None:
        super().__init__(v2.zeros, dtype)


class ones(Initializer):
    """All ones."""

    def __init__(self, dtype: Any = float32) -> None:
        super().__init__(v2.ones, dtype)


class constant(Initializer):
    """The given values, with the last repeated to fill the shape."""

    def __init__(self, value: Any = 0, dtype: Any = float32, verify_shape: bool = False) -> None:
        def make(shape: Any, dtype: Any) -> Tensor:
            return spellings.constant(value, dtype, shape, verify_shape=verify_shape)

        super().__init__(make, dtype)
        self.value = value


class random_uniform(Initializer):
    """Uniform draws, by default from 0 to 1."""

    def __init__(
        self, minval: Any = 0, maxval: Any = None, seed: int | None = None, dtype: Any = float32
    ) -> None:
        super().__init__(v2.initializers.RandomUniform(minval, maxval, seed), dtype)


class random_normal(Initializer):
    """Normal draws."""

    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: int | None = None, dtype: Any = float32
    ) -> None:
        super().__init__(v2.initializers.RandomNormal(mean, stddev, seed), dtype)


class truncated_normal(Initializer):
    """Normal draws within two deviations of the mean."""

    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: int | None = None, dtype: Any = float32
    ) -> None:
        super().__init__(v2.initializers.TruncatedNormal(mean, stddev, seed), dtype)


class variance_scaling(Initializer):
    """Draws with variance `scale` divided by the number of inputs, of outputs, or their mean."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
        dtype: Any = float32,
    ) -> None:
        inner = v2.initializers.VarianceScaling(scale, mode, distribution.lower(), seed)
        super().__init__(inner, dtype)


class uniform_unit_scaling(Initializer):
    """Uniform draws that keep the variance of a layer's input, times `factor` squared."""

    def __init__(self, factor: float = 1.0, seed: int | None = None, dtype: Any = float32) -> None:
        def make(shape: Any, dtype: Any) -> Tensor:
            flat = [math.prod(shape[:-1]), *shape[-1:]]
            draw = v2.initializers.VarianceScaling(factor**2, "fan_in", "uniform", seed)
            return v2.reshape(draw(flat, dtype), shape)

        super().__init__(make, dtype)


class orthogonal(Initializer):
    """A random matrix with orthonormal rows or columns, times `gain`."""

    def __init__(self, gain: float = 1.0, seed: int | None = None, dtype: Any = float32) -> None:
        super().__init__(v2.initializers.Orthogonal(gain, seed), dtype)


class identity(Initializer):
    """The identity matrix, times `gain`."""

    def __init__(self, gain: float = 1.0, dtype: Any = float32) -> None:
        super().__init__(v2.initializers.Identity(gain), dtype)


def _preset(name: str) -> type[Initializer]:
    inner = getattr(v2.initializers, name)

    class Preset(Initializer):
        __doc__ = inner.__doc__

        def __init__(self, seed: int | None = None, dtype: Any = float32) -> None:
            super().__init__(inner(seed), dtype)

    Preset.__name__ = Preset.__qualname__ = name
    return Preset


glorot_uniform, glorot_normal = _preset("GlorotUniform"), _preset("GlorotNormal")
he_uniform, he_normal = _preset("HeUniform"), _preset("HeNormal")
lecun_uniform, lecun_normal = _preset("LecunUniform"), _preset("LecunNormal")
