"""What the general functions do with ragged tensors."""

from __future__ import annotations

import functools
from typing import Any

from eagerflow._src.core.convert import convert, integer_tensor
from eagerflow._src.core.op import Op
from eagerflow._src.core.overrides import on_values, overrides
from eagerflow._src.ops.arrays.casts import saturate_cast
from eagerflow._src.ops.arrays.conversion import cast, in_float32_at_least
from eagerflow._src.ops.arrays.creation import ones_like, zeros_like
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat, stack
from eagerflow._src.ops.arrays.masking import where
from eagerflow._src.ops.arrays.shaping import ensure_shape, expand_dims, rank, single_axis, size
from eagerflow._src.ops.families import binary, unary
from eagerflow._src.ops.math.arithmetic import divide
from eagerflow._src.ops.math.exponentials import exp
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.math.reductions import reduce, reduce_max, reduce_sum
from eagerflow._src.ops.nn.softmax import softmax
from eagerflow._src.ops.ragged.joining import concat_ragged, expand_ragged
from eagerflow._src.ops.ragged.reductions import reduce_ragged
from eagerflow._src.ops.ragged.tensor import RaggedTensor, first_ragged

_for_ragged = functools.partial(overrides, RaggedTensor)
on_values(RaggedTensor, cast, saturate_cast, zeros_like, ones_like)
_for_ragged(size)(lambda x, *rest: size(x.flat_values, *rest))
_for_ragged(rank)(lambda x, name: rank(x.values, name) + 1)
_for_ragged(expand_dims)(lambda x, axis, name: expand_ragged(x, single_axis(axis)))
_for_ragged(reduce)(lambda op, x, axis, keepdims, name: reduce_ragged(op, x, axis, keepdims))


def _elementwise(function: Any, *operands: Any) -> Any:
    ragged = first_ragged(operands)
    is_missing = ragged is None or any(operand is None for operand in operands)
    return NotImplemented if is_missing else ragged.elementwise(function, *operands)


_for_ragged(divide)(lambda x, y, name: _elementwise(divide, x, y))
_for_ragged(binary)(lambda op, x, y, name: _elementwise(functools.partial(binary, op), x, y))


@_for_ragged(where)
def _where(condition: Any, x: Any, y: Any, name: str | None) -> Any:
    return _elementwise(lambda x, y, condition: select(condition, x, y), x, y, condition)


@_for_ragged(unary)
def _unary(op: Op, x: RaggedTensor, name: str | None, attrs: dict[str, Any]) -> Any:
    return x.with_values(unary(op, x.values, name, **attrs))


@_for_ragged(concat)
def _concat(values: Any, axis: Any, name: str | None) -> Any:
    values = values if isinstance(values, list | tuple) else [values]
    return concat_ragged(first_ragged(values), values, single_axis(axis))


@_for_ragged(stack)
def _stack(values: Any, axis: int, name: str | None) -> Any:
    if (ragged := first_ragged(values := list(values))) is None:
        return stack(values, axis, name)
    parts = [x if isinstance(x, RaggedTensor) else convert(x, ragged.dtype) for x in values]
    return concat([expand_dims(x, axis) for x in parts], axis)


@_for_ragged(gather)
def _gather(params: Any, indices: Any, _: Any, axis: Any, batch_dims: int, name: Any) -> Any:
    if axis or batch_dims:
        return NotImplemented
    if isinstance(indices, RaggedTensor):
        return indices.with_values(gather(params, indices.values, name=name))
    return params.picked(ensure_shape(integer_tensor(indices), [None]))


@_for_ragged(softmax)
def _softmax(logits: Any, axis: int | None, name: str | None) -> Any:
    wide, axis = in_float32_at_least(logits), -1 if axis is None else int(axis)
    weights = exp(wide - reduce_max(wide, axis, keepdims=True))
    return cast(weights / reduce_sum(weights, axis, keepdims=True), logits.dtype)
