"""`case`, `map_fn`, `scan` and the folds, written on `cond` and `while_loop`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from eagerflow._src.core import dtypes, nest
from eagerflow._src.core.context import state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.tensor_spec import TensorSpec, TypeSpec
from eagerflow._src.ops.arrays.conversion import cast, stop_gradient
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.creation import zeros
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.shaping import shape
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.arithmetic import add_n
from eagerflow._src.ops.math.logic import equal
from eagerflow._src.ops.math.reductions import reduce_max
from eagerflow._src.ops.ragged.tensor import RaggedTensor, RaggedTensorSpec
from eagerflow._src.ops.sparse.layout import retain
from eagerflow._src.ops.sparse.tensor import SparseTensor, SparseTensorSpec
from eagerflow._src.tracing.control_flow import Hooks, cond, while_loop
from eagerflow._src.tracing.tensor_array import TensorArray

_Function = Callable[..., Any]


def case(
    pred_fn_pairs: Any,
    default: Callable[[], Any] | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str | None = "case",
) -> Any:
    """Call the function of the first predicate that holds, else `default`.

    Without a default, one must hold. With `exclusive`, at most one may. Unless `strict`, a result
    that is a list of one item is unpacked.
    """
    pairs = list(pred_fn_pairs.items() if isinstance(pred_fn_pairs, Mapping) else pred_fn_pairs)
    if not pairs or not all(len(pair) == 2 and callable(pair[1]) for pair in pairs):
        raise TypeError("case needs a list of (predicate, function) pairs")
    if exclusive or default is None:
        count = add_n([cast(predicate, dtypes.int32) for predicate, _ in pairs])
        if exclusive:
            require(count <= 1, "case: {} predicates hold, but they must be exclusive.", count)
        if default is None:
            require(count >= 1, "case: no predicate holds, and there is no default.")
    chosen = default or pairs.pop()[1]
    for predicate, function in reversed(pairs):
        chosen = functools.partial(cond, predicate, function, chosen)
    result = Hooks.convert(chosen)()
    return (
        result[0]
        if not strict and isinstance(result, list | tuple) and len(result) == 1
        else result
    )


class _Elements:
    """A structure of tensors that share their first axis."""

    def __init__(self, elems: Any, user: str) -> None:
        self.structure = elems
        leaves = nest.flatten(elems)
        self.parts: list[Any] = [x if isinstance(x, nest.Composite) else convert(x) for x in leaves]
        firsts = [nest.flatten(x, hasattr(x, "_type_spec"))[0] for x in self.parts]
        all_dims = [
            x.dims if isinstance(x, Tensor | SparseTensor) else (x.shape[0],) for x in firsts
        ]
        if not leaves or () in all_dims:
            raise locate(ShapeError("elems must be tensors of rank 1 or more."), user)
        sizes: list[Any] = [dims and dims[0] for dims in all_dims]
        known = set(sizes) - {None}
        if len(known) > 1:
            raise locate(ShapeError(f"elems have different lengths, {sorted(known)}."), user)
        unknown = [_length(x) for x, size in zip(self.parts, sizes, strict=True) if size is None]
        self.length: Any = [*known, *unknown][0]
        for other in unknown[not known :]:
            message = f"{user}: elems have different lengths, {{}} and {{}}."
            require(equal(self.length, other), message, convert(self.length), other)

    def __getitem__(self, index: Any) -> Any:
        return nest.pack_sequence_as(self.structure, [_row(part, index) for part in self.parts])

    def fold(self, step: _Function, start: Any, first: int, reverse: bool, name: str | None) -> Any:
        """`step(index, state)` for each index but the `first` few, in either order."""
        last, count = self.length - 1, self.length - first
        if state.graph is None:
            for done in range(first, int(self.length)):
                start = step(last - done if reverse else done, start)
            return start
        return while_loop(
            lambda done, _: True,
            lambda done, carried: (done + 1, step(last - done if reverse else done, carried)),
            (first, start),
            maximum_iterations=count,
            name=name,
        )[1]

    def start(self, initializer: Any, reverse: bool) -> tuple[Any, int]:
        """The first accumulator, and how many elements it has used."""
        if initializer is not None:
            return nest.map_structure(convert, initializer), 0
        return self[self.length - 1 if reverse else 0], 1


def _row(x: Any, index: Any) -> Any:
    if isinstance(x, SparseTensor):
        row = retain(x, equal(x.indices[:, 0], cast(index, dtypes.int64)))
        return SparseTensor(row.indices[:, 1:], row.values, x.dense_shape[1:])
    if hasattr(x, "_type_spec"):
        return nest.pack_sequence_as(_row_spec(x), [t[index] for t in nest.flatten(x, True)], True)
    return x[index]


def _length(value: Any) -> Tensor:
    if isinstance(value, SparseTensor):
        return cast(value.dense_shape[0], dtypes.int32)
    value = nest.flatten(value, hasattr(value, "_type_spec"))[0]
    return cast(value.nrows() if hasattr(value, "nrows") else shape(value)[0], dtypes.int32)


def _written(arrays: Sequence[TensorArray], index: Any, value: Any, like: Any) -> list[TensorArray]:
    nest.assert_same_structure(like, value, check_types=False)
    return [a.write(index, leaf) for a, leaf in zip(arrays, nest.flatten(value), strict=True)]


def _finished(result: Any, back_prop: bool) -> Any:
    return result if back_prop else nest.map_structure(stop_gradient, result)


def map_fn(
    fn: _Function,
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """`fn` of each row of `elems`, stacked.

    `fn_output_signature` gives dtypes or specs, where the results are not like the rows.
    `parallel_iterations` and `swap_memory` are performance hints, and are ignored.
    """
    rows, fn = _Elements(elems, "map_fn"), Hooks.convert(fn)
    signature = dtype if fn_output_signature is None else fn_output_signature
    if signature is None:
        signature = nest.pack_sequence_as(elems, list(map(_row_spec, rows.parts)))
    specs = [x if isinstance(x, TypeSpec) else TensorSpec(None, x) for x in nest.flatten(signature)]
    arrays = [_arrays_for(spec, rows.length, infer_shape) for spec in specs]

    def step(index: Any, arrays: Sequence[Sequence[TensorArray]]) -> Any:
        nest.assert_same_structure(signature, result := fn(rows[index]), check_types=False)
        return list(map(functools.partial(_stored, index), specs, arrays, nest.flatten(result)))

    stacked = list(map(_joined, specs, rows.fold(step, arrays, 0, False, name)))
    return _finished(nest.pack_sequence_as(signature, stacked), back_prop)


def _row_spec(x: Any) -> Any:
    if isinstance(x, SparseTensor):
        return SparseTensorSpec(x.shape[1:], x.dtype)
    if isinstance(x, RaggedTensor):
        return RaggedTensorSpec(None, x.dtype, x.ragged_rank - 1)
    return x.dtype if isinstance(x, Tensor) else x.type_spec._unbatch()


def _arrays_for(spec: Any, length: Any, infer_shape: bool) -> list[TensorArray]:
    """A ragged result is kept as its flat values and its rows' lengths; a sparse one by entry."""
    if isinstance(spec, SparseTensorSpec):
        kinds = [dtypes.int64, spec.dtype, dtypes.int64]
        return [TensorArray(dtype, 0, dynamic_size=True) for dtype in kinds]
    if isinstance(spec, RaggedTensorSpec):
        kinds = [spec.dtype, *[dtypes.int64] * (spec.ragged_rank + 1)]
        return [TensorArray(dtype, 0, dynamic_size=True) for dtype in kinds]
    if not hasattr(spec, "_batch"):
        raise NotImplementedError(f"map_fn cannot stack values of {spec!r}")
    return [
        TensorArray(part.dtype, length, infer_shape=infer_shape, element_shape=part.shape)
        for part in nest.flatten(spec, True)
    ]


def _stored(index: Any, spec: Any, arrays: Sequence[TensorArray], value: Any) -> list[TensorArray]:
    if isinstance(spec, SparseTensorSpec):
        rows = cast(index, dtypes.int64) + zeros([_length(value.values), 1], dtypes.int64)
        parts = [concat([rows, value.indices], 1), value.values, value.dense_shape[None]]
    elif isinstance(spec, RaggedTensorSpec):
        lengths: Any = getattr(value, "nested_row_lengths", tuple)()
        count = cast(_length(value), dtypes.int64)[None]
        parts = [getattr(value, "flat_values", value), count, *lengths]
    else:
        parts = [value] if isinstance(spec, TensorSpec) else nest.flatten(value, True)
        return _written(arrays, index, parts, parts)
    pairs = zip(arrays, parts, strict=True)
    return [array.scatter(array.size() + counting(_length(x)), x) for array, x in pairs]


def _joined(spec: Any, arrays: Sequence[TensorArray]) -> Any:
    if isinstance(spec, SparseTensorSpec):
        indices, values, sizes = [array.stack() for array in arrays]
        count = shape(sizes, dtypes.int64)[:1]
        return SparseTensor(indices, values, concat([count, reduce_max(sizes, 0)], 0))
    if isinstance(spec, RaggedTensorSpec):
        values, *lengths = [array.stack() for array in arrays]
        return RaggedTensor.from_nested_row_lengths(values, lengths, validate=False)
    return nest.pack_sequence_as(spec._batch(None), [array.stack() for array in arrays], True)


def scan(
    fn: _Function,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Each value of `accumulator = fn(accumulator, row)`, stacked in the order of the rows.

    `parallel_iterations` and `swap_memory` are performance hints, and are ignored.
    """
    rows, fn = _Elements(elems, "scan"), Hooks.convert(fn)
    start, first = rows.start(initializer, reverse)
    arrays = [
        TensorArray(t.dtype, rows.length, infer_shape=infer_shape, element_shape=t.shape)
        for t in nest.flatten(start)
    ]
    if first:
        arrays = _written(arrays, rows.length - 1 if reverse else 0, start, start)

    def step(index: Any, carried: Any) -> Any:
        value = fn(carried[0], rows[index])
        written = _written(carried[1], index, value, start)
        return nest.pack_sequence_as(start, nest.flatten(value)), written

    stacked = [array.stack() for array in rows.fold(step, (start, arrays), first, reverse, name)[1]]
    return _finished(nest.pack_sequence_as(start, stacked), back_prop)


def _fold(fn: _Function, elems: Any, initializer: Any, reverse: bool, name: str | None) -> Any:
    rows, fn = _Elements(elems, "foldr" if reverse else "foldl"), Hooks.convert(fn)
    start, first = rows.start(initializer, reverse)
    return rows.fold(lambda index, value: fn(value, rows[index]), start, first, reverse, name)


def foldl(
    fn: _Function,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The last value of `accumulator = fn(accumulator, row)`, from the first row on.

    `parallel_iterations` and `swap_memory` are performance hints, and are ignored.
    """
    return _finished(_fold(fn, elems, initializer, False, name), back_prop)


def foldr(
    fn: _Function,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """As `foldl`, from the last row back."""
    return _finished(_fold(fn, elems, initializer, True, name), back_prop)
