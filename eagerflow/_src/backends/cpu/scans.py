"""Running sums and products in one pass along each row."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core.op import Spec
from eagerflow._src.core.shapes import positive_axes
from eagerflow._src.loops import fields
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import Expr
from eagerflow._src.loops.fields import Field, compute_type, stored_as
from eagerflow._src.ops.arrays.joining import replaced
from eagerflow._src.ops.math.scans import delayed


def in_one_pass(
    combine: str, out: Spec, x: Field, *, axis: Any, exclusive: bool, reverse: bool
) -> Field | None:
    """A CPU has few enough threads to give each of them whole rows."""
    if len(axes := positive_axes(axis, x.rank)) != 1:
        return None
    (axis,) = axes

    def turned(rows: Field) -> Field:
        last = x.shape[axis] - 1
        return fields.view(rows, x.shape, lambda at: replaced(at, axis, last - at[axis]))

    rows = turned(x) if reverse else x
    rows = delayed(rows, 1, fields.identity_of(combine, x.dtype), axis) if exclusive else rows
    totals = running(combine, rows, axis)
    return fields.stored_as(turned(totals) if reverse else totals, x.dtype)


def running(combine: str, field: Field, axis: int) -> Field:
    """Each element combined with all before it along an axis."""
    dtype, counter = compute_type(field.dtype), ix.axes_for(field.shape)[axis]
    if counter.extent == 1:
        return stored_as(field, dtype)
    term = field[ix.counters(field.shape)]
    return Field(field.shape, dtype, Expr("scan", dtype, (term,), (combine, (counter,))))
