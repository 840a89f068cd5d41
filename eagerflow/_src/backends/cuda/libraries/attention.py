"""Attention of half types by cuDNN, which never stores the matrix of scores."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from eagerflow._src.backends.cuda.libraries.cudnn import prepared_graph
from eagerflow._src.backends.cuda.libraries.masks import masking
from eagerflow._src.backends.cuda.libraries.routines import (
    TOLERANCES,
    Noise,
    Prepared,
    Strided,
    called,
    plain_product,
)
from eagerflow._src.backends.cuda.target import Target
from eagerflow._src.compiler.attention import Attention
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops.expressions import FLOAT32, Expr, Type
from eagerflow._src.loops.fields import Field, Indices, compute_type

FEWEST_SCORES = 1 << 16  # Under this, generated kernels are as quick, and need no plan.
_UNIT, _DEEPEST_HEAD = 8, 128  # Strides and depths are whole units of 16 bytes.
_SAMPLED = 16  # Queries, and keys, of one head.


def _by_token(dtype: Type, shape: Sequence[int]) -> Strided:
    """The heads of a token are together, as the next projection wants them."""
    return Strided.dense(dtype, shape, [0, 2, 1, 3])


@dataclass(frozen=True)
class Forward:
    """Arrays are `[batch, heads, tokens, depth]`. It also gives each row's log-sum-exp."""

    query: Strided
    key: Strided
    value: Strided
    bias: Strided | None
    is_causal: bool
    scale: float

    @property
    def label(self) -> str:
        return f"cuDNN's {self.query.dtype} attention of {list(self.query.shape)}"

    @property
    def tolerance(self) -> float:
        return TOLERANCES[self.query.dtype.name]

    @property
    def operands(self) -> Sequence[Strided]:
        return [x for x in (self.query, self.key, self.value, self.bias) if x is not None]

    @property
    def results(self) -> list[Strided]:
        rows = self.query.shape[:-1]
        output = _by_token(self.query.dtype, (*rows, self.value.shape[-1]))
        return [output, Strided.dense(FLOAT32, (*rows, 1))]

    def options(self, bias: Sequence[Any]) -> dict[str, Any]:
        masks = {"bias": bias[0]} if bias else {"use_causal_mask": self.is_causal}
        return {"attn_scale": self.scale, **masks}

    def prepared(self, card: Any) -> Prepared:
        def compute(graph: Any, *tensors: Any) -> Any:
            return graph.sdpa(*tensors[:3], generate_stats=True, **self.options(tensors[3:]))

        return prepared_graph(card, self.operands, self.results, compute)

    def samples(self, noise: Noise) -> list[tuple[Field, Field]]:
        trial = _Trial(self, noise)
        scores = trial.scores(trial.some_queries, trial.all_keys)
        peak = fields.reduce("max", scores, [1], keepdims=True)
        total = fields.reduce(
            "add", fields.pointwise(lambda s, top: ex.exp(s - top), scores, peak), [1], True
        )
        logarithm = fields.pointwise(lambda top, sum: top + ex.log(sum), peak, total)
        weights = fields.pointwise(lambda s, scale: ex.exp(s - scale), scores, logarithm)
        wanted = plain_product(weights, trial.value), logarithm
        return [(_rows(x, trial.some_queries), y) for x, y in zip(trial.made, wanted, strict=True)]


@dataclass(frozen=True)
class Backward:
    """Takes the forward call's operands and results, and then the cotangent."""

    forward: Forward
    cotangent: Strided

    @property
    def label(self) -> str:
        return f"the gradient of {self.forward.label}"

    @property
    def tolerance(self) -> float:
        return self.forward.tolerance

    @property
    def operands(self) -> Sequence[Strided]:
        return [*self.forward.operands, *self.forward.results, self.cotangent]

    @property
    def results(self) -> list[Strided]:
        inputs = self.forward.operands[:3]
        if not self.is_packed:
            return [_by_token(x.dtype, x.shape) for x in inputs]
        batch, heads, tokens, depth = inputs[0].shape
        all_three = _by_token(inputs[0].dtype, (batch, 3 * heads, tokens, depth))
        return [
            all_three._replace(shape=inputs[0].shape, start=n * heads * depth) for n in range(3)
        ]

    @property
    def is_packed(self) -> bool:
        """Whether the gradients share one buffer, like that of a packed projection."""
        query, key, value = self.forward.operands[:3]
        return query.shape == key.shape == value.shape and query.start != key.start

    def called(self, buffers: Sequence[Field]) -> list[Field]:
        """The buffer of each gradient."""
        if self.is_packed:
            return called(self, buffers, self.results[2:]) * 3
        return called(self, buffers, self.results)

    def prepared(self, card: Any) -> Prepared:
        def compute(graph: Any, *tensors: Any) -> Any:
            query, key, value, *bias, output, statistics, cotangent = tensors
            options = self.forward.options(bias)
            return graph.sdpa_backward(query, key, value, output, cotangent, statistics, **options)

        workspace, call = prepared_graph(card, self.operands, self.results, compute)

        def call_packed(addresses: Sequence[int], stream: int) -> None:
            call([*addresses[:-2], *[addresses[-2]] * 3, addresses[-1]], stream)

        return Prepared(workspace, call_packed if self.is_packed else call)

    def samples(self, noise: Noise) -> list[tuple[Field, Field]]:
        trial, seed = (
            _Trial(self.forward, noise),
            noise([self.cotangent.span], self.cotangent.dtype),
        )
        buffers = self.called([*trial.buffers, *trial.result_buffers, seed])
        by_query, by_key, by_value = map(_last_head, self.results, buffers)
        (output, logarithm), cotangent = trial.made, _last_head(self.cotangent, seed)
        pulls = fields.reduce(
            "add", fields.pointwise(lambda y, g: y * g, output, cotangent), [1], True
        )

        def weights_and_slopes(queries: range, keys: range) -> tuple[Field, Field]:
            scores, scale = trial.scores(queries, keys), _rows(logarithm, queries)
            weights = fields.pointwise(lambda s, scale: ex.exp(s - scale), scores, scale)
            pulled = plain_product(_rows(cotangent, queries), _turned(_rows(trial.value, keys)))
            return weights, fields.pointwise(
                lambda p, g, mean: p * (g - mean) * self.forward.scale,
                weights,
                pulled,
                _rows(pulls, queries),
            )

        rows = weights_and_slopes(trial.some_queries, trial.all_keys)[1]
        weights, columns = map(_turned, weights_and_slopes(trial.all_queries, trial.some_keys))
        return [
            (_rows(by_query, trial.some_queries), plain_product(rows, trial.key)),
            (_rows(by_key, trial.some_keys), plain_product(columns, trial.query)),
            (_rows(by_value, trial.some_keys), plain_product(weights, cotangent)),
        ]


def _last_head(array: Strided, buffer: Field) -> Field:
    batch, heads, *rest = array.shape
    return fields.view(array.within(buffer), rest, lambda at: (batch - 1, heads - 1, *at))


def _rows(matrix: Field, rows: range) -> Field:
    shape = len(rows), matrix.shape[1]
    return fields.view(matrix, shape, lambda at: (at[0] * rows.step + rows.start, at[1]))


def _turned(matrix: Field) -> Field:
    return fields.view(matrix, matrix.shape[::-1], lambda at: at[::-1])


class _Trial:
    """A forward call on noise, seen through its last head."""

    def __init__(self, forward: Forward, noise: Noise) -> None:
        self.forward = forward
        self.buffers = [noise([x.span], x.dtype) for x in forward.operands]
        self.query, self.key, self.value, *self.bias = map(
            _last_head, forward.operands, self.buffers
        )
        self.result_buffers = called(forward, self.buffers, forward.results)
        self.made = list(map(_last_head, forward.results, self.result_buffers))
        self.all_queries, self.all_keys = range(self.query.shape[0]), range(self.key.shape[0])
        self.some_queries, self.some_keys = (
            every[:: max(1, len(every) // _SAMPLED)] for every in (self.all_queries, self.all_keys)
        )

    def scores(self, queries: range, keys: range) -> Field:
        products = plain_product(_rows(self.query, queries), _turned(_rows(self.key, keys)))

        def score(at: Indices) -> Expr:
            query, key = at[0] * queries.step, at[1] * keys.step
            value = sum((bias[query, key] for bias in self.bias), products[at] * self.forward.scale)
            is_seen = ex.position(key) <= ex.position(query)
            return ex.select(is_seen, value, -math.inf) if self.forward.is_causal else value

        return fields.tabulate(products.shape, score)


def _in_place(field: Field) -> tuple[Strided, Field]:
    """As a view of the buffer that holds it already, such as a packed projection; or else dense."""
    if found := Strided.of_view(field):
        array, source = found
        # An axis of length 1 may have any stride.
        *strides, last = (
            s if n > 1 else _UNIT for s, n in zip(array.strides, array.shape, strict=True)
        )
        if last == 1 and all(n > 0 and not n % _UNIT for n in (*strides, array.start + _UNIT)):
            return array._replace(strides=(*strides, 1)), source
    return Strided.dense(field.dtype, field.shape), field


def _in_heads(field: Field) -> Field:
    *batch, heads, tokens, depth = (1, *field.shape)
    return fields.reshape(field, (math.prod(batch), heads, tokens, depth))


def _narrowed(field: Field, dtype: Type) -> Field:
    """In `dtype`, if it was only widened from that, as Keras does for the scores."""
    is_view = field.is_free and field.body is not None and field.body.kind == "read"
    is_widened = is_view and field.body and field.body.detail[0].dtype == dtype
    return fields.stored_as(field, dtype) if is_widened else field


class Attending:
    """The rules for one lowering."""

    def __init__(self, target: Target, may_speculate: bool) -> None:
        self._target, self._may_speculate = target, may_speculate
        self._calls: dict[Attention, tuple[Forward, list[Field]]] = {}

    def _suits(self, query: Field, key: Field, value: Field) -> bool:
        is_half = compute_type(query.dtype) != query.dtype == key.dtype == value.dtype
        return (
            is_half
            and self._target.capability >= 80
            and not self._target.is_deterministic
            and all(not x.shape[-1] % _UNIT and x.shape[-1] <= _DEEPEST_HEAD for x in (key, value))
            and min(query.shape[-2], key.shape[-2]) > 1
            and math.prod(query.shape[:-1]) * key.shape[-2] >= FEWEST_SCORES
        )

    def output(self, attention: Attention) -> Field | None:
        given = [_narrowed(x, attention.value.dtype) for x in attention[:3]]
        if attention.factor is not None or not self._suits(*given):
            return None
        (query, key, value), buffers = zip(*[_in_place(_in_heads(x)) for x in given], strict=True)
        scores = (*query.shape[:-1], key.shape[-2])
        masks = masking(attention.mask, attention.bias, scores, query.dtype, self._may_speculate)
        if masks is None:
            return None
        bias = None if masks.bias is None else Strided.dense(query.dtype, masks.bias.shape)
        routine = Forward(query, key, value, bias, masks.is_causal, float(attention.scale))
        if self._target.vet(routine) is None:
            return None
        operands = [*buffers, *filter(None, [masks.bias])]
        results = called(routine, operands, routine.results)
        self._calls[attention] = routine, operands + results
        shape = (*attention.query.shape[:-1], value.shape[-1])
        return fields.reshape(routine.results[0].within(results[0]), shape)

    def gradients(self, attention: Attention, cotangent: Field) -> list[Field] | None:
        forward, buffers = self._calls[attention]
        strided, buffer = _in_place(_in_heads(fields.stored_as(cotangent, forward.query.dtype)))
        if self._target.vet(routine := Backward(forward, strided)) is None:
            return None
        made = zip(routine.results, routine.called([*buffers, buffer]), strict=True)
        return [
            fields.reshape(x.within(b), like.shape)
            for (x, b), like in zip(made, attention[:3], strict=True)
        ]
