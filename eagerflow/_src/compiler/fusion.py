"""Decides which fields are computed in one loop nest.

Working backwards, a field sinks into the first group that reads it, provided that the group reads
each of its elements just once. That one rule fuses elementwise chains, the inputs of reductions and
the epilogues of contractions, and it cannot make a cycle.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from eagerflow._src.compiler.ordering import overwriters_last
from eagerflow._src.compiler.recipes import Recipes
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.control import Call, Loop, Region
from eagerflow._src.loops.expressions import Expr, in_order
from eagerflow._src.loops.extents import Size, are_fixed, exact_quotient, same, typical
from eagerflow._src.loops.fields import Field, Indices, instantiate
from eagerflow._src.loops.indices import Axis, Digit, Index, Lookup

_MOST_MEMBERS = 48  # Bounds compile time, and lets the pieces of a long chain share one kernel.
_UNCACHED_FIELD, _NARROW_ROW = 1 << 15, 64
_FEW_REPEATED, _MOST_REPEATED = 3, 40  # Operations.
_CACHED_SPAN = 1 << 16  # Elements.
_SMALL_PRODUCT = 1 << 26  # In multiplications.


class Use(NamedTuple):
    """One read of a field. `at` is None where the field has to be in memory."""

    at: Indices | None = None
    position: Index | None = None
    is_inner: bool = False  # Inside the group's reduction.


class Member(NamedTuple):
    """A field as its group computes it."""

    field: Field
    body: Expr
    position: Index
    is_inner: bool
    is_stored: bool


class Group:
    """One kernel's worth of fields, or one loop, branch or call."""

    def __init__(self, owner: Field) -> None:
        self.owner = owner
        self.axes: tuple[Axis, ...] = ()
        self.inner_axes: tuple[Axis, ...] = ()
        self.members: list[Member] = []  # Latest first.
        self.reads: dict[Field, list[Use]] = {}  # Of fields outside the group.
        self.bases: list[Field] = []  # Fields that its results start from.
        self.regions: list[list[Group]] = []
        self.may_fail = False
        self.is_product = False

    @property
    def results(self) -> list[Field]:
        """The fields that the group leaves in memory."""
        if self.owner.control is not None:
            return list(self.owner.control.results)
        return [member.field for member in self.members if member.is_stored]

    @property
    def sources(self) -> list[Field]:
        return [*self.reads, *self.bases]


def is_given(field: Field) -> bool:
    """Whether the field is in memory already: an input, a carried value or a constant table."""
    return field.body is None and field.patch is None and field.control is None


def fuse(roots: Iterable[Field], first_serial: int = 0, recomputes: bool = False) -> list[Group]:
    """The groups that compute `roots`, in order. Fields older than `first_serial` are given.

    If it `recomputes`, a field is repeated in its readers wherever that moves fewer bytes.
    """
    return overwriters_last(_Fusion(first_serial, recomputes).run(list(roots)))


class _Fusion:
    def __init__(self, first_serial: int, recomputes: bool) -> None:
        self.first_serial = first_serial
        self.recomputes = recomputes
        self.recipes = Recipes(first_serial, _MOST_REPEATED if recomputes else _FEW_REPEATED)
        self.readers: dict[Field, dict[Group, None]] = {}
        self.pending: list[tuple[int, Field]] = []
        self.groups: list[Group] = []

    def run(self, roots: list[Field]) -> list[Group]:
        for root in roots:
            self.need(root, None)
        kept, controls = set(roots), set()
        while self.pending:
            _, field = heapq.heappop(self.pending)
            if field.control is not None:
                if field.control not in controls:
                    controls.add(field.control)
                    self.add_control(field)
            elif not (self.repeat(field, field in kept) or self.sink(field, field in kept)):
                self.start_group(field, field in kept)
        return self.groups[::-1]

    def need(self, field: Field, reader: Group | None) -> None:
        if field.serial < self.first_serial or is_given(field) or not field.size:
            return
        if field not in self.readers:
            self.readers[field] = {}
            heapq.heappush(self.pending, (-field.serial, field))
        if reader is not None:
            self.readers[field][reader] = None

    def read(self, group: Group, field: Field, use: Use) -> None:
        group.reads.setdefault(field, []).append(use)
        self.need(field, group)

    def start_group(self, field: Field, is_root: bool) -> None:
        group = Group(field)
        self.groups.append(group)
        if (patch := field.patch) is not None:
            shape, body, at = patch.shape, patch.value, patch.target
            group.bases.append(patch.base)
            self.need(patch.base, group)
        else:
            assert field.body is not None
            starts, shape = self.part_read(field, is_root)
            at = tuple(i + start for i, start in zip(ix.counters(shape), starts, strict=True))
            body = instantiate(field.body, field.shape, at)
        scanned = body.detail[1] if body.kind == "scan" else ()
        if scanned:
            body = Expr("reduce", body.dtype, body.args, body.detail)
        group.axes = tuple(x for x in ix.axes_for(shape) if x.extent > 1 and x not in scanned)
        position = ix.flatten(at, field.shape)
        self.add_member(group, Member(field, body, position, bool(scanned), True))

    def part_read(self, field: Field, is_root: bool) -> tuple[list[int], tuple[Size, ...]]:
        """The start and shape of the box that holds all that is read of a contraction."""
        readers = self.readers[field]
        uses = [use.at for group in readers for use in group.reads.get(field, [Use()])]
        is_contraction = field.body is not None and field.body.kind == "contract"
        if is_root or not is_contraction or None in uses or any(field in g.bases for g in readers):
            return [0] * field.rank, field.shape
        bounds = [[at[axis].bounds() for at in uses if at] for axis in range(field.rank)]
        if not are_fixed(bound for each in bounds for pair in each for bound in pair):
            return [0] * field.rank, field.shape
        starts = [min(low for low, _ in each) for each in bounds]
        ends = [max(high for _, high in each) + 1 for each in bounds]
        return starts, tuple(end - start for start, end in zip(starts, ends, strict=True))

    def add_member(self, group: Group, member: Member) -> None:
        group.members.append(member)
        body = member.body
        is_anchor = body.kind in ("reduce", "contract")
        if is_anchor:
            group.inner_axes, group.is_product = body.reduced_axes, body.kind == "contract"
        # A library may take a large contraction, and reads its operands from memory.
        needs_memory = body.kind == "contract" and not (self.recomputes and _is_small(group))
        positions = [member.position]
        for node in in_order([body]):
            group.may_fail |= node.kind == "check"
            if node.kind == "position":
                positions.append(node.detail)
            elif node.kind == "read":
                field, at = node.detail
                positions.append(ix.flatten(at, field.shape))
                use = Use(at, positions[-1], member.is_inner or is_anchor)
                self.read(group, field, Use() if needs_memory else use)
        for lookup in _lookups(positions):
            self.read(group, lookup.field, Use())

    def repeat(self, field: Field, is_root: bool) -> bool:
        """Compute a cheap field in each group that reads it, rather than store it."""
        readers, body = self.readers[field], field.body
        if is_root or body is None or not self.is_worth_repeating(field):
            return False
        uses = [
            set(group.reads.get(field, [Use()])) for group in readers if field not in group.bases
        ]
        if len(uses) < len(readers) or any(len(each) > 1 or Use() in each for each in uses):
            return False
        for group in readers:
            at, position, is_inner = group.reads.pop(field)[0]
            assert at is not None and position is not None
            value = instantiate(body, field.shape, at)
            self.add_member(group, Member(field, value, position, is_inner, False))
        return True

    def is_worth_repeating(self, field: Field) -> bool:
        readers, body = self.readers[field], field.body
        assert body is not None
        if not self.recomputes:  # A scaling or a shift is, and a light change to a large field.
            kinds = sorted(arg.kind for arg in body.args)
            is_simple = body.kind in ("mul", "add", "sub") and kinds == ["const", "read"]
            if is_simple or len(readers) < 2 or typical(field.size) < _UNCACHED_FIELD:
                return is_simple and len(readers) > 1
            if not self.recipes.has_one_source(field):
                return False
        if body.kind == "read" or any(len(g.members) >= 2 * _MOST_MEMBERS for g in readers):
            return False
        for group in readers:
            for _, position, is_inner in group.reads.get(field, ()):
                space = group.axes + group.inner_axes * is_inner
                if group.is_product and is_inner:
                    if not self.recipes.is_prologue(field):
                        return False
                elif position is None or not ix.is_one_to_one(position, space):
                    return False
        is_operand = any(_is_operand(field, group) for group in readers)
        return (is_operand or len(readers) > 1) and self.recipes.saves_bytes(field, len(readers))

    def sink(self, field: Field, is_root: bool) -> bool:
        """Compute `field` inside the first group that reads it, if that repeats no work."""
        readers = self.readers[field]
        if field.body is None or field.body.kind in ("blank", "scan") or not readers:
            return False
        group = min(readers, key=lambda reader: reader.owner.serial)
        if field in group.bases or len(group.members) >= _MOST_MEMBERS:
            return False
        use, *others = group.reads[field]
        if _is_operand(field, group):
            return False
        if use.at is None or use.position is None or any(use[1:] != o[1:] for o in others):
            return False
        space = group.axes + group.inner_axes * use.is_inner
        is_stored = is_root or len(readers) > 1
        is_whole = same(math.prod(axis.extent for axis in space), field.size)
        if not ix.is_one_to_one(use.position, space):
            return False
        if not is_whole and (is_stored or any(n.kind == "check" for n in in_order([field.body]))):
            return False
        if group.inner_axes and field.body.kind == "read" and _wraps(field.body.detail[1]):
            return False  # Only plain loops are cut where an index wraps around.
        is_cached = not self.recomputes  # Otherwise threads run across the columns.
        if is_stored and use.is_inner and is_cached and _is_by_columns(field, use.position, group):
            return False
        if field.body.kind in ("reduce", "contract") and not _can_anchor(group, use.at):
            return False
        narrows = field.dtype.itemsize < 4
        is_apart = (
            not _can_anchor(group, use.at) if narrows else group.inner_axes and not use.is_inner
        )
        if is_apart and _follows_contraction(field):
            return False  # It does better as that contraction's epilogue, which this one cannot be.
        del group.reads[field]
        body = instantiate(field.body, field.shape, use.at)
        self.add_member(group, Member(field, body, use.position, use.is_inner, is_stored))
        return True

    def add_control(self, result: Field) -> None:
        control = result.control
        group = Group(result)
        self.groups.append(group)
        if isinstance(control, Call):
            for operand in control.operands:
                self.read(group, operand, Use())
            return
        is_loop = isinstance(control, Loop)
        if is_loop:
            control.drop_unread(self.readers.__contains__)
        regions: list[Region] = [control.test, control.step] if is_loop else control.arms
        group.regions = [
            fuse(region.outputs, region.first_serial, self.recomputes) for region in regions
        ]
        group.may_fail = (is_loop and not control.is_sure) or any(
            g.may_fail for groups in group.regions for g in groups
        )
        group.bases = [base for base in control.bases if base is not None]
        for base in group.bases:
            self.need(base, group)
        # Arms find their bases in the branch's results, and a loop's regions their carried values.
        inside = set(control.carried if is_loop else group.bases)
        used = [] if is_loop else [control.selector]
        for region, groups in zip(regions, group.regions, strict=True):
            reached = region.outputs + [field for inner in groups for field in inner.sources]
            used += [
                field
                for field in reached
                if field not in inside and (field.serial < region.first_serial)
            ]
        for field in used:
            self.read(group, field, Use())


def _is_small(group: Group) -> bool:
    return math.prod(axis.extent for axis in group.axes + group.inner_axes) < _SMALL_PRODUCT


def _is_operand(field: Field, group: Group) -> bool:
    """Whether the group's contraction reads it."""
    return group.is_product and any(use.is_inner for use in group.reads.get(field, ()))


def _lookups(positions: Iterable[Index]) -> Iterator[Lookup]:
    for position in positions:
        if not position.is_affine:
            yield from (atom for atom in position.atoms() if isinstance(atom, Lookup))


def _wraps(at: Indices) -> bool:
    return any(any(index.wraps()) for index in at)


def _is_by_columns(field: Field, position: Index, group: Group) -> bool:
    """Whether a reduction's loops would write a large field a narrow column at a time."""
    strides = [abs(typical(position.stride(axis))) for axis in group.inner_axes]
    span = sum(n * typical(axis.extent) for n, axis in zip(strides, group.inner_axes, strict=True))
    return span >= _CACHED_SPAN and min(strides) > _NARROW_ROW


def _follows_contraction(field: Field) -> bool:
    assert field.body is not None
    sources = [node.detail[0] for node in in_order([field.body]) if node.kind == "read"]
    bodies = [source.body for source in sources if same(source.size, field.size)]
    return any(body is not None and body.kind == "contract" for body in bodies)


def _can_anchor(group: Group, at: Indices) -> bool:
    """Whether a reduction can run in this group's loops with plain strides."""
    if group.inner_axes or any(_lookups([group.members[0].position])):
        return False
    digits = [atom for index in at for atom in index.terms if isinstance(atom, Digit)]
    return all(
        any(
            digit.index == ix.of(axis)
            and exact_quotient(axis.extent, digit.divisor * digit.extent) is not None
            for axis in group.axes
        )
        for digit in digits
    )
