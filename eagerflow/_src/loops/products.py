"""Contractions, rearranged to do less work."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from eagerflow._src.loops import fields
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import Expr, Type
from eagerflow._src.loops.extents import Size, common_divisor, same, typical
from eagerflow._src.loops.fields import FIRST_REDUCED_AXIS, Field, Indices
from eagerflow._src.loops.indices import Axis

Factors = Callable[[Indices, Indices], tuple[Expr, Expr]]
Contract = Callable[[Sequence[int], Sequence[int], Factors, Type], Field]


def _run_length(factor: Expr, axis: Axis) -> Size:
    """The factor is the same over each run of this many steps along `axis`."""
    if factor.kind != "read":
        return axis.extent if factor.kind == "const" else 1
    length = axis.extent
    for atom in (atom for index in factor.detail[1] for atom in index.terms):
        if isinstance(atom, ix.Digit) and atom.index == ix.of(axis):
            length = common_divisor(length, atom.divisor)
        elif axis in ix.of(atom).axes():
            return 1
    return length


def product(
    shape: Sequence[int],
    terms: int,
    factors: Factors,
    dtype: Type,
    contract: Contract = fields.contract,
) -> Field:
    """A contraction over one axis, with no work done twice where an operand repeats.

    The gradient of a mean or sum is such an operand, so this spares most of the backward pass of a
    layer that is pooled.
    """
    shape = tuple(shape)
    if not terms or 0 in shape:
        return fields.contract(shape, [terms], factors, dtype)
    factors = functools.cache(factors)  # What is inspected here is usually what is contracted.
    pair = factors(ix.counters(shape), ix.counters((terms,), FIRST_REDUCED_AXIS))
    runs = [common_divisor(*[_run_length(x, axis) for x in pair]) for axis in ix.axes_for(shape)]
    if math.prod(runs) > 1:
        distinct = product(
            [extent // run for extent, run in zip(shape, runs, strict=True)],
            terms,
            lambda at, k: factors(tuple(i * run for i, run in zip(at, runs, strict=True)), k),
            dtype,
            contract,
        )
        return fields.view(
            distinct, shape, lambda at: [i // run for i, run in zip(at, runs, strict=True)]
        )
    lengths = [_run_length(x, Axis(FIRST_REDUCED_AXIS, terms)) for x in pair]
    repeated = int(typical(lengths[1]) > typical(lengths[0]))
    if lengths[repeated] == 1 or dtype.kind != "f":
        return contract(shape, [terms], factors, dtype)
    return _summed_first(shape, terms, factors, dtype, repeated, lengths[repeated])


def _summed_first(
    shape: tuple[int, ...], terms: int, factors: Factors, dtype: Type, repeated: int, run: int
) -> Field:
    """Add up the other factor over each run in which the `repeated` one does not change."""
    other = factors(ix.counters(shape), ix.counters((terms,), FIRST_REDUCED_AXIS))[1 - repeated]
    extents = [1 if same(_run_length(other, x), x.extent) else x.extent for x in ix.axes_for(shape)]
    sums = fields.fold(
        "add",
        [terms // run, *extents],
        [run],
        lambda at, k: factors(at[1:], (at[0] * run + k[0],))[1 - repeated],
        dtype,
    )

    def fewer(at: Indices, k: Indices) -> tuple[Expr, Expr]:
        return factors(at, (k[0] * run,))[repeated], sums.broadcast_at(k + at)

    return fields.contract(shape, [terms // run], fewer, dtype)
