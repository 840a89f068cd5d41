"""Convolution and pooling as fields. Convolutions become contractions over shifted views."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields, indices
from eagerflow._src.loops.expressions import Expr
from eagerflow._src.loops.extents import same
from eagerflow._src.loops.fields import Field, Indices
from eagerflow._src.loops.indices import Index
from eagerflow._src.ops.arrays.broadcasting import running_sum_dtype
from eagerflow._src.ops.nn.window_geometry import Axis, window_axes

_MOST_UNROLLED_TAPS = 16
_INT32 = np.dtype(np.int32)


def _padded_shape(shape: Sequence[int], axes: Sequence[Axis]) -> tuple[int, ...]:
    return (shape[0], *[a.before + a.size + a.after for a in axes], *shape[1 + len(axes) :])


def _inside(at: Indices, axes: Sequence[Axis]) -> list[Any]:
    spatial = [i + axis.before for i, axis in zip(at[1:], axes, strict=False)]
    return [at[0], *spatial, *at[1 + len(axes) :]]


def padded(x: Field, axes: Sequence[Axis], filler: Any = 0) -> Field:
    margins = [(0, 0), *[(axis.before, axis.after) for axis in axes]]
    margins += [(0, 0)] * (x.rank - len(margins))
    return fields.padded(x, margins, ex.const(filler, fields.compute_type(x.dtype)))


def under(at: Sequence[Any], taps: Sequence[Any], axes: Sequence[Axis]) -> list[Any]:
    """The example, and the place in the padded input, of one tap of the window at `at`."""
    places = zip(at[1:], taps, axes, strict=False)
    return [at[0], *[window * a.stride + tap * a.dilation for window, tap, a in places]]


def added_back(
    shape: Sequence[int], axes: Sequence[Axis], shares: Field, dtype: np.dtype[Any]
) -> Field:
    """The input-shaped sum of `shares[example, *windows, *taps, *channels]`."""
    count = len(axes)

    def target(at: Indices) -> list[Any]:
        return [*under(at, at[1 + count :], axes), *at[1 + 2 * count :]]

    total = fields.full(_padded_shape(shape, axes), shares.dtype, 0)
    total = fields.patched(total, shares.shape, target, shares.__getitem__, "add")
    return fields.stored_as(fields.view(total, shape, lambda at: _inside(at, axes)), dtype)


def in_groups(x: Field, groups: int) -> Field:
    return fields.reshape(x, (*x.shape[:-1], groups, x.shape[-1] // groups))


def convolution(out: Any, x: Field, filters: Field, **attrs: Any) -> Field:
    axes, groups = (
        window_axes(x.shape, filters.shape[:-2], **attrs),
        x.shape[-1] // filters.shape[-2],
    )
    source, weights = in_groups(padded(x, axes), groups), in_groups(filters, groups)

    def factors(at: Indices, k: Indices) -> tuple[Expr, Expr]:
        return source[(*under(at, k, axes), at[-2], k[-1])], weights[(*k, *at[-2:])]

    shape = (*out.dims[:-1], *weights.shape[-2:])
    return fields.reshape(fields.contract(shape, filters.shape[:-1], factors, x.dtype), out.dims)


def convolution_by_input(out: Any, y: Field, filters: Field, *, shape: Any, **attrs: Any) -> Field:
    """Each window's share for each tap is added where that tap lies, so strides waste no work."""
    axes, groups = window_axes(shape, filters.shape[:-2], **attrs), shape[-1] // filters.shape[-2]
    source, weights, count = in_groups(y, groups), in_groups(filters, groups), len(axes)

    def factors(at: Indices, k: Indices) -> tuple[Expr, Expr]:
        *taps, group, channel = at[1 + count :]
        return source[(*at[: 1 + count], group, *k)], weights[(*taps, channel, group, *k)]

    grouped = (*shape[:-1], groups, filters.shape[-2])
    dims = (*y.shape[:-1], *filters.shape[:-2], *grouped[-2:])
    shares = fields.contract(dims, source.shape[-1:], factors, fields.compute_type(y.dtype))
    return fields.reshape(added_back(grouped, axes, shares, y.dtype), shape)


def convolution_by_filters(
    out: Any, x: Field, y: Field, *, shape: Any, contract: Any = fields.contract, **attrs: Any
) -> Field:
    axes, groups = window_axes(x.shape, shape[:-2], **attrs), x.shape[-1] // shape[-2]
    source, seeds = in_groups(padded(x, axes), groups), in_groups(y, groups)

    def factors(at: Indices, k: Indices) -> tuple[Expr, Expr]:
        channel, group, output = at[-3:]
        return source[(*under(k, at, axes), group, channel)], seeds[(*k, group, output)]

    dims = (*shape[:-1], *seeds.shape[-2:])
    return fields.reshape(contract(dims, y.shape[:-1], factors, x.dtype), shape)


def _over_taps(
    combine: str,
    shape: Sequence[int],
    axes: Sequence[Axis],
    term: Callable[[Indices, Indices], Expr],
    dtype: np.dtype[Any],
) -> Field:
    """`term(at, taps)` combined over a window. Small windows are unrolled, so that they fuse."""
    window = [axis.taps for axis in axes]
    if math.prod(window) > _MOST_UNROLLED_TAPS:
        return fields.stored_as(fields.fold(combine, shape, window, term, dtype), dtype)

    def element(at: Indices) -> Expr:
        terms = [
            term(at, tuple(map(indices.of, taps)))
            for taps in itertools.product(*map(range, window))
        ]
        return functools.reduce(ex.function(combine), terms)

    return fields.tabulate(shape, element, dtype)


def _tap_reader(x: Field, axes: Sequence[Axis], filler: Any) -> Callable[[Indices, Indices], Expr]:
    source = padded(x, axes, filler)
    return lambda at, taps: source[(*under(at, taps, axes), at[-1])]


def _tap_number(taps: Sequence[Any], axes: Sequence[Axis]) -> Expr:
    return ex.position(indices.flatten(taps, [axis.taps for axis in axes])).astype(_INT32)


def max_pool(out: Any, x: Field, **attrs: Any) -> Field:
    axes = window_axes(x.shape, **attrs)
    lowest = fields.identity_of("max", fields.compute_type(x.dtype))
    return _over_taps("max", out.dims, axes, _tap_reader(x, axes, lowest), x.dtype)


def max_pool_choice(out: Any, x: Field, y: Field, **attrs: Any) -> Field:
    axes = window_axes(x.shape, **attrs)
    tap, last = _tap_reader(x, axes, 0), math.prod(axis.taps for axis in axes) - 1

    def number_if_peak(at: Indices, taps: Indices) -> Expr:
        value = tap(at, taps)
        is_peak = value.eq(y[at]) | value.ne(value)
        for place, axis in zip(under(at, taps, axes)[1:], axes, strict=True):
            if axis.before or axis.after:
                offset = ex.position(place - axis.before)
                is_peak &= (offset >= 0) & (offset < axis.size)
        return ex.select(is_peak, _tap_number(taps, axes), last)

    return _over_taps("min", out.dims, axes, number_if_peak, _INT32)


def pick(out: Any, x: Field, choice: Field, **attrs: Any) -> Field:
    axes = window_axes(x.shape, **attrs)
    tap = _tap_reader(x, axes, 0)

    def if_chosen(at: Indices, taps: Indices) -> Expr:
        return ex.select(choice[at].eq(_tap_number(taps, axes)), tap(at, taps), 0)

    return _over_taps("add", out.dims, axes, if_chosen, x.dtype)


def _spread(
    shape: Sequence[int],
    axes: Sequence[Axis],
    sources: Sequence[Field],
    share: Callable[..., Expr],
    gather: Any = None,
) -> Field:
    """Give each tap of each window `share(the tap's indices, each source at that window)`.

    Where windows overlap, `gather` may have each element collect its shares instead.
    """
    y = sources[0]
    count, window = len(axes), [axis.taps for axis in axes]
    is_tiled = all(
        a.taps == a.stride == a.span and a.windows * a.taps == a.size and not a.before for a in axes
    )
    if is_tiled:  # Each element is under exactly one tap.

        def element(at: Indices) -> Expr:
            pairs = list(zip(at[1:-1], window, strict=True))
            place = (at[0], *[i // n for i, n in pairs], at[-1])
            return share([i % n for i, n in pairs], *[source[place] for source in sources])

        return fields.tabulate(shape, element, y.dtype)
    if gather and (gathered := gather(shape, axes, sources, share)):
        return gathered  # type: ignore[no-any-return]
    dims = (*y.shape[:-1], *window, shape[-1])
    wide = fields.compute_type(running_sum_dtype(OF_NUMPY[y.dtype], math.prod(window)).numpy)

    def of_tap(at: Indices) -> Expr:
        return share(at[1 + count : -1], *[x[(*at[: 1 + count], at[-1])] for x in sources])

    shares = fields.tabulate(dims, of_tap, wide)
    return added_back(shape, axes, shares, y.dtype)


def unpool(
    out: Any, y: Field, choice: Field, *, shape: Any, gather: Any = None, **attrs: Any
) -> Field:
    axes = window_axes(shape, **attrs)

    def share(taps: Indices, value: Expr, chosen: Expr) -> Expr:
        return ex.select(chosen.eq(_tap_number(taps, axes)), value, 0)

    x = _spread(shape, axes, [y, choice], share, gather)
    x.density = y.density / math.prod(axis.stride for axis in axes)
    return x


def _divided_by_counts(y: Field, axes: Sequence[Axis], dtype: np.dtype[Any]) -> Field:
    """Each element over the number of its window's taps that are not padding."""
    wide = fields.compute_type(dtype)

    def taps_inside(window: Index, axis: Axis) -> Expr:
        if same(axis.before, 0) and same(axis.after, 0):
            return ex.const(axis.taps, wide)
        start = ex.position(window * axis.stride - axis.before)
        first = (ex.maximum(-start, 0) + (axis.dilation - 1)) / axis.dilation
        end = (ex.maximum(axis.size - start, 0) + (axis.dilation - 1)) / axis.dilation
        return ex.maximum(ex.minimum(end, axis.taps) - first, 0).astype(wide)

    def average(at: Indices) -> Expr:
        counts = map(taps_inside, at[-1 - len(axes) : -1], axes)
        return y[at] / functools.reduce(operator.mul, counts)

    return fields.tabulate(y.shape, average, dtype)


def average_pool(out: Any, x: Field, **attrs: Any) -> Field:
    axes = window_axes(x.shape, **attrs)
    total = _over_taps("add", out.dims, axes, _tap_reader(x, axes, 0), fields.compute_type(x.dtype))
    return _divided_by_counts(total, axes, x.dtype)


def spread_average(out: Any, y: Field, *, shape: Any, gather: Any = None, **attrs: Any) -> Field:
    axes = window_axes(shape, **attrs)
    shares = _divided_by_counts(y, axes, fields.compute_type(y.dtype))
    return fields.stored_as(
        _spread(shape, axes, [shares], lambda taps, value: value, gather), y.dtype
    )
