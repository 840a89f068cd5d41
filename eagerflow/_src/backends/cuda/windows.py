"""Transposes of overlapping windows, in which each element gathers its sum, with no atomics.

Along an axis of stride `s`, the elements that are `s` apart lie under the same taps. Each such
*phase* is a plain sliding sum over the windows.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import Expr, Type
from eagerflow._src.loops.fields import Field, Indices, compute_type
from eagerflow._src.ops.nn.window_geometry import Axis, window_axes
from eagerflow._src.ops.nn.window_lowering import in_groups

_MOST_PHASES, _MOST_UNROLLED_TAPS = 16, 16


class _Phase(NamedTuple):
    axis: Axis
    first: int  # Element.
    taps: range

    @property
    def length(self) -> int:
        return len(range(self.first, self.axis.size, self.axis.stride))

    def tap(self, number: Any) -> Any:
        return number * self.taps.step + self.taps.start

    def window(self, element: Any, number: Any) -> Any:
        """The one that has this element of the phase under this tap of it."""
        axis, taps = self.axis, self.taps
        start = (self.first + axis.before - taps.start * axis.dilation) // axis.stride
        return element + start - number * (taps.step * axis.dilation // axis.stride)


def _phases(axis: Axis) -> list[_Phase]:
    step, found = axis.stride // math.gcd(axis.stride, axis.dilation), []
    for first in range(min(axis.stride, axis.size)):
        under = (
            t
            for t in range(axis.taps)
            if not (first + axis.before - t * axis.dilation) % axis.stride
        )
        found.append(_Phase(axis, first, range(next(under, axis.taps), axis.taps, step)))
    return found


def _margin(phases: Sequence[_Phase]) -> tuple[int, int]:
    """The windows that are missing at each end."""
    used = [phase for phase in phases if phase.taps]
    low = min((phase.window(0, len(phase.taps) - 1) for phase in used), default=0)
    high = max((phase.window(phase.length - 1, 0) for phase in used), default=0)
    return max(0, -low), max(0, high + 1 - phases[0].axis.windows)


# Gives a phase's sums from its shape, its counts of taps, the padded sources, and a function from
# an element and a tap's numbers to the window's place and the tap.
_Summing = Callable[[Sequence[int], Sequence[int], Sequence[Field], Any], Field]


def _by_phase(
    shape: Sequence[int],
    axes: Sequence[Axis],
    sources: Sequence[Field],
    dtype: Type,
    sums: _Summing,
) -> Field | None:
    overlaps = any(axis.span > axis.stride for axis in axes)
    if (
        not overlaps
        or math.prod(axis.stride for axis in axes) > _MOST_PHASES
        or not sources[0].size
    ):
        return None
    choices, count = list(map(_phases, axes)), len(axes)
    margins = [(0, 0), *map(_margin, choices), (0, 0)]
    padded = [fields.padded(x, margins, ex.const(0, compute_type(x.dtype))) for x in sources]
    result = fields.blank(shape, dtype)
    for phases in itertools.product(*choices):

        def locate(at: Indices, numbers: Any, phases: Any = phases) -> tuple[list[Any], list[Any]]:
            each = list(zip(phases, at[1:], numbers, margins[1:], strict=False))
            windows = [phase.window(i, n) + margin[0] for phase, i, n, margin in each]
            return [at[0], *windows], [phase.tap(n) for phase, _, n, _ in each]

        def target(at: Indices, phases: Any = phases) -> list[Any]:
            spatial = [i * p.axis.stride + p.first for p, i in zip(phases, at[1:], strict=False)]
            return [at[0], *spatial, *at[1 + count :]]

        own = (shape[0], *[phase.length for phase in phases], *shape[1 + count :])
        taps = [len(phase.taps) for phase in phases]
        part = sums(own, taps, padded, locate) if all(taps) else fields.full(own, dtype, 0)
        if own == tuple(shape):
            return part
        result = fields.patched(result, own, target, part.__getitem__)
    return result


def convolution_by_input(y: Field, filters: Field, *, shape: Any, **attrs: Any) -> Field | None:
    axes, groups = window_axes(shape, filters.shape[:-2], **attrs), shape[-1] // filters.shape[-2]
    weights = in_groups(filters, groups)

    def sums(
        own: Sequence[int], taps: Sequence[int], padded: Sequence[Field], locate: Any
    ) -> Field:
        source = in_groups(padded[0], groups)

        def factors(at: Indices, k: Indices) -> tuple[Expr, Expr]:
            (window, tap), (group, channel) = locate(at, k[:-1]), at[-2:]
            return source[(*window, group, k[-1])], weights[(*tap, channel, group, k[-1])]

        return fields.contract(own, [*taps, source.shape[-1]], factors, y.dtype)

    grouped = _by_phase((*shape[:-1], groups, filters.shape[-2]), axes, [y], y.dtype, sums)
    return grouped and fields.reshape(grouped, shape)


def gathered_shares(
    shape: Sequence[int], axes: Sequence[Axis], sources: Sequence[Field], share: Callable[..., Expr]
) -> Field | None:
    """For a pool's gradient. A share of sources that are 0 must be 0."""
    dtype = sources[0].dtype

    def sums(
        own: Sequence[int], taps: Sequence[int], padded: Sequence[Field], locate: Any
    ) -> Field:
        def term(at: Indices, numbers: Sequence[Any]) -> Expr:
            window, tap = locate(at, list(map(ix.of, numbers)))
            return share(tap, *[source[(*window, at[-1])] for source in padded])

        def total(at: Indices) -> Expr:
            every = itertools.product(*map(range, taps))
            return functools.reduce(operator.add, [term(at, numbers) for numbers in every])

        if math.prod(taps) <= _MOST_UNROLLED_TAPS:
            return fields.tabulate(own, total, dtype)
        return fields.stored_as(fields.fold("add", own, taps, term, dtype), dtype)

    return _by_phase(shape, axes, sources, dtype, sums)
