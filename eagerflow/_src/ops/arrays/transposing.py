"""Reordering a tensor's axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.convert import as_attribute, convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.op import UNKNOWN, Kind, Op, Spec
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import Field
from eagerflow._src.ops.arrays.shaping import on_one
from eagerflow._src.ops.families import rearrangement
from eagerflow._src.ops.math.arithmetic import conj


def permutation(perm: Any, rank: int) -> tuple[int, ...]:
    if perm is None:
        return tuple(range(rank))[::-1]
    if len(shapes.positive_axes(perm, rank)) != rank:
        raise ShapeError(f"{list(perm)} is not a permutation of {rank} axes.")
    return tuple(axis % rank for axis in perm)


def _transposed(dims: Dims, *, perm: Any) -> Dims:
    if perm is UNKNOWN or perm is None:
        return dims and (dims[::-1] if perm is None else (None,) * len(dims))
    if dims is None or None in perm:
        return (None,) * len(perm)
    return tuple(dims[axis] for axis in permutation(perm, len(dims)))


def _transpose(xp: Any, x: Array, *, perm: Any, inverse: bool) -> Array:
    return x.transpose(_order(perm, x.ndim, inverse) if inverse else perm)


def _order(perm: Any, rank: int, inverse: bool) -> tuple[int, ...]:
    order = permutation(perm, rank)
    return tuple(np.argsort(order).tolist()) if inverse else order


def _lower_transpose(out: Spec, x: Field, *, perm: Any, inverse: bool) -> Field:
    sources = _order(perm, x.rank, not inverse)
    return fields.view(x, out.dims or (), lambda at: [at[axis] for axis in sources])


def _infer_transpose(dims: Dims, *, perm: Any, inverse: bool) -> Dims:
    if inverse and isinstance(perm, tuple) and None not in perm:
        perm = _order(perm, len(perm), True)
    return _transposed(dims, perm=perm)


def _batch_transpose(x: Tensor, size: Any, *, perm: Any, inverse: bool) -> Any:
    if isinstance(perm, Tensor):
        return NotImplemented
    return permute(x, (0, *[axis + 1 for axis in _order(perm, len(x.shape) - 1, inverse)]))


TRANSPOSE: Op = rearrangement(
    "Transpose",
    impl=_transpose,
    dims=_infer_transpose,
    lower=_lower_transpose,
    gradient=lambda g, perm, inverse: apply(TRANSPOSE, g, perm=perm, inverse=not inverse),
    batch=on_one(_batch_transpose),
    node_name="transpose",
    checks_itself=True,
    attributes={"perm": Kind.INTS, "inverse": Kind.FLAG},
)


def permute(x: Tensor, perm: Any = None, name: str | None = None) -> Tensor:
    """`transpose` without conjugation."""
    return apply(TRANSPOSE, x, perm=as_attribute(perm), inverse=False, name=name)


def transpose(
    a: TensorLike, perm: Any = None, conjugate: bool = False, name: str | None = "transpose"
) -> Tensor:
    """Reorder the axes, by default reversing them."""
    return permute(conj(a) if conjugate else convert(a), perm, name)
