"""Contractions, rearranged to do less work or to divide better among cores."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from eagerflow._src.loops import fields
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import Expr, Type
from eagerflow._src.loops.fields import FIRST_REDUCED_AXIS, Field, Indices
from eagerflow._src.loops.indices import Axis

Factors = Callable[[Indices, Indices], tuple[Expr, Expr]]
_MANY_TERMS, _MANY_PRODUCTS = 512, 1 << 22
_LEAST_RATIO = 4  # Of the array's size to the result's, which then has to be added up.


def long_sum(shape: Sequence[int], extents: Sequence[int], factors: Factors, dtype: Type) -> Field:
    """`fields.contract`, in two halves if it runs down an array far larger than its result.

    Other kernels divide that array the same way, so its parts need not move between cores.
    """
    whole = fields.contract(shape, extents, factors, fields.compute_type(dtype))
    half, odd = divmod(extents[0], 2)
    if odd or not _runs_down_large_array(whole):
        return fields.stored_as(whole, dtype)

    def in_half(at: Indices, k: Indices) -> tuple[Expr, Expr]:
        return factors(at[1:], (at[0] * half + k[0], *k[1:]))

    halves = fields.contract([2, *shape], [half, *extents[1:]], in_half, whole.dtype)
    return fields.tabulate(shape, lambda at: halves[(0, *at)] + halves[(1, *at)], dtype)


def _runs_down_large_array(field: Field) -> bool:
    if field.body is None or field.body.kind != "contract":
        return False
    axes = field.body.reduced_axes
    terms = math.prod(axis.extent for axis in axes)
    reads = [factor.detail for factor in field.body.args if factor.kind == "read"]
    if not reads or terms < _MANY_TERMS or terms * field.size < _MANY_PRODUCTS:
        return False
    largest, at = max(reads, key=lambda read: read[0].size)
    reach = abs(ix.flatten(at, largest.shape).stride(axes[0])) * axes[0].extent
    return bool(_LEAST_RATIO * field.size <= largest.size < 2 * reach)


def _run_length(factor: Expr, axis: Axis) -> int:
    """The factor is the same over each run of this many steps along `axis`."""
    if factor.kind != "read":
        return axis.extent if factor.kind == "const" else 1
    length = axis.extent
    for atom in (atom for index in factor.detail[1] for atom in index.terms):
        if isinstance(atom, ix.Digit) and atom.index == ix.of(axis):
            length = math.gcd(length, atom.divisor)
        elif axis in ix.of(atom).axes():
            return 1
    return length


def product(shape: Sequence[int], terms: int, factors: Factors, dtype: Type) -> Field:
    """A contraction over one axis, with no work done twice where an operand repeats.

    The gradient of a mean or sum is such an operand, so this spares most of the backward pass of a
    layer that is pooled.
    """
    shape = tuple(shape)
    if not terms or 0 in shape:
        return fields.contract(shape, [terms], factors, dtype)
    factors = functools.cache(factors)  # What is inspected here is usually what is contracted.
    pair = factors(ix.counters(shape), ix.counters((terms,), FIRST_REDUCED_AXIS))
    runs = [math.gcd(*[_run_length(x, axis) for x in pair]) for axis in ix.axes_for(shape)]
    if math.prod(runs) > 1:
        distinct = product(
            [extent // run for extent, run in zip(shape, runs, strict=True)],
            terms,
            lambda at, k: factors(tuple(i * run for i, run in zip(at, runs, strict=True)), k),
            dtype,
        )
        return fields.view(
            distinct, shape, lambda at: [i // run for i, run in zip(at, runs, strict=True)]
        )
    lengths = [_run_length(x, Axis(FIRST_REDUCED_AXIS, terms)) for x in pair]
    if max(lengths) == 1 or dtype.kind != "f":
        return long_sum(shape, [terms], factors, dtype)
    return _summed_first(shape, terms, factors, dtype, lengths.index(max(lengths)), max(lengths))


def _summed_first(
    shape: tuple[int, ...], terms: int, factors: Factors, dtype: Type, steady: int, run: int
) -> Field:
    """Add up the other factor over each run in which the `steady` one does not change."""
    other = factors(ix.counters(shape), ix.counters((terms,), FIRST_REDUCED_AXIS))[1 - steady]
    extents = [1 if _run_length(other, x) == x.extent else x.extent for x in ix.axes_for(shape)]
    sums = fields.fold(
        "add",
        [terms // run, *extents],
        [run],
        lambda at, k: factors(at[1:], (at[0] * run + k[0],))[1 - steady],
        dtype,
    )

    def fewer(at: Indices, k: Indices) -> tuple[Expr, Expr]:
        return factors(at, (k[0] * run,))[steady], sums.broadcast_at(k + at)

    return fields.contract(shape, [terms // run], fewer, dtype)
