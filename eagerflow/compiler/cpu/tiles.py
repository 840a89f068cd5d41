"""The innermost routines of contractions. Strides are arguments, so few are ever compiled."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from eagerflow.compiler.cpu.builder import Function, Module, Value, vector_of
from eagerflow.compiler.cpu.jit import Library

_KEPT: list[Library] = []


def _compiled(code: Function) -> int:
    _KEPT.append(Library(code.module))
    return _KEPT[-1].address(code.name)


@functools.cache
def product_tile(element: str, lanes: int, rows: int, columns: int) -> int:
    """The address of a routine that holds a tile of C in registers while it runs over K.

    It takes a, a's row stride, b, c, c's row stride and whether to add to c; then the count, a's
    stride and b's stride for each of two nested loops over K. Strides are in elements. Both counts
    are at least 1. Rows of c must have room for whole vectors only where `columns` fills them.
    """
    code = Function(
        Module(), "tile", "void", ["ptr", "i64", "ptr", "ptr", "i64", "i1"] + ["i64"] * 6
    )
    a, a_row, b, c, c_row, adds, *loops = code.parameters
    outer_count, a_outer, b_outer, inner_count, a_inner, b_inner = loops
    widths = [min(lanes, columns - start) for start in range(0, columns, lanes)]
    zero = code.constant(element, 0)
    cells = [(row, v) for row in range(rows) for v in range(len(widths))]
    sums = [code.splat(zero, lanes) for _ in cells]
    a_rows = [code.at(a, a_row * row, element) for row in range(rows)]

    def vector(base: Value, v: int) -> Value:
        loaded = code.load(code.at(base, v * lanes, element), vector_of(element, widths[v]))
        return code.pad(loaded, lanes, zero)

    with code.loop(0, outer_count, 1, sums, may_be_empty=False) as j:
        state = [*sums, j * a_outer, code.at(b, j * b_outer, element)]
        with code.loop(0, inner_count, 1, state, may_be_empty=False):
            *sums[:], a_offset, b_row = state
            vectors = [vector(b_row, v) for v in range(len(widths))]
            for row in range(rows):
                scale = code.splat(
                    code.load(code.at(a_rows[row], a_offset, element), element), lanes
                )
                for v, b_vector in enumerate(vectors):
                    cell = row * len(widths) + v
                    sums[cell] = code.intrinsic("fmuladd", scale, b_vector, sums[cell])
            state[:] = [*sums, a_offset + a_inner, code.at(b_row, b_inner, element)]
        sums[:] = state[:-2]

    def write(is_added: bool) -> None:
        for (row, v), total in zip(cells, sums, strict=True):
            c_base = code.at(c, c_row * row, element)
            if is_added:
                total = code.pure(total.type, f"fadd {total}, {vector(c_base, v).name}")
            if widths[v] < lanes:
                total = code.shuffle(total, None, range(widths[v]))
            code.store(total, code.at(c_base, v * lanes, element))

    with code.when(adds):
        write(True)
        code.leave()
    write(False)
    code.finish()
    return _compiled(code)


def _transposed(code: Function, vectors: Sequence[Value], side: int) -> list[Value]:
    """Transpose each `side` x `side` block of `side` vectors, with in-lane shuffles only."""
    width = vectors[0].width
    for _ in range(side.bit_length() - 1):
        halves = [
            [
                block + start + n // 2 + n % 2 * width
                for block in range(0, width, side)
                for n in range(side)
            ]
            for start in (0, side // 2)
        ]
        pairs = zip(vectors[: side // 2], vectors[side // 2 :], strict=True)
        vectors = [code.shuffle(x, y, lanes) for x, y in pairs for lanes in halves]
    return list(vectors)


@functools.cache
def transposing_copy(element: str, lanes: int, rows: int) -> int:
    """The address of a routine that turns `rows` contiguous runs into a vector per position.

    It takes the source, its row stride, the length of a run, the target and the target's stride.
    """
    code = Function(Module(), "transpose", "void", ["ptr", "i64", "i64", "ptr", "i64"])
    source, row_stride, length, target, target_stride = code.parameters
    side = 4 if element == "float" else 2
    starts = [code.at(source, row_stride * min(row, rows - 1), element) for row in range(lanes)]
    whole = length - length % side
    with code.loop(0, whole, side) as k:
        vectors = []
        for row in range(side):
            parts = [
                code.load(code.at(s, k, element), vector_of(element, side))
                for s in starts[row::side]
            ]
            while len(parts) > 1:
                joined = range(2 * parts[0].width)
                parts = [
                    code.shuffle(x, y, joined) for x, y in zip(parts[::2], parts[1::2], strict=True)
                ]
            vectors.append(parts[0])
        for step, vector in enumerate(_transposed(code, vectors, side)):
            code.store(vector, code.at(target, (k + step) * target_stride, element))
    with code.loop(whole, length) as k:
        column = code.from_lanes([code.load(code.at(s, k, element), element) for s in starts])
        code.store(column, code.at(target, k * target_stride, element))
    code.finish()
    return _compiled(code)
