"""Putting complex numbers together and taking them apart."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dtypes import COMPLEXES, FLOATS, HALVES, DType
from eagerflow._src.core.op import Op, Rule
from eagerflow._src.core.overrides import valuewise
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.arrays.creation import zeros_like
from eagerflow._src.ops.families import binary, elementwise, unary
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.math.trigonometry import atan2


def _join(xp: Any, real: Array, imag: Array) -> Array:
    # Arithmetic would turn an infinite part into NaN.
    joined = xp.empty(
        np.broadcast_shapes(real.shape, imag.shape), np.result_type(real, np.complex64)
    )
    joined.real, joined.imag = real, imag
    return joined


def complex_dtype(dtype: DType) -> DType:
    """The complex dtype that is as precise."""
    return dtypes.complex128 if dtype.real_dtype is dtypes.float64 else dtypes.complex64


def _part(name: str, derivative: Rule) -> Op:
    return elementwise(
        name,
        dtypes=COMPLEXES,
        impl=lambda xp, x: getattr(x, name.lower()),
        derivative=derivative,
        result=lambda dtype: dtype.real_dtype,
    )


COMPLEX = elementwise(
    "Complex",
    dtypes=FLOATS - HALVES,
    impl=_join,
    derivative=(lambda g: real(g), lambda g: imag(g)),
    result=complex_dtype,
)
REAL = _part("Real", lambda g: complex(g, 0))
IMAG = _part("Imag", lambda g: complex(0, g))


def complex(real: TensorLike, imag: TensorLike, name: str | None = None) -> Tensor:
    """Complex numbers from their real and imaginary parts."""
    return binary(COMPLEX, real, imag, name)


@valuewise
def real(input: TensorLike, name: str | None = None) -> Tensor:
    """The real part of each element."""
    x = convert(input)
    return unary(REAL, x, name) if x.dtype.is_complex else x


@valuewise
def imag(input: TensorLike, name: str | None = None) -> Tensor:
    """The imaginary part of each element."""
    x = convert(input)
    return unary(IMAG, x, name) if x.dtype.is_complex else zeros_like(x, name=name)


@valuewise
def angle(input: TensorLike, name: str | None = None) -> Tensor:
    """The argument of each element, from -pi to pi."""
    x = convert(input)
    if x.dtype.is_complex:
        return atan2(imag(x), real(x), name or "Angle")
    return select(x < 0, convert(math.pi, x.dtype), 0, name)
