"""The reverse sweep, which serves tapes and `gradients` alike."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeAlias

from eagerflow._src.autodiff.rules import Application, BoundRule, derivative_of
from eagerflow._src.autodiff.shared_weights import SharedWeights
from eagerflow._src.core import shapes
from eagerflow._src.core.context import overridden
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dtypes import DType, int32
from eagerflow._src.core.op import Op
from eagerflow._src.core.source import SourceLine
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.arrays import lists
from eagerflow._src.ops.arrays.broadcasting import broadcast_to, running_sum_dtype, sum_to_shape
from eagerflow._src.ops.arrays.conversion import IDENTITY, cast
from eagerflow._src.ops.arrays.gathering import IndexedSlices
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.shaping import shape_of
from eagerflow._src.ops.math.arithmetic import conj
from eagerflow._src.ops.math.logic import SELECT, keep_where


class Record(NamedTuple):
    """An `Application` that is not a graph's node."""

    op: Op
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    attrs: dict[str, Any]
    is_multiple: bool
    line: SourceLine | None = None  # Kept in graphs, and while ops are being inspected or profiled.


class Masked(NamedTuple):
    """A cotangent that is 0 wherever `mask` is false, because `where` chose something else.

    Elementwise derivatives leave those elements at 0, even where they are infinite or NaN.
    """

    value: Tensor
    mask: Tensor  # Broadcasts to the value's shape.


Gradient: TypeAlias = Tensor | IndexedSlices
_Cotangent: TypeAlias = Tensor | IndexedSlices | Masked | lists.Cotangent
_WRAPPERS = Masked, lists.Cotangent
_UNCHANGED = nullcontext()


def backpropagate(
    uses: list[Any],
    seeds: Iterable[tuple[int, Any]],
    sources: Collection[int],
    stops: Collection[int] = (),
) -> dict[int, Gradient]:
    """Gradients by uid, from cotangents by uid. Empties `uses`, freeing each as it is passed."""
    seeds = list(seeds)
    path, reached = _relevant(uses, sources, stops)
    uses.clear()
    # The way to the logits of `k - sigmoid(z)` would pass by `k`, if that needs a gradient too.
    chained = [use for use, needed in path if not use.op.elementwise or sum(needed) == 1]
    made = {output.uid for use in chained for output in use.outputs}.difference(stops)
    # A stable logarithm skips the probabilities, so their own gradients need a sweep that doesn't.
    skipped = {
        tensor.uid
        for use, _ in path
        if use.op.plain is not None and _goes_to_origin(use, made)
        for tensor in use.inputs[:-1]
        if tensor.uid in sources
    }
    plain = _sweep(list(path), seeds, skipped, stops, set()) if skipped else {}
    return (
        _sweep(path, [seed for seed in seeds if seed[0] in reached], sources, stops, made) | plain
    )


def _relevant(
    uses: Iterable[Application], sources: Collection[int], stops: Collection[int]
) -> tuple[list[tuple[Application, tuple[bool, ...]]], set[int]]:
    """The uses that depend on a source, each with which of its inputs do; and all such uids."""
    reached, path = set(sources), []
    for use in uses:
        needed = tuple([t.uid in reached and t.dtype.is_inexact for t in use.inputs])
        if use.op.gradient is not None and True in needed:
            path.append((use, needed))
            reached.update([output.uid for output in use.outputs if output.uid not in stops])
    return path, reached


def _goes_to_origin(use: Application, made: set[int]) -> bool:
    return all(tensor.uid in made for tensor in use.inputs[:-1])


def _sweep(
    path: list[tuple[Application, tuple[bool, ...]]],
    seeds: Iterable[tuple[int, Any]],
    sources: Collection[int],
    stops: Collection[int],
    made: set[int],
) -> dict[int, Gradient]:
    cotangents = _Totals()
    shared = SharedWeights(path)

    def add(pairs: Iterable[tuple[int, Any]]) -> None:
        for uid, cotangent in pairs:
            cotangents.add(uid, cotangent)

    add(seeds)
    while path:
        use, needed = path.pop()
        if shared.held:
            add(shared.release([t.uid for t in use.outputs]))
        incoming = [
            None if t.uid in stops else cotangents.take(t.uid, t.uid in sources)
            for t in use.outputs
        ]
        if all(g is None for g in incoming):
            continue
        line = getattr(use, "line", None)
        with overridden(line=line._replace(gradient_of=use.op.label)) if line else _UNCHANGED:
            if shared.wants(use):
                incoming, needed = [dense(incoming[0])], (needed[0], False)
                add(shared.hold(use, dense(incoming[0])))
            _pass(use, incoming, needed, made, cotangents)
    add(shared.release(list(shared.held)))
    found = {uid: g for uid in sources if (g := cotangents.take(uid, False)) is not None}
    return {uid: g.value if isinstance(g, _WRAPPERS) else g for uid, g in found.items()}


def _pass(
    use: Application,
    incoming: list[Any],
    needed: tuple[bool, ...],
    made: set[int],
    cotangents: _Totals,
) -> None:
    if use.op.plain is not None:
        if _goes_to_origin(use, made):
            cotangents.add(use.inputs[-1].uid, _origin_gradient(use, incoming[0]))
            return
        use, needed = Record(use.op.plain, use.inputs[:1], use.outputs, {}, False), needed[:1]
    results = pull_back(use, incoming, needed)
    for tensor, result, is_needed in zip(use.inputs, results, needed, strict=False):
        if is_needed and result is not None:
            cotangents.add(tensor.uid, result)


def _origin_gradient(use: Application, g: Any) -> Any:
    rule = derivative_of(use.op).joint
    assert rule is not None
    return rule(use, dense(g), ())


def dense(g: Any) -> Tensor:
    return g if isinstance(g, Tensor) else g.value if isinstance(g, _WRAPPERS) else convert(g)


def pull_back(use: Application, incoming: list[Any], needed: tuple[bool, ...]) -> Sequence[Any]:
    """The cotangents of one use's inputs, from those of its outputs."""
    if use.op is IDENTITY:
        return incoming
    derivative = derivative_of(use.op)
    if use.op.elementwise:
        return [
            _elementwise(use, rule, incoming[0], position) if rule and needed[position] else None
            for position, rule in enumerate(derivative.each)
        ]
    g = (
        [None if g is None else dense(g) for g in incoming]
        if use.is_multiple
        else dense(incoming[0])
    )
    if derivative.joint is None:
        pairs = zip(derivative.each, needed, strict=True)
        return [rule(use, g, needed) if rule and is_needed else None for rule, is_needed in pairs]
    results = derivative.joint(use, g, needed)
    return results if isinstance(results, list | tuple) else [results]


def scaled(
    use: Application, rule: BoundRule, g: Tensor, mask: Tensor | None, position: int
) -> tuple[Tensor, Tensor | None]:
    """`g` times an elementwise op's partial derivative for one input, and the mask that it has."""
    # TensorFlow's convention: the gradient of a holomorphic function is its conjugate derivative.
    conjugates = g.dtype.is_complex and use.inputs[position].dtype.is_complex
    seed = conj(g) if conjugates else g
    result = rule(use, seed, ()) if rule.takes_cotangent else seed * rule(use, None, ())
    result = conj(result) if conjugates else result
    if use.op is SELECT:
        chosen = use.inputs[0] if position == 1 else ~use.inputs[0]
        mask = chosen if mask is None else mask & chosen
    elif mask is not None and result is not g:
        result = keep_where(mask, result)
    return result, mask


def _elementwise(use: Application, rule: BoundRule, incoming: Any, position: int) -> _Cotangent:
    source, mask = use.inputs[position], incoming.mask if isinstance(incoming, Masked) else None
    result, mask = scaled(use, rule, dense(incoming), mask, position)
    if len(use.inputs) > 1 and not (source.dims == result.dims and shapes.is_static(source.dims)):
        shape = shape_of(source)
        if mask is not None:
            mask = sum_to_shape(cast(broadcast_to(mask, shape_of(result)), int32), shape) > 0
        result = sum_to_shape(result, shape)
    return result if mask is None else Masked(result, mask)


class _Totals:
    """The sum so far of each uid's cotangents, carried in a wider dtype where it would drift."""

    def __init__(self) -> None:
        self._sums: dict[int, _Cotangent] = {}
        self._counts: dict[int, int] = {}
        self._own_dtypes: dict[int, DType] = {}  # Of the sums that have been widened.

    def add(self, uid: int, new: Any) -> None:
        old = self._sums.get(uid)
        if old is None:
            self._sums[uid] = new
            return
        count = self._counts[uid] = self._counts.get(uid, 1) + 1
        dtype = (new.value if isinstance(new, _WRAPPERS) else new).dtype
        wide = running_sum_dtype(dtype, count)
        if wide is not dtype:
            # Slices are only joined here, and the items of a list may be too uneven to cast.
            kinds = {type(old), type(new)}
            if kinds == {IndexedSlices} or lists.Cotangent in kinds:
                old = self.take(uid, False)
            else:
                self._own_dtypes[uid] = dtype
                old, new = _as_dtype(old, wide), _as_dtype(new, wide)
        self._sums[uid] = add_gradients(old, new)

    def take(self, uid: int, keeps: bool) -> Any:
        """The sum in its own dtype, or None."""
        if uid in self._own_dtypes:
            self._sums[uid] = _as_dtype(self._sums[uid], self._own_dtypes.pop(uid))
        return self._sums.get(uid) if keeps else self._sums.pop(uid, None)


def _as_dtype(g: Any, dtype: DType) -> Any:
    return Masked(cast(g.value, dtype), g.mask) if isinstance(g, Masked) else cast(g, dtype)


def add_gradients(a: Any, b: Any) -> Any:
    """The sum, which stays sparse or masked if both are."""
    if isinstance(a, Masked) and isinstance(b, Masked):
        return Masked(a.value + b.value, a.mask | b.mask)
    if isinstance(a, IndexedSlices) and isinstance(b, IndexedSlices):
        indices = [a.indices, cast(b.indices, a.indices.dtype)]
        return IndexedSlices(concat([a.values, b.values], 0), concat(indices, 0), a.dense_shape)
    if type(a) is lists.Cotangent or type(b) is lists.Cotangent:
        is_sparse = isinstance(a, IndexedSlices) or isinstance(b, IndexedSlices)
        a, b = [g if isinstance(g, IndexedSlices) else dense(g) for g in (a, b)]
        return lists.Cotangent(add_gradients(a, b) if is_sparse else lists.add_lists(a, b))
    if isinstance(a, IndexedSlices):
        return a.added_to(dense(b))
    return b.added_to(dense(a)) if isinstance(b, IndexedSlices) else dense(a) + dense(b)
