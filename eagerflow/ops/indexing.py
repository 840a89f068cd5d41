"""What square brackets do on a tensor."""

from __future__ import annotations

from typing import Any

from eagerflow.core import dtypes
from eagerflow.core.convert import convert
from eagerflow.core.dispatch import apply
from eagerflow.core.partial_values import static_value
from eagerflow.core.tensor import SymbolicTensor, Tensor
from eagerflow.ops.conversion import cast
from eagerflow.ops.gathering import gather
from eagerflow.ops.logic import select
from eagerflow.ops.masking import masked
from eagerflow.ops.shaping import shape_of
from eagerflow.ops.slicing import SLICE, slice_attributes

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
        if type(item) is slice:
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
