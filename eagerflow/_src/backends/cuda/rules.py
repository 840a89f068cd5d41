"""The methods that a card finds quicker than an op's own lowering."""

from __future__ import annotations

import functools
import math
from functools import partial
from typing import Any

from eagerflow._src.backends.cuda import windows
from eagerflow._src.backends.cuda.libraries import convolutions
from eagerflow._src.backends.cuda.libraries.attention import Attending
from eagerflow._src.backends.cuda.libraries.routines import Strided
from eagerflow._src.backends.cuda.planning.nests import SAME
from eagerflow._src.backends.cuda.target import Target
from eagerflow._src.compiler.attention import ATTENTION, ATTENTION_GRADIENTS
from eagerflow._src.core.op import Rule, Spec
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops.expressions import INT64, Expr
from eagerflow._src.loops.fields import Field, Indices
from eagerflow._src.ops.arrays.broadcasting import SUM_TO_SHAPE
from eagerflow._src.ops.arrays.coordinates import SCATTER_ND
from eagerflow._src.ops.arrays.gathering import SCATTER
from eagerflow._src.ops.arrays.joining import CONCAT
from eagerflow._src.ops.arrays.scattered_sums import Scattering, accurately, last_picks
from eagerflow._src.ops.math.exponentials import LOG_OF
from eagerflow._src.ops.math.reductions import MAX, MEAN, MIN, SUM
from eagerflow._src.ops.math.sorting import SEARCH, is_less
from eagerflow._src.ops.nn import softmax
from eagerflow._src.ops.nn.convolution_ops import (
    CONVOLUTION,
    CONVOLUTION_BY_FILTERS,
    CONVOLUTION_BY_INPUT,
)
from eagerflow._src.ops.nn.pooling_ops import SPREAD_AVERAGE, UNPOOL

_SHORT_SEARCH = 64


def rules_for(target: Target, may_speculate: bool) -> dict[Any, Rule]:
    """For one lowering: they remember what they have made."""
    statistics = functools.cache(partial(softmax.field_parts, in_parts=False))
    attending = Attending(target, may_speculate)

    def parts(logits: Field, axis: int) -> tuple[Field, Field, Field]:
        """A loss and its gradient share the statistics. The exponentials are cheaper to repeat."""
        peak, _, total = statistics(logits, axis % logits.rank)
        return peak, fields.pointwise(lambda z, top: ex.exp(z - top), logits, peak), total

    def probabilities(out: Spec, logits: Field, *, axis: int) -> Field:
        _, weights, total = parts(logits, axis)
        scale = fields.pointwise(lambda total: 1 / total, total)
        return fields.pointwise(lambda w, s: w * s, weights, scale, dtype=logits.dtype)

    def by_input(out: Spec, y: Field, filters: Field, **attrs: Any) -> Field | None:
        by_library = convolutions.by_input(target, out, y, filters, **attrs)
        return by_library or windows.convolution_by_input(y, filters, **attrs)

    def lowered_with(*ops: Any, **how: Any) -> dict[Any, Rule]:
        return {op: partial(op.lower, **how) for op in ops}

    logarithms = softmax.LOG_SOFTMAX, softmax.SPARSE_CROSS_ENTROPY, LOG_OF["softmax"]
    return {
        **lowered_with(*logarithms, parts=parts),
        **lowered_with(SUM, MEAN, MAX, MIN, SUM_TO_SHAPE, in_parts=False),
        softmax.SOFTMAX: probabilities,
        CONCAT: _as_it_lies,
        **lowered_with(SCATTER, SCATTER_ND, method=_in_any_order),
        **lowered_with(UNPOOL, SPREAD_AVERAGE, gather=windows.gathered_shares),
        SEARCH: _by_halving,
        CONVOLUTION: partial(convolutions.forward, target),
        CONVOLUTION_BY_INPUT: by_input,
        CONVOLUTION_BY_FILTERS: partial(convolutions.by_filters, target),
        ATTENTION: attending.output,
        ATTENTION_GRADIENTS: attending.gradients,
    }


def _as_it_lies(out: Spec, *pieces: Field, axis: int) -> Field | None:
    """Pieces that are side by side in one buffer, as cuDNN leaves an attention's gradients."""
    lying = list(map(Strided.of_view, pieces))
    if len(pieces) < 2 or lying[0] is None:
        return None
    (first, source), axis = lying[0], axis % pieces[0].rank
    start = first.start
    for piece, found in zip(pieces, lying, strict=True):
        if found != (first._replace(shape=piece.shape, start=start), source):
            return None
        start += piece.shape[axis] * first.strides[axis]
    return first._replace(shape=tuple(out.dims or ())).within(source)


def _in_any_order(scattering: Scattering) -> Field:
    """Updates that replace one slice all write the last one's values, so none has to wait."""
    if scattering.combine is not None or 0 in scattering.shape:
        return accurately(scattering)
    x, shape, rank = scattering.x, scattering.shape, len(scattering.picks)
    agreeing = scattering._replace(combine=SAME)
    if scattering.repeats == 1:
        return agreeing.into(x, scattering.updates.broadcast_at)
    last = last_picks(scattering)
    rows = fields.reshape(
        fields.broadcast(scattering.updates, shape), (math.prod(shape[:rank]), *shape[rank:])
    )
    return agreeing.into(x, lambda at: rows[(last(at[:rank]), *at[rank:])])


def _by_halving(out: Spec, sequence: Field, values: Field, *, side: str) -> Field | None:
    length = sequence.shape[-1]
    if length <= _SHORT_SEARCH:
        return None

    def further(passed: Field, step: int) -> Field:
        probes = fields.pointwise(lambda n: ex.minimum(n + step, length) - 1, passed)
        probe = fields.index_table(probes, length)

        def count(at: Indices) -> Expr:
            element, value = sequence[(*at[:-1], probe(at))], values[at]
            is_passed = is_less(element, value) if side == "left" else ~is_less(value, element)
            return ex.select(is_passed, probes[at] + 1, passed[at])

        return fields.tabulate(values.shape, count)

    steps = [1 << power for power in reversed(range(length.bit_length()))]
    passed = functools.reduce(further, steps, fields.full(values.shape, INT64, 0))
    return fields.stored_as(passed, out.dtype.numpy)
