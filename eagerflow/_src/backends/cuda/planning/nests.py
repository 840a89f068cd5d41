"""A kernel with its loops flattened to points and terms, so that neighbours can share them."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.backends.cuda.planning.strides import are_apart, common_factor
from eagerflow._src.compiler.kernels import Kernel, Store, axes_used
from eagerflow._src.compiler.schedule import Buffer, Copy, Launch
from eagerflow._src.core.caching import cached_property
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import FLOAT32, Expr, Type, in_order, rewrite
from eagerflow._src.loops.fields import compute_type
from eagerflow._src.loops.indices import Axis, Index

# The numbers of the axes. Only a contraction's operands use the last three.
POINT, TERM, TURN, PART, BATCH, ROW, COLUMN = range(7)
SAME = "same"  # A patch's way to combine, where the points that meet all store one value.
_FEWEST_IN_PRODUCT = 4  # With fewer rows or columns, a contraction is a plain reduction.


class Place(NamedTuple):
    """The detail of a nest's "load"."""

    buffer: Buffer
    at: Index
    dtype: Type  # As stored.


class Access(NamedTuple):
    buffer: Buffer
    at: Index | None  # None if it may be anywhere.
    writes: bool
    unit: int = 0  # The bytes that `at` counts in. A copy has its own.

    def clashes_with(self, other: Access) -> bool:
        if self.buffer is not other.buffer or not (self.writes or other.writes):
            return False
        if self.at is None or other.at is None or self.unit != other.unit:
            return True
        return not are_apart(self.at, other.at)


class Matrices(NamedTuple):
    """The axes of a contraction's results, and the point that each result belongs to."""

    batch: Axis
    row: Axis
    column: Axis
    point: Index


@dataclass(frozen=True, eq=False)
class Nest:
    """Every load sees memory as it was before the nest. A store is inner if it is for each term.

    A store that combines is atomic, unless there are turns: one thread takes those in order.
    """

    point: Axis
    term: Axis
    turn: Axis
    stores: tuple[Store, ...]
    is_ordered: bool = False
    matrices: Matrices | None = None

    @cached_property
    def nodes(self) -> list[Expr]:
        return in_order(part for store in self.stores for part in (*store.target.args, store.value))

    @cached_property
    def loads(self) -> list[Expr]:
        return [node for node in self.nodes if node.kind == "load"]

    @cached_property
    def accesses(self) -> list[Access]:
        uses = [(load, False) for load in self.loads] + [(s.target, True) for s in self.stores]
        return [
            Access(x.detail.buffer, None if x.args else x.detail.at, w, x.detail.dtype.itemsize)
            for x, w in uses
        ]

    @cached_property
    def may_fail(self) -> bool:
        return any(node.kind == "check" for node in self.nodes)

    @cached_property
    def depths(self) -> dict[Expr, int]:
        """How many reductions each node waits for, one after another."""
        depths: dict[Expr, int] = {}
        for node in self.nodes:
            below = max((depths[arg] for arg in node.args), default=0)
            depths[node] = below + (node.kind in ("reduce", "contract"))
        return depths

    @cached_property
    def passes(self) -> list[tuple[list[Expr], list[Store]]]:
        """The reductions and stores of each pass over the terms. Only the last one stores."""
        reductions = [node for node in self.nodes if node.kind == "reduce"]
        inner = [store for store in self.stores if store.is_inner]
        waits = [self.depths[x] + 1 for s in inner for x in (*s.target.args, s.value)]
        count = max([*[self.depths[node] for node in reductions], *waits], default=0)
        return [
            ([node for node in reductions if self.depths[node] == n], inner if n == count else [])
            for n in range(1, count + 1)
        ]

    @cached_property
    def axes_of(self) -> dict[Expr, frozenset[Axis]]:
        return axes_used(in_order(part for store in self.stores for part in store[:2]))

    @property
    def work(self) -> int:
        return self.point.extent * self.term.extent * self.turn.extent

    def with_stores(self, stores: Iterable[Store]) -> Nest:
        return dataclasses.replace(self, stores=tuple(stores))

    @property
    def summary(self) -> str:
        kinds = dict.fromkeys(n.kind for n in self.nodes if n.kind not in ("load", "const"))
        shape = [axis.extent for axis in (self.matrices[:3] if self.matrices else [self.point])]
        over = f" over {self.term.extent}" * (self.term.extent > 1)
        return f"{shape}{over}: {', '.join(kinds) or 'copy'}"


def count_of(axes: Sequence[Axis]) -> int:
    return math.prod(axis.extent for axis in axes)


def flat(axes: Sequence[Axis]) -> Index:
    return ix.flatten([ix.of(axis) for axis in axes], [axis.extent for axis in axes])


def _digits(axes: Sequence[Axis], position: Index) -> dict[Axis, Index]:
    return dict(zip(axes, ix.unflatten(position, [axis.extent for axis in axes]), strict=True))


def copying(copy: Copy) -> Launch:
    """In the widest words that fit, so that one element of any type stays one."""
    dtype = np.dtype(f"u{math.gcd(copy.target.size, 8)}")
    axis = Axis(0, copy.target.size // dtype.itemsize)
    target, source = (Expr("load", dtype, (), (number, ix.of(axis))) for number in range(2))
    store = Store(target, source, False, None)
    return Launch(Kernel((axis,), (), (dtype, dtype), (store,), (), False), list(copy))


def matrix_axes(kernel: Kernel) -> tuple[list[Axis], list[Axis], list[Axis]] | None:
    """The batch, row and column axes of a contraction that is a product of matrices."""
    if kernel.anchor is None or kernel.anchor.kind != "contract":
        return None
    used = axes_used(kernel.nodes)
    a, b = (used[operand] for operand in kernel.anchor.args)
    rows = [axis for axis in kernel.axes if axis not in b]
    columns = [axis for axis in kernel.axes if axis not in a and axis not in rows]
    if min(count_of(rows), count_of(columns)) < _FEWEST_IN_PRODUCT:
        return None
    return [axis for axis in kernel.axes if axis not in rows + columns], rows, columns


def _parallel_axes(kernel: Kernel, is_deterministic: bool) -> Sequence[Axis]:
    """Those that threads may share, with atomic stores if need be."""
    target, value, _, combine = kernel.stores[-1]
    if not kernel.is_ordered or combine == SAME or (combine is None and value.kind == "const"):
        return kernel.axes
    is_exact = value.dtype.kind != "f" or combine in ("max", "min")
    if combine and (is_exact or not is_deterministic):
        return kernel.axes
    if not target.args:
        return kernel.independent_axes
    # Indices from data pick whole slices, so the axes within a slice keep points apart.
    size, terms = common_factor(target.args[0]), target.detail[1].terms
    within = Index({axis: weight for axis, weight in terms.items() if weight % size})
    low, high = within.bounds()
    axes = [axis for axis in kernel.axes if axis in within.terms]
    return axes if high - low < size and ix.is_one_to_one(within, axes) else ()


def nest_of(launch: Launch, is_deterministic: bool, has_tensor_cores: bool, terms: int = 1) -> Nest:
    """A kernel without a reduction is taken as rows of `terms` elements."""
    kernel = launch.kernel
    parallel = _parallel_axes(kernel, is_deterministic)
    serial = [axis for axis in kernel.axes if axis not in parallel]
    point, turn = Axis(POINT, count_of(parallel) // terms), Axis(TURN, count_of(serial))
    term = Axis(TERM, count_of(kernel.inner_axes) * terms)
    values = _digits(parallel, flat([point, term]) if terms > 1 else ix.of(point))
    values |= _digits(serial, ix.of(turn)) | _digits(kernel.inner_axes, ix.of(term))
    matrices, factors = None, None
    fits = has_tensor_cores and not serial and kernel.anchor and kernel.anchor.dtype == FLOAT32
    if fits and (groups := matrix_axes(kernel)):
        matrices, factors = _as_matrices(launch, groups, term)

    def anchored(node: Expr) -> Expr:
        if factors:
            return Expr("contract", node.dtype, factors, (term,))
        if node.kind == "contract":
            return Expr("reduce", node.dtype, (node.args[0] * node.args[1],), ("add", (term,)))
        return Expr("reduce", node.dtype, node.args, (node.detail[0], (term,)))

    new = _moved(launch, kernel.nodes, values, anchored)
    stores = []
    for target, value, is_inner, combine in kernel.stores:
        target, value, combine = new[target], new[value], None if combine == SAME else combine
        if combine and (serial or not kernel.is_ordered):
            value, combine = ex.primitive(combine, target, value), None
        stores.append(Store(target, value, is_inner or terms > 1, combine))
    return Nest(point, term, turn, tuple(stores), kernel.is_ordered, matrices)


def _moved(
    launch: Launch, nodes: Iterable[Expr], values: dict[Axis, Index], anchored: Any = None
) -> dict[Expr, Expr]:
    def change(node: Expr) -> Expr:
        if node.kind == "load":
            number, at = node.detail
            dtype = launch.kernel.buffer_types[number]
            place = Place(launch.buffers[number], at.substitute(values), dtype)
            return Expr("load", node.dtype, node.args, place)
        if node.kind == "position":
            return ex.position(node.detail.substitute(values))
        return anchored(node) if node.kind in ("reduce", "contract") else node

    return rewrite(nodes, change)


def _as_matrices(
    launch: Launch, groups: tuple[list[Axis], ...], term: Axis
) -> tuple[Matrices, tuple[Expr, ...]]:
    kernel, (batch, rows, columns) = launch.kernel, groups
    assert kernel.anchor is not None
    operands = kernel.anchor.args
    if kernel.axes[-1] in rows:  # Results are written along the columns.
        rows, columns, operands = columns, rows, operands[::-1]
    values, axes = _digits(kernel.inner_axes, ix.of(term)), []
    for number, group in zip((BATCH, ROW, COLUMN), (batch, rows, columns), strict=True):
        axes.append(Axis(number, count_of(group)))
        values |= _digits(group, ix.of(axes[-1]))
    new = _moved(launch, operands, values)
    point = flat(kernel.axes).substitute(values)
    return Matrices(axes[0], axes[1], axes[2], point), tuple(new[x] for x in operands)


def joined(first: Nest, second: Nest) -> Nest | None:
    """Both as one, in which values pass in registers; None if a point needs another's.

    They have the same points, and the same terms where both have any.
    """
    operands = {
        load for node in first.nodes if node.kind == "contract" for load in in_order(node.args)
    }
    earlier = [(x, False) for x in first.loads] + [(s.target, True) for s in first.stores]
    later = [(x, False) for x in second.loads] + [(s.target, True) for s in second.stores]
    for (x, _), access in zip(earlier, first.accesses, strict=True):
        for (y, _), other in zip(later, second.accesses, strict=True):
            is_same = x.detail == y.detail and not (x.args or y.args or x in operands)
            if not is_same and access.clashes_with(other):
                return None
    shared = {_key(node): node for node in first.nodes}
    for target, value, _, _ in first.stores:
        stored = target.detail.dtype
        is_rounded = compute_type(stored) == stored or value.dtype == stored
        shared[_key(target)] = value if is_rounded else Expr("cast", stored, (value,))
    parts = (part for store in second.stores for part in (*store.target.args, store.value))
    new = rewrite(parts, lambda node: shared.setdefault(_key(node), node))
    added = [
        s._replace(
            target=s.target.with_args(tuple(new[x] for x in s.target.args)), value=new[s.value]
        )
        for s in second.stores
    ]
    replaced = {store.target.detail for store in added if not store.target.args}
    kept = [store for store in first.stores if store.target.detail not in replaced]
    term = max(first.term, second.term)
    nest = dataclasses.replace(first, term=term, stores=(*kept, *added))
    has_every_check = all(node in nest.depths for node in first.nodes if node.kind == "check")
    return nest if has_every_check else None


def _key(node: Expr) -> Hashable:
    return (
        node.kind,
        node.dtype,
        node.args,
        repr(node.detail) if node.kind == "const" else node.detail,
    )


def in_parts(nest: Nest, parts: int) -> tuple[Nest, Nest]:
    """A nest of one pass as two: each part of the terms is reduced alone, and then the parts."""
    part, term = Axis(PART, parts), Axis(TERM, parts)
    partial, totals = [store for store in nest.stores if store.is_inner], {}
    for node in nest.nodes:
        if node.kind in ("reduce", "contract"):
            buffer = Buffer(parts * nest.point.extent * node.dtype.itemsize)
            target, load = (
                Expr("load", node.dtype, (), Place(buffer, flat([axis, nest.point]), node.dtype))
                for axis in (part, term)
            )
            partial.append(Store(target, node, False, None))
            combine = node.detail[0] if node.kind == "reduce" else "add"
            totals[node] = Expr("reduce", node.dtype, (load,), (combine, (term,)))
    new: dict[Expr, Expr] = {}
    outer = [store for store in nest.stores if not store.is_inner]
    for node in in_order(part for store in outer for part in store[:2]):
        new[node] = totals.get(node) or node.with_args(tuple(new[arg] for arg in node.args))
    last = tuple(s._replace(target=new[s.target], value=new[s.value]) for s in outer)
    return nest.with_stores(partial), Nest(nest.point, term, nest.turn, last, nest.is_ordered)
