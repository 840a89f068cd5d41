"""Elementwise work, reductions and scatters, by teams of threads; and tiled transposition."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from eagerflow._src.backends.cuda.code.expressions import literal, operation, value_type
from eagerflow._src.backends.cuda.code.writer import Names, Writer
from eagerflow._src.backends.cuda.planning.layouts import (
    HELD_ELEMENTS,
    TILE_SIDE,
    WARP,
    Teams,
    Tiles,
    pieces,
)
from eagerflow._src.backends.cuda.planning.nests import PART, POINT, TERM, TURN, Nest
from eagerflow._src.compiler.kernels import Store
from eagerflow._src.loops.expressions import Expr
from eagerflow._src.loops.fields import identity_of

_SHORT_SUM = 32  # Longer ones are added up in runs of so many rounds, which keeps float32 accurate.


def write_teams(out: Writer, nest: Nest, layout: Teams) -> None:
    """The work of block number `block`, of which nothing is stored unless `may_store` holds."""
    _Teams(out, nest, layout).write()


class _Teams:
    def __init__(self, out: Writer, nest: Nest, layout: Teams) -> None:
        self.out, self.nest, self.layout = out, nest, layout
        self.points = 1 if layout.along_terms else layout.width  # Of one thread.
        self.terms = layout.width if layout.along_terms else 1  # Of one round.
        self.totals: Names = {}

    def write(self) -> None:
        out, nest, (threads, lanes, sharers, _, _, parts) = self.out, self.nest, self.layout
        team, tile = lanes * sharers, "block"
        if parts > 1:
            tiles = out.size(self.layout.blocks(nest) // parts, "tiles")
            out.line(f"const idx i{PART} = block / {tiles};")
            tile = f"block % {tiles}"
        out.line(f"const u32 sharer = threadIdx.x / {lanes} % {sharers};")
        own = f"threadIdx.x / {team} * {lanes} + threadIdx.x % {lanes}"
        out.line(f"const idx wanted = ({tile} * {threads // sharers} + {own}) * {self.points};")
        # Threads without a point go through the motions on the first, so that all reach barriers.
        out.line(f"const bool has_point = wanted < {out.size(nest.point.extent)};")
        out.line("const idx point = has_point ? wanted : 0;")
        with ExitStack() as turns:
            if nest.turn.extent > 1:
                turns.enter_context(out.loop(f"i{TURN}", out.size(nest.turn.extent), None))
            for reductions, stores in nest.passes:
                self.one_pass(reductions, stores)
            if outer := [store for store in nest.stores if not store.is_inner]:
                if sharers > 1:  # The others may still be reading what is about to be replaced.
                    out.line("__syncthreads();" if team > WARP else "__syncwarp();")
                with out.block("if (has_point && !sharer)"):
                    out.line("const bool live = may_store;")
                    out.pack(nest.point, "point", self.points, self.totals, stores=outer)

    def declare(self, reductions: Sequence[Expr]) -> Names:
        names = {node: self.out.new_name("total") for node in reductions}
        for node, name in names.items():
            start = ", ".join(
                [literal(identity_of(node.detail[0], node.dtype), node.dtype)] * self.points
            )
            self.out.line(f"{value_type(node.dtype)} {name}[] = {{{start}}};")
        return names

    def one_pass(self, reductions: Sequence[Expr], stores: Sequence[Store]) -> None:
        out, layout = self.out, self.layout
        rounds, totals = layout.rounds(self.nest), self.declare(reductions)
        if layout.along_terms and rounds * self.terms <= HELD_ELEMENTS:
            # Unrolled passes share their loads, so the row stays in registers.
            with out.loop("turn", rounds):
                self.one_round("turn", rounds, totals, stores)
        elif rounds <= _SHORT_SUM or not reductions:
            with out.loop("turn", out.size(rounds), 4):
                self.one_round("turn", rounds, totals, stores)
        else:
            sums_of_floats = [x for x in reductions if x.detail[0] == "add" and x.dtype.kind == "f"]
            lost = self.declare(sums_of_floats)
            with out.loop("run", out.size(pieces(rounds, _SHORT_SUM)), 1):
                sums = self.declare(reductions)
                out.line(f"const idx left = {out.size(rounds)} - run * {_SHORT_SUM};")
                with out.loop("turn", f"(left < {_SHORT_SUM} ? left : {_SHORT_SUM})", 4):
                    self.one_round(f"(run * {_SHORT_SUM} + turn)", rounds, sums, stores)
                with out.loop("j", self.points):
                    for node, name in totals.items():
                        total, run = f"{name}[j]", f"{sums[node]}[j]"
                        if node in lost:
                            out.line(f"add_carefully({total}, {lost[node]}[j], {run});")
                        else:
                            out.line(f"{total} = {_combined(node, total, run)};")
        team = layout.lanes * layout.sharers
        for node, name in totals.items():
            if layout.sharers > 1:
                type = value_type(node.dtype)
                combine = f"[]({type} x, {type} y) {{ return {_combined(node, 'x', 'y')}; }}"
                out.line(
                    f"share<{layout.threads}, {team}, {layout.lanes}>({name}, room, {combine});"
                )
                room = self.points * layout.threads * node.dtype.itemsize * (team > WARP)
                out.shared_bytes = max(out.shared_bytes, room, 1)
            self.totals[node] = f"{name}[{'j' if self.points > 1 else 0}]"

    def one_round(self, turn: str, rounds: int, totals: Names, stores: Sequence[Store]) -> None:
        out, nest, layout = self.out, self.nest, self.layout
        if layout.parts > 1:
            turn = f"(i{PART} * {out.size(rounds)} + {turn})"
        out.line(f"const idx next = ({turn} * {layout.sharers} + sharer) * {self.terms};")
        is_whole = rounds * layout.sharers * layout.parts * self.terms == nest.term.extent
        inside = f"next < {out.size(nest.term.extent, 'terms')}"
        out.line(f"const bool has_term = {'true' if is_whole and not out.is_general else inside};")
        out.line("const bool live = may_store && has_point && has_term;")
        out.line("const idx term = has_term ? next : 0;")

        def accumulate(names: Names) -> None:
            for node, name in totals.items():
                total = f"{name}[{'j' if self.points > 1 else 0}]"
                out.line(f"if (has_term) {total} = {_combined(node, total, names[node.args[0]])};")

        axis, first = (nest.term, "term") if layout.along_terms else (nest.point, "point")
        out.line(f"const idx i{POINT} = point, i{TERM} = term;")
        terms = [node.args[0] for node in totals]
        out.pack(axis, first, layout.width, self.totals, terms, stores, accumulate)


def _combined(reduction: Expr, x: str, y: str) -> str:
    return (
        f"({value_type(reduction.dtype)})({operation(reduction.detail[0], reduction.dtype, x, y)})"
    )


def write_tiles(out: Writer, nest: Nest, layout: Tiles) -> None:
    across, down = out.size(layout.across), out.size(layout.down)
    wide, high = (out.size(pieces(n, TILE_SIDE)) for n in (layout.across, layout.down))
    out.line(f"const idx left = block % {wide} * {TILE_SIDE};")
    out.line(f"const idx top = block / {wide} % {high} * {TILE_SIDE};")
    out.line(f"const idx plane = block / {wide} / {high} * {down};")
    tiles = {load: out.new_name("tile") for load in layout.loads}
    for load, name in tiles.items():
        out.line(f"__shared__ {value_type(load.dtype)} {name}[{TILE_SIDE}][{TILE_SIDE + 1}];")
    cells = {load: f"{name}[y][x]" for load, name in tiles.items()}

    def fill(names: Names) -> None:
        for load, cell in cells.items():
            out.line(f"{cell} = {names[load]};")

    warps = layout.threads // WARP
    for near, far in ("yx", "xy"):
        with out.loop("turn", TILE_SIDE // warps):
            out.line(f"const idx {near} = threadIdx.x % {WARP};")
            out.line(f"const idx {far} = turn * {warps} + threadIdx.x / {WARP};")
            out.line(f"const bool has_point = left + x < {across} && top + y < {down};")
            out.line("const bool live = may_store && has_point;")
            out.line(f"const idx point = has_point ? (plane + top + y) * {across} + left + x : 0;")
            if near == "y":
                out.pack(nest.point, "point", 1, {}, layout.loads, use=fill)
            else:
                out.pack(nest.point, "point", 1, cells, stores=nest.stores)
        if near == "y":
            out.line("__syncthreads();")
