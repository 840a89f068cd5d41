"""Attention and its gradients, a block of scores at a time, so that no more is ever stored."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eagerflow._src.compiler.attention import Attention
from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.op import Spec
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.control import Loop
from eagerflow._src.loops.expressions import INT64, Expr
from eagerflow._src.loops.extents import Size, exact_quotient, typical
from eagerflow._src.loops.fields import Field, Indices, compute_type
from eagerflow._src.ops.nn.softmax import SOFTMAX

_BLOCK_SCORES = 1 << 20
_DEEPEST = 12


def _part(length: Size, most: int) -> Size:
    """The longest run that divides an axis, unless that is far shorter than the most."""
    runs = [n for n in range(1, min(most, typical(length)) + 1) if exact_quotient(length, n)]
    return length if typical(length) <= most or runs[-1] * 8 < most else runs[-1]


def _recomputed(field: Field, at: Indices, least: int, depth: int = 0) -> Expr:
    """An element of a mask or a bias, with no use of any large field that has a formula."""
    value = field[at]
    if value.kind != "read" or depth > _DEEPEST:
        return value
    source, where = value.detail
    if source.body is None or typical(source.size) < least:
        return value
    nodes = ex.in_order([source.body])
    if any(node.kind in ("reduce", "contract", "scan", "blank") for node in nodes):
        return value

    def opened(node: Expr) -> Expr:
        if node.kind != "read":
            return node
        return _recomputed(node.detail[0], node.detail[1], least, depth + 1)

    body = fields.instantiate(source.body, source.shape, where)
    return ex.rewrite([body], opened)[body]


def _product(a: Field, b: Field, flips_a: bool = False, flips_b: bool = False) -> Field:
    """Of stacks of matrices, in the type that they are computed with."""
    rows, terms = a.shape[-2:][:: -1 if flips_a else 1]

    def factors(at: Indices, k: Indices) -> tuple[Expr, Expr]:
        left, right = (
            (at[-2], k[0])[:: -1 if flips_a else 1],
            (k[0], at[-1])[:: -1 if flips_b else 1],
        )
        return a[(*at[:-2], *left)], b[(*at[:-2], *right)]

    shape = (*a.shape[:-2], rows, b.shape[-2 if flips_b else -1])
    return fields.contract(shape, [terms], factors, compute_type(a.dtype))


class _Block:
    """Some queries of some heads, in the round `counter` of a loop."""

    def __init__(self, attention: Attention, sizes: Sequence[Size], counter: Field) -> None:
        self.attention, self.sizes, self.corner = attention, sizes, list[ix.Index]()
        counts = _counts(attention, sizes)
        for axis, (count, size) in enumerate(zip(counts, sizes, strict=True)):
            digit = Field((), INT64, counter[()] / math.prod(counts[axis + 1 :]) % count)
            self.corner.append(ix.of(ix.Lookup(digit, ix.ZERO, count)) * size)
        self.query = self.of(attention.query)
        self.key, self.value = self.of(attention.key, False), self.of(attention.value, False)
        self.mask, self.factor = self._scores_of(attention.mask), self._scores_of(attention.factor)
        scores = self.scaled(_product(self.query, self.key, flips_b=True))
        if (bias := self._scores_of(attention.bias)) is not None:
            scores = fields.pointwise(lambda x, y: x + y.astype(x.dtype), scores, bias)
        lower: Any = SOFTMAX.lower
        self.probabilities: Field = lower(
            Spec(scores.shape, OF_NUMPY[scores.dtype]), scores, axis=-1
        )
        self.weights = fields.stored_as(self.thinned(self.probabilities), self.value.dtype)

    def place(self, at: Indices, is_by_query: bool = True) -> Indices:
        corner = self.corner if is_by_query else self.corner[:-1]
        return (*[i + start for i, start in zip(at, corner, strict=False)], *at[len(corner) :])

    def of(self, whole: Field, is_by_query: bool = True) -> Field:
        """A dense copy of its part, which products can read in place."""
        sizes = self.sizes if is_by_query else self.sizes[:-1]
        shape = (*sizes, *whole.shape[len(sizes) :])
        part = fields.view(whole, shape, lambda at: self.place(at, is_by_query))
        part.is_free = False
        return part

    def _scores_of(self, whole: Field | None) -> Field | None:
        return whole and fields.tabulate(
            (*self.sizes, whole.shape[-1]),
            lambda at: _recomputed(whole, self.place(at), typical(whole.size) // 2),
        )

    def scaled(self, scores: Field) -> Field:
        scores = fields.pointwise(lambda x: x * self.attention.scale, scores)
        if self.mask is None:
            return scores
        return fields.pointwise(lambda kept, x: ex.select(kept, x, 0), self.mask, scores)

    def thinned(self, weights: Field) -> Field:
        if self.factor is None:
            return weights
        return fields.pointwise(
            lambda x, y: _unless_zero(x, y.astype(x.dtype)), weights, self.factor
        )

    def put(self, whole: Field, part: Field, is_by_query: bool = True) -> Field:
        combine = None if is_by_query else "add"
        return fields.patched(
            whole, part.shape, lambda at: self.place(at, is_by_query), part.__getitem__, combine
        )


def _unless_zero(x: Expr, factor: Expr) -> Expr:
    return ex.select(factor.eq(0), 0, x * factor)


def _counts(attention: Attention, sizes: Sequence[Size]) -> list[Size]:
    return [length // size for length, size in zip(attention.query.shape, sizes, strict=False)]


def _over_blocks(
    attention: Attention, totals: Sequence[Field], add: Callable[..., list[Field]]
) -> list[Field]:
    """What the totals have become once `add(block, *totals)` has replaced them for each block."""
    room, sizes = max(1, _BLOCK_SCORES // typical(attention.key.shape[-2])), list[Size]()
    for length in reversed(attention.query.shape[:-1]):
        sizes.insert(0, _part(length, room))
        room = max(1, room // typical(length))
    rounds = math.prod(_counts(attention, sizes))

    def goes_on(carried: list[Field]) -> Field:
        return fields.pointwise(lambda n: n < rounds, carried[0], dtype=np.int32)

    def step(carried: list[Field]) -> list[Field]:
        totals = add(_Block(attention, sizes, carried[0]), *carried[1:])
        return [fields.pointwise(lambda n: n + 1, carried[0]), *totals]

    return Loop([fields.full((), INT64, 0), *totals], goes_on, step, 1, is_sure=True).results[1:]


def attend(attention: Attention) -> Field | None:
    query, value = attention.query, attention.value
    if not (query.size and value.size):
        return None
    output = fields.blank((*query.shape[:-1], value.shape[-1]), compute_type(value.dtype))
    return _over_blocks(
        attention,
        [output],
        lambda block, out: [block.put(out, _product(block.weights, block.value))],
    )[0]


def attention_gradients(attention: Attention, cotangent: Field) -> list[Field]:
    def add(block: _Block, by_query: Field, by_key: Field, by_value: Field) -> list[Field]:
        seed, p = block.of(cotangent), block.probabilities
        g = block.thinned(_product(seed, block.value, flips_b=True))
        terms = fields.pointwise(lambda p, g: _unless_zero(p, g.astype(p.dtype)), p, g)
        mean = fields.reduce("add", terms, [p.rank - 1], keepdims=True)
        slopes = fields.pointwise(
            lambda p, g, m: _unless_zero(p, g.astype(p.dtype) - m), p, g, mean
        )
        slopes = fields.stored_as(block.scaled(slopes), block.query.dtype)
        return [
            block.put(by_query, _product(slopes, block.key)),
            block.put(by_key, _product(slopes, block.query, flips_a=True), False),
            block.put(by_value, _product(block.weights, seed, flips_a=True), False),
        ]

    query, *others = attention[:3]
    totals = [fields.full(x.shape, compute_type(x.dtype), 0) for x in others]
    return _over_blocks(
        attention, [fields.blank(query.shape, compute_type(query.dtype)), *totals], add
    )
