"""Shapes that are partly known, as integers where they are and tensors where they are not."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from eagerflow._src.core.module import Module
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.tensor_shape import as_dims
from eagerflow._src.core.variable import Variable
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.conversion import convert_to_tensor, get_static_value
from eagerflow._src.ops.arrays.grids import broadcast_dynamic_shape
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.shaping import shape


def held(value: Any, dtype: Any = None) -> Any:
    """A variable, or what stands for one, is kept, so that each use reads it afresh."""
    is_live = isinstance(value, Variable | Module) and hasattr(value, "dtype")
    return value if is_live else convert_to_tensor(value, dtype)


def size_at(x: Any, axis: int) -> Any:
    """One size of a tensor or an operator."""
    known = as_dims(x.shape[axis:][:1]) if x.shape else None
    return sizes_in(x)[axis] if not known or known[0] is None else known[0]


def sizes_in(x: Any) -> Tensor:
    return x.shape_tensor() if hasattr(x, "shape_tensor") else shape(x)


def known_size(size: Any) -> Any:
    """An integer, if the size is known."""
    known = get_static_value(size)
    return held(size) if known is None else int(known)


def require_rank(x: Any, least: int, label: str) -> Any:
    if x.shape.rank is not None and x.shape.rank < least:
        raise ValueError(f"{label} must have at least {least} dimensions, but has shape {x.shape}")
    return x


def with_batch(x: Any, batch: Any, rank: int = 2) -> Tensor:
    """`x`, whose last `rank` axes stay, broadcast against a batch shape."""
    return broadcast_to(
        x, concat([broadcast_dynamic_shape(shape(x)[:-rank], batch), shape(x)[-rank:]], 0)
    )


def in_one_batch(parts: Sequence[Any], rank: int = 2) -> list[Any]:
    """Tensors whose last `rank` axes stay, broadcast against each other."""
    batch = functools.reduce(broadcast_dynamic_shape, [shape(x)[:-rank] for x in parts])
    return [with_batch(x, batch, rank) for x in parts]
