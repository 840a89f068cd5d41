"""Changes of dtype that clamp values or keep bits."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply, spec_of
from eagerflow._src.core.dtypes import DType, as_dtype
from eagerflow._src.core.errors import DTypeError, ShapeError
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.overrides import overridable, valuewise
from eagerflow._src.core.shapes import show
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import CannotLowerError, Field
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.batch_rules import same_op
from eagerflow._src.ops.math.arithmetic import maximum, minimum
from eagerflow._src.ops.math.complex_numbers import complex, imag, real
from eagerflow._src.ops.math.logic import equal, keep_where


def _limits(dtype: DType) -> tuple[Any, Any]:
    """As Python numbers, which compare exactly."""
    exact = int if dtype.is_integer else float
    return exact(dtype.min), exact(dtype.max)


def _nearest_within(limit: int | float, dtype: DType) -> Tensor:
    """The value of `dtype` that is closest to `limit` and no further from 0."""
    if dtype.is_integer:
        return convert(np.array(int(limit), dtype.numpy))
    value = np.array(limit, np.float64).astype(dtype.numpy)
    is_beyond = abs(float(value)) > abs(limit)
    return convert(np.nextafter(value, np.zeros_like(value)) if is_beyond else value)


@overridable
def saturate_cast(value: TensorLike, dtype: Any, name: str | None = None) -> Tensor:
    """As `cast`, after clamping to the finite values that lie in the range of both types.

    As an integer, NaN is 0. The parts of a complex number are clamped one by one.
    """
    x, dtype = convert(value), as_dtype(dtype)
    require_dtype(dtypes.NUMBERS, x)
    if dtype.is_bool:
        return cast(x, dtype, name)
    if x.dtype.is_complex:
        first, second = (saturate_cast(part(x), dtype.real_dtype) for part in (real, imag))
        return complex(first, second, name) if dtype.is_complex else first
    if x.dtype.is_floating and dtype.is_integer:
        x = keep_where(equal(x, x), x)
    lows, highs = zip(_limits(x.dtype), _limits(dtype.real_dtype), strict=True)
    low, high = (_nearest_within(limit, x.dtype) for limit in (max(lows), min(highs)))
    return cast(minimum(maximum(x, low), high), dtype, name)


def _infer_bitcast(x: Typed, *, dtype: DType) -> Spec:
    if require_dtype(dtypes.NUMBERS | dtypes.BOOLS, x) and not dtype.is_numeric:
        raise DTypeError(f"cannot reinterpret bits as {dtype.name}.")
    if x.dims is None or x.dtype.size == dtype.size:
        return Spec(x.dims, dtype)
    if x.dtype.size > dtype.size:
        return Spec((*x.dims, x.dtype.size // dtype.size), dtype)
    parts = dtype.size // x.dtype.size
    if not x.dims or x.dims[-1] not in (None, parts):
        raise ShapeError(f"the last axis of {show(x.dims)} must have length {parts}.")
    return Spec(x.dims[:-1], dtype)


def _bitcast(xp: Any, x: Array, *, dtype: DType) -> Array:
    dims = _infer_bitcast(spec_of(x), dtype=dtype).dims
    return xp.ascontiguousarray(x).reshape(-1).view(dtype.numpy).reshape(dims)


def _lower_bitcast(out: Spec, x: Field, *, dtype: DType) -> Field:
    types = x.dtype, dtype.numpy
    is_widened = any(fields.compute_type(each) != each or each.kind == "b" for each in types)
    if out.dims != x.shape or is_widened:
        raise CannotLowerError("a bitcast between widths, or of a half or boolean type")
    return fields.pointwise(lambda element: element.view(dtype.numpy), x)


BITCAST = Op(
    "Bitcast",
    impl=_bitcast,
    infer=_infer_bitcast,
    lower=_lower_bitcast,
    batch=same_op(),
    attributes={"dtype": Kind.DTYPE},
)


@valuewise
def bitcast(input: TensorLike, type: Any, name: str | None = None) -> Tensor:
    """The same bytes as another dtype. A change of width adds or removes a last axis."""
    return apply(BITCAST, convert(input), dtype=as_dtype(type), name=name)


class QuantizedType(enum.Enum):
    """Names that libraries such as Sonnet list. No tensor can have one of these as its dtype."""

    qint8, quint8, qint32, qint16, quint16 = 11, 12, 13, 15, 16


qint8, quint8, qint32, qint16, quint16 = QuantizedType
