"""Contractions that are cut in two, so that they divide better among cores."""

from __future__ import annotations

import math
from collections.abc import Sequence

from eagerflow._src.loops import fields
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import Expr, Type
from eagerflow._src.loops.extents import exact_quotient, typical
from eagerflow._src.loops.fields import Field, Indices
from eagerflow._src.loops.products import Factors

_MANY_TERMS, _MANY_PRODUCTS = 512, 1 << 22
_LEAST_RATIO = 4  # Of the array's size to the result's, which then has to be added up.


def long_sum(shape: Sequence[int], extents: Sequence[int], factors: Factors, dtype: Type) -> Field:
    """`fields.contract`, in two halves if it runs down an array far larger than its result.

    Other kernels divide that array the same way, so its parts need not move between cores.
    """
    whole = fields.contract(shape, extents, factors, fields.compute_type(dtype))
    if (half := exact_quotient(extents[0], 2)) is None or not _runs_down_large_array(whole):
        return fields.stored_as(whole, dtype)

    def in_half(at: Indices, k: Indices) -> tuple[Expr, Expr]:
        return factors(at[1:], (at[0] * half + k[0], *k[1:]))

    halves = fields.contract([2, *shape], [half, *extents[1:]], in_half, whole.dtype)
    return fields.tabulate(shape, lambda at: halves[(0, *at)] + halves[(1, *at)], dtype)


def _runs_down_large_array(field: Field) -> bool:
    if field.body is None or field.body.kind != "contract":
        return False
    axes = field.body.reduced_axes
    terms, size = typical(math.prod(axis.extent for axis in axes)), typical(field.size)
    reads = [factor.detail for factor in field.body.args if factor.kind == "read"]
    if not reads or terms < _MANY_TERMS or terms * size < _MANY_PRODUCTS:
        return False
    largest, at = max(reads, key=lambda read: typical(read[0].size))
    reach = abs(typical(ix.flatten(at, largest.shape).stride(axes[0]) * axes[0].extent))
    return _LEAST_RATIO * size <= typical(largest.size) < 2 * reach
