"""Changes of dtype that clamp values or keep bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from eagerflow.core import dtypes
from eagerflow.core.convert import convert
from eagerflow.core.dispatch import apply, spec_of
from eagerflow.core.dtypes import DType, as_dtype
from eagerflow.core.errors import DTypeError, ShapeError
from eagerflow.core.op import Op, Spec, Typed, require_dtype
from eagerflow.core.shapes import show
from eagerflow.core.tensor import Array, Tensor, TensorLike
from eagerflow.loops import fields
from eagerflow.loops.fields import CannotLowerError, Field
from eagerflow.ops.arithmetic import maximum, minimum
from eagerflow.ops.batch_rules import same_op
from eagerflow.ops.conversion import cast


def _nearest_within(limit: int | float, dtype: DType) -> Array:
    """The value of `dtype` that is closest to `limit` and no further from 0."""
    value = np.array(limit, np.float64 if dtype.is_floating else None).astype(dtype.numpy)
    is_beyond = dtype.is_floating and abs(float(value)) > abs(limit)
    return np.nextafter(value, np.zeros_like(value)) if is_beyond else value


def saturate_cast(value: TensorLike, dtype: Any, name: str | None = None) -> Tensor:
    """As `cast`, but values outside the new type's range become its least or greatest."""
    x, dtype = convert(value), as_dtype(dtype)
    require_dtype(dtypes.REALS, x)
    if dtype.is_bool:
        return cast(x, dtype, name)
    have, want = x.dtype, dtype.real_dtype
    exact = [int if each.is_integer else float for each in (have, want)]
    if exact[0](have.min) < exact[1](want.min):
        x = maximum(x, convert(_nearest_within(exact[1](want.min), have)))
    if exact[0](have.max) > exact[1](want.max):
        x = minimum(x, convert(_nearest_within(exact[1](want.max), have)))
    return cast(x, dtype, name)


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


BITCAST = Op("Bitcast", impl=_bitcast, infer=_infer_bitcast, lower=_lower_bitcast, batch=same_op())


def bitcast(input: TensorLike, type: Any, name: str | None = None) -> Tensor:
    """The same bytes as another dtype. A change of width adds or removes a last axis."""
    return apply(BITCAST, convert(input), dtype=as_dtype(type), name=name)
