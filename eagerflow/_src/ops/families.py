"""Constructors that derive most of an op's record from a line or two."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from typing import Any

from eagerflow._src.core import shapes
from eagerflow._src.core.convert import convert, convert_pair, first_ragged
from eagerflow._src.core.dispatch import apply, apply_pair
from eagerflow._src.core.dtypes import ANY, DType
from eagerflow._src.core.errors import DTypeError, locate
from eagerflow._src.core.nest import Ragged
from eagerflow._src.core.op import Op, Rule, Spec, Typed, require_dtype
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.tensor import EagerTensor, Tensor, TensorLike
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import Field

# Ops that leave 0 as it is, and so apply to the stored values of a sparse tensor.
_KEEP_ZERO = frozenset({"Abs", "Erf", "Neg", "Sign", "Sqrt", "Square", "Tanh"})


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
    node_name: str = "",
) -> Op:
    """An op on matching elements of inputs that broadcast and have one dtype.

    `lower` maps expressions to an expression. A `derivative` (a tuple has one per input) gives the
    partial derivative, or, if it asks for `g`, that times `g`. Broadcasting, complex conjugation
    and masks are handled for it. `result` is the output's dtype where that differs.
    """

    def infer(*inputs: Typed, **attrs: Any) -> Spec:
        dtype = require_dtype(dtypes, *inputs)
        return Spec(broadcast_dims(*inputs), result(dtype) if callable(result) else result or dtype)

    def lower_fields(out: Spec, *inputs: Field, **attrs: Any) -> Field:
        assert lower is not None
        return fields.pointwise(functools.partial(lower, **attrs), *inputs, dtype=out.dtype.numpy)

    return Op(
        name,
        impl=impl,
        infer=infer,
        gradient=derivative
        if derivative is None or isinstance(derivative, tuple)
        else (derivative,),
        lower=lower and lower_fields,
        elementwise=True,
        dtypes=dtypes,
        checks_itself=True,
        node_name=node_name,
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
        if isinstance(x, Ragged) or (op.name in _KEEP_ZERO and hasattr(x, "with_entries")):
            return x.with_values(unary(op, x.values, name, **attrs))  # type: ignore[no-any-return]
        x = convert(x)
    if x.dtype not in op.dtypes:
        refuse_dtypes(op, x)
    return apply(op, x, name=name, **attrs)


def binary(op: Op, x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """As `unary`, for two operands."""
    is_eager = isinstance(x, EagerTensor) and isinstance(y, EagerTensor)
    if not is_eager:
        if isinstance(x, Ragged) or isinstance(y, Ragged):
            return first_ragged((x, y)).elementwise(functools.partial(binary, op), x, y)  # type: ignore[no-any-return]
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
    batch: Rule | None = None,
    node_name: str = "",
    checks_itself: bool = False,
) -> Op:
    """An op that only moves the elements of its one input. `dims` maps its dims to the output's."""
    return Op(
        name,
        impl=impl,
        infer=lambda x, **attrs: Spec(dims(x.dims, **attrs), require_dtype(ANY, x)),
        gradient=gradient,
        lower=lower,
        batch=batch,
        rearranges=True,
        checks_itself=checks_itself,
        node_name=node_name,
    )
