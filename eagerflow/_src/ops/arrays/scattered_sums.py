"""Adding many updates into one place, with an error that does not grow with their number.

The work follows the number of updates, however large the array that they go into.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.tensor import Array
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import INT64, Expr
from eagerflow._src.loops.fields import Field, Indices, Shape
from eagerflow._src.ops.arrays.broadcasting import running_sum_dtype

CROWDED = 8  # Updates per element from which a wide copy of the whole array costs next to nothing.


def _wide_type(dtype: Any, repeats: int) -> Any:
    return running_sum_dtype(OF_NUMPY[dtype], repeats).numpy


def add_at(xp: Any, ufunc: Any, x: Array, places: tuple[Any, ...], updates: Array) -> None:
    """`ufunc.at` for a sum or difference. `places` are whole slices, then integer arrays."""
    wide = _wide_type(x.dtype, places[-1].size)
    if wide == x.dtype:
        ufunc.at(x, places, updates)
        return
    touched: Any = ...
    if x.size > updates.size:
        whole = tuple([place for place in places if type(place) is slice])
        picks = tuple([pick.astype(np.intp) for pick in places[len(whole) :]])
        extents = x.shape[len(whole) : len(places)]
        keys = xp.ravel_multi_index(picks, extents)
        distinct, ranks = xp.unique(keys, return_inverse=True)
        touched = (*whole, *xp.unravel_index(distinct, extents))
        places = (*whole, ranks.reshape(keys.shape))
    totals = x[touched].astype(wide, order="C")
    # NumPy's `at` is only quick on vectors of one dtype.
    flat = xp.arange(totals.size).reshape(totals.shape)[places]
    terms = xp.broadcast_to(updates, flat.shape).astype(wide, order="C")
    ufunc.at(totals.reshape(-1), flat.ravel(), terms.ravel())
    x[touched] = totals.astype(x.dtype)


class Scattering(NamedTuple):
    """Updates of `shape`, each to be combined into `x` at `target(at)`."""

    x: Field
    shape: Shape
    target: Callable[[Indices], Indices]
    updates: Field
    combine: str | None
    depth: int  # How many leading axes of `x` pick a slice. The updates end in a slice's axes.
    repeats: int  # The most updates that could meet in one slice.

    @property
    def picks(self) -> Shape:
        """The leading axes of the updates, with one element for each slice."""
        return self.shape[: len(self.shape) - (self.x.rank - self.depth)]

    @property
    def wide(self) -> Any:
        """The type that keeps the result accurate."""
        is_sum = self.combine in ("add", "sub") and 0 not in self.shape
        return _wide_type(self.x.dtype, self.repeats) if is_sum else self.x.dtype

    def key(self, pick: Indices) -> ix.Index:
        """The number of the slice that a pick goes to."""
        place = self.target((*pick, *[ix.ZERO] * (self.x.rank - self.depth)))
        return ix.flatten(place[: self.depth], self.x.shape[: self.depth])

    def into(self, base: Field, value: Callable[[Indices], Expr]) -> Field:
        return fields.patched(base, self.shape, self.target, value, self.combine)


def accurately(scattering: Scattering) -> Field:
    """The scattered array, whatever the indices are."""
    x, updates, wide = scattering.x, scattering.updates, scattering.wide
    if wide == x.dtype:
        return scattering.into(x, updates.broadcast_at)

    def term(at: Indices) -> Expr:
        return updates.broadcast_at(at).astype(wide)

    if x.size <= math.prod(scattering.shape):
        return fields.stored_as(scattering.into(fields.stored_as(x, wide), term), x.dtype)
    totals = _totals_in_one_update(scattering, term)
    return scattering.into(x, lambda at: totals[at].astype(fields.compute_type(x.dtype)))


def last_picks(scattering: Scattering) -> Callable[[Indices], ix.Index]:
    """For each pick, the number of the last one that goes to the same slice."""
    picks = scattering.picks

    def marked(table: Field, mark: Callable[[Indices], Expr], combine: str | None) -> Field:
        return fields.patched(table, picks, lambda at: [scattering.key(at)], mark, combine)

    # Only the elements that are written are read, so the table needs no filling.
    last = fields.blank([math.prod(scattering.x.shape[: scattering.depth])], INT64)
    last = marked(last, lambda at: ex.const(0, INT64), None)
    last = marked(last, lambda at: ex.position(ix.flatten(at, picks)), "max")  # In any order.
    numbers = fields.view(last, picks, lambda at: [scattering.key(at)])
    return fields.index_table(numbers, math.prod(picks))


def _totals_in_one_update(scattering: Scattering, term: Callable[[Indices], Expr]) -> Field:
    """The updates, with all those to one slice added into the last of them, and the rest zero."""
    rank, owner = len(scattering.picks), last_picks(scattering)
    rows = (math.prod(scattering.picks), *scattering.shape[rank:])
    totals = fields.patched(
        fields.full(rows, scattering.wide, 0),
        scattering.shape,
        lambda at: (owner(at[:rank]), *at[rank:]),
        term,
        "add",
    )
    return fields.reshape(totals, scattering.shape)
