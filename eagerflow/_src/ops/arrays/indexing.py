"""Square brackets, and the functions that spell them out."""

from __future__ import annotations

import builtins
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import as_shape, convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.partial_values import known_attribute, static_value
from eagerflow._src.core.tensor import SymbolicTensor, Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast, identity
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.masking import masked
from eagerflow._src.ops.arrays.padding import BLOCK, per_axis
from eagerflow._src.ops.arrays.shaping import shape_of
from eagerflow._src.ops.arrays.slicing import SLICE, slice_attributes
from eagerflow._src.ops.math.logic import select

_PLAIN = frozenset({int, type(None), type(...)})  # Parts of an index that need no converting.


def _as_mask(item: Any) -> Tensor | None:
    if isinstance(item, bool | list) or hasattr(item, "dtype"):
        tensor = convert(item)
        return tensor if tensor.dtype is dtypes.bool_ else None
    return None


def get_item(x: Any, index: Any) -> Tensor:
    """`x[index]`."""
    tensor = x if isinstance(x, Tensor) else convert(x)
    key = index if type(index) is tuple else (index,)
    for item in key:
        if type(item) is builtins.slice:
            if not (
                type(item.start) in _PLAIN
                and type(item.stop) in _PLAIN
                and type(item.step) in _PLAIN
            ):
                break
        elif type(item) not in _PLAIN:
            break
    else:
        return apply(SLICE, tensor, key=key, bounds=None)
    if type(index) is list and any(type(item) is builtins.slice for item in index):
        return get_item(tensor, tuple(index))
    if len(key) == 1 and (mask := _as_mask(key[0])) is not None:
        return masked(tensor, mask)
    for place, item in enumerate(key):
        if type(item) is SymbolicTensor and item.dims == () and static_value(item) is None:
            return _pick_row(tensor, key, place)
    return apply(SLICE, tensor, **slice_attributes(key))


def _pick_row(x: Tensor, key: tuple[Any, ...], place: int) -> Tensor:
    """An integer that is only known when the graph runs is a gather, whose shape stays static."""
    before, row, after = key[:place], key[place], key[place + 1 :]
    if any(item is ... for item in before):
        axis = -1 - sum(item is not None for item in after)
    else:
        axis = sum(item is not None for item in before)
    length = None if x.dims is None or not -len(x.dims) <= axis < len(x.dims) else x.dims[axis]
    length = cast(shape_of(x)[axis] if length is None else length, row.dtype)
    picked = gather(x, select(row < 0, row + length, row), axis=axis)
    return get_item(picked, before + after) if before + after else picked


def slice(input_: TensorLike, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """The block of this `size` that starts at `begin`. A size of -1 takes the rest of its axis."""
    x, begin, size = convert(input_), as_shape(begin), as_shape(size)
    if isinstance(begin, SymbolicTensor) and isinstance(size, tuple):
        # A window that moves with the data is a gather, so one compiled form serves every place.
        axes = per_axis(x.dims, begin=known_attribute(begin), size=size) or []
        if all(start is not None or count > 0 for _, start, count in axes):
            for axis, (_, start, count) in enumerate(axes):
                if start is None:
                    rows = begin[axis] + counting(count, dtype=begin.dtype)
                    x = gather(x, rows, axis=axis - len(axes))
            begin = tuple([start or 0 for _, start, _ in axes])
    return apply(BLOCK, x, begin=begin, size=size, name=name)


def strided_index(
    begin: Any,
    end: Any,
    strides: Any,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> tuple[Any, ...]:
    """What square brackets would hold."""
    starts, stops = list(as_shape(begin)), list(as_shape(end))
    steps = [1] * len(starts) if strides is None else list(as_shape(strides))
    if not len(starts) == len(stops) == len(steps):
        raise locate(ShapeError("begin, end and strides differ in length."), "strided_slice")

    def item(n: int) -> Any:
        if ellipsis_mask >> n & 1:
            return ...
        if new_axis_mask >> n & 1:
            return None
        if shrink_axis_mask >> n & 1:
            return starts[n]
        start = None if begin_mask >> n & 1 else starts[n]
        return builtins.slice(start, None if end_mask >> n & 1 else stops[n], steps[n])

    return tuple(map(item, range(len(starts))))


def strided_slice(
    input_: TensorLike,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    """Square brackets, spelled out. Bit `i` of each mask concerns entry `i` of the vectors.

    With `var`, the result's `assign` writes to that variable.
    """
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    key = strided_index(begin, end, strides, *masks)
    result = get_item(input_, key) if var is None else var[key]
    return result if name is None or var is not None else identity(result, name)
