"""Small Cholesky factors and triangular solves, for which leaving native code would cost the most.

Both go row by row, and take from each row the earlier ones times some factors.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from eagerflow._src.backends.cpu.builder import Number, Routine, Value, vector_of
from eagerflow._src.backends.cpu.emitter import register_type
from eagerflow._src.backends.cpu.jit import host_target
from eagerflow._src.backends.cpu.nests import Work
from eagerflow._src.core.op import Spec
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops.control import Call
from eagerflow._src.loops.extents import Size, ceil_div, typical
from eagerflow._src.loops.fields import Field, Indices, compute_type
from eagerflow._src.ops.linalg.solving import MOST_NATIVE_ROWS

_VECTORS = 4  # In a strip of columns. That many sums at once hide the latency.


class Written(NamedTuple):
    """What a `Call` runs: a routine that is launched as a kernel, with sizes after its buffers."""

    routine: Routine
    work: Work
    sizes: Sequence[Size]
    summary: str


class _Strip:
    """Some columns of matrices whose rows are `width` long."""

    def __init__(self, element: str, lanes: int, start: Value, width: Value) -> None:
        self.code = code = start.code
        self.element, self.lanes, self.start, self.width = element, lanes, start, width
        numbers, flags = code.numbered("i64", lanes), vector_of("i1", lanes)
        rests = [code.splat(width - start - v * lanes, lanes) for v in range(_VECTORS)]
        self.masks = [code.pure(flags, f"icmp slt {numbers}, {rest.name}") for rest in rests]

    def _places(self, matrix: Value, row: Value) -> list[tuple[Value, Value]]:
        first = row * self.width + self.start
        places = [
            self.code.at(matrix, first + v * self.lanes, self.element) for v in range(_VECTORS)
        ]
        return list(zip(places, self.masks, strict=True))

    def load(self, matrix: Value, row: Value) -> list[Value]:
        zeros = self.code.splat(self.code.constant(self.element, 0), self.lanes)
        return [self.code.load_some(*place, zeros) for place in self._places(matrix, row)]

    def store(self, values: list[Value], matrix: Value, row: Value, divisor: Value | None) -> None:
        for value, place in zip(values, self._places(matrix, row), strict=True):
            if divisor is not None:
                splat = self.code.splat(divisor, self.lanes)
                value = self.code.pure(value.type, f"fdiv {value}, {splat.name}")
            self.code.store_some(value, *place)

    def subtract(
        self,
        sums: list[Value],
        matrix: Value,
        rows: tuple[Number, Number],
        factor: Callable[[Value], Value],
    ) -> list[Value]:
        code = self.code
        with code.loop(*rows, 1, sums) as k:
            scale = code.splat(code.pure(self.element, f"fneg {factor(k)}"), self.lanes)
            terms = zip(self.load(matrix, k), sums, strict=True)
            sums[:] = [code.intrinsic("fmuladd", scale, x, total) for x, total in terms]
        return sums


def _kernel(name: str, words: int) -> tuple[Routine, list[Value]]:
    code = Routine(name, "i64", ["ptr", "i64", "i64", "ptr"])
    return code, [code.load(code.at(code.parameters[0], word)) for word in range(words)]


@functools.cache
def _solver(element: str, lanes: int, lower: bool) -> Routine:
    """A unit is one strip of one solution."""
    code, (a, b, x, rows, columns) = _kernel("solve", 5)
    strips = (columns + (_VECTORS * lanes - 1)) // (_VECTORS * lanes)
    with code.loop(code.parameters[1], code.parameters[2]) as unit:
        first_row = unit // strips * rows
        a = code.at(a, first_row * rows, element)
        b, x = (code.at(matrix, first_row * columns, element) for matrix in (b, x))
        strip = _Strip(element, lanes, unit % strips * (_VECTORS * lanes), columns)
        with code.loop(0, rows) as step:
            row = step if lower else rows - 1 - step

            def factor(k: Value) -> Value:
                return code.load(code.at(a, row * rows + k, element), element)

            sums = strip.subtract(
                strip.load(b, row), x, (0, row) if lower else (row + 1, rows), factor
            )
            strip.store(sums, x, row, factor(row))
    code.finish(0)
    return code


@functools.cache
def _factoriser(element: str, lanes: int) -> Routine:
    """It reads and gives upper triangles. Without a factor, the last element is NaN."""
    code, (a, u, rows) = _kernel("cholesky", 3)
    step = _VECTORS * lanes
    with code.loop(code.parameters[1], code.parameters[2]) as unit:
        a, u = (code.at(matrix, unit * rows * rows, element) for matrix in (a, u))
        with code.loop(0, rows) as row:

            def factor(k: Value) -> Value:
                return code.load(code.at(u, k * rows + row, element), element)

            with code.loop(row - row % step, rows, step) as start:
                strip = _Strip(element, lanes, start, rows)
                strip.store(strip.subtract(strip.load(a, row), u, (0, row), factor), u, row, None)
            root = code.intrinsic("sqrt", factor(row))
            with code.loop(row - row % step, rows, step) as start:
                strip = _Strip(element, lanes, start, rows)
                strip.store(strip.load(u, row), u, row, root)
            # As exact as the square root is, but NaN for a pivot of 0.
            is_positive = code.pure("i1", f"fcmp ogt {root}, 0.0")
            diagonal = code.select(is_positive, root, code.constant(element, math.nan))
            code.store(diagonal, code.at(u, row * rows + row, element))
    code.finish(0)
    return code


def _types(x: Field) -> tuple[str, int]:
    dtype = compute_type(x.dtype)
    return register_type(dtype), host_target().lanes(dtype.itemsize)


def triangular_solve(out: Spec, matrix: Field, rhs: Field, *, lower: bool) -> Field | None:
    *batch, rows, columns = shape = out.dims or ()
    if typical(rows) > MOST_NATIVE_ROWS:
        return None

    def entry(at: Indices) -> ex.Expr:
        value = matrix.broadcast_at(at)
        return ex.checked(value, ex.position(at[-1] - at[-2]).ne(0) | value.ne(0))

    operands = [
        fields.tabulate((*batch, rows, rows), entry),
        fields.tabulate(shape, rhs.broadcast_at),
    ]
    if rhs.shape == shape and rhs.dtype == operands[1].dtype:
        operands[1] = rhs
    element, lanes = _types(rhs)
    units = math.prod(batch) * ceil_div(columns, _VECTORS * lanes)
    work = Work(units, typical(units * rows * (2 * rows + 40)))
    written = Written(_solver(element, lanes, lower), work, [rows, columns], f"{[*shape]}: solve")
    return fields.stored_as(Call(written, operands, operands[1:]).results[0], rhs.dtype)


def cholesky(out: Spec, a: Field) -> Field | None:
    *batch, rows, _ = a.shape
    if typical(rows) > MOST_NATIVE_ROWS:
        return None
    turned = fields.tabulate(a.shape, lambda at: a[(*at[:-2], at[-1], at[-2])])
    work = Work(math.prod(batch), typical(a.size) * (typical(rows) / 32 + 4))
    written = Written(_factoriser(*_types(a)), work, [rows], f"{[*a.shape]}: Cholesky")
    (upper,) = Call(written, [turned], [turned]).results

    def entry(at: Indices) -> ex.Expr:
        last, value = upper[(*at[:-2], rows - 1, rows - 1)], upper[(*at[:-2], at[-1], at[-2])]
        return ex.select(
            ex.position(at[-1] - at[-2]) <= 0, ex.select(last.eq(last), value, math.nan), 0
        )

    return fields.tabulate(a.shape, entry, a.dtype)
