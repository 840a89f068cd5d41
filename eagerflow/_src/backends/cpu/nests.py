"""Loop nests for elementwise, scattering and reducing kernels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from eagerflow._src.backends.cpu.builder import Number, Value
from eagerflow._src.backends.cpu.emitter import Emitter, needed_for, register_type
from eagerflow._src.backends.cpu.jit import Target
from eagerflow._src.backends.cpu.prefetching import claim_ahead
from eagerflow._src.loops.expressions import FLOAT32, FLOAT64, Expr, in_order
from eagerflow._src.loops.extents import REACH, Size, ceil_div, same, typical
from eagerflow._src.loops.fields import identity_of
from eagerflow._src.loops.indices import Axis

LONG_FORMULA = 30  # Nodes.
_ENOUGH_UNITS = 16
_COSTLY_VECTOR = 100  # Cycles.
_MANY_POINTS = 1 << 15
_SHORT_SUM = 128  # Terms that one float32 lane may add up. Longer sums are kept in float64.
_CYCLES = {"const": 0.0, "div": 4.0, "sqrt": 5.0, "rem": 20.0, "call": 200.0}


class Work(NamedTuple):
    """How a kernel divides among threads, and a rough count of the cycles that it takes."""

    units: Size
    cycles: float


def vector_cycles(emitter: Emitter, nodes: Sequence[Expr], axis: Axis | None, width: int) -> float:
    """A rough cost of evaluating `nodes` on one vector along `axis`."""
    cycles = 1.0
    for node in nodes:
        cycles += _CYCLES.get(node.kind, 0.5)
        if node.kind == "load" and axis is not None:
            is_scattered = any(axis in emitter.axes_of[arg] for arg in node.args)
            cycles += 1.5 * width * (is_scattered or abs(typical(node.detail[1].stride(axis))) > 1)
    return cycles


def unflatten(number: Value, extents: Sequence[Size]) -> list[Value]:
    """The digits of a counter over a row-major space."""
    digits = []
    for extent in reversed(extents[1:]):
        digits.append(number.code.coerce(0) if same(extent, 1) else number % extent)
        number //= extent
    return [number, *reversed(digits)][: len(extents)]


class Nest:
    """Emits a kernel as plain loops, one of them in vectors."""

    def __init__(self, emitter: Emitter, target: Target) -> None:
        self.emitter, self.code, self.kernel = emitter, emitter.code, emitter.kernel
        self.lanes, self.points = target.lanes(), typical(self.kernel.points)
        self.nodes = needed_for(self.kernel.stores)
        self.axis = min(self._candidates(), key=self._cycles)
        self.cycles = self._cycles(self.axis)
        self.width = 1 if self.axis is None else self.lanes
        if self.axis is not None and (self.kernel.inner_axes or len(self.nodes) > LONG_FORMULA):
            # Two vectors at a time hide the latency of adding up, or of a long formula.
            # Down columns, more of them use more of each row while it is at hand.
            is_down_columns = self.kernel.inner_axes and self.axis in self.kernel.axes
            most = 4 if is_down_columns and self.points > _MANY_POINTS else 2
            while (
                self.width < most * self.lanes
                and typical(self.axis.extent) >= (2 if most > 2 else 4) * self.width
            ):
                self.width *= 2
        while self.axis is not None and self.width >= 2 * typical(self.axis.extent):
            self.width //= 2

    def _candidates(self) -> list[Axis | None]:
        axes = self.kernel.axes + self.kernel.inner_axes
        if any(store.is_inner and store.value.kind == "reduce" for store in self.kernel.stores):
            axes = self.kernel.axes  # A running total takes its terms in order.
        elif self.kernel.is_ordered:
            # Lanes must not collide; and where a store replaces, later points must stay later.
            target, _, _, combine = self.kernel.stores[-1]
            axes = tuple(
                axis
                for axis in (self.kernel.axes if combine else self.kernel.axes[-1:])
                if target.detail[1].stride(axis)
                and not any(axis in self.emitter.axes_of[arg] for arg in target.args)
            )
        return [*reversed(axes), None]

    def _cycles(self, axis: Axis | None) -> float:
        kernel = self.kernel
        if axis is None:
            return self.points * vector_cycles(self.emitter, kernel.nodes, None, 1)
        extent = typical(axis.extent)
        vectors, width = (
            self.points / extent * ceil_div(extent, self.lanes),
            min(self.lanes, extent),
        )
        if not kernel.inner_axes:
            return vectors * vector_cycles(self.emitter, kernel.nodes, axis, width)
        inner = [
            n for n in kernel.nodes if not self.emitter.axes_of[n].isdisjoint(kernel.inner_axes)
        ]
        outer = [node for node in kernel.nodes if node not in set(inner)]
        results = _count(kernel.axes)
        if axis in kernel.inner_axes:
            finishing = results * (6 + vector_cycles(self.emitter, outer, None, 1))
        else:
            finishing = results / width * vector_cycles(self.emitter, outer, axis, width)
        return vectors * vector_cycles(self.emitter, inner, axis, width) + finishing

    def emit(self) -> Work:
        emitter, code, kernel = self.emitter, self.code, self.kernel
        loops = [axis for axis in kernel.axes if axis != self.axis]
        shared: list[Axis] = []
        while loops and loops[0] in kernel.independent_axes and _count(shared) < _ENOUGH_UNITS:
            shared.append(loops.pop(0))
        pieces, piece = 1, 0
        if self.axis in kernel.axes and not kernel.is_ordered and not loops:
            assert self.axis is not None
            per_vector = self.cycles * self.width / _count(kernel.axes)
            smallest = self.width * (1 if kernel.inner_axes or per_vector > _COSTLY_VECTOR else 32)
            wanted = (
                -(-4 * _ENOUGH_UNITS // _count(shared)) if _count(shared) < _ENOUGH_UNITS else 1
            )
            piece = ceil_div(ceil_div(typical(self.axis.extent), wanted), smallest) * smallest
            pieces = ceil_div(self.axis.extent, piece)
        units = math.prod([axis.extent for axis in shared]) * pieces

        emitter.hoist(self.nodes)
        bounds: tuple[Number, Number] = (
            (0, 1) if same(units, 1) else (emitter.first_unit, emitter.end_unit)
        )
        with code.loop(*bounds, may_be_empty=False) as unit:
            *digits, last = unflatten(unit, [axis.extent for axis in shared] + [pieces])
            span = None
            if not same(pieces, 1) and self.axis is not None:
                span = last * piece, code.smaller(last * piece + piece, self.axis.extent)
            with emitter.at(dict(zip(shared, digits, strict=True))):
                self._loops(loops, kernel.axes, self._point, None, span)
        code.finish(0)
        return Work(units, self.cycles)

    def _loops(
        self,
        loops: Sequence[Axis],
        level: Sequence[Axis],
        body: Callable[[], None],
        carried: list[Value] | None,
        span: tuple[Value, Value] | None = None,
    ) -> None:
        """Scalar `loops`, then the vector loop if its axis is on this `level`."""
        emitter = self.emitter
        emitter.hoist(self.nodes)
        if loops:
            with self.code.loop(0, loops[0].extent, 1, carried) as i, emitter.at({loops[0]: i}):
                self._loops(loops[1:], level, body, carried, span)
        elif self.axis is not None and self.axis in level:
            emitter.sweep(self.axis, self.width, body, carried, span, self.lanes)
        else:
            body()

    def _point(self) -> None:
        if (anchor := self.kernel.anchor) is not None:
            self.emitter.values[anchor] = self._reduction(anchor)
        elif self.axis is not None and self.points > _MANY_POINTS:
            for store in self.kernel.stores:
                claim_ahead(self.emitter, store.target, self.axis)
        self.emitter.store_all([store for store in self.kernel.stores if not store.is_inner])

    def _reduction(self, anchor: Expr) -> Value:
        emitter, code, inner = self.emitter, self.code, self.kernel.inner_axes
        combine = anchor.detail[0] if anchor.kind == "reduce" else "add"
        is_across_lanes = self.axis in inner
        width = self.width if is_across_lanes else emitter.width
        terms = _count(inner) // (width if is_across_lanes else 1)
        terms *= 1 if all(type(axis.extent) is int for axis in inner) else REACH
        widens = combine == "add" and anchor.dtype == FLOAT32 and terms > _SHORT_SUM
        dtype = FLOAT64 if widens else anchor.dtype
        identity = code.constant(register_type(dtype), identity_of(combine, dtype))
        total = [code.splat(identity, width)]
        stores = [store for store in self.kernel.stores if store.is_inner]

        def accumulate() -> None:
            factors = [emitter.vector(arg) for arg in anchor.args]
            term = (
                factors[0] if len(factors) == 1 else emitter.operate("mul", anchor.dtype, *factors)
            )
            term = emitter.cast(term, anchor.dtype, dtype) if widens else term
            term = (
                code.pad(emitter.inside(term, identity), width, identity)
                if is_across_lanes
                else term
            )
            total[0] = emitter.operate(combine, dtype, total[0], term)
            if any(store.value is anchor for store in stores):
                emitter.values[anchor] = narrowed(total[0])
            emitter.store_all(stores)

        def narrowed(value: Value) -> Value:
            return emitter.cast(value, dtype, anchor.dtype) if widens else value

        outer_nodes, self.nodes = self.nodes, in_order(anchor.args)
        self._loops([axis for axis in inner if axis != self.axis], inner, accumulate, total)
        self.nodes = outer_nodes
        result = total[0]
        while is_across_lanes and result.width > 1:
            half = result.width // 2
            parts = [code.shuffle(result, None, range(s, s + half)) for s in (0, half)]
            result = emitter.operate(combine, dtype, *parts)
        return narrowed(result)


def _count(axes: Sequence[Axis]) -> int:
    return math.prod(typical(axis.extent) for axis in axes)
