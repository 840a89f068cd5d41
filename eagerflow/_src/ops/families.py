"""Constructors that derive most of an op's record from a line or two."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from typing import Any

from eagerflow._src.core import shapes
from eagerflow._src.core.convert import convert, convert_pair
from eagerflow._src.core.dispatch import apply, apply_pair
from eagerflow._src.core.dtypes import ANY, DType
from eagerflow._src.core.errors import DTypeError, locate
from eagerflow._src.core.nest import Composite
from eagerflow._src.core.op import Op, Rule, Spec, Typed, require_dtype
from eagerflow._src.core.overrides import overridden_result
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.tensor import EagerTensor, Tensor, TensorLike
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import Field


def broadcast_dims(*inputs: Typed) -> Dims:
    return functools.reduce(shapes.broadcast, [x.dims for x in inputs])


def elementwise(
    name: str,
    *,
    dtypes: Collection[DType],
    impl: Rule,
    lower: Rule | None = None,
    derivative: Rule | tuple[Rule | None, ...] | None = None,
    result: DType | Callable[[DType], DType] | None = None,
    lower_fields: Rule | None = None,
    **record: Any,
) -> Op:
    """An op on matching elements of inputs that broadcast and have one dtype.

    `lower` maps expressions to an expression, unless `lower_fields` does the whole job. A
    `derivative` (a tuple has one per input) gives the partial derivative, or, if it asks for `g`,
    that times `g`. Broadcasting, complex conjugation and masks are handled for it. `result` is the
    output's dtype where that differs. `record` has further fields of the `Op`.
    """

    def infer(*inputs: Typed, **attrs: Any) -> Spec:
        dtype = require_dtype(dtypes, *inputs)
        return Spec(broadcast_dims(*inputs), result(dtype) if callable(result) else result or dtype)

    def lower_pointwise(out: Spec, *inputs: Field, **attrs: Any) -> Field:
        assert lower is not None
        return fields.pointwise(functools.partial(lower, **attrs), *inputs, dtype=out.dtype.numpy)

    return Op(
        name,
        impl=impl,
        infer=infer,
        gradient=derivative
        if derivative is None or isinstance(derivative, tuple)
        else (derivative,),
        lower=lower_fields or (lower and lower_pointwise),
        elementwise=True,
        dtypes=dtypes,
        checks_itself=True,
        **record,
    )


def refuse_dtypes(op: Op, *inputs: Tensor) -> None:
    """Raise the error for inputs whose dtypes differ, or are not among `op.dtypes`."""
    try:
        require_dtype(op.dtypes, *inputs)
    except DTypeError as error:
        raise locate(error, op.label) from None


def unary(op: Op, x: TensorLike, name: str | None = None, **attrs: Any) -> Tensor:
    """Apply an op that lists its `dtypes` to anything that converts to a tensor."""
    if not isinstance(x, Tensor):
        if (
            isinstance(x, Composite)
            and (found := overridden_result(unary, op, x, name, attrs)) is not NotImplemented
        ):
            return found  # type: ignore[no-any-return]
        x = convert(x)
    if x.dtype not in op.dtypes:
        refuse_dtypes(op, x)
    return apply(op, x, name=name, **attrs)


def binary(op: Op, x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """As `unary`, for two operands."""
    is_eager = isinstance(x, EagerTensor) and isinstance(y, EagerTensor)
    if not is_eager:
        if (isinstance(x, Composite) or isinstance(y, Composite)) and (
            found := overridden_result(binary, op, x, y, name)
        ) is not NotImplemented:
            return found  # type: ignore[no-any-return]
        x, y = convert_pair(x, y)
        is_eager = isinstance(x, EagerTensor) and isinstance(y, EagerTensor)
    if x.dtype is not y.dtype or x.dtype not in op.dtypes:
        refuse_dtypes(op, x, y)
    if is_eager and op.checks_itself:
        return apply_pair(op, x, y, name)
    return apply(op, x, y, name=name)


def rearrangement(
    name: str,
    *,
    impl: Rule,
    dims: Callable[..., Dims],
    lower: Rule,
    gradient: Rule,
    **record: Any,
) -> Op:
    """An op that only moves the elements of its one input. `dims` maps its dims to the output's."""
    return Op(
        name,
        impl=impl,
        infer=lambda x, **attrs: Spec(dims(x.dims, **attrs), require_dtype(ANY, x)),
        gradient=gradient,
        lower=lower,
        rearranges=True,
        **record,
    )
