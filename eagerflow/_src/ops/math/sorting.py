"""Sorting, picking the largest elements, and searching what is sorted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert, convert_pair, integer_tensor
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import REALS
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.op import UNKNOWN, Kind, Op, Spec, Typed, require_dtype, require_index_fits
from eagerflow._src.core.shapes import positive_axis, show
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops.expressions import Expr
from eagerflow._src.loops.fields import CannotLowerError, Field, Indices
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import zeros_like
from eagerflow._src.ops.arrays.gathering import gather, scatter
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape, shape, single_axis, size
from eagerflow._src.ops.arrays.transposing import permute
from eagerflow._src.ops.batch_rules import same_op
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.exponentials import widened
from eagerflow._src.ops.math.logic import equal, keep_where, logical_and, select
from eagerflow._src.ops.math.reductions import reduce_all, reduce_any, reduce_sum
from eagerflow._src.ops.math.rounding import is_finite
from eagerflow._src.ops.math.statistics import count_nonzero, reduce_prod

_LONGEST_NATIVE_SORT = 64  # Native code compares every pair.
_LONGEST_NATIVE_SEARCH = 256
_LARGEST_FULL_SORT = 4096  # Up to this many elements, sorting them all is the quicker top_k.


class TopK(NamedTuple):
    """The largest elements, and where they were."""

    values: Tensor
    indices: Tensor


def _infer_order(x: Typed, *, count: Any, descending: bool = False) -> Spec:
    require_dtype(REALS, x)
    if x.dims == ():
        raise ShapeError("cannot sort a scalar.")
    if x.dims and (length := x.dims[-1]):
        require_index_fits(length - 1, dtypes.int32)
    if type(count) is int and (
        count < 0 or (x.dims and x.dims[-1] is not None and count > x.dims[-1])
    ):
        raise ShapeError(f"cannot take k = {count} elements from each row of shape {show(x.dims)}.")
    if x.dims is None or count is None:
        return Spec(x.dims, dtypes.int32)
    return Spec((*x.dims[:-1], None if count is UNKNOWN else count), dtypes.int32)


def _order_by_packed_keys(xp: Any, x: Array, descending: bool) -> Array:
    """Sorts each value's bits joined to its place, as a vectorised sort need not be stable."""
    if x.dtype.kind == "f":
        bits = (x + 0).view(np.int32)  # Makes the two zeros one.
        bits ^= (bits >> 31) & 0x7FFFFFFF
        bits[x != x] = 0x7FFFFFFF
        x = bits
    keys = (~x if descending else x).astype(np.int64)
    keys <<= 32
    keys |= xp.arange(x.shape[-1])
    keys.sort(-1)
    return keys.astype(np.int32)


def _stable_order(xp: Any, x: Array, descending: bool) -> Array:
    if x.dtype in (np.float32, np.int32) and x.shape[-1] > 16 and x.size > 512:
        return _order_by_packed_keys(xp, x, descending)
    if descending:
        return x.shape[-1] - 1 - xp.argsort(x[..., ::-1], -1, kind="stable")[..., ::-1]
    return xp.argsort(x, -1, kind="stable")


def _largest(xp: Any, rows: Array, count: int) -> Array | None:
    """The places of each row's largest, found among a few candidates; None if too many tie.

    The `count` largest of the maxima of groups are elements too, so they bound the answer.
    """
    length = rows.shape[1]
    groups = min(length, max(8 * count, 128))
    maxima = rows[:, : length - length % groups].reshape(len(rows), -1, groups).max(1)
    bound = xp.partition(maxima, groups - count, -1)[:, groups - count, None]
    picked = xp.flatnonzero(~(rows < bound))
    if 2 * len(picked) > rows.size:
        return None
    owners = picked // length
    order = _stable_order(xp, rows.take(picked), True)
    order = order[_stable_order(xp, owners[order].astype(np.min_scalar_type(len(rows))), False)]
    firsts = xp.searchsorted(owners, xp.arange(len(rows)))
    return picked[order[firsts[:, None] + xp.arange(count)]] % length


def _order(xp: Any, x: Array, *, count: int | None, descending: bool) -> Array:
    x, length = x if x.dtype.kind in "iu" else widened(x), x.shape[-1]
    is_few = (
        descending and count is not None and 0 < count * 8 < length and x.size > _LARGEST_FULL_SORT
    )
    if is_few and count and (places := _largest(xp, x.reshape(-1, length), count)) is not None:
        return places.reshape(*x.shape[:-1], count).astype(np.int32)
    return _stable_order(xp, x, descending)[..., :count].astype(np.int32)


def is_less(x: Expr, y: Expr) -> Expr:
    """As in NumPy, NaN is the largest value."""
    return (x < y) | (y.ne(y) & x.eq(x))


def _count(shape: Sequence[int], length: int, test: Callable[[Indices, Any], Expr]) -> Field:
    counter = np.dtype(np.int32)
    return fields.fold(
        "add", shape, [length], lambda at, k: test(at, k[0]).astype(counter), counter
    )


def _lower_order(out: Any, x: Field, *, count: int | None, descending: bool) -> Field:
    length = x.shape[-1]
    if length > _LONGEST_NATIVE_SORT:
        raise CannotLowerError("its rows are long")

    def place(index: Any) -> Expr:
        return ex.position(index).astype(np.int32)

    def comes_before(at: Indices, other: Any) -> Expr:
        first, second = (x[(*at[:-1], other)], x[at])[:: -1 if descending else 1]
        return is_less(first, second) | (~is_less(second, first) & (place(other) < place(at[-1])))

    ranks = _count(x.shape, length, comes_before)

    def place_if_ranked(at: Indices, k: Indices) -> Expr:
        return ex.select(ranks[at[:-1] + k].eq(place(at[-1])), place(k[0]), 0)

    return fields.fold("max", out.dims, [length], place_if_ranked, ranks.dtype)


ORDER = Op(
    "ArgSort",
    impl=_order,
    infer=_infer_order,
    lower=_lower_order,
    batch=same_op(),
    attributes={"count": Kind.INTS, "descending": Kind.FLAG},
)


def _sort(xp: Any, x: Array, *, descending: bool) -> Array:
    wide = x if x.dtype.kind in "iu" else widened(x)
    if xp.count_nonzero(xp.signbit(wide[wide == 0])):  # NumPy's sort can turn -0.0 into 0.0.
        return xp.take_along_axis(x, _stable_order(xp, wide, descending), -1)
    rising = xp.sort(wide, -1).astype(x.dtype, copy=False)
    return rising[..., ::-1].copy() if descending else rising


def _sort_gradient(g: Tensor, x: Tensor, descending: bool) -> Tensor:
    order = apply(ORDER, x, count=None, descending=descending)
    return picked_from_rows(g, argsort(order))


# Several times quicker than finding the order and gathering by it.
SORT = Op(
    "Sort",
    impl=_sort,
    infer=lambda x, *, descending: Spec(_infer_order(x, count=None).dims, x.dtype),
    gradient=_sort_gradient,
    batch=same_op(),
    attributes={"descending": Kind.FLAG},
)


def picked_from_rows(x: Tensor, indices: Tensor, name: str | None = None) -> Tensor:
    """From each row of `x`, the elements at the matching row of `indices`."""
    if x.dims is not None:
        return gather(x, indices, batch_dims=len(x.dims) - 1, name=name)
    rows, places = [reshape(t, [reduce_prod(shape(t)[:-1]), shape(t)[-1]]) for t in (x, indices)]
    return reshape(picked_from_rows(rows, places), shape(indices), name)


def top_k(
    input: TensorLike,
    k: Any = 1,
    sorted: bool = True,
    index_type: Any = dtypes.int32,
    name: str | None = None,
) -> TopK:
    """The `k` largest elements of each row, largest first. Of equal ones, the earlier comes first.

    `sorted=False` is a performance hint, and is ignored.
    """
    x = convert(input)
    indices = apply(ORDER, x, count=single_axis(k), descending=True)
    return TopK(picked_from_rows(x, indices, name or "TopKV2"), cast(indices, index_type))


def _extremes(descending: bool, doc: str) -> Callable[..., tuple[Tensor, Tensor]]:
    def extremes(
        operand: TensorLike,
        k: Any,
        reduction_dimension: int = -1,
        recall_target: float = 0.95,
        reduction_input_size_override: int = -1,
        aggregate_to_topk: bool = True,
        name: str | None = None,
    ) -> tuple[Tensor, Tensor]:
        def order(rows: Tensor) -> Tensor:
            return apply(ORDER, rows, count=single_axis(k), descending=descending)

        x, axis = convert(operand), reduction_dimension
        values = along_axis(x, axis, lambda rows: picked_from_rows(rows, order(rows), name))
        return values, along_axis(x, axis, order)

    extremes.__doc__ = f"{doc} They are exact, so the three hints for speed are ignored."
    return extremes


approx_max_k = _extremes(True, "The `k` largest elements along an axis, and their places.")
approx_min_k = _extremes(False, "The `k` smallest elements along an axis, and their places.")


def along_axis(x: TensorLike, axis: Any, work: Callable[[Tensor], Tensor]) -> Tensor:
    """`work`, which acts on the last axis, along another."""
    tensor, axis = convert(x), single_axis(axis)
    if type(axis) is int and axis == -1:
        return work(tensor)
    if type(axis) is not int or tensor.dims is None:
        raise locate(ShapeError("any axis but -1 needs a known axis and rank."))
    swap = list(range(len(tensor.dims)))
    axis = positive_axis(axis, len(swap))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    return permute(work(permute(tensor, swap)), swap)


def _is_descending(direction: str) -> bool:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"direction must be ASCENDING or DESCENDING, got {direction!r}")
    return direction == "DESCENDING"


def argsort(
    values: TensorLike,
    axis: Any = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """The indices that sort along an axis. Equal elements always keep their order."""
    descending = _is_descending(direction)
    return along_axis(
        values, axis, lambda x: apply(ORDER, x, count=None, descending=descending, name=name)
    )


def sort(
    values: TensorLike, axis: Any = -1, direction: str = "ASCENDING", name: str | None = None
) -> Tensor:
    """The elements in order along an axis. NaN counts as the largest."""

    def sort_rows(x: Tensor) -> Tensor:
        length = x.dims[-1] if x.dims else None
        if length is None or length <= _LONGEST_NATIVE_SORT:
            return picked_from_rows(x, argsort(x, -1, direction), name)  # It may be compiled.
        return apply(SORT, x, descending=_is_descending(direction), name=name)

    return along_axis(values, axis, sort_rows)


def in_top_k(
    targets: TensorLike, predictions: TensorLike, k: Any, name: str | None = None
) -> Tensor:
    """Whether each row's target class is among its `k` best. Ties count as among them.

    It is not if the class is out of range, or the row has a score that is not finite.
    """
    scores = ensure_shape(predictions, [None, None])
    wanted = cast(ensure_shape(integer_tensor(targets), scores.shape[:1]), dtypes.int64)[:, None]
    is_target = equal(wanted, creation.range(shape(scores, dtypes.int64)[1]))
    own = reduce_sum(keep_where(is_target, scores), 1, keepdims=True)
    is_valid = reduce_any(is_target, 1) & reduce_all(is_finite(scores), 1)
    return logical_and(count_nonzero(scores > own, 1) < cast(k, dtypes.int64), is_valid, name)


def _infer_search(sequence: Typed, values: Typed, *, side: str) -> Spec:
    require_dtype(REALS, sequence, values)
    if () in (sequence.dims, values.dims):
        raise ShapeError("the sequence and the values need at least one axis.")
    shapes.merge(sequence.dims and sequence.dims[:-1], values.dims and values.dims[:-1])
    return Spec(values.dims, dtypes.int32)


def _search(xp: Any, sequence: Array, values: Array, *, side: str) -> Array:
    found = xp.empty(values.shape, np.int32)
    for row in np.ndindex(values.shape[:-1]):
        found[row] = xp.searchsorted(sequence[row], values[row], side)
    return found


def _lower_search(out: Spec, sequence: Field, values: Field, *, side: str) -> Field:
    if sequence.shape[-1] > _LONGEST_NATIVE_SEARCH:
        raise CannotLowerError("its rows are long")

    def is_passed(at: Indices, k: Any) -> Expr:
        element = sequence[(*at[:-1], k)]
        return is_less(element, values[at]) if side == "left" else ~is_less(values[at], element)

    return _count(values.shape, sequence.shape[-1], is_passed)


SEARCH = Op(
    "SearchSorted",
    impl=_search,
    infer=_infer_search,
    lower=_lower_search,
    batch=same_op(),
    attributes={"side": Kind.TEXT},
)


def searchsorted(
    sorted_sequence: TensorLike,
    values: TensorLike,
    side: str = "left",
    out_type: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Where each value would go in the matching sorted row: left or right of any equal ones."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be left or right, got {side!r}")
    return cast(
        apply(SEARCH, *convert_pair(sorted_sequence, values), side=side, name=name), out_type
    )


def invert_permutation(x: TensorLike, name: str | None = None) -> Tensor:
    """The permutation that undoes `x`."""
    order = ensure_shape(integer_tensor(x), [None])
    inverse = scatter(zeros_like(order) - 1, order, creation.range(size(order, order.dtype)))
    return select(require(inverse >= 0, "{} repeats an index.", order), inverse, 0, name)


def is_non_decreasing(x: TensorLike, name: str | None = None) -> Tensor:
    """Whether no element, in row-major order, is less than the one before."""
    flat = reshape(x, [-1])
    return reduce_all(flat[:-1] <= flat[1:], name=name)


def is_strictly_increasing(x: TensorLike, name: str | None = None) -> Tensor:
    """Whether each element, in row-major order, is more than the one before."""
    flat = reshape(x, [-1])
    return reduce_all(flat[:-1] < flat[1:], name=name)
