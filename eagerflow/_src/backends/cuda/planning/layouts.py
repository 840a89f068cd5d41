"""Chooses how a nest is laid over blocks and threads."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from eagerflow._src.backends.cuda.planning.nests import Nest
from eagerflow._src.backends.cuda.planning.strides import is_packed, step_along
from eagerflow._src.backends.cuda.target import Target
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import Expr
from eagerflow._src.loops.indices import Axis, Digit

WARP, ONE_BLOCK_THREADS = 32, 512
TILE_SIDE = 32
PRODUCT_STEP = 16  # The terms that a warp takes at a time.
HELD_ELEMENTS = 24  # Of a row, in each thread's registers.
_THREADS, _MOST_SHARERS = 256, 512
_WIDEST_PACK = 8
_SHARED_BYTES = 48 << 10
_FEWEST_TRANSPOSED, _MOST_TRANSPOSED_LOADS = 1 << 16, 4


def pieces(count: int, size: int) -> int:
    return -(-count // size)


def _power_of_two(count: int) -> int:
    return 1 << (max(count, 1) - 1).bit_length()


class Teams(NamedTuple):
    """A team of threads takes `lanes` packs of points, and `sharers` divide each one's terms.

    Neighbouring threads are lanes, if there are several. A pack runs along the points, or
    `along_terms`. Several blocks may each take one of `parts` of the terms.
    """

    threads: int
    lanes: int = 1
    sharers: int = 1
    width: int = 1
    along_terms: bool = False
    parts: int = 1

    def blocks(self, nest: Nest) -> int:
        packs = nest.point.extent // (1 if self.along_terms else self.width)
        return pieces(packs, self.threads // self.sharers) * self.parts

    def rounds(self, nest: Nest) -> int:
        packs = nest.term.extent // (self.width if self.along_terms else 1)
        return pieces(packs, self.sharers * self.parts)


class Tiles(NamedTuple):
    """Square tiles of the points, through which `loads` are read down and used across."""

    across: int  # The points from one row of a tile to the next.
    down: int
    loads: tuple[Expr, ...]
    threads: int = _THREADS
    parts: int = 1

    def blocks(self, nest: Nest) -> int:
        planes = nest.point.extent // (self.across * self.down)
        return planes * pieces(self.across, TILE_SIDE) * pieces(self.down, TILE_SIDE)


class Fragments(NamedTuple):
    """A block makes 16 `down` by 8 `across` results on tensor cores. Its warps divide the terms."""

    down: int
    across: int
    warps: int
    parts: int
    is_exact: bool  # It takes three TF32 products for each, which gives float32's accuracy.

    @property
    def threads(self) -> int:
        return WARP * self.warps

    def blocks(self, nest: Nest) -> int:
        assert nest.matrices is not None
        batch, row, column, _ = nest.matrices
        tiles = pieces(row.extent, 16 * self.down) * pieces(column.extent, 8 * self.across)
        return batch.extent * tiles * self.parts

    def rounds(self, nest: Nest) -> int:
        return pieces(nest.term.extent, PRODUCT_STEP * self.warps * self.parts)


Layout: TypeAlias = Teams | Tiles | Fragments


def is_packed_access(access: Expr, axis: Axis, width: int) -> bool:
    return width > 1 and not access.args and is_packed(access.detail.at, axis, width)


def widest_pack(accesses: list[Expr], axis: Axis, most: int = _WIDEST_PACK) -> int:
    """The elements in 16 bytes of the narrowest type, or as many as some access can take."""
    for width in (8, 4, 2):
        packed = [x for x in accesses if width <= most and is_packed_access(x, axis, width)]
        if any(x.detail.dtype.itemsize * width <= 16 for x in packed):
            return width
    return 1


def _moving(nest: Nest) -> list[Expr]:
    """The accesses that move with every loop, and so carry the traffic."""
    everything = [*nest.loads, *[store.target for store in nest.stores]]
    axes = {axis for axis in (nest.point, nest.term) if axis.extent > 1}
    return [x for x in everything if axes <= nest.axes_of[x]] or everything


def _runs_along_terms(nest: Nest) -> bool:
    def traffic(axis: Axis) -> int:
        near = [x for x in _moving(nest) if abs(step_along(x.detail.at, axis)) == 1]
        return sum(x.detail.dtype.itemsize for x in near)

    return nest.term.extent > 1 and traffic(nest.term) >= traffic(nest.point)


def layout_of(nest: Nest, target: Target) -> Layout:
    if nest.matrices is not None:
        return _fragments(nest, target)
    if nest.turn.extent > 1:
        return Teams(WARP)
    if nest.term.extent == 1:
        return _tiles(nest) or _columns(nest, target)
    return _rows(nest, target) if _runs_along_terms(nest) else _columns(nest, target)


def layout_in_one_block(nest: Nest) -> Teams:
    points, terms = _power_of_two(nest.point.extent), _power_of_two(nest.term.extent)
    if nest.turn.extent > 1:
        return Teams(ONE_BLOCK_THREADS)
    sharers = max(1, min(terms, ONE_BLOCK_THREADS // points))
    if _runs_along_terms(nest):
        return Teams(ONE_BLOCK_THREADS, 1, sharers, along_terms=True)
    return Teams(ONE_BLOCK_THREADS, min(points, WARP), sharers)


def _width(nest: Nest, axis: Axis, target: Target) -> int:
    """A small nest does better with more threads than with wider ones."""
    is_atomic = any(store.combine for store in nest.stores)
    most = 1 if is_atomic else max(1, 4 * nest.work // target.resident_threads)
    return widest_pack(_moving(nest), axis, most)


def _parts(threads: int, rounds: int, target: Target) -> int:
    """How many blocks divide the terms, where too few threads would each take many."""
    if 2 * threads > target.resident_threads or rounds <= 16:
        return 1
    return pieces(rounds, max(4, rounds * threads // target.resident_threads))


def _rows(nest: Nest, target: Target) -> Teams:
    points, width = nest.point.extent, _width(nest, nest.term, target)
    packs = nest.term.extent // width
    sharers = min(_power_of_two(packs), WARP)
    while sharers < _MOST_SHARERS:
        rounds, is_sparse = pieces(packs, sharers), points * sharers < target.resident_threads
        if rounds * width <= HELD_ELEMENTS and not (is_sparse and rounds > 4):
            break
        sharers *= 2
    threads = max(sharers, _THREADS if points * sharers >= target.resident_threads else 4 * WARP)
    parts = _parts(points * sharers, pieces(packs, sharers), target)
    return Teams(threads, 1, sharers, width, True, parts)


def _columns(nest: Nest, target: Target) -> Teams:
    terms, width = nest.term.extent, _width(nest, nest.point, target)
    packs = nest.point.extent // width
    if terms <= 4 or 2 * packs > target.resident_threads:
        return Teams(_THREADS if packs > target.processors * _THREADS else 4 * WARP, 1, 1, width)
    # Eight lanes still read whole sectors, and leave more blocks.
    lanes = min(_power_of_two(packs), WARP if packs >= WARP * target.processors else 8)
    wanted = min(_power_of_two(terms // 4), _power_of_two(target.resident_threads // packs))
    sharers = min(wanted, (_MOST_SHARERS if width <= 4 else _THREADS) // lanes)
    parts = _parts(pieces(packs, lanes) * lanes * sharers, pieces(terms, sharers), target)
    return Teams(max(lanes * sharers, 4 * WARP), lanes, sharers, width, False, parts)


def _tiles(nest: Nest) -> Tiles | None:
    if nest.point.extent < _FEWEST_TRANSPOSED or nest.is_ordered:
        return None
    by_digit: dict[Digit, list[Expr]] = {}
    for load in nest.loads:
        if not load.args and abs(step_along(load.detail.at, nest.point)) > 1:
            for atom, weight in load.detail.at.terms.items():
                if isinstance(atom, Digit) and weight == 1 and atom.index == ix.of(nest.point):
                    by_digit.setdefault(atom, []).append(load)
    for digit, loads in by_digit.items():
        is_whole = not nest.point.extent % (digit.divisor * digit.extent)
        if is_whole and min(digit.divisor, digit.extent) >= TILE_SIDE // 4:
            return Tiles(digit.divisor, digit.extent, tuple(loads[:_MOST_TRANSPOSED_LOADS]))
    return None


def _fragments(nest: Nest, target: Target) -> Fragments:
    """The largest tile that gives every processor a block: it reads the operands least often."""
    assert nest.matrices is not None
    steps, processors = pieces(nest.term.extent, PRODUCT_STEP), target.processors
    rows, columns = nest.matrices.row.extent, nest.matrices.column.extent
    operands = next(node for node in nest.nodes if node.kind == "contract").args
    is_narrow = all((x.detail if x.kind == "load" else x).dtype.itemsize == 2 for x in operands)
    for down, across, wanted in ((4, 4, 3), (2, 4, 0.9), (2, 2, 0.9), (1, 2, 0.9), (1, 1, 0)):
        down, across = (
            min(down, _power_of_two(rows // 16)),
            min(across, _power_of_two(columns // 8)),
        )
        layout = Fragments(down, across, 1, 1, not (is_narrow or target.allows_tf32))
        if (blocks := layout.blocks(nest)) * max(1, steps // 128) >= wanted * processors:
            break
    room = _SHARED_BYTES // (16 * down * (8 * across + 1) * 4)
    enough = max(4, _power_of_two(8 * processors // blocks))
    warps = min(enough, _power_of_two(steps), _power_of_two(room + 1) // 2, 16)
    rounds = pieces(steps, warps)
    parts = min(pieces(16 * processors, blocks * warps), rounds // 4) if rounds > 16 else 1
    return layout._replace(warps=warps, parts=parts)
