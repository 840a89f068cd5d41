"""Turns a fused group into a `Kernel`: a loop nest over numbered buffers, for any back end."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from eagerflow._src.compiler.fusion import Group
from eagerflow._src.core.caching import cached_property
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import INT64, Expr, Type, in_order, position, rewrite
from eagerflow._src.loops.extents import Size, are_fixed, exact_quotient, same, surely_less, typical
from eagerflow._src.loops.fields import Field, density
from eagerflow._src.loops.indices import Axis, Digit, Index

_MOST_CUTS = 4


class Store(NamedTuple):
    """Writes `value` to the element that the "load" `target` would read."""

    target: Expr
    value: Expr
    is_inner: bool  # Inside the reduction's loops.
    combine: str | None


@dataclass(frozen=True, eq=False)
class Kernel:
    """For each point of `axes`, the stores happen after every value has been computed."""

    axes: tuple[Axis, ...]
    inner_axes: tuple[Axis, ...]  # Those of its one reduction or contraction.
    buffer_types: tuple[Type, ...]
    stores: tuple[Store, ...]
    # For a contraction: the share of each operand that is expected not to be zero.
    densities: tuple[float, ...]
    is_ordered: bool  # Two points may store to one element, so their order matters.

    @cached_property
    def nodes(self) -> list[Expr]:
        return in_order(part for store in self.stores for part in store[:2])

    @cached_property
    def independent_axes(self) -> tuple[Axis, ...]:
        """Those along which no two points store to one element, so that threads may share them."""
        if not self.is_ordered:
            return self.axes
        target = self.stores[-1].target
        terms = sorted(target.detail[1].terms.items(), key=lambda term: -abs(typical(term[1])))
        spans = [abs(weight) * (axis.extent - 1) for axis, weight in terms]
        apart = [surely_less(sum(spans[n + 1 :]), abs(w)) for n, (_, w) in enumerate(terms)]
        count = 0 if target.args else [*apart, False].index(False)
        return tuple(axis for axis, _ in terms[:count])

    @cached_property
    def anchor(self) -> Expr | None:
        return next((node for node in self.nodes if node.kind in ("reduce", "contract")), None)

    @cached_property
    def origins(self) -> tuple[Size, ...]:
        """For each buffer, the least constant part of an index into it."""
        constants: list[list[Size]] = [[] for _ in self.buffer_types]
        for number, index in (node.detail for node in self.nodes if node.kind == "load"):
            constants[number].append(index.constant)
        return tuple(min(each, key=typical, default=0) for each in constants)

    @property
    def key(self) -> Hashable:
        """Equal for kernels that do the same."""
        return self.structure, self.origins

    @cached_property
    def structure(self) -> Hashable:
        """Equal for kernels that differ only in their origins, as those of unrolled steps do."""
        numbers = {node: number for number, node in enumerate(self.nodes)}

        def detail(node: Expr) -> Hashable:
            if node.kind == "load":
                return node.detail[0], node.detail[1] + -self.origins[node.detail[0]]
            return repr(node.detail) if node.kind == "const" else node.detail

        nodes = tuple(
            (node.kind, node.dtype, detail(node), *[numbers[arg] for arg in node.args])
            for node in self.nodes
        )
        stores = tuple((numbers[s.target], numbers[s.value], *s[2:]) for s in self.stores)
        return (
            self.axes,
            self.inner_axes,
            self.buffer_types,
            nodes,
            stores,
            self.densities,
            self.is_ordered,
        )

    @property
    def points(self) -> Size:
        return math.prod(axis.extent for axis in self.axes + self.inner_axes)

    @cached_property
    def is_fixed(self) -> bool:
        """Whether it has no extent that is known only when it runs."""
        indices = [n.detail[1] for n in self.nodes if n.kind == "load"]
        indices += [n.detail for n in self.nodes if n.kind == "position"]
        numbers = [number for i in indices for number in (i.constant, *i.terms.values())]
        return are_fixed([self.points, *numbers])

    def at_typical_sizes(self) -> Kernel:
        """A kernel with fixed extents, by which to judge what would be quick for this one."""

        def axes(some: Iterable[Axis]) -> tuple[Axis, ...]:
            return tuple(Axis(axis.number, typical(axis.extent)) for axis in some)

        def index(old: Any) -> Index:
            weights = map(typical, old.terms.values())
            return Index(dict(zip(axes(old.terms), weights, strict=True)), typical(old.constant))

        def fixed(node: Expr) -> Expr:
            detail = node.detail
            if node.kind in ("load", "reduce"):
                detail = detail[0], (index if node.kind == "load" else axes)(detail[1])
            elif node.kind in ("position", "contract"):
                detail = (index if node.kind == "position" else axes)(detail)
            return Expr(node.kind, node.dtype, node.args, detail)

        new = rewrite(self.nodes, fixed)
        stores = tuple(s._replace(target=new[s.target], value=new[s.value]) for s in self.stores)
        twin = replace(self, axes=axes(self.axes), inner_axes=axes(self.inner_axes), stores=stores)
        vars(twin)["independent_axes"] = axes(self.independent_axes)
        return twin

    @property
    def summary(self) -> str:
        shape = [axis.extent for axis in self.axes]
        kinds = dict.fromkeys(n.kind for n in self.nodes if n.kind not in ("load", "const"))
        over = f" over {[axis.extent for axis in self.inner_axes]}" if self.inner_axes else ""
        return f"{shape}{over}: {', '.join(kinds) or 'copy'}"

    def __str__(self) -> str:
        names = {node: f"t{number}" for number, node in enumerate(self.nodes)}
        extents = [f"i{axis.number} < {axis.extent}" for axis in self.axes + self.inner_axes]
        lines = [f"for {', '.join(extents) or 'one point'}:"]
        targets = {store.target for store in self.stores}
        for node in self.nodes:
            if node not in targets:
                parts = [names[arg] for arg in node.args] + _described(node)
                lines.append(f"  {names[node]}: {node.dtype} = {node.kind}({', '.join(parts)})")
        for target, value, _, combine in self.stores:
            place = " + ".join(_described(target) + [names[arg] for arg in target.args])
            lines.append(f"  {place} {combine or ''}= {names[value]}")
        return "\n".join(lines)


def _described(node: Expr) -> list[str]:
    if node.kind == "load":
        return [f"b{node.detail[0]}[{node.detail[1]}]"]
    if node.kind in ("reduce", "contract"):
        axes = " ".join(f"i{axis.number}" for axis in node.reduced_axes)
        return [f"{node.detail[0] if node.kind == 'reduce' else 'add'} over {axes}"]
    return [] if node.detail is None else [str(node.detail)]


def axes_used(nodes: Iterable[Expr]) -> dict[Expr, frozenset[Axis]]:
    """The loop counters that each of a kernel's nodes depends on. `nodes` is in order."""
    used: dict[Expr, frozenset[Axis]] = {}
    for node in nodes:
        axes = frozenset[Axis]().union(*[used[arg] for arg in node.args])
        if node.kind in ("load", "position"):
            axes |= (node.detail[1] if node.kind == "load" else node.detail).axes()
        elif node.kind in ("reduce", "contract"):
            axes -= set(node.reduced_axes)
        used[node] = axes
    return used


def sole_buffer(operand: Expr) -> int | None:
    """The buffer that alone decides an operand's values: it is a load that looks nothing up."""
    return operand.detail[0] if operand.kind == "load" and not operand.args else None


def build_kernels(group: Group) -> Iterator[tuple[Kernel, list[Field]]]:
    """The group's kernel, and the field in each of its buffers.

    Where an index wraps around in the innermost loop, each stretch is a kernel, with plain strides.
    """
    members = group.members[::-1]
    inside = {member.field for member in members}
    positions: dict[Hashable, Index] = {m.field: m.position for m in members if m.is_stored}
    for node in in_order(member.body for member in members):
        if node.kind == "position":
            positions[node] = node.detail
        elif node.kind == "read" and node.detail[0] not in inside:
            positions[node] = ix.flatten(node.detail[1], node.detail[0].shape)
    last = group.axes[-1] if group.axes else None
    cuts = {step for index in positions.values() for axis, step in index.wraps() if axis == last}
    is_plain = not group.inner_axes and group.owner.patch is None
    if not (last and is_plain and 0 < len(cuts) <= _MOST_CUTS):
        yield _build_kernel(group, group.axes, positions)
        return
    for start, end in itertools.pairwise([0, *sorted(cuts), last.extent]):
        stretch = last._replace(extent=end - start)
        moved = {key: i.substitute({last: ix.of(stretch) + start}) for key, i in positions.items()}
        yield _build_kernel(group, [*group.axes[:-1], *[stretch] * (stretch.extent > 1)], moved)


def _build_kernel(
    group: Group, axes: Sequence[Axis], positions: dict[Hashable, Index]
) -> tuple[Kernel, list[Field]]:
    """`positions` has each stored field, and each read of a field from outside the group."""
    members = group.members[::-1]
    space = _LoopSpace(axes, group.inner_axes, list(positions.values()))
    simplified = dict(zip(positions, space.indices, strict=True))
    buffers: dict[Field, int] = {}
    values: dict[Field, Expr] = {}
    loads: dict[Hashable, Expr] = {}

    def load(field: Field, index: Index, dtype: Type) -> Expr:
        affine, rest = split(index)
        number = buffers.setdefault(field, len(buffers))
        return Expr("load", dtype, () if rest is None else (rest,), (number, affine))

    def split(index: Index) -> tuple[Index, Expr | None]:
        """The part of an index that has plain strides, and the rest as an expression."""
        rest = None
        for atom, weight in index.terms.items():
            if isinstance(atom, Digit):
                term = as_expression(atom.index) / atom.divisor
                if not surely_less(atom.index.bounds()[1], atom.divisor * atom.extent):
                    term %= atom.extent
            elif isinstance(atom, ix.Lookup):
                term = load(atom.field, atom.position, INT64)
            else:
                continue
            rest = term * weight if rest is None else rest + term * weight
        affine = {atom: weight for atom, weight in index.terms.items() if isinstance(atom, Axis)}
        return Index(dict(affine.items()), index.constant), rest

    def as_expression(index: Index) -> Expr:
        affine, rest = split(index)
        return position(affine) if rest is None else position(affine) + rest

    def placed(node: Expr) -> Expr:
        if node.kind == "position":
            return as_expression(simplified[node])
        if node.kind == "read":
            field = node.detail[0]
            if node not in positions:
                return values[field]
            if (key := (field, simplified[node])) not in loads:
                loads[key] = load(*key, node.dtype)
            return loads[key]
        if node.kind == "reduce":
            return Expr("reduce", node.dtype, node.args, (node.detail[0], space.inner))
        if node.kind == "contract":
            return Expr("contract", node.dtype, node.args, space.inner)
        return node

    stores = []
    for field, body, _, is_inner, is_stored in members:
        value = values[field] = rewrite([body], placed)[body]
        if is_stored:
            target = load(field, simplified[field], value.dtype)
            stores.append(Store(target, value, is_inner, field.patch and field.patch.combine))
    owner = group.members[0]
    is_ordered = owner.field.patch is not None and not ix.is_one_to_one(owner.position, group.axes)
    types = tuple(field.dtype for field in buffers)
    densities = tuple(density(a) for m in members if m.body.kind == "contract" for a in m.body.args)
    kernel = Kernel(space.outer, space.inner, types, tuple(stores), densities, is_ordered)
    return kernel, list(buffers)


class _LoopSpace:
    """Loops reshaped so that indices have plain strides, with as few loops as that allows."""

    def __init__(
        self, outer: Sequence[Axis], inner: Sequence[Axis], indices: Sequence[Index]
    ) -> None:
        self.levels = [list(outer), list(inner)]
        self.indices = list(indices)
        self.fresh = 2000
        while self._split_one():
            pass
        for level in self.levels:
            self._join_neighbours(level)
        old = self.levels[0] + self.levels[1]
        new = ix.axes_for(tuple(axis.extent for axis in old))
        if [axis.number for axis in old] != [axis.number for axis in new]:
            self._substitute({a: ix.of(b) for a, b in zip(old, new, strict=True)})
        self.outer, self.inner = new[: len(self.levels[0])], new[len(self.levels[0]) :]

    def _new_axis(self, extent: Size) -> Axis:
        self.fresh += 1
        return Axis(self.fresh, extent)

    def _substitute(self, values: dict[Axis, Index]) -> None:
        done = {index: index.substitute(values) for index in set(self.indices)}
        self.indices = [done[index] for index in self.indices]

    def _split_one(self) -> bool:
        digits = (a for i in self.indices for a in i.atoms() if isinstance(a, Digit))
        for digit in digits:
            for axis, weight in digit.index.terms.items():
                for boundary in (digit.divisor, digit.divisor * digit.extent):
                    low = exact_quotient(boundary, weight) if isinstance(axis, Axis) else None
                    if low is not None and surely_less(1, low) and surely_less(low, axis.extent):
                        if exact_quotient(axis.extent, low) is None:
                            continue
                        assert isinstance(axis, Axis)
                        parts = [self._new_axis(axis.extent // low), self._new_axis(low)]
                        level = self.levels[axis not in self.levels[0]]
                        level[level.index(axis) : level.index(axis) + 1] = parts
                        self._substitute({axis: ix.of(parts[0]) * low + ix.of(parts[1])})
                        return True
        return False

    def _join_neighbours(self, level: list[Axis]) -> None:
        for place in range(len(level) - 1, 0, -1):
            high, low = level[place - 1 : place + 1]
            nested = [
                atom.index if isinstance(atom, Digit) else atom.position
                for index in self.indices
                if not index.is_affine
                for atom in index.atoms()
                if not isinstance(atom, Axis)
            ]
            if all(same(i.stride(high), i.stride(low) * low.extent) for i in self.indices + nested):
                joined = self._new_axis(high.extent * low.extent)
                level[place - 1 : place + 1] = [joined]
                self._substitute({high: ix.ZERO, low: ix.of(joined)})
