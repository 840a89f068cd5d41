"""The innermost routines of contractions. Strides are arguments, so few are ever compiled."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from eagerflow._src.backends.cpu import halves, pairs
from eagerflow._src.backends.cpu.builder import Function, Number, Routine, Value, vector_of
from eagerflow._src.core.dtypes import bfloat16

_TARGET = ["ptr", "i64"] * 2


def _write(
    code: Function, rows: Sequence[tuple[Number, Sequence[Value]]], columns: int, *target: Value
) -> None:
    """Store numbered rows of sums. `target` is c and its stride, then an addend and its stride."""
    c, c_row, addend, addend_row = target
    is_added = code.convert("ptrtoint", addend, "i64").ne(0)
    for adds in (True, False):
        with code.when(is_added.eq(int(adds))):
            for row, sums in rows:
                lanes, element = sums[0].width, sums[0].element
                for start, part in zip(range(0, columns, lanes), sums, strict=True):
                    if columns - start < lanes:
                        part = code.shuffle(part, None, range(columns - start))
                    if adds:
                        term = code.load(
                            code.at(addend, addend_row * row + start, element), part.type
                        )
                        part = code.pure(part.type, f"fadd {part}, {term.name}")
                    code.store(part, code.at(c, c_row * row + start, element))


def _add_product(total: Value, a: Value, b: Value) -> Value:
    return total.code.intrinsic("fmuladd", a, b, total)


@functools.cache
def product_tile(
    element: str, lanes: int, rows: int, columns: int, has_pairs: bool = False, widens: bool = False
) -> Routine:
    """A routine that holds a tile of C in registers while it runs over K.

    It takes a, a's row stride and b; c and its row stride; an array to add, which may be c or null,
    and its row stride; then the count, a's stride and b's stride for each of two nested loops over
    K. Strides are in elements. Both counts are at least 1. If it `widens`, b holds bfloat16.
    """
    code = Routine("tile", "void", ["ptr", "i64", "ptr", *_TARGET, *["i64"] * 6])
    a, a_row, b, *target = code.parameters[:-6]
    outer_count, a_outer, b_outer, inner_count, a_inner, b_inner = code.parameters[-6:]
    widths = [min(lanes, columns - start) for start in range(0, columns, lanes)]
    zero = code.constant(element, 0)
    sums = [code.splat(zero, lanes)] * (rows * len(widths))
    a_rows = [code.at(a, a_row * row, element) for row in range(rows)]

    b_element = "i16" if widens else element
    add_products = pairs.add_products if has_pairs else _add_product

    def vector(base: Value, v: int) -> Value:
        loaded = code.load(code.at(base, v * lanes, b_element), vector_of(b_element, widths[v]))
        loaded = halves.widen(code, loaded, bfloat16.numpy) if widens else loaded
        return code.pad(loaded, lanes, zero)

    with code.loop(0, outer_count, 1, sums, may_be_empty=False) as j:
        state = [*sums, j * a_outer, code.at(b, j * b_outer, b_element)]
        with code.loop(0, inner_count, 1, state, may_be_empty=False):
            *sums[:], a_offset, b_row = state
            vectors = [vector(b_row, v) for v in range(len(widths))]
            for row in range(rows):
                scale = code.splat(
                    code.load(code.at(a_rows[row], a_offset, element), element), lanes
                )
                for v, b_vector in enumerate(vectors):
                    cell = row * len(widths) + v
                    sums[cell] = add_products(sums[cell], scale, b_vector)
            state[:] = [*sums, a_offset + a_inner, code.at(b_row, b_inner, b_element)]
        sums[:] = state[:-2]

    by_row = [sums[start : start + len(widths)] for start in range(0, len(sums), len(widths))]
    _write(code, list(enumerate(by_row)), columns, *target)
    code.finish()
    return code


def _transposed(code: Function, vectors: Sequence[Value], side: int) -> list[Value]:
    """Transpose each `side` x `side` block of `side` vectors, with in-lane shuffles only."""
    width = vectors[0].width
    for _ in range(side.bit_length() - 1):
        orders = [
            [
                block + start + n // 2 + n % 2 * width
                for block in range(0, width, side)
                for n in range(side)
            ]
            for start in (0, side // 2)
        ]
        couples = zip(vectors[: side // 2], vectors[side // 2 :], strict=True)
        vectors = [code.shuffle(x, y, lanes) for x, y in couples for lanes in orders]
    return list(vectors)


@functools.cache
def transposing_copy(element: str, lanes: int, width: int) -> Routine:
    """A routine that turns up to `width` contiguous runs into `width` elements per position.

    It takes the source; the runs' number, stride and length; the target and its stride.
    """
    code = Routine("transpose", "void", ["ptr", "i64", "i64", "i64", "ptr", "i64"])
    source, rows, row_stride, length, target, target_stride = code.parameters
    side = 4 if element == "float" else 2
    starts = [
        code.at(source, row_stride * code.smaller(rows - 1, row), element) for row in range(lanes)
    ]
    whole = length - length % side

    def store(vector: Value, position: Value) -> None:
        part = vector if width == lanes else code.shuffle(vector, None, range(width))
        code.store(part, code.at(target, position * target_stride, element))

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
            store(vector, k + step)
    with code.loop(whole, length) as k:
        column = code.from_lanes([code.load(code.at(s, k, element), element) for s in starts])
        store(column, k)
    code.finish()
    return code


@functools.cache
def nonzero_masks(element: str) -> Routine:
    """A routine that takes rows of 64 elements and their count, and stores for each
    a word whose bits say which elements are not zero."""
    code = Routine("masks", "void", ["ptr", "i64", "ptr"])
    values, rows, masks = code.parameters
    with code.loop(0, rows, may_be_empty=False) as row:
        vector = code.load(code.at(values, row * 64, element), vector_of(element, 64))
        flags = code.pure("<64 x i1>", f"fcmp une {vector}, zeroinitializer")
        code.store(code.pure("i64", f"bitcast {flags} to i64"), code.at(masks, row))
    code.finish()
    return code


def _plus_row(sums: Sequence[Value], scale: Value, row: Value) -> list[Value]:
    code, lanes = scale.code, scale.width
    places = [code.at(row, v * lanes, scale.element) for v in range(len(sums))]
    couples = zip(places, sums, strict=True)
    return [code.intrinsic("fmuladd", scale, code.load(at, scale.type), sum) for at, sum in couples]


@functools.cache
def has_non_finite(element: str, lanes: int, columns: int) -> Routine:
    """A routine that tests a panel, given its rows, start and row stride."""
    code = Routine("probe", "i1", ["i64", "ptr", "i64"])
    rows, b, b_row = code.parameters
    zeros = code.splat(code.constant(element, 0), lanes)
    sums = [zeros] * -(-columns // lanes)
    with code.loop(0, rows, 1, sums, may_be_empty=False) as k:
        sums[:] = _plus_row(sums, zeros, code.at(b, k * b_row, element))
    total = functools.reduce(lambda x, y: code.pure(x.type, f"fadd {x}, {y.name}"), sums)
    code.finish(code.any_lane(code.pure(vector_of("i1", lanes), f"fcmp uno {total}, {total.name}")))
    return code


@functools.cache
def sparse_rows(element: str, lanes: int, columns: int) -> Routine:
    """A routine that multiplies rows of A by one panel of B, skipping A's zeros.

    It takes a and its masks as in `nonzero_masks`, whether to skip nothing after all, the numbers
    of rows and terms, b and its stride, and then c and an addend as `product_tile` does. Rows of b
    are whole vectors.
    """
    parameters = ["ptr", "ptr", "i1", "i64", "i64", "ptr", "i64", *_TARGET]
    code = Routine("sparse", "void", parameters)
    a, masks, skips_nothing, rows, terms, b, b_row, *target = code.parameters
    zeros = code.splat(code.constant(element, 0), lanes)
    every_term = code.coerce(-1) >> (64 - terms)
    forced = code.select(skips_nothing, every_term, 0)
    with code.loop(0, rows, may_be_empty=False) as row:
        mask = (code.load(code.at(masks, row)) & every_term) | forced
        values = code.at(a, row * 64, element)
        state = [mask, *[zeros] * -(-columns // lanes)]
        with code.loop(0, code.intrinsic("ctpop", mask), 1, state):
            remaining, *sums = state
            k = code.intrinsic("cttz", remaining, code.constant("i1", 1))
            scale = code.splat(code.load(code.at(values, k, element), element), lanes)
            sums = _plus_row(sums, scale, code.at(b, k * b_row, element))
            state[:] = [remaining & (remaining - 1), *sums]
        _write(code, [(row, state[1:])], columns, *target)
    code.finish()
    return code
