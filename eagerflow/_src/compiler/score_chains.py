"""Reads a stack of matrices as an earlier one that has been scaled, shifted and masked."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.op import Op
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import Field

_MOST_STEPS = 10
_RESHAPES = ("Identity", "Reshape", "ExpandDims", "Squeeze", "EnsureShape", "Cast")


class Made(NamedTuple):
    """How a field came about."""

    op: Op
    inputs: list[Field]
    attrs: dict[str, Any]


class Matrices(NamedTuple):
    """The matrices in a field's last two axes, or their transposes."""

    field: Field
    is_transposed: bool

    @property
    def T(self) -> Matrices:
        return Matrices(self.field, not self.is_transposed)

    def over(self, batch: Sequence[int], rearranged: Sequence[int]) -> Field:
        """Broadcast to the leading axes `batch`, which then take the shape `rearranged`."""
        own = self.field.shape[-2:]
        stack = fields.reshape(fields.broadcast(self.field, (*batch, *own)), (*rearranged, *own))
        return _transposed(stack) if self.is_transposed else stack


def _transposed(x: Field) -> Field:
    return fields.view(x, (*x.shape[:-2], *x.shape[:-3:-1]), lambda at: (*at[:-2], at[-1], at[-2]))


class Chain(NamedTuple):
    """`where(mask, scale * source, 0) + offset`, in the shape `shape`."""

    source: Matrices
    shape: tuple[int, ...]
    scale: float = 1.0
    mask: Field | None = None
    offset: Field | None = None
    # Each condition in the mask: the truth that keeps an element, the shape that it was broadcast
    # to, and whether the source had been transposed by then.
    conditions: frozenset[tuple[Field, bool, tuple[int, ...], bool]] = frozenset()

    def rearranged(self, shape: tuple[int, ...], transposes: bool) -> Chain:
        def moved(x: Field | None) -> Field | None:
            return x and (_transposed(x) if transposes else fields.reshape(x, shape))

        source = self.source.T if transposes else self.source
        return self._replace(
            source=source, shape=shape, mask=moved(self.mask), offset=moved(self.offset)
        )

    def acts_like(self, other: Chain, is_turned: bool = False) -> bool:
        """Whether both scale and mask their sources alike."""
        conditions = {(*each[:3], each[3] != is_turned) for each in self.conditions}
        return conditions == other.conditions and math.isclose(self.scale, other.scale)

    def undoes(self, other: Chain) -> bool:
        """As `acts_like`, for an `other` whose source is laid out as this one's result."""
        return self.acts_like(other, self.source.is_transposed)


def chains_into(end: Matrices, made: Mapping[Field, Made]) -> Iterator[Chain]:
    """Every way to read `end` as a chain, shortest first along each path."""
    for chain in _chains(end.field, made, _MOST_STEPS) if end.field.rank >= 2 else ():
        shape = (*chain.shape[:-2], *chain.shape[:-3:-1])
        yield chain.rearranged(shape, True) if end.is_transposed else chain


def _chains(field: Field, made: Mapping[Field, Made], steps: int) -> Iterator[Chain]:
    if not OF_NUMPY[field.dtype].is_floating:
        return
    yield Chain(Matrices(field, False), field.shape)
    if steps and (step := made.get(field)):
        for place, operand in enumerate(step.inputs):
            if extend := _extension(step, place, field):
                yield from map(extend, _chains(operand, made, steps - 1))


def _number(field: Field) -> float | None:
    return field.body.detail if field.body is not None and field.body.kind == "const" else None


def _extension(step: Made, place: int, result: Field) -> Any:
    """What a step does to a chain that ends at its input `place`; None if it is no such step."""
    name, x, shape = step.op.name, step.inputs[place], result.shape
    if name in _RESHAPES and x.shape[-2:] == shape[-2:]:
        return lambda chain: chain.rearranged(shape, False)
    if name == "Transpose":
        swap = (*range(x.rank - 2), x.rank - 1, x.rank - 2)
        perm = step.attrs["perm"] or range(x.rank)[::-1]
        is_swap = tuple(axis % x.rank for axis in perm) == swap
        return is_swap and (lambda chain: chain.rearranged(shape, True))
    if x.shape != shape or name not in ("Mul", "RealDiv", "AddV2", "Sub", "SelectV2"):
        return None
    if name == "SelectV2":
        condition, other = step.inputs[0], step.inputs[3 - place] if place else None
        return other and (lambda chain: _masked(chain, condition, place == 1, other))
    other = step.inputs[1 - place]
    if name == "AddV2" or (name, place) == ("Sub", 0):
        return lambda chain: _shifted(chain, other, -1 if name == "Sub" else 1)
    if (name == "Mul" or (name, place) == ("RealDiv", 0)) and (number := _number(other)):
        factor = number if name == "Mul" else 1 / number
        return math.isfinite(factor) and (lambda chain: _scaled(chain, factor))
    return None


def _scaled(chain: Chain, factor: float) -> Chain:
    offset = chain.offset and fields.pointwise(lambda x: x * factor, chain.offset)
    return chain._replace(scale=chain.scale * factor, offset=offset)


def _shifted(chain: Chain, term: Field, sign: int) -> Chain:
    earlier = chain.offset or fields.full(chain.shape, term.dtype, 0)
    return chain._replace(
        offset=fields.pointwise(lambda x, y: x.astype(y.dtype) + sign * y, earlier, term)
    )


def _masked(chain: Chain, condition: Field, keeps: bool, fill: Field) -> Chain:
    kept = fields.broadcast(fields.pointwise(lambda c: c if keeps else ~c, condition), chain.shape)
    offset = chain.offset
    if offset is not None or _number(fill) != 0:
        earlier = offset or fields.full((), fill.dtype, 0)
        offset = fields.pointwise(
            lambda c, x, y: ex.select(c, x.astype(y.dtype), y), kept, earlier, fill
        )
    entry = condition, keeps, chain.shape, chain.source.is_transposed
    if entry not in chain.conditions and chain.mask is not None:
        kept = fields.pointwise(lambda a, b: a & b, chain.mask, kept)
    mask = chain.mask if entry in chain.conditions else kept
    return chain._replace(mask=mask, offset=offset, conditions=chain.conditions | {entry})
