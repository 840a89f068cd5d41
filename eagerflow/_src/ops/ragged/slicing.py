"""Indexing, gathering, tiling and reversing along any axis of a ragged tensor."""

from __future__ import annotations

import functools
from typing import Any

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_attribute
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.coordinates import gather_nd
from eagerflow._src.ops.arrays.creation import ones, zeros_like
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat, stack, unstack
from eagerflow._src.ops.arrays.repeating import length_of, repeat, tile
from eagerflow._src.ops.arrays.shaping import ensure_shape, expand_dims, reshape, shape, squeeze
from eagerflow._src.ops.math.arithmetic import maximum, minimum
from eagerflow._src.ops.math.logic import equal, select
from eagerflow._src.ops.math.statistics import reduce_prod
from eagerflow._src.ops.ragged.tensor import RaggedTensor, map_flat_values, ragged_or_tensor
from eagerflow._src.ops.sparse.tensor import checked, index_tensor


def _spelled_out(key: Any, rank: int) -> list[Any]:
    items = list(key) if isinstance(key, tuple) else [key]
    for place, item in enumerate(items):
        if item is ...:
            count = rank - sum(other is not None and other is not ... for other in items)
            return [*items[:place], *[slice(None)] * count, *items[place + 1 :]]
    return items


def _is_whole(item: Any) -> bool:
    return isinstance(item, slice) and all(x is None for x in (item.start, item.stop, item.step))


def get_item(x: Any, key: Any) -> Any:
    if not (items := _spelled_out(key, len(x.shape))):
        return x
    first, *rest = items
    if first is None:
        return expand_dims(x[tuple(rest)], 0)
    if isinstance(first, slice):
        return _within_rows(x if _is_whole(first) else x.picked(counting(x.nrows())[first]), rest)
    count = x.shape.as_list()[0] if x.shape else None
    if isinstance(first, int) and count is not None and not -count <= first < count:
        raise IndexError(f"row {first} is out of range for {count} rows")
    row = x.values[x.row_starts()[first] : x.row_limits()[first]]
    return row[tuple(rest)] if rest else row


def _within_rows(x: Any, items: list[Any]) -> Any:
    if not items:
        return x
    first, *rest = items
    if first is None:
        return expand_dims(_within_rows(x, rest), 1)
    if not isinstance(first, slice):
        if x.trace_key is None:
            raise ValueError("cannot take one index along a ragged axis")
        return gather(x.values, x.row_starts() + counting(index_tensor(x.trace_key))[first])[
            :, *rest
        ]
    cut = x if _is_whole(first) else _cut(x, first)
    return cut.with_values(cut.values[:, *rest]) if rest else cut


def _cut(x: Any, part: slice) -> Any:
    lengths, step = x.row_lengths(), index_tensor(1 if part.step is None else part.step)
    lowest = -cast(step < 0, lengths.dtype)  # Going backwards, the end is before the first.

    def clamped(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        place = index_tensor(bound)
        return minimum(maximum(select(place < 0, place + lengths, place), lowest), lengths + lowest)

    start = clamped(part.start, select(step < 0, lengths - 1, 0))
    stop = clamped(part.stop, select(step < 0, -1, lengths))
    return x.spans(x.row_starts() + start, maximum(-((start - stop) // step), 0), step)


def reverse_ragged(x: Any, axis: Any) -> Any:
    axes = shapes.positive_axes(as_attribute(axis), len(x.shape))
    return x[tuple(slice(None, None, -1 if n in axes else None) for n in range(len(x.shape)))]


def tile_ragged(x: Any, multiples: Any) -> Any:
    counts = index_tensor(multiples)
    inner = x.with_values(tile(x.values, concat([[1], counts[2:]], 0)))
    rows = counting(x.nrows())
    wide = inner.picked(repeat(rows, counts[1]))
    wide = RaggedTensor(wide.values, x.row_splits * counts[1])
    return wide.picked(tile(rows, counts[:1]))


def _in_shape_of(rows: Any, indices: Tensor) -> Any:
    """One row for each of the flattened `indices`, arranged as those are."""
    for axis in range(len(indices.shape) - 1, 0, -1):
        count = reduce_prod(shape(indices, dtypes.int64)[:axis])
        rows = RaggedTensor.from_uniform_row_length(rows, length_of(indices, axis), count, False)
    return rows


def _as_ragged(x: Any) -> Any:
    return x if isinstance(x, RaggedTensor) else RaggedTensor.from_tensor(x)


def _inside(x: Any, rows: Any, places: Any) -> Any:
    """Where these places of these rows are among `x.values`."""
    places = index_tensor(places)
    is_inside = (places >= 0) & (places < gather(x.row_lengths(), rows))
    return checked(gather(x.row_starts(), rows) + places, is_inside, "an index is outside its row.")


def gather_ragged(params: Any, indices: Any, axis: Any, batch_dims: int) -> Any:
    params, indices = ragged_or_tensor(params), ragged_or_tensor(indices)
    batch_dims += len(indices.shape) * (batch_dims < 0)
    axis = shapes.positive_axis(batch_dims if axis is None else int(axis), len(params.shape))
    if axis == 0:
        if isinstance(indices, RaggedTensor):
            return indices.with_values(gather(params, indices.values))
        indices = indices if indices.shape else ensure_shape(indices, [None])
        if indices.dims == ():
            return params[indices]
        return _in_shape_of(params.picked(reshape(indices, [-1])), indices)
    params = _as_ragged(params)
    if axis > 1 and not batch_dims:
        return params.with_values(gather(params.values, indices, axis=axis - 1))
    if not batch_dims:  # Every row takes the same indices.
        counts = concat([params.nrows()[None], ones([len(indices.shape)], dtypes.int64)], 0)
        indices, batch_dims = tile(indices[None], counts), 1
    if batch_dims > 1:
        indices = _as_ragged(indices)
        inner = gather(params.values, indices.values, axis=axis - 1, batch_dims=batch_dims - 1)
        return params.same_rows([indices]).with_values(inner)
    if axis > 1:
        own = gather(indices, params.value_rowids())
        return params.with_values(gather(params.values, own, axis=axis - 1, batch_dims=1))
    rows = counting(params.nrows())[:, *[None] * (len(indices.shape) - 1)] + zeros_like(
        indices, dtypes.int64
    )
    places = map_flat_values(functools.partial(_inside, params), rows, indices)
    return gather(params.values, places)


def gather_nd_ragged(params: Any, indices: Any) -> Any:
    if isinstance(indices, RaggedTensor):
        return indices.with_values(gather_nd(params, indices.values))
    first, *rest = unstack(index_tensor(indices), axis=-1)
    while rest and isinstance(params, RaggedTensor):
        params, first = params.values, _inside(params, first, rest.pop(0))
    return gather_nd(params, stack([first, *rest], -1)) if rest else gather(params, first)


def squeeze_ragged(x: Any, axis: Any) -> Any:
    if axis is None:
        raise ValueError("squeezing a ragged tensor needs an axis")
    for each in sorted(shapes.positive_axes(as_attribute(axis), len(x.shape)), reverse=True):
        if each > 1 or not isinstance(x, RaggedTensor):
            is_ragged = isinstance(x, RaggedTensor)
            x = x.with_values(squeeze(x.values, [each - 1])) if is_ragged else squeeze(x, [each])
        else:
            is_one = equal(x.row_lengths(each), 1)
            splits = checked(x.row_splits, is_one, f"axis {each} does not have size 1.")
            x = x.values[: splits[-1]]
    return x
