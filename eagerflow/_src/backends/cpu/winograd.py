"""Convolutions with about half the multiplications, by Winograd's method along the first axis.

A tile of the input and the filter's taps are taken as polynomials, and evaluated at a few points.
At each point there remains a convolution over the other axes. Interpolation then gives the tile's
outputs. Working along one axis keeps both the rounding error and the temporary arrays small.

Each element of a tile adds its rounding error to all of the tile's outputs. So the method is given
up for data that is not finite, whose size varies greatly within a tile, or for which an output
could be exact: a zero, or a count. Nothing cheap rules that out in the gradient of the filters.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops.expressions import FLOAT32, Expr
from eagerflow._src.loops.extents import are_fixed, typical
from eagerflow._src.loops.fields import Field, Indices
from eagerflow._src.ops.nn.window_geometry import Axis, window_axes
from eagerflow._src.ops.nn.window_lowering import padded, under

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # And infinity. More would lose too many digits.
_LEAST_MULTIPLICATIONS = 1 << 24
_WIDEST_RANGE = 100  # From the largest input of a window to that of its tile.
_LAST_BITS = 0xFF  # Of a float32's 24.
_TRANSFORM_COST = 24  # For each transformed element, in multiplications.


class _Plan(NamedTuple):
    """Tiles of `step` windows each, along the first of `axes`."""

    axes: Sequence[Axis]
    step: int

    @property
    def points(self) -> int:
        return self.step + self.axes[0].taps - 1

    @property
    def tiles(self) -> int:
        return -(-self.axes[0].windows // self.step)

    def _roots(self, without: int) -> Any:
        return np.delete(_POINTS[: self.points - 1], range(self.points - 1)[without : without + 1])

    def powers(self, count: int) -> Any:
        """Row by row, how to evaluate a polynomial with this many coefficients at each point."""
        finite = np.vander(_POINTS[: self.points - 1], count, increasing=True)
        return np.vstack([finite, np.eye(count)[-1]])

    def for_taps(self) -> Any:
        """`powers`, over the denominators of Lagrange's polynomials."""
        scales = [np.prod(_POINTS[n] - self._roots(n)) for n in range(self.points - 1)]
        return self.powers(self.axes[0].taps) / np.array([*scales, 1])[:, None]

    def for_input(self) -> Any:
        """The numerators of Lagrange's polynomials."""
        rows = [np.poly(self._roots(n))[::-1] for n in range(self.points)]
        return np.array([np.pad(row, (0, self.points - len(row))) for row in rows])


def _plan(axes: Sequence[Axis], x: Field, filters: Sequence[int], density: float) -> _Plan | None:
    """None where multiplying directly, and skipping zeros, would cost about as little."""
    first, (*taps, inputs, outputs) = axes[0], filters
    if x.dtype != FLOAT32 or inputs != x.shape[-1] or (first.stride, first.dilation) != (1, 1):
        return None
    if not are_fixed([first.windows, *filters]):
        return None
    lines = typical(x.shape[0] * math.prod(axis.windows for axis in axes[1:]))
    per_tap = lines * math.prod(taps[1:]) * inputs * outputs
    direct = per_tap * first.taps * first.windows * min(1, 0.1 + 1.4 * density)

    def cost(plan: _Plan) -> float:
        transformed = plan.tiles * lines * (inputs + outputs) + per_tap / lines
        return plan.points * (plan.tiles * per_tap + _TRANSFORM_COST * transformed)

    steps = range(2, min(4, len(_POINTS) + 2 - first.taps) + 1)
    if direct <= _LEAST_MULTIPLICATIONS or not steps:
        return None
    best = min((_Plan(axes, step) for step in steps), key=cost)
    return best if cost(best) < 0.85 * direct else None


def _mixed(matrix: Any, source: Field, leading: Sequence[int], place: Any) -> Field:
    """`matrix` times the rows `source[place(leading indices, row)]`, which are whole arrays."""
    weights, count = fields.constant(np.asarray(matrix, FLOAT32)), len(leading)
    rest = source.shape[len(place((0,) * count, 0)) :]

    def factors(at: Indices, k: Indices) -> tuple[Expr, Expr]:
        return weights[at[count], k[0]], source[(*place(at[:count], k[0]), *at[count + 1 :])]

    return fields.contract([*leading, len(matrix), *rest], matrix.shape[1:], factors, FLOAT32)


def _tiled(plan: _Plan, x: Field, axes: Sequence[Axis]) -> Field:
    """`x` padded as `axes` say, and then to whole tiles."""
    spare = plan.tiles * plan.step - plan.axes[0].windows
    return padded(x, [axes[0]._replace(after=axes[0].after + spare), *axes[1:]])


def _evaluated(plan: _Plan, matrix: Any, tiled: Field) -> Field:
    """`[examples, tiles, points, ...]`."""
    leading = tiled.shape[0], plan.tiles
    return _mixed(matrix, tiled, leading, lambda at, row: (at[0], at[1] * plan.step + row))


def _nonzeros(x: Expr) -> Expr:
    return x.ne(0).astype(FLOAT32)


def _is_sound(plan: _Plan, tiled: Field, filters: Field) -> Field:
    """Whether no window's inputs are dwarfed by others in its tile, and no output can be exact."""
    sizes = fields.reduce("max", fields.pointwise(abs, tiled), [tiled.rank - 1])
    counts = fields.reduce("add", fields.pointwise(_nonzeros, tiled), [tiled.rank - 1])

    def per_output(combine: str, formula: Any, then: str) -> Field:
        each = fields.reduce(combine, fields.pointwise(formula, filters), range(filters.rank - 1))
        return fields.reduce(then, each, [0])

    zeros = per_output("add", lambda w: 1 - _nonzeros(w), "max")
    # Products are exact where filters use few of their bits, as whole numbers do.
    are_rounded = per_output("max", lambda w: (w.view(np.int32) & _LAST_BITS).ne(0), "min")

    def largest(field: Field, at: Indices, first: Any, count: int) -> Expr:
        rows = [field[(at[0], first + row, *at[2:])] for row in range(count)]
        return functools.reduce(ex.maximum, rows)

    def is_sound(_: Indices, at: Indices) -> Expr:
        in_tile = largest(sizes, at, at[1] // plan.step * plan.step, plan.points)
        in_window, count = (largest(x, at, at[1], plan.axes[0].taps) for x in (sizes, counts))
        meets_a_weight = (count > zeros[()]) | count.eq(0)
        return (in_tile <= _WIDEST_RANGE * in_window) & meets_a_weight & are_rounded[()]

    windows = [tiled.shape[0], plan.axes[0].windows, *sizes.shape[2:]]
    return fields.fold("min", (), windows, is_sound, ex.BOOL)


def _at_point(x: Field, at: Indices, point: Any, taps: Indices, channel: Any, plan: _Plan) -> Expr:
    """An evaluated input under one tap of a window. `at` is the example, tile and other axes."""
    return x[(at[0], at[1], point, *under(at[1:], taps, plan.axes[1:])[1:], channel)]


def _checked(result: Field, is_sound: Field) -> Field:
    def if_sound(x: Expr, is_sound: Expr) -> Expr:
        return ex.checked(x, is_sound & (abs(x) < math.inf), fields.SPECULATION_FAILED)

    return fields.pointwise(if_sound, result, is_sound)


def _convolved(plan: _Plan, x: Field, filters: Field) -> Field:
    tiled = _tiled(plan, x, plan.axes)
    is_sound, inputs = _is_sound(plan, tiled, filters), _evaluated(plan, plan.for_input(), tiled)
    weights = _mixed(plan.for_taps(), filters, (), lambda at, tap: (tap,))

    def factors(at: Indices, k: Indices) -> tuple[Expr, Expr]:
        window = (*at[:2], *at[3:])
        return _at_point(inputs, window, at[2], k, k[-1], plan), weights[(at[2], *k, at[-1])]

    leading = x.shape[0], plan.tiles
    height, *rest = [*[axis.windows for axis in plan.axes], filters.shape[-1]]
    products = fields.contract(
        [*leading, plan.points, *rest], filters.shape[1:-1], factors, FLOAT32
    )
    tiles = _mixed(plan.powers(plan.step).T, products, leading, lambda at, point: (*at, point))
    rows = fields.reshape(tiles, [x.shape[0], plan.tiles * plan.step, *rest])
    return _checked(fields.view(rows, [x.shape[0], height, *rest], lambda at: at), is_sound)


def convolution(out: Any, x: Field, filters: Field, **attrs: Any) -> Field | None:
    plan = _plan(window_axes(x.shape, filters.shape[:-2], **attrs), x, filters.shape, x.density)
    return plan and _convolved(plan, x, filters)


def convolution_by_input(
    out: Any, y: Field, filters: Field, *, shape: Any, **attrs: Any
) -> Field | None:
    """With strides of 1, this is a convolution by the filters turned around."""
    *taps, inputs, outputs = filters.shape
    axes = [
        a._replace(size=a.windows, before=a.span - 1 - a.before, after=a.span - 1 - a.after)
        for a in window_axes(shape, taps, **attrs)
    ]
    if inputs != shape[-1] or any(a.stride > 1 or min(a.before, a.after) < 0 for a in axes):
        return None
    turned = fields.view(
        filters,
        [*taps, outputs, inputs],
        lambda at: [*[n - 1 - tap for n, tap in zip(taps, at, strict=False)], at[-1], at[-2]],
    )
    plan = _plan(axes, y, turned.shape, y.density)
    return plan and _convolved(plan, y, turned)
