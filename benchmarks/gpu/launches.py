"""The cost of each task in a plan, from the way that its threads are laid over memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.gpu import costs
from benchmarks.gpu.costs import Cost, Work
from eagerflow._src.backends.cuda.code.fragments import result_width, sides_of
from eagerflow._src.backends.cuda.code.writer import unnamed
from eagerflow._src.backends.cuda.frames import Memory, Move
from eagerflow._src.backends.cuda.libraries.attention import Backward, Forward
from eagerflow._src.backends.cuda.libraries.blas import Product
from eagerflow._src.backends.cuda.libraries.convolutions import Convolution
from eagerflow._src.backends.cuda.planning import layouts
from eagerflow._src.backends.cuda.planning.layouts import Fragments, Teams, Tiles, pieces
from eagerflow._src.backends.cuda.planning.nests import Nest
from eagerflow._src.backends.cuda.planning.tasks import Generated, Stage

_LANES = np.arange(32)
_BUS_TRIP = 1.5  # What the recorded round trip leaves for one read of the host's memory.
_MMA_INSTRUCTIONS = 4  # The issue slots that one takes, at 300 TFLOP/s.


def _sectors(
    nest: Nest, accesses: Sequence[Any], at: dict[Any, Any], axis: Any, width: int
) -> float:
    """For one pack of each thread in a warp."""
    total = 0.0
    for access in accesses:
        size = access.detail.dtype.itemsize
        if layouts.is_packed_access(access, axis, width):
            total += costs.sectors_of(access, size, at, width)
        elif axis in nest.axes_of[access]:
            # Neighbouring requests for one sector are served together by the first-level cache.
            spread = {
                x: np.add.outer(value + 0 * _LANES, np.arange(width) * (x == axis))
                for x, value in at.items()
            }
            total += costs.sectors_of(access, size, spread)
        else:
            total += costs.sectors_of(access, size, at)
    return total


def _accesses(stores: Sequence[Any], values: Sequence[Any], known: Any) -> tuple[list[Any], int]:
    roots = [*values, *[part for store in stores for part in (*store.target.args, store.value)]]
    nodes = unnamed(roots, known)
    accesses = [x for x in nodes if x.kind == "load"] + [store.target for store in stores]
    return accesses, costs.instructions_of(nodes) + len(stores)


def _indexing(accesses: Sequence[Any]) -> int:
    digits = {atom for x in accesses for atom in x.detail.at.atoms() if hasattr(atom, "divisor")}
    return 4 * len(digits) + 2 * len(accesses) + 4


def _footprint(nest: Nest) -> float:
    """A buffer counts once for reading and once for writing."""
    total: dict[Any, int] = {}
    for writes, accesses in enumerate((nest.loads, [store.target for store in nest.stores])):
        for x in {x.detail: x for x in accesses}.values():
            buffer = x.detail.buffer
            own = costs.footprint_of(x, x.detail.dtype.itemsize, list(nest.axes_of[x]), buffer.size)
            total[buffer, writes] = min(buffer.size, total.get((buffer, writes), 0) + own)
    return sum(total.values())


def _teams(nest: Nest, layout: Teams) -> Work:
    _, lanes, sharers, width, along_terms, _ = layout
    points, terms = (1, width) if along_terms else (width, 1)
    own = (_LANES // (lanes * sharers) * lanes + _LANES % lanes) * points % nest.point.extent
    at = {nest.point: own, nest.term: _LANES // lanes % sharers * terms % nest.term.extent}
    axis, rounds = nest.term if along_terms else nest.point, layout.rounds(nest)
    is_held = along_terms and rounds * terms <= layouts.HELD_ELEMENTS
    known: set[Any] = set()
    sectors = trips = instructions = 0.0
    for number, (reductions, stores) in enumerate(nest.passes):
        values = [node.args[0] for node in reductions]
        accesses, count = _accesses(stores, values, known)
        moving = [x for x in accesses if nest.term in nest.axes_of[x]]
        sectors += rounds * _sectors(nest, moving, at, axis, width)
        sectors += _sectors(nest, [x for x in accesses if x not in moving], at, axis, width)
        # What does not depend on the term leaves the loop.
        inner = [
            x
            for x in unnamed([*values, *[s.value for s in stores]], known)
            if nest.term in nest.axes_of[x]
        ]
        each = costs.instructions_of(inner) + len(reductions) + len(stores)
        instructions += count + rounds * (width * each + _indexing(moving))
        instructions += (
            len(reductions) * points * (4 * math.log2(min(sharers, 32)) + lanes * sharers // 16)
        )
        trips += (not number) if is_held else pieces(rounds, 4)
        known |= {*reductions, *(unnamed(values, known) if is_held else ())}
    accesses, count = _accesses([store for store in nest.stores if not store.is_inner], [], known)
    sectors += _sectors(nest, accesses, at, nest.point, points) * min(1, 32 / (lanes * sharers))
    trips += any(x in nest.loads for x in accesses) + any(x.args for x in nest.loads)
    instructions += (points * count + _indexing(accesses)) * (1 if sharers == 1 else 0.5)
    blocks, warps, turns = layout.blocks(nest), layout.threads // 32, nest.turn.extent
    sectors *= min(blocks * warps, nest.point.extent / points * sharers * layout.parts / 32 + 1)
    return Work(
        blocks,
        warps,
        max(trips, 1) * turns,
        sectors * turns,
        _footprint(nest),
        instructions * turns,
    )


def _tiles(nest: Nest, layout: Tiles) -> Work:
    accesses, count = _accesses(nest.stores, [], set(layout.loads))
    across = _sectors(nest, accesses, {nest.point: _LANES}, nest.point, 1)
    down = _sectors(nest, layout.loads, {nest.point: _LANES * layout.across}, nest.point, 1)
    instructions = 4 * (count + _indexing([*accesses, *layout.loads]) + 12)
    return Work(
        layout.blocks(nest),
        8,
        2,
        layout.blocks(nest) * 32 * (across + down),
        _footprint(nest),
        instructions,
    )


def _fragments(nest: Nest, layout: Fragments) -> Work:
    (sides, terms), rounds = sides_of(nest, layout), layout.rounds(nest)
    group, member = _LANES // 4, _LANES % 4
    sectors, step = (
        0.0,
        layout.down * layout.across * ((6 if layout.is_exact else 2) * _MMA_INSTRUCTIONS + 4),
    )
    for side in sides:
        at = {side.axis: group * side.width % side.axis.extent, nest.term: member * terms}
        axis, width = (nest.term, terms) if side.term_width > 1 else (side.axis, side.width)
        loads, count = _accesses([], [side.value], set())
        sectors += rounds * 4 * side.held / width * _sectors(nest, loads, at, axis, width)
        step += 4 * side.held * (3 + count) + side.held * _indexing(loads) / 2
    width, wide = result_width(nest, layout), 8 * layout.across
    anchors = {node for node in nest.nodes if node.kind == "contract"}
    accesses, count = _accesses(nest.stores, [], anchors)
    assert nest.matrices is not None
    _, row, column, point = nest.matrices
    cells = {row: _LANES * width // wide % row.extent, column: _LANES * width % wide}
    turns = 16 * layout.down * wide / width / layout.threads
    sectors += turns * _sectors(
        nest, accesses, {nest.point: costs.places(point, cells)}, nest.point, width
    )
    last = math.ceil(turns) * (width * (count + 2 * layout.warps) + _indexing(accesses))
    trips = (
        pieces(rounds, max(1, min(4, 16 // (layout.down * layout.across))))
        + pieces(math.ceil(turns), 2)
        + 1
    )
    blocks = layout.blocks(nest)
    # Its products are independent, so a thread does not wait for each instruction.
    work = Work(
        blocks,
        layout.warps,
        trips,
        blocks * layout.warps * sectors,
        _footprint(nest),
        rounds * step + last,
    )
    return work._replace(overlap=2, resident=16)


def work_of(stage: Stage) -> Work:
    nest, layout = stage
    if isinstance(layout, Teams):
        return _teams(nest, layout)
    return _tiles(nest, layout) if isinstance(layout, Tiles) else _fragments(nest, layout)


def _in_one_block(stage: Stage) -> float:
    work = work_of(stage)
    issue = max(work.warps / 4, 4) * work.instructions / costs.CYCLES
    return work.blocks * (work.trips * costs.STAGE + issue)


def _move(move: Move) -> Cost:
    def size(is_pinned: bool) -> int:
        return sum(
            r.size
            for r in move.ranges
            if (Memory.PINNED in (r.source[0], r.target[0])) == is_pinned
        )

    busy = 2 * size(False) / costs.MEMORY_BYTES + size(True) / costs.BUS_BYTES
    reads = any(r.source[0] is Memory.PINNED for r in move.ranges)
    return Cost(costs.NODE + costs.STAGE + busy + _BUS_TRIP * reads, busy)


def _library(routine: Any) -> Cost:
    if isinstance(routine, Product):
        sizes = routine.a.dtype.itemsize, routine.c.dtype.itemsize
        return costs.product_cost(*routine.a.shape, routine.b.shape[2], *sizes)
    if isinstance(routine, Convolution):
        is_thin = routine.shapes[0][-1] < 16
        rate = costs.THIN_CONVOLUTION_FLOPS if is_thin else costs.CONVOLUTION_FLOPS
        moved = sum(map(math.prod, routine.shapes)) * routine.dtype.itemsize
        busy = max(2 * routine.multiplications / rate, moved / costs.MEMORY_BYTES)
        return Cost(4 + busy, busy)
    forward: Forward = routine.forward if isinstance(routine, Backward) else routine
    flops = (
        math.prod(forward.query.shape) * forward.key.shape[2] * (4 if routine is forward else 10)
    )
    busy = flops / costs.ATTENTION_FLOPS[forward.is_causal][routine is not forward]
    return Cost(max(busy, 10), busy)


def cost_of_task(task: Any) -> Cost:
    if not isinstance(task, Generated):
        return _move(task.routine) if isinstance(task.routine, Move) else _library(task.routine)
    if task.is_one_block:
        return Cost(costs.NODE + sum(map(_in_one_block, task.stages)), 0)
    alone, busy = costs.cost_of(work_of(stage := task.stages[0]))
    return Cost(alone + costs.PRODUCT_START * isinstance(stage.layout, Fragments), busy)
