"""Counter-based random numbers: a draw is a function of a key and each element's position.

The generator is SplitMix64. Its formulas are written once, on operators that NumPy arrays and loop
expressions both have, so every tier and any number of threads give the same stream.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.errors import DTypeError
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.tensor import Array
from eagerflow._src.loops import expressions, fields, indices
from eagerflow._src.loops.fields import Field, compute_type
from eagerflow._src.ops.arrays.shaping import requested_dims
from eagerflow._src.ops.families import elementwise

GAMMA = 0x9E3779B97F4A7C15
FRACTION_BITS = {dtypes.float16: 10, dtypes.bfloat16: 7, dtypes.float32: 23, dtypes.float64: 52}
FORMULAS: dict[str, Any] = {}  # Of each sampler, by its name.


def mix(z: Any) -> Any:
    """Scramble uint64 values, one to one."""
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


def unit_interval(bits: Any, dtype: DType) -> Any:
    """Floats in [0, 1), on a grid that `dtype` holds exactly."""
    count = FRACTION_BITS[dtype]
    if dtype is dtypes.float64:
        return ((bits >> 12) | 0x3FF0000000000000).view(np.float64) - 1
    return (bits >> (64 - count)).astype(np.int32).astype(np.float32) * 2.0**-count


def _series(x: Any, coefficients: list[float]) -> Any:
    """A polynomial, lowest power first. Unlike library functions, it rounds alike in every tier."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = x * total + coefficient
    return total


def _log(x: Any) -> Any:
    """For positive normal floats: the exponent, plus a series in a mantissa near 1."""
    integer, shift, terms = (np.int64, 52, 11) if x.dtype == np.float64 else (np.int32, 23, 5)
    bits = x.view(integer)
    exponent = (bits - int(np.array(math.sqrt(0.5), x.dtype).view(integer))) >> shift
    mantissa = (bits - (exponent << shift)).view(x.dtype)
    ratio = (mantissa - 1) / (mantissa + 1)
    rest = ratio * _series(ratio * ratio, [2 / (2 * k + 1) for k in range(terms)])
    return exponent.astype(x.dtype) * math.log(2) + rest


def _sin(x: Any) -> Any:
    """For |x| up to pi / 2."""
    terms = range(11 if x.dtype == np.float64 else 7)
    return x * _series(x * x, [(-1) ** k / math.factorial(2 * k + 1) for k in terms])


def _normal(xp: Any, bits: Any, dtype: DType) -> Any:
    """By the Box-Muller transform."""
    wide = dtypes.float64 if dtype is dtypes.float64 else dtypes.float32
    second = mix(bits) if wide is dtypes.float64 else bits << 32
    radius = xp.sqrt(_log(1 - unit_interval(bits, wide)) * -2)
    return radius * _sin((unit_interval(second, wide) - 0.5) * math.pi)


def _truncated_normal(xp: Any, bits: Any, dtype: DType) -> Any:
    """The normal distribution within two deviations, by inverting its distribution function."""
    wide = dtypes.float64 if dtype is dtypes.float64 else dtypes.float32
    u = (unit_interval(bits, wide) * 2 - 1) * math.erf(math.sqrt(2))
    # Within 3e-3 by Winitzki's formula; each step of Newton's method then doubles the digits.
    log_rest = _log(1 - u * u)
    middle = log_rest * 0.5 + 2 / (math.pi * 0.147)
    x = xp.copysign(xp.sqrt(abs(xp.sqrt(middle * middle - log_rest / 0.147) - middle)), u)
    for _ in range(3 if wide is dtypes.float64 else 2):
        growth = _series(x * x, [1 / math.factorial(k) for k in range(14)])
        x = x - (_erf(x) - u) * growth * (math.sqrt(math.pi) / 2)
    return xp.minimum(xp.maximum(x * math.sqrt(2), -2), 2)


def _erf(x: Any) -> Any:
    """By its series, which converges well for |x| < 1.5 and spares loading SciPy."""
    terms = range(24 if x.dtype == np.float64 else 15)
    scale = 2 / math.sqrt(math.pi)
    return x * _series(-(x * x), [scale / (math.factorial(k) * (2 * k + 1)) for k in terms])


def sampler(name: str, allowed: Collection[DType], draw: Callable[[Any, Any, DType], Any]) -> Op:
    """An op from a uint64 key to an array. `draw(xp, bits, dtype)` maps random bits to values."""

    FORMULAS[name] = draw

    def infer(key: Typed, *, shape: Any, dtype: DType) -> Spec:
        require_dtype({dtypes.uint64}, key)
        if dtype not in allowed:
            raise DTypeError(f"cannot draw {dtype.name} values from this distribution.")
        return Spec(requested_dims(shape), dtype)

    def impl(xp: Any, key: Array, *, shape: tuple[int, ...], dtype: DType) -> Array:
        counters = xp.arange(math.prod(shape), dtype=np.uint64)
        values = draw(xp, mix(counters * GAMMA + mix(key.reshape(1))), dtype)
        return values.astype(dtype.numpy, copy=False).reshape(shape)

    def lower(out: Spec, key: Field, *, shape: tuple[int, ...], dtype: DType) -> Field:
        def element(at: fields.Indices) -> expressions.Expr:
            counter = expressions.position(indices.flatten(at, shape)).view(np.uint64)
            value = draw(expressions, mix(counter * GAMMA + mix(key[()])), dtype)
            return value.astype(compute_type(dtype.numpy))  # type: ignore[no-any-return]

        return fields.tabulate(shape, element, dtype.numpy)

    return Op(
        name,
        impl=impl,
        infer=infer,
        lower=lower,
        attributes={"shape": Kind.INTS, "dtype": Kind.DTYPE},
    )


def absorb(key: Any, word: Any) -> Any:
    """A key that is unrelated to this one, and to that for any other word."""
    return mix(mix(key + GAMMA) + word)


ABSORB = elementwise(
    "RandomFoldIn",
    dtypes={dtypes.uint64},
    impl=lambda xp, key, word: absorb(key, word),
    lower=absorb,
)
UNIFORM = sampler("RandomUniform", dtypes.FLOATS, lambda xp, bits, d: unit_interval(bits, d))
NORMAL = sampler("RandomStandardNormal", dtypes.FLOATS, _normal)
TRUNCATED_NORMAL = sampler("TruncatedNormal", dtypes.FLOATS, _truncated_normal)
BITS = sampler("RandomBits", dtypes.INTEGERS, lambda xp, bits, dtype: bits)
