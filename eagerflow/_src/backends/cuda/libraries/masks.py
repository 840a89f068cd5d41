"""Turns an attention's mask and bias into what cuDNN takes: a causal flag, or one small bias."""

from __future__ import annotations

import functools
from typing import NamedTuple

from eagerflow._src.compiler.lowering import lower_fields
from eagerflow._src.core.devices import Devices
from eagerflow._src.core.entries import Entry
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import BOOL, FLOAT32, Expr, Type, in_order
from eagerflow._src.loops.fields import SPECULATION_FAILED, Field, Indices

# A bias up to the first hides a key, and becomes the second. Each row needs one above the third.
_HIDING, _HIDDEN, _LIVE = -9900.0, -30000.0, -1000.0
_DEEPEST = 24


class Masking(NamedTuple):
    is_causal: bool = False
    bias: Field | None = None  # Its leading axes may have length 1.


class _Origin(NamedTuple):
    axes: frozenset[int]  # Along which a field may vary.
    is_constant: bool


def _origin_of(root: Field) -> _Origin:
    @functools.cache
    def origin(field: Field, depth: int) -> _Origin:
        if field.body is None or depth > _DEEPEST:
            return _Origin(frozenset(range(field.rank)), field.known is not None)
        used: list[ix.Index] = []
        is_constant = field.body.kind != "blank"
        for node in in_order([field.body]):
            if node.kind == "position":
                used.append(node.detail)
            elif node.kind == "read":
                source, at = node.detail
                inner = origin(source, depth + 1)
                used += [at[axis] for axis in inner.axes]
                is_constant &= inner.is_constant
            is_constant &= node.kind != "check"
        atoms = [atom for index in used for atom in index.atoms()]
        is_constant &= not any(isinstance(atom, ix.Lookup) for atom in atoms)
        return _Origin(
            frozenset(a.number for a in atoms if isinstance(a, ix.Axis))
            & frozenset(range(field.rank)),
            is_constant,
        )

    return origin(root, 0)


def _holds_everywhere(flags: Field) -> Field:
    return fields.reduce("min", flags, range(flags.rank))


def masking(
    mask: Field | None, bias: Field | None, shape: tuple[int, ...], dtype: Type, may_speculate: bool
) -> Masking | None:
    """For scores of `shape`; None if cuDNN could give another result.

    It would for a row with no live key, a masked score that is not hidden, or a bias that `dtype`
    rounds. Where only the data can tell, the step checks, and is compiled again without cuDNN.
    """
    if mask is None and bias is None:
        return Masking()
    kept = fields.reshape(mask, shape) if mask else fields.full(shape, BOOL, True)
    added = fields.reshape(bias, shape) if bias else fields.full(shape, FLOAT32, 0)

    def combined(is_kept: Expr, value: Expr) -> Expr:
        wide = value.astype(FLOAT32)
        is_fit = is_kept & wide.astype(dtype).astype(FLOAT32).eq(wide)
        return ex.select(
            wide <= _HIDING, ex.const(_HIDDEN, FLOAT32), ex.select(is_fit, wide, float("nan"))
        )

    origin = _origin_of(fields.pointwise(combined, kept, added))
    small = [n if axis >= 2 or axis in origin.axes else 1 for axis, n in enumerate(shape)]
    values = fields.tabulate(small, lambda at: combined(kept[at], added[at]))
    peaks = fields.reduce("max", values, [3])  # NaN if one of the row is unfit.
    is_valid = _holds_everywhere(fields.pointwise(lambda peak: peak > _LIVE, peaks))
    if not origin.is_constant:
        zero = fields.pointwise(
            lambda ok: ex.checked(ex.const(0, FLOAT32), ok, SPECULATION_FAILED), is_valid
        )
        return (
            Masking(bias=fields.pointwise(lambda x, y: x + y, values, zero, dtype=dtype))
            if may_speculate
            else None
        )

    def is_as_causal(at: Indices) -> Expr:
        is_past = ex.position(at[3]) <= ex.position(at[2])
        return values[at].eq(ex.select(is_past, ex.const(0, FLOAT32), _HIDDEN))

    flags = [is_valid, _holds_everywhere(fields.tabulate(small, is_as_causal))]
    valid, causal = Devices.host.compile(lower_fields([], flags), {}).run([], Entry())
    if causal and shape[2] == shape[3]:
        return Masking(is_causal=True)
    return Masking(bias=fields.stored_as(values, dtype)) if valid else None
