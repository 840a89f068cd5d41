"""What the general functions do with ragged tensors."""

from __future__ import annotations

import functools
from typing import Any

from eagerflow._src.core import shapes
from eagerflow._src.core.convert import as_attribute, convert
from eagerflow._src.core.errors import DTypeError, locate
from eagerflow._src.core.op import Op
from eagerflow._src.core.overrides import on_values, overrides, valuewise
from eagerflow._src.ops.arrays.casts import saturate_cast
from eagerflow._src.ops.arrays.conversion import cast, in_float32_at_least
from eagerflow._src.ops.arrays.coordinates import gather_nd
from eagerflow._src.ops.arrays.creation import one_hot, ones_like, zeros_like
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat, split, stack
from eagerflow._src.ops.arrays.masking import dynamic_partition, where
from eagerflow._src.ops.arrays.repeating import reverse, tile
from eagerflow._src.ops.arrays.shaping import (
    ensure_shape,
    expand_dims,
    rank,
    single_axis,
    size,
    squeeze,
)
from eagerflow._src.ops.families import binary, unary
from eagerflow._src.ops.linalg.matmul import matmul
from eagerflow._src.ops.math.arithmetic import (
    divide,
    maximum,
    quotient_dtype,
    sqrt,
    square,
    summable,
)
from eagerflow._src.ops.math.clipping import clip_by_value
from eagerflow._src.ops.math.exponentials import exp
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.math.reductions import reduce, reduce_max, reduce_mean, reduce_sum
from eagerflow._src.ops.math.scans import cumsum
from eagerflow._src.ops.math.segments import (
    unsorted_segment_mean,
    unsorted_segment_sqrt_n,
    unsorted_segment_sum,
)
from eagerflow._src.ops.math.statistics import reduce_std, reduce_variance
from eagerflow._src.ops.nn.dropouts import dropout
from eagerflow._src.ops.nn.softmax import softmax
from eagerflow._src.ops.ragged import slicing
from eagerflow._src.ops.ragged.joining import concat_ragged, expand_ragged
from eagerflow._src.ops.ragged.making import stack_dynamic_partitions
from eagerflow._src.ops.ragged.reductions import BY_ROW, by_segment, reduce_ragged
from eagerflow._src.ops.ragged.tensor import RaggedTensor, first_ragged, map_flat_values

_for_ragged = functools.partial(overrides, RaggedTensor)
on_values(RaggedTensor, cast, saturate_cast, zeros_like, ones_like, clip_by_value)
_for_ragged(valuewise)(map_flat_values)
RaggedTensor.__getitem__ = slicing.get_item
_for_ragged(tile)(lambda x, multiples, name: slicing.tile_ragged(x, multiples))
_for_ragged(reverse)(lambda x, axis, name: slicing.reverse_ragged(x, axis))
_for_ragged(squeeze)(lambda x, axis, name: slicing.squeeze_ragged(x, axis))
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
    if x is None and y is None:
        found = where(condition.flat_values)
        return concat([gather(condition.coordinates(), found[:, 0]), found[:, 1:]], 1)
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
    return slicing.gather_ragged(params, indices, axis, batch_dims)


@_for_ragged(gather_nd)
def _gather_nd(params: Any, indices: Any, batch_dims: int, name: Any) -> Any:
    return NotImplemented if batch_dims else slicing.gather_nd_ragged(params, indices)


@_for_ragged(split)
def _split(x: Any, parts: Any, axis: Any, num: Any, name: Any) -> Any:
    if (axis := shapes.positive_axis(int(axis), len(x.shape))) > 1:
        return list(map(x.with_values, split(x.values, parts, axis - 1, num)))
    if axis:
        raise ValueError("cannot split along a ragged axis")
    return list(map(x.picked, split(counting(x.nrows()), parts, 0, num)))


def _by_segment(op: Op, data: Any, ids: Any, count: Any, name: Any) -> Any:
    while isinstance(ids, RaggedTensor):
        data, ids = data.same_rows([ids]).values, ids.values
    return by_segment(op, data, ids, count)


for _op, _function in BY_ROW.items():
    _for_ragged(_function)(functools.partial(_by_segment, _op))


def _segment_average(weigh: Any, data: Any, ids: Any, count: Any, name: Any) -> Any:
    wide: Any = summable(data)
    total, rows = (unsorted_segment_sum(x, ids, count) for x in (wide, ones_like(wide)))
    return cast(divide(total, weigh(maximum(rows, 1))), quotient_dtype(data.dtype))


_for_ragged(unsorted_segment_mean)(functools.partial(_segment_average, lambda count: count))
_for_ragged(unsorted_segment_sqrt_n)(functools.partial(_segment_average, sqrt))


@_for_ragged(reduce_variance)
def _variance(x: Any, axis: Any, keepdims: bool, name: Any) -> Any:
    if not x.dtype.is_inexact:
        raise locate(DTypeError(f"a spread needs floats or complex numbers, got {x.dtype.name}."))
    wide: Any = in_float32_at_least(x)
    means = reduce_mean(wide, axis, keepdims=True)
    axes = shapes.positive_axes(as_attribute(axis), len(x.shape))
    places = wide.coordinates() * [int(n not in axes) for n in range(x.ragged_rank + 1)]
    deviations = wide.with_flat_values(wide.flat_values - gather_nd(means, places))
    return cast(reduce_mean(square(abs(deviations)), axis, keepdims), x.dtype.real_dtype)


_for_ragged(reduce_std)(lambda *arguments: sqrt(_variance(*arguments)))


@_for_ragged(dynamic_partition)
def _partition(data: Any, marks: Any, count: int, name: Any) -> Any:
    parts = stack_dynamic_partitions(data, marks, count)
    return [parts[number] for number in range(count)]


@_for_ragged(one_hot)
def _one_hot(indices: Any, depth: Any, on: Any, off: Any, axis: Any, dtype: Any, name: Any) -> Any:
    axis = shapes.positive_axis(-1 if axis is None else axis, len(indices.shape) + 1)
    if axis <= indices.ragged_rank:
        raise ValueError(f"the new axis must come after the ragged ones, but is {axis}")
    return indices.with_values(one_hot(indices.values, depth, on, off, axis - 1, dtype, name))


@_for_ragged(dropout)
def _dropout(x: Any, rate: Any, noise_shape: Any, seed: Any, name: Any) -> Any:
    if noise_shape is not None:
        raise ValueError("a ragged tensor takes no noise_shape")
    return x.with_values(dropout(x.values, rate, None, seed, name))


@_for_ragged(cumsum)
def _cumsum(x: Any, axis: Any, exclusive: bool, backwards: bool, name: Any) -> Any:
    if (axis := shapes.positive_axis(int(axis), len(x.shape))) > 1:
        return x.with_values(cumsum(x.values, axis - 1, exclusive, backwards))
    sums = cumsum(x.to_tensor(), axis, exclusive, backwards)
    return x.with_flat_values(gather_nd(sums, x.coordinates()))


@_for_ragged(matmul)
def _matmul(a: Any, b: Any, *flips: Any) -> Any:
    """Of a ragged stack of vectors by one dense matrix."""
    if isinstance(b, RaggedTensor) or flips[0] or flips[2] or len(a.flat_values.shape) < 2:
        return NotImplemented
    return a.with_flat_values(matmul(a.flat_values, ensure_shape(b, [None, None]), *flips))


@_for_ragged(softmax)
def _softmax(logits: Any, axis: int | None, name: str | None) -> Any:
    wide, axis = in_float32_at_least(logits), -1 if axis is None else int(axis)
    weights = exp(wide - reduce_max(wide, axis, keepdims=True))
    return cast(weights / reduce_sum(weights, axis, keepdims=True), logits.dtype)
