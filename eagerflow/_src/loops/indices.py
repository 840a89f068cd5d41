"""Integer index arithmetic, kept in a form in which strides can be read off."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from eagerflow._src.loops.extents import (
    Extent,
    Size,
    are_fixed,
    common_divisor,
    exact_quotient,
    same,
    surely_less,
    typical,
)


class Axis(NamedTuple):
    """A loop counter that runs from 0 to `extent` - 1."""

    number: int
    extent: Size


@dataclass(frozen=True, slots=True)
class Digit:
    """`index // divisor % extent`, for a non-negative index."""

    index: Index
    divisor: Size
    extent: Size


@dataclass(frozen=True, slots=True)
class Lookup:
    """An element of an integer field, already checked to be from 0 to `extent` - 1."""

    field: Any
    position: Index
    extent: Size


Atom: TypeAlias = "Axis | Digit | Lookup"


class Index:
    """A constant plus a weighted sum of atoms."""

    __slots__ = ("_hash", "constant", "terms")

    def __init__(self, terms: Mapping[Atom, Size], constant: Size = 0) -> None:
        self.terms, self.constant = terms, constant
        self._hash: int | None = None

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Index)
            and hash(self) == hash(other)  # So that comparing extents assumes nothing.
            and self.constant == other.constant
            and self.terms == other.terms
        )

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.constant, frozenset(self.terms.items())))
        return self._hash

    def __add__(self, other: Index | Size) -> Index:
        if not isinstance(other, Index):
            return self if same(other, 0) else Index(self.terms, self.constant + other)
        return weighted_sum([(self, 1), (other, 1)])

    __radd__ = __add__

    def __mul__(self, factor: Size) -> Index:
        return self if same(factor, 1) else weighted_sum([(self, factor)])

    __rmul__ = __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index | Size) -> Index:
        return self + other * -1

    def __rsub__(self, other: Size) -> Index:
        return -self + other

    def __floordiv__(self, divisor: Size) -> Index:
        return digit(self, divisor, self.bounds()[1] // divisor + 1)

    def __mod__(self, extent: Size) -> Index:
        return digit(self, 1, extent)

    def bounds(self) -> tuple[Size, Size]:
        """The least and the greatest value."""
        low = high = self.constant
        for atom, weight in self.terms.items():
            if weight < 0:
                low += weight * (atom.extent - 1)
            else:
                high += weight * (atom.extent - 1)
        return low, high

    def stride(self, axis: Axis) -> Size:
        return self.terms.get(axis, 0)

    @property
    def is_affine(self) -> bool:
        return all(type(atom) is Axis for atom in self.terms)

    def atoms(self) -> Iterator[Atom]:
        """Every atom, those inside others too."""
        for atom in self.terms:
            yield atom
            if not isinstance(atom, Axis):
                yield from (atom.index if isinstance(atom, Digit) else atom.position).atoms()

    def wraps(self) -> Iterator[tuple[Axis, int]]:
        """Each axis along which a remainder goes back to 0 just once, with the step there."""
        for atom in self.terms:
            if isinstance(atom, Digit) and same(atom.divisor, 1):
                (axis, weight), *others = atom.index.terms.items()
                is_fixed = are_fixed((atom.index.constant, atom.extent, axis.extent))
                if isinstance(axis, Axis) and same(weight, 1) and is_fixed and not others:
                    step = -atom.index.constant % atom.extent
                    if 0 < step < axis.extent <= step + atom.extent:
                        yield axis, step

    def axes(self) -> set[Axis]:
        return {atom for atom in self.atoms() if isinstance(atom, Axis)}

    def substitute(self, values: Mapping[Axis, Index]) -> Index:
        """This index with some axes replaced."""
        parts = []
        for atom, weight in self.terms.items():
            if isinstance(atom, Axis):
                part = values.get(atom) or of(atom)
            elif isinstance(atom, Digit):
                part = digit(atom.index.substitute(values), atom.divisor, atom.extent)
            else:
                part = Index({Lookup(atom.field, atom.position.substitute(values), atom.extent): 1})
            parts.append((part, weight))
        return weighted_sum(parts, self.constant)

    def __repr__(self) -> str:
        parts = [
            (f"i{atom.number}" if isinstance(atom, Axis) else f"({atom})")
            + ("" if same(weight, 1) else f"*{weight}")
            for atom, weight in self.terms.items()
        ]
        return " + ".join(parts + [str(self.constant)] * (not (parts and same(self.constant, 0))))


ZERO = Index({})


def of(value: Atom | Index | Size) -> Index:
    """An atom or a number as an index."""
    if isinstance(value, Index):
        return value
    if isinstance(value, int | Extent):
        return Index({}, value)
    return Index({value: 1}) if value.extent > 1 else ZERO


def weighted_sum(parts: Sequence[tuple[Index, Size]], constant: Size = 0) -> Index:
    terms: dict[Atom, Size] = {}
    has_digits = False
    for part, factor in parts:
        constant += part.constant * factor
        for atom, weight in part.terms.items():
            has_digits = has_digits or type(atom) is Digit
            if isinstance(total := terms.get(atom, 0) + weight * factor, Extent) or total:
                terms[atom] = total
            else:
                terms.pop(atom, None)
    return _with_digits_joined(terms, constant) if has_digits else Index(terms, constant)


def _with_digits_joined(terms: dict[Atom, Size], constant: Size) -> Index:
    """Undo a reshape: neighbouring digits of one number, weighted to match, are one digit."""
    digits = [atom for atom in terms if isinstance(atom, Digit)]
    for low in digits:
        for high in digits:
            if (
                same(high.divisor, low.divisor * low.extent)
                and same(terms[high], terms[low] * low.extent)
                and high.index == low.index
            ):
                weight = terms.pop(low)
                del terms[high]
                joined = digit(low.index, low.divisor, low.extent * high.extent)
                return weighted_sum([(Index(terms), 1), (joined, weight)], constant)
    return Index(terms, constant)


def _split(index: Index, unit: Size) -> tuple[Index, Index]:
    """`high` and `low` such that index = high * unit + low."""
    high: dict[Atom, Size] = {}
    low: dict[Atom, Size] = {}
    for atom, weight in index.terms.items():
        if (quotient := exact_quotient(weight, unit)) is None:
            low[atom] = weight
        else:
            high[atom] = quotient
    if type(unit) is int:
        whole = index.constant // unit
    else:  # An offset is usually some rows and a few elements.
        offset: Any = index.constant
        few = offset.terms.get((), 0) if isinstance(offset, Extent) else offset
        options = (exact_quotient(rows, unit) for rows in (offset, offset - few))
        whole = next((option for option in options if option is not None), 0)
    return Index(high, whole), Index(low, index.constant - whole * unit)


def _is_below(index: Index, limit: Size) -> bool:
    least, most = index.bounds()
    return surely_less(-1, least) and surely_less(most, limit)


def digit(index: Index, divisor: Size, extent: Size) -> Index:
    """`index // divisor % extent`, simplified as far as the bounds of its atoms allow."""
    if extent == 1:
        return ZERO
    units = dict.fromkeys([divisor, *[common_divisor(divisor, w) for w in index.terms.values()]])
    units.pop(1, None)
    for unit in sorted(units, key=typical, reverse=True):
        high, low = _split(index, unit)
        if _is_below(low, unit):
            index, divisor = high, divisor // unit
            break
    _, low = _split(index, divisor * extent)
    if surely_less(-1, low.bounds()[0]):
        index = low
    if same(divisor, 1) and _is_below(index, extent):
        return index
    least, most = index.bounds()
    if not index.terms or (
        are_fixed((least, most, divisor)) and same(least // divisor, most // divisor)
    ):
        return of(least // divisor % extent)
    return of(Digit(index, divisor, extent))


@functools.lru_cache(maxsize=4096)
def axes_for(shape: tuple[Size, ...], first: int = 0) -> tuple[Axis, ...]:
    return tuple(Axis(first + number, extent) for number, extent in enumerate(shape))


@functools.lru_cache(maxsize=4096)
def counters(shape: tuple[Size, ...], first: int = 0) -> tuple[Index, ...]:
    """The indices of the element that a loop nest over `shape` is at."""
    return tuple(map(of, axes_for(shape, first)))


def flatten(indices: Sequence[Index], shape: Sequence[Size]) -> Index:
    """The row-major position of an element."""
    parts, stride = [], 1
    for index, extent in zip(reversed(indices), reversed(shape), strict=True):
        parts.append((index, stride))
        stride *= extent
    return weighted_sum(parts)


def unflatten(position: Index, shape: Sequence[Size]) -> tuple[Index, ...]:
    """The indices of the element at a row-major position."""
    return tuple(
        digit(position, math.prod(shape[k + 1 :]), extent) for k, extent in enumerate(shape)
    )


def is_one_to_one(index: Index, axes: Sequence[Axis]) -> bool:
    """Whether no two points of a loop nest over `axes` give the same value. May miss some."""
    reach = 0
    for atom, weight in sorted(index.terms.items(), key=lambda term: abs(typical(term[1]))):
        if not surely_less(reach, abs(weight)):
            return False
        reach += abs(weight) * (atom.extent - 1)
    # The atoms can now be recovered from the value, so each axis must be recoverable from them.
    pieces: dict[Axis, list[tuple[Size, Size]]] = {axis: [] for axis in axes if axis.extent > 1}
    for atom in index.terms:
        if isinstance(atom, Axis) and atom in pieces:
            pieces[atom].append((1, atom.extent))
        elif isinstance(atom, Digit):
            for axis, found in pieces.items():
                if atom.index == of(axis):
                    found.append((atom.divisor, atom.extent))
    for axis, found in pieces.items():
        covered = 1
        for divisor, extent in sorted(found, key=lambda piece: [*map(typical, piece)]):
            covered *= extent if same(divisor, covered) else 1
        if not surely_less(axis.extent - 1, covered):
            return False
    return True
