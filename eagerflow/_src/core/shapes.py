"""Arithmetic on partly known shapes.

Inside eagerflow a shape is `Dims`: a tuple with None for an unknown size, or None for an unknown
rank. `TensorShape` is the public wrapper.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any, TypeAlias

from eagerflow._src.core.errors import ShapeError

Dims: TypeAlias = "tuple[Any, ...] | None"


def show(dims: Dims) -> str:
    """A shape as error messages print it."""
    if dims is None:
        return "<unknown>"
    return f"[{', '.join('?' if size is None else str(size) for size in dims)}]"


def is_static(dims: Dims) -> bool:
    return dims is not None and None not in dims


def element_count(dims: Dims) -> int | None:
    return None if dims is None or None in dims else math.prod(dims)


def compatible(a: Dims, b: Dims) -> bool:
    """Whether one array could have both shapes."""
    if a is None or b is None or a == b:
        return True
    return len(a) == len(b) and all(
        m is None or n is None or m == n for m, n in zip(a, b, strict=True)
    )


def covers(general: Dims, specific: Dims) -> bool:
    """Whether every array of shape `specific` also has shape `general`."""
    return compatible(general, specific) and merge(general, specific) == specific


def merge(a: Dims, b: Dims) -> Dims:
    """All that two descriptions of one shape say."""
    if not compatible(a, b):
        raise ShapeError(f"shapes {show(a)} and {show(b)} differ.")
    if a is None or b is None:
        return b if a is None else a
    return tuple(n if m is None else m for m, n in zip(a, b, strict=True))


def generalise(a: Dims, b: Dims) -> Dims:
    """The most specific shape that covers both."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(m if m == n else None for m, n in zip(a, b, strict=True))


def broadcast(a: Dims, b: Dims) -> Dims:
    if a is None or b is None:
        return None
    if a is b or not b:
        return a
    sizes = []
    for m, n in zip_longest(reversed(a), reversed(b), fillvalue=1):
        if m == 1 or (m is None and n != 1):
            sizes.append(n)
        elif n in (1, None, m):
            sizes.append(m)
        else:
            raise ShapeError(f"shapes {show(a)} and {show(b)} do not broadcast.")
    return tuple(reversed(sizes))


def positive_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ShapeError(f"axis {axis} is out of range for rank {rank}.")
    return axis % rank


def positive_axes(axes: int | Iterable[int] | None, rank: int) -> tuple[int, ...]:
    """Sorted, non-negative axes. None means all of them."""
    if axes is None:
        return tuple(range(rank))
    if isinstance(axes, int):
        return (positive_axis(axes, rank),)
    found = sorted(positive_axis(axis, rank) for axis in axes)
    if len(set(found)) != len(found):
        raise ShapeError(f"axes {list(axes)} name an axis twice.")
    return tuple(found)
