"""Running sums and products along an axis."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import FLOATS, INEXACT, NUMBERS, DType
from eagerflow._src.core.op import Kind, Op, Rule, Spec, Typed, require_dtype
from eagerflow._src.core.overrides import overridable
from eagerflow._src.core.shapes import positive_axes
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import Expr
from eagerflow._src.loops.fields import CannotLowerError, Field, Indices, compute_type
from eagerflow._src.ops.arrays.joining import replaced
from eagerflow._src.ops.arrays.shaping import single_axis
from eagerflow._src.ops.batch_rules import same_op
from eagerflow._src.ops.math.arithmetic import conj
from eagerflow._src.ops.math.exponentials import exp, widened
from eagerflow._src.ops.math.logic import keep_where
from eagerflow._src.ops.math.reductions import reduced_dims

_LONGEST_NATIVE = 1024  # Doubling takes log n passes, which one pass of NumPy's beats past this.
_LONGEST_NARROW_SUM = 64


def _on_arrays(xp: Any, scan: Rule, arrays: Sequence[Array], axis: Any, reverse: bool) -> Array:
    """Run `scan`, which goes forward along the last axis, along the given axes joined into one."""
    axes = positive_axes(axis, arrays[0].ndim)
    last = range(-len(axes), 0)
    moved = [xp.moveaxis(array, axes, last) for array in arrays]
    shape, step = moved[0].shape, -1 if reverse else 1
    kept = len(shape) - len(axes)
    rows = [x.reshape(*shape[:kept], math.prod(shape[kept:]))[..., ::step] for x in moved]
    result = scan(*rows).astype(arrays[0].dtype, copy=False)
    return xp.moveaxis(result[..., ::step].reshape(shape), last, axes)


def _on_fields(scan: Rule, inputs: Sequence[Field], axis: Any, reverse: bool) -> Field:
    """As `_on_arrays`."""
    shape = inputs[0].shape
    axes = positive_axes(axis, len(shape))
    kept = [a for a in range(len(shape)) if a not in axes]
    extents, order = [shape[a] for a in axes], np.argsort([*kept, *axes])
    length = math.prod(extents)
    if length > _LONGEST_NATIVE:
        raise CannotLowerError("its axis is long")

    def turned(step: Any) -> Any:
        return length - 1 - step if reverse else step

    def source(at: Indices) -> list[Any]:
        indices = (*at[:-1], *ix.unflatten(turned(at[-1]), extents))
        return [indices[place] for place in order]

    def target(at: Indices) -> list[Any]:
        return [*[at[a] for a in kept], turned(ix.flatten([at[a] for a in axes], extents))]

    rows = [fields.view(x, [*[shape[a] for a in kept], length], source) for x in inputs]
    result = scan(*[fields.stored_as(row, compute_type(row.dtype)) for row in rows])
    return fields.stored_as(fields.view(result, shape, target), inputs[0].dtype)


def delayed(x: Field, steps: int, first: float, axis: int = -1) -> Field:
    """`x` moved along an axis, with `first` in the places left empty."""
    axis %= x.rank
    kept = fields.view(x, replaced(x.shape, axis, x.shape[axis] - steps), lambda at: at)
    margins = replaced([(0, 0)] * x.rank, axis, (steps, 0))
    return fields.padded(kept, margins, ex.const(first, compute_type(x.dtype)))


def _doublings(length: int) -> list[int]:
    return list(itertools.takewhile(lambda steps: steps < length, (1 << n for n in range(63))))


def _scan(
    name: str, allowed: Collection[DType], ufunc: str, combine: Rule, first: float, gradient: Rule
) -> Op:
    """A running `ufunc`, from `first`. `combine` is the same function of expressions."""

    def impl(xp: Any, x: Array, *, axis: Any, exclusive: bool, reverse: bool) -> Array:
        def scan(rows: Array) -> Array:
            if rows.dtype.kind not in "iu":
                is_long = rows.shape[-1] > _LONGEST_NARROW_SUM
                wide = np.promote_types(rows.dtype, np.float64 if is_long else np.float32)
                rows = rows.astype(wide, copy=False)
            if exclusive:
                rows = xp.concatenate([xp.full_like(rows[..., :1], first), rows[..., :-1]], -1)
            return getattr(xp, ufunc).accumulate(rows, -1, rows.dtype)

        return _on_arrays(xp, scan, [x], axis, reverse)

    def lower(out: Spec, x: Field, *, axis: Any, exclusive: bool, reverse: bool) -> Field:
        def scan(rows: Field) -> Field:
            rows = delayed(rows, 1, first) if exclusive else rows
            for steps in _doublings(rows.shape[-1]):
                rows = fields.pointwise(combine, delayed(rows, steps, first), rows)
            return rows

        return _on_fields(scan, [x], axis, reverse)

    def infer(x: Typed, *, axis: Any, exclusive: bool, reverse: bool) -> Spec:
        reduced_dims(x.dims, axis, True)  # Checks the axis.
        return Spec(x.dims, require_dtype(allowed, x))

    return Op(
        name,
        impl=impl,
        infer=infer,
        gradient=gradient,
        lower=lower,
        batch=same_op("axis"),
        attributes={"axis": Kind.INTS, "exclusive": Kind.FLAG, "reverse": Kind.FLAG},
    )


def _recur(xp: Any, a: Array, b: Array, *, axis: Any, reverse: bool) -> Array:
    def scan(factors: Array, terms: Array) -> Array:
        factors, terms = widened(factors).copy(), widened(terms).copy()
        for steps in _doublings(terms.shape[-1]):
            terms[..., steps:] += factors[..., steps:] * terms[..., :-steps]
            factors[..., steps:] *= factors[..., :-steps]
        return xp.concatenate([xp.zeros_like(terms[..., :1]), terms[..., :-1]], -1)

    return _on_arrays(xp, scan, [a, b], axis, reverse)


def _with_earlier(factors: Field, terms: Field, steps: int) -> Field:
    """Each term plus its factor times the term `steps` before it, where there is one."""
    earlier = delayed(terms, steps, 0)

    def element(at: Indices) -> Expr:
        carried = factors[at] * earlier[at]
        return terms[at] + ex.select(ex.position(at[-1]) < steps, 0, carried)

    return fields.tabulate(terms.shape, element)


def _lower_recurrence(factors: Field, terms: Field) -> Field:
    for steps in _doublings(terms.shape[-1]):
        terms = _with_earlier(factors, terms, steps)
        factors = fields.pointwise(operator.mul, factors, delayed(factors, steps, 1))
    return delayed(terms, 1, 0)


def _recurrence_gradient(g: Tensor, a: Tensor, out: Tensor, axis: Any, reverse: bool) -> Any:
    carried = apply(RECURRENCE, conj(a), g, axis=axis, reverse=not reverse)
    return carried * conj(out), carried


# h[0] = 0 and h[i + 1] = a[i] * h[i] + b[i]. Its gradient is itself, and it spares that of a
# running product from dividing, which would fail at zeros.
RECURRENCE: Op = Op(
    "LinearRecurrence",
    impl=_recur,
    infer=lambda a, b, **attrs: Spec(shapes.merge(a.dims, b.dims), require_dtype(INEXACT, a, b)),
    gradient=_recurrence_gradient,
    lower=lambda out, a, b, **attrs: _on_fields(_lower_recurrence, [a, b], **attrs),
    batch=same_op("axis"),
    attributes={"axis": Kind.INTS, "reverse": Kind.FLAG},
)


def _carried_back(g: Tensor, slope: Tensor, axis: Any, exclusive: bool, reverse: bool) -> Tensor:
    """The cotangent of each inclusive result, whose derivative by the one before is `slope`."""
    later = apply(RECURRENCE, slope, g if exclusive else g * slope, axis=axis, reverse=not reverse)
    return later if exclusive else later + g


def _product_gradient(g: Tensor, x: Tensor, axis: Any, exclusive: bool, reverse: bool) -> Tensor:
    before = apply(CUMPROD, conj(x), axis=axis, exclusive=True, reverse=reverse)
    return before * _carried_back(g, conj(x), axis, exclusive, reverse)


def _logsumexp_gradient(g: Tensor, x: Tensor, axis: Any, exclusive: bool, reverse: bool) -> Tensor:
    before, total = [
        apply(CUMULATIVE_LOGSUMEXP, x, axis=axis, exclusive=flag, reverse=reverse)
        for flag in (True, False)
    ]
    total = keep_where(total > -math.inf, total)
    return exp(x - total) * _carried_back(g, exp(before - total), axis, exclusive, reverse)


def _log_add_exp(x: Expr, y: Expr) -> Expr:
    gap = ex.select(x.eq(y), 0, -abs(x - y))  # Equal infinities have no difference.
    return ex.maximum(x, y) + ex.log1p(ex.exp(gap))


CUMSUM: Op = _scan(
    "Cumsum",
    NUMBERS,
    "add",
    operator.add,
    0,
    lambda g, axis, exclusive, reverse: apply(
        CUMSUM, g, axis=axis, exclusive=exclusive, reverse=not reverse
    ),
)
CUMPROD = _scan("Cumprod", NUMBERS, "multiply", operator.mul, 1, _product_gradient)
CUMULATIVE_LOGSUMEXP = _scan(
    "CumulativeLogsumexp", FLOATS, "logaddexp", _log_add_exp, -math.inf, _logsumexp_gradient
)


def _run(
    op: Op, x: TensorLike, axis: Any, exclusive: bool, reverse: bool, name: str | None
) -> Tensor:
    flags = {"exclusive": bool(exclusive), "reverse": bool(reverse)}
    return apply(op, convert(x), axis=single_axis(axis), name=name, **flags)


@overridable
def cumsum(
    x: TensorLike,
    axis: Any = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The running sum along an axis. If `exclusive`, each element is left out of its own."""
    return _run(CUMSUM, x, axis, exclusive, reverse, name)


def cumprod(
    x: TensorLike,
    axis: Any = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The running product along an axis. Its gradient is right at zeros too."""
    return _run(CUMPROD, x, axis, exclusive, reverse, name)


def cumulative_logsumexp(
    x: TensorLike,
    axis: Any = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    """`log(cumsum(exp(x)))`, which does not overflow."""
    return _run(CUMULATIVE_LOGSUMEXP, x, axis, exclusive, reverse, name)


def product_of_others(x: Tensor, axis: Any) -> Tensor:
    """For each element, the product of all the others along the axes."""
    before, after = [apply(CUMPROD, x, axis=axis, exclusive=True, reverse=r) for r in (False, True)]
    return before * after
