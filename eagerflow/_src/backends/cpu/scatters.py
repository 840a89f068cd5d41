"""Scattered sums in place, for as long as few updates meet."""

from __future__ import annotations

import math

import numpy as np

from eagerflow._src.core.dtypes import HALVES, OF_NUMPY
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops.expressions import INT64, Expr
from eagerflow._src.loops.extents import typical
from eagerflow._src.loops.fields import SPECULATION_FAILED, Field, Indices
from eagerflow._src.ops.arrays.broadcasting import MOST_NARROW_TERMS
from eagerflow._src.ops.arrays.scattered_sums import CROWDED, Scattering

_SCRAMBLER = 0x9E3779B97F4A7C15


_UPDATES_PER_BUCKET = 8


def unless_crowded(scattering: Scattering) -> Field | None:
    """Adds in place, and fails if too many updates may meet in one slice."""
    x, picks = scattering.x, scattering.picks
    is_small = typical(x.size) * CROWDED <= typical(math.prod(scattering.shape))
    if scattering.wide == x.dtype or OF_NUMPY[x.dtype] in HALVES or is_small:
        return None
    # Slices that share a bucket are counted together, which errs on the safe side.
    bits = (typical(math.prod(picks)) // _UPDATES_PER_BUCKET).bit_length() + 1

    def hashed(at: Indices) -> Expr:
        return (ex.position(scattering.key(at)).view(np.uint64) * _SCRAMBLER) >> (64 - bits)

    bucket = fields.index_table(fields.tabulate(picks, hashed), 1 << bits)
    counts = fields.patched(
        fields.full([1 << bits], INT64, 0),
        picks,
        lambda at: [bucket(at)],
        lambda at: ex.const(1, INT64),
        "add",
    )
    is_sparse = fields.pointwise(
        lambda most: ex.checked(ex.const(0, INT64), most <= MOST_NARROW_TERMS, SPECULATION_FAILED),
        fields.reduce("max", counts, [0]),
    )
    # The writes depend on the check through an offset of 0, so they come after it.
    offset = fields.index_table(is_sparse, 1)(())

    def target(at: Indices) -> Indices:
        first, *rest = scattering.target(at)
        return first + offset, *rest

    return scattering._replace(target=target).into(x, scattering.updates.broadcast_at)
