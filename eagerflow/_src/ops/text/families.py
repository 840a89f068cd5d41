"""Builds string ops from Python functions of single strings."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply, apply_multiple
from eagerflow._src.core.dtypes import DType, int64, string
from eagerflow._src.core.op import Op, Spec, Typed, require_dtype
from eagerflow._src.core.tensor import Array, Tensor
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.shaping import ensure_shape
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.families import broadcast_dims
from eagerflow._src.ops.ragged.tensor import RaggedTensor

STRINGS = frozenset({string})


def decoded(text: bytes) -> str:
    """UTF-8 as characters, in a form from which `encoded` restores invalid bytes."""
    return text.decode(errors="surrogateescape")


def encoded(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")


def string_op(
    name: str,
    function: Callable[..., Any],
    result: DType | None = string,
    dtypes: Collection[DType] = STRINGS,
    **record: Any,
) -> Op:
    """The op that calls `function` on matching elements. No `result` means a `dtype` attribute."""

    def impl(xp: Any, *arrays: Array, **attrs: Any) -> Array:
        dtype = (result or attrs["dtype"]).numpy
        if len(arrays) == 1 and not arrays[0].ndim:  # As in a pipeline of single lines.
            return np.array(function(arrays[0].item(), **attrs), dtype)
        if any(array.ndim for array in arrays[1:]):
            arrays = np.broadcast_arrays(*arrays)
        columns = [a.ravel().tolist() * (1 if a.ndim else arrays[0].size) for a in arrays]
        results = map(functools.partial(function, **attrs) if attrs else function, *columns)
        flat = np.fromiter(results, dtype, arrays[0].size)
        return flat.reshape(arrays[0].shape)

    def infer(*inputs: Typed, **attrs: Any) -> Spec:
        require_dtype(dtypes, inputs[0])
        return Spec(broadcast_dims(*inputs), result or attrs["dtype"])

    return Op(name, impl=impl, infer=infer, elementwise=True, **record)


def on_strings(op: Op, input: Any, *others: Tensor, name: str | None = None, **attrs: Any) -> Any:
    """Apply a `string_op` to a dense or ragged tensor."""
    if isinstance(input, RaggedTensor):
        return input.with_values(on_strings(op, input.values, *others, name=name, **attrs))
    return apply(op, convert(input, None, string), *others, name=name, **attrs)


def splitting_op(
    name: str, function: Callable[..., Sequence[Any]], result: DType = string, **record: Any
) -> Op:
    """The op that turns each string into a row. It gives the flat values and the row splits."""

    def impl(xp: Any, x: Array, **attrs: Any) -> list[Array]:
        rows = [function(text, **attrs) for text in x.flat]
        splits = [0, *itertools.accumulate(map(len, rows))]
        values = np.fromiter(itertools.chain.from_iterable(rows), result.numpy, splits[-1])
        return [values, np.array(splits, np.int64)]

    def infer(x: Typed, **attrs: Any) -> list[Spec]:
        require_dtype(STRINGS, x)
        count = shapes.element_count(x.dims)
        return [Spec((None,), result), Spec((None if count is None else count + 1,), int64)]

    return Op(name, impl=impl, infer=infer, **record)


def split_with(op: Op, input: Any, name: str | None, **attrs: Any) -> Any:
    """Apply a `splitting_op`: a scalar gives a vector, and anything else gains a ragged axis."""
    if isinstance(input, RaggedTensor):
        return input.with_flat_values(split_with(op, input.flat_values, name, **attrs))
    x = convert(input, string)
    if x.dims is None:
        x = ensure_shape(x, [None])  # As in TensorFlow.
    values, splits = apply_multiple(op, x, name=name, **attrs)
    if not x.dims:
        return values
    result, sizes = RaggedTensor(values, splits), sizes_of(x)
    for axis in range(len(sizes) - 1, 0, -1):
        starts = counting(math.prod(sizes[:axis]) + 1) * sizes[axis]
        result = RaggedTensor(result, cast(starts, int64))
    return result
