"""Contractions that are cut along their terms, so that they divide better among cores."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

from eagerflow._src.loops import fields
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import Expr, Type
from eagerflow._src.loops.extents import exact_quotient, typical
from eagerflow._src.loops.fields import Field, Indices
from eagerflow._src.loops.products import Factors

_MANY_TERMS, _MANY_PRODUCTS = 512, 1 << 22
_MOST_PARTS, _AMPLE_RESULTS = 16, 1 << 19
_LEAST_RATIO = 4  # Of the array's size to the result's, which then has to be added up.


def long_sum(shape: Sequence[int], extents: Sequence[int], factors: Factors, dtype: Type) -> Field:
    """`fields.contract`, in parts if it runs down an array far larger than its result.

    Other kernels divide that array the same way, so its parts need not move between cores.
    """
    whole = fields.contract(shape, extents, factors, fields.compute_type(dtype))
    counts = [n for n in range(2, _most_parts(whole) + 1, 2) if exact_quotient(extents[0], n)]
    if not counts:
        return fields.stored_as(whole, dtype)
    count, length = counts[-1], extents[0] // counts[-1]

    def in_part(at: Indices, k: Indices) -> tuple[Expr, Expr]:
        return factors(at[1:], (at[0] * length + k[0], *k[1:]))

    def total(at: Indices) -> Expr:
        return functools.reduce(operator.add, [parts[(number, *at)] for number in range(count)])

    parts = fields.contract([count, *shape], [length, *extents[1:]], in_part, whole.dtype)
    return fields.tabulate(shape, total, dtype)


def _most_parts(field: Field) -> int:
    if field.body is None or field.body.kind != "contract":
        return 1
    axes = field.body.reduced_axes
    terms, size = typical(math.prod(axis.extent for axis in axes)), typical(field.size)
    reads = [factor.detail for factor in field.body.args if factor.kind == "read"]
    if not reads or terms < _MANY_TERMS or terms * size < _MANY_PRODUCTS:
        return 1
    largest, at = max(reads, key=lambda read: typical(read[0].size))
    reach = abs(typical(ix.flatten(at, largest.shape).stride(axes[0]) * axes[0].extent))
    if not _LEAST_RATIO * size <= typical(largest.size) < 2 * reach:
        return 1
    # Beyond two, parts are for a result that is too small to divide among many cores.
    return max(2, min(_MOST_PARTS, _AMPLE_RESULTS // size, terms // _MANY_TERMS))
