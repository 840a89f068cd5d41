"""A contraction on tensor cores, which reads its operands straight into their fragments.

The order of the terms is free, and so is that of a tile's rows and columns. Each thread therefore
takes neighbouring ones, and loads them as one pack along whichever axis is dense.
"""

from __future__ import annotations

from typing import NamedTuple

from eagerflow._src.backends.cuda.code.writer import Names, Writer
from eagerflow._src.backends.cuda.planning.layouts import (
    PRODUCT_STEP,
    WARP,
    Fragments,
    is_packed_access,
    pieces,
    widest_pack,
)
from eagerflow._src.backends.cuda.planning.nests import BATCH, COLUMN, PART, ROW, TERM, Nest
from eagerflow._src.backends.cuda.planning.strides import is_packed
from eagerflow._src.loops.expressions import Expr, in_order
from eagerflow._src.loops.indices import Axis

_TERMS = PRODUCT_STEP // 4  # Of one thread in a step.


class Side(NamedTuple):
    """An operand, of which a thread has `held` rows or columns."""

    name: str
    value: Expr
    axis: Axis
    held: int
    width: int  # How many of those are neighbours.
    term_width: int  # Of its packs along the terms.

    def place(self, holder: str, number: str) -> str:
        """In the tile, of one that a group of four threads holds."""
        width = self.width
        return f"(({number}) / {width} * {8 * width} + ({holder}) * {width} + ({number}) % {width})"


def sides_of(nest: Nest, layout: Fragments) -> tuple[list[Side], int]:
    """Both operands, and how many of a thread's terms are neighbours."""
    assert nest.matrices is not None
    operands = next(node for node in nest.nodes if node.kind == "contract").args
    loads = [[node for node in in_order([x]) if node.kind == "load"] for x in operands]
    terms = widest_pack(loads[0] + loads[1], nest.term, _TERMS)
    sides, counts = [], (2 * layout.down, layout.across)
    for name, value, own, axis, count in zip(
        "ab", operands, loads, nest.matrices[1:3], counts, strict=True
    ):
        is_along_terms = any(is_packed_access(load, nest.term, terms) for load in own)
        width = 1 if is_along_terms else widest_pack(own, axis, min(count, 4))
        sides.append(Side(name, value, axis, count, width, terms if is_along_terms else 1))
    return sides, terms


def result_width(nest: Nest, layout: Fragments) -> int:
    assert nest.matrices is not None
    is_many = 128 * layout.down * layout.across >= 4 * layout.threads
    is_dense = is_packed(nest.matrices.point, nest.matrices.column, 4)
    return 4 if is_many and is_dense and not nest.is_ordered else 1


def write_fragments(out: Writer, nest: Nest, layout: Fragments) -> None:
    assert nest.matrices is not None
    down, across, warps, _, _ = layout
    (a, b), terms = sides_of(nest, layout)
    wide, high = (
        out.size(pieces(b.axis.extent, 8 * across)),
        out.size(pieces(a.axis.extent, 16 * down)),
    )
    batches, rounds = out.size(nest.matrices.batch.extent), out.size(layout.rounds(nest))
    out.line(f"const idx b_start = block % {wide} * {8 * across};")
    out.line(f"const idx a_start = block / {wide} % {high} * {16 * down};")
    out.line(f"const idx i{BATCH} = block / {wide} / {high} % {batches};")
    out.line(f"const idx i{PART} = block / {wide} / {high} / {batches};")
    out.line(f"const u32 warp = threadIdx.x / {WARP}, group = threadIdx.x % {WARP} / 4;")
    out.line("const u32 member = threadIdx.x % 4;")
    out.line(f"const idx terms = {out.size(nest.term.extent)};")
    out.line(f"const idx span = {rounds} * {warps * PRODUCT_STEP}, start = i{PART} * span;")
    out.line(f"float sums[{down}][{across}][4] = {{}};")
    with out.loop("turn", rounds, 4 if down * across <= 2 else 2 if down * across <= 8 else 1):
        out.line(f"const idx step = start + (turn * {warps} + warp) * {PRODUCT_STEP};")
        is_whole = layout.rounds(nest) * warps * layout.parts * PRODUCT_STEP == nest.term.extent
        for side in (a, b):
            _load(out, nest, side, terms, is_whole and not out.is_general)
        _multiply(out, layout)
    out.line(f"__shared__ float parts[{warps}][{16 * down}][{8 * across + 1}];")
    with out.loop("i", down), out.loop("j", across), out.loop("e", 4):
        row, column = a.place("group", "2 * i + e / 2"), b.place("2 * member + e % 2", "j")
        out.line(f"parts[warp][{row}][{column}] = sums[i][j][e];")
    out.line("__syncthreads();")
    _finish(out, nest, layout)


def _load(out: Writer, nest: Nest, side: Side, terms: int, is_whole: bool) -> None:
    """Into `name[row or column][term]`. Past the edge a term is 0, and a row is never stored."""
    name, extent = side.name, out.size(side.axis.extent, side.name)
    out.line(f"float {name}[{side.held}][{_TERMS}];")
    with out.loop("m", side.held // side.width), out.loop("n", _TERMS // side.term_width):
        out.line(f"const idx u = m * {side.width}, e = n * {side.term_width};")
        out.line(f"const idx wanted = {name}_start + {side.place('group', 'u')};")
        out.line(
            f"const idx next = step + e / {terms} * {4 * terms} + member * {terms} + e % {terms};"
        )
        out.line(f"const bool has_term = {'true' if is_whole else 'next < terms'}, live = false;")
        out.line(f"const idx own = wanted < {extent} ? wanted : 0, term = has_term ? next : 0;")
        out.line(f"const idx i{side.axis.number} = own, i{TERM} = term;")
        is_along_terms = side.term_width > 1
        cell = f"{name}[u][e + j]" if is_along_terms else f"{name}[u + j][e]"

        def keep(names: Names) -> None:
            out.line(f"{cell} = has_term ? {names[side.value]} : 0;")

        axis, first = (nest.term, "term") if is_along_terms else (side.axis, "own")
        out.pack(axis, first, max(side.width, side.term_width), {}, [side.value], use=keep)


def _multiply(out: Writer, layout: Fragments) -> None:
    """Tensor cores cut sums short, so each step's are made alone and added with rounding."""
    with out.loop("i", layout.down), out.loop("j", layout.across):
        out.line("float made[4] = {};")
        with out.loop("half", 2):
            out.line("u32 x[4], y[2], x_low[4], y_low[2];")
            parts = (("x", 4, "a[2 * i + e % 2][2 * half + e / 2]"), ("y", 2, "b[j][2 * half + e]"))
            for name, count, value in parts:
                with out.loop("e", count):
                    out.line(f"{name}[e] = high_part({value});")
                    low = f"{value} - bits_as<float>({name}[e])"
                    # Rounding can carry a NaN's bits over into 0, but not those of what is left.
                    kept = f"{value} == {value} ? {name}[e] : 0x7FC00000"
                    out.line(
                        f"{name}_low[e] = bits_as<u32>({low});"
                        if layout.is_exact
                        else f"{name}[e] = {kept};"
                    )
            if layout.is_exact:
                out.line("multiply_add(made, x_low, y); multiply_add(made, x, y_low);")
            out.line("multiply_add(made, x, y);")
        with out.loop("e", 4):
            out.line("sums[i][j][e] += made[e];")


def _finish(out: Writer, nest: Nest, layout: Fragments) -> None:
    assert nest.matrices is not None
    _, row, column, point = nest.matrices
    anchor = next(node for node in nest.nodes if node.kind == "contract")
    width, wide = result_width(nest, layout), 8 * layout.across
    packs = 16 * layout.down * wide // width
    with out.loop("turn", pieces(packs, layout.threads), 2):
        out.line(f"const idx cell = (turn * {layout.threads} + threadIdx.x) * {width};")
        out.line(f"const idx y = cell / {wide}, x = cell % {wide};")
        out.line(f"const idx i{ROW} = a_start + y, i{COLUMN} = b_start + x;")
        inside = (
            f"i{ROW} < {out.size(row.extent, 'a')} && i{COLUMN} < {out.size(column.extent, 'b')}"
        )
        with out.block(f"if (y < {16 * layout.down} && {inside})"):
            out.line("const bool live = may_store;")
            out.line(f"float total[{width}] = {{}};")
            with out.loop("j", width):
                with out.loop("w", layout.warps):
                    out.line("total[j] += parts[w][y][x + j];")
                # The split makes NaN of an infinite operand, so such a result is summed plainly.
                with out.block("if (total[j] - total[j] != 0)"):
                    out.line(f"const idx i{COLUMN} = b_start + x + j;")
                    out.line("total[j] = 0;")
                    out.line("#pragma unroll 1")
                    limit = f"i{TERM} < start + span && i{TERM} < terms"
                    with out.block(f"for (idx i{TERM} = start; {limit}; ++i{TERM})"):
                        names: Names = {}
                        out.define(anchor.args, names)
                        out.line(f"total[j] += {' * '.join(names[x] for x in anchor.args)};")
            out.line(f"const idx point = {out.index(point)};")
            out.pack(nest.point, "point", width, {anchor: "total[j]"}, stores=nest.stores)
