"""Recognises attention, and its gradients, among plain ops as they are lowered.

Fields are lazy, so nothing is rewritten: a product is replaced by the back end's answer, and the
scores and weights are computed only if something else reads them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from eagerflow._src.compiler.score_chains import Chain, Made, Matrices, chains_into
from eagerflow._src.core.op import Op, Rule
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops.extents import typical
from eagerflow._src.loops.fields import Field

# Keys of a back end's rules. The first maps an `Attention` to its output, `[..., queries, width]`.
# The second maps one and that output's cotangent to the gradients of its query, key and value.
ATTENTION, ATTENTION_GRADIENTS = "attention", "attention gradients"
FEWEST_SCORES = "fewest scores"  # A further key. Smaller attentions are not looked for.


class Attention(NamedTuple):
    """`(softmax(where(mask, scale * query @ key.T, 0) + bias) * factor) @ value`.

    All have the same leading axes, as views. The last three are `[..., queries, keys]`, or None.
    `bias` also holds what masked scores become, and `factor` is dropout or a second mask.
    """

    query: Field
    key: Field
    value: Field
    scale: float
    mask: Field | None
    bias: Field | None
    factor: Field | None


class _Found(NamedTuple):
    attention: Attention
    operands: tuple[Matrices, Matrices, Matrices]  # The query, key and value, as they were made.
    scores: Chain  # From their product to the softmax.
    weights: Chain  # From the softmax to the second product.
    gradients: dict[Matrices, Sequence[Field] | None]  # By cotangent.


def _factors(product: Made, is_transposed: bool = False) -> tuple[Matrices, Matrices]:
    """The left and right factor of a product, or of its transpose."""
    a, b = map(Matrices, product.inputs, [product.attrs[f"transpose_{x}"] for x in "ab"])
    return (b.T, a.T) if is_transposed else (a, b)


class AttentionFinder:
    """Follows the lowering of one body."""

    def __init__(self, rules: Mapping[Any, Rule]) -> None:
        self._rules = rules
        self._made: dict[Field, Made] = {}
        self._found: dict[Field, list[_Found]] = {}  # By their softmax.

    def follow(self, op: Op, inputs: list[Field], attrs: dict[str, Any], result: Any) -> Any:
        """The result of an op, or what the back end puts in its place."""
        if not isinstance(result, Field) or result in inputs:
            return result
        made = Made(op, inputs, attrs)
        for is_transposed in (
            (False, True) if op.name == "MatMul" and self._is_large(inputs) else ()
        ):
            left, right = _factors(made, is_transposed)
            batch = result.shape[:-2]  # Weights that are broadcast serve several attentions.
            products = self._products(left, right) if left.field.shape[:-2] == batch else ()
            if whole := next(filter(None, products), None):
                turned = Matrices(whole, is_transposed).over(whole.shape[:-2], batch)
                result = fields.stored_as(turned, result.dtype)
                break
        self._made[result] = made
        return result

    def _is_large(self, operands: list[Field]) -> bool:
        fewest: Any = self._rules.get(FEWEST_SCORES, 0)
        return any(typical(operand.size) >= fewest for operand in operands)

    def _products(self, left: Matrices, right: Matrices) -> Iterator[Field | None]:
        """`left @ right`, for each way in which it may be an attention or one of its gradients."""
        for chain in chains_into(left, self._made):
            source = chain.source.field
            if chain.offset is not None or source not in self._made:
                continue
            is_softmax = self._made[source].op.name == "Softmax"
            if is_softmax and not chain.source.is_transposed:
                yield self._attention(chain, right)
            elif is_softmax:
                for found in self._found.get(source, ()):
                    if found.weights.acts_like(chain):
                        yield self._gradient(found, right, 2)
            else:
                yield from self._through_softmax(chain, right)

    def _attention(self, weights: Chain, value: Matrices) -> Field | None:
        softmax = self._made[probabilities := weights.source.field]
        batch, rank = probabilities.shape[:-2], probabilities.rank
        scores = self._from_product(softmax.inputs[0])
        if scores is None or softmax.attrs["axis"] % rank != rank - 1:
            return None
        query, key = _factors(self._made[scores.source.field], scores.source.is_transposed)
        factor = None
        if weights.mask is not None:
            factor = fields.pointwise(
                lambda kept: ex.select(kept, ex.const(weights.scale, ex.FLOAT64), 0),
                weights.mask,
                dtype=probabilities.dtype,
            )
        elif weights.scale != 1:
            factor = fields.full(probabilities.shape, probabilities.dtype, weights.scale)
        first = scores.source.field.shape[:-2]
        attention = Attention(
            query.over(first, batch),
            key.T.over(first, batch),
            value.over(weights.shape[:-2], batch),
            scores.scale,
            *[
                x and fields.reshape(x, probabilities.shape)
                for x in (scores.mask, scores.offset, factor)
            ],
        )
        if output := self._rules[ATTENTION](attention):
            found = _Found(attention, (query, key.T, value), scores, weights, {})
            self._found.setdefault(probabilities, []).append(found)
        return output  # type: ignore[no-any-return]

    def _from_product(self, field: Field) -> Chain | None:
        chains = chains_into(Matrices(field, False), self._made)
        return next((c for c in chains if self._inputs(c.source.field, "MatMul")), None)

    def _inputs(self, field: Field, op_name: str) -> Sequence[Field]:
        """Those of the op that made a field; none if it is not the named one."""
        made = self._made.get(field)
        return made.inputs if made and made.op.name == op_name else ()

    def _through_softmax(self, chain: Chain, right: Matrices) -> Iterator[Field | None]:
        """Matches `p * (g - sum(p * g))`, where `g` comes from the cotangent times the value."""
        p, centred = self._inputs(chain.source.field, "MulNoNan") or [chain.source.field] * 2
        g, total = self._inputs(centred, "Sub") or [p] * 2
        if p not in self._found or not (terms := self._inputs(total, "Sum")):
            return
        is_by_row = total.shape == (*p.shape[:-1], 1) and g.shape == p.shape
        inner = is_by_row and self._inputs(terms[0], "MulNoNan") == [p, g] and self._from_product(g)
        if not inner or inner.offset is not None:
            return
        cotangent, value = _factors(self._made[inner.source.field], inner.source.is_transposed)
        wanted = int(chain.source.is_transposed)  # The key's gradient is made with the query.
        for found in self._found[p]:
            is_same = (right, value.T) == (found.operands[1 - wanted], found.operands[2])
            if is_same and inner.undoes(found.weights) and found.scores.undoes(chain):
                yield self._gradient(found, cotangent, wanted)

    def _gradient(self, found: _Found, cotangent: Matrices, number: int) -> Field | None:
        if cotangent not in found.gradients:
            rule, batch = self._rules.get(ATTENTION_GRADIENTS), found.attention.query.shape[:-2]
            own = found.weights.shape[:-2]
            fits = cotangent.field.shape[:-2] == own
            found.gradients[cotangent] = (
                rule(found.attention, cotangent.over(own, batch)) if rule and fits else None
            )
        gradients = found.gradients[cotangent]
        return gradients[number] if gradients else None
