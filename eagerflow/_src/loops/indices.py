"""Integer index arithmetic, kept in a form in which strides can be read off."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias


class Axis(NamedTuple):
    """A loop counter that runs from 0 to `extent` - 1."""

    number: int
    extent: int


@dataclass(frozen=True, slots=True)
class Digit:
    """`index // divisor % extent`, for a non-negative index."""

    index: Index
    divisor: int
    extent: int


@dataclass(frozen=True, slots=True)
class Lookup:
    """An element of an integer field, already checked to be from 0 to `extent` - 1."""

    field: Any
    position: Index
    extent: int


Atom: TypeAlias = "Axis | Digit | Lookup"


class Index:
    """A constant plus a weighted sum of atoms."""

    __slots__ = ("_hash", "constant", "terms")

    def __init__(self, terms: Mapping[Atom, int], constant: int = 0) -> None:
        self.terms, self.constant = terms, constant
        self._hash: int | None = None

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Index)
            and self.constant == other.constant
            and self.terms == other.terms
        )

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.constant, frozenset(self.terms.items())))
        return self._hash

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.constant + other) if other else self
        return weighted_sum([(self, 1), (other, 1)])

    __radd__ = __add__

    def __mul__(self, factor: int) -> Index:
        return self if factor == 1 else weighted_sum([(self, factor)])

    __rmul__ = __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __rsub__(self, other: int) -> Index:
        return -self + other

    def __floordiv__(self, divisor: int) -> Index:
        return digit(self, divisor, self.bounds()[1] // divisor + 1)

    def __mod__(self, extent: int) -> Index:
        return digit(self, 1, extent)

    def bounds(self) -> tuple[int, int]:
        """The least and the greatest value."""
        spans = [weight * (atom.extent - 1) for atom, weight in self.terms.items()]
        low, high = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
        return self.constant + low, self.constant + high

    def stride(self, axis: Axis) -> int:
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
            if isinstance(atom, Digit) and atom.divisor == 1 and atom.index.constant:
                (axis, weight), *others = atom.index.terms.items()
                if isinstance(axis, Axis) and weight == 1 and not others:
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
            + ("" if weight == 1 else f"*{weight}")
            for atom, weight in self.terms.items()
        ]
        return " + ".join(parts + [str(self.constant)] * bool(self.constant or not parts))


ZERO = Index({})


def of(value: Atom | Index | int) -> Index:
    """An atom or a number as an index."""
    if isinstance(value, Index):
        return value
    if isinstance(value, int):
        return Index({}, value)
    return Index({value: 1}) if value.extent > 1 else ZERO


def weighted_sum(parts: Sequence[tuple[Index, int]], constant: int = 0) -> Index:
    terms: dict[Atom, int] = {}
    has_digits = False
    for part, factor in parts:
        constant += part.constant * factor
        for atom, weight in part.terms.items():
            has_digits = has_digits or type(atom) is Digit
            if total := terms.get(atom, 0) + weight * factor:
                terms[atom] = total
            else:
                terms.pop(atom, None)
    return _with_digits_joined(terms, constant) if has_digits else Index(terms, constant)


def _with_digits_joined(terms: dict[Atom, int], constant: int) -> Index:
    """Undo a reshape: neighbouring digits of one number, weighted to match, are one digit."""
    digits = [atom for atom in terms if isinstance(atom, Digit)]
    for low in digits:
        for high in digits:
            if (
                high.divisor == low.divisor * low.extent
                and terms[high] == terms[low] * low.extent
                and high.index == low.index
            ):
                weight = terms.pop(low)
                del terms[high]
                joined = digit(low.index, low.divisor, low.extent * high.extent)
                return weighted_sum([(Index(terms), 1), (joined, weight)], constant)
    return Index(terms, constant)


def _split(index: Index, unit: int) -> tuple[Index, Index]:
    """`high` and `low` such that index = high * unit + low."""
    high = {atom: weight // unit for atom, weight in index.terms.items() if not weight % unit}
    low = {atom: weight for atom, weight in index.terms.items() if weight % unit}
    return Index(high, index.constant // unit), Index(low, index.constant % unit)


def digit(index: Index, divisor: int, extent: int) -> Index:
    """`index // divisor % extent`, simplified as far as the bounds of its atoms allow."""
    if extent == 1:
        return ZERO
    units = {math.gcd(divisor, weight) for weight in index.terms.values()} | {divisor}
    for unit in sorted(units - {1}, reverse=True):
        high, low = _split(index, unit)
        least, most = low.bounds()
        if least >= 0 and most < unit:
            index, divisor = high, divisor // unit
            break
    _, low = _split(index, divisor * extent)
    if low.bounds()[0] >= 0:
        index = low
    least, most = index.bounds()
    if divisor == 1 and least >= 0 and most < extent:
        return index
    if least // divisor == most // divisor:
        return of(least // divisor % extent)
    return of(Digit(index, divisor, extent))


@functools.lru_cache(maxsize=4096)
def axes_for(shape: tuple[int, ...], first: int = 0) -> tuple[Axis, ...]:
    return tuple(Axis(first + number, extent) for number, extent in enumerate(shape))


@functools.lru_cache(maxsize=4096)
def counters(shape: tuple[int, ...], first: int = 0) -> tuple[Index, ...]:
    """The indices of the element that a loop nest over `shape` is at."""
    return tuple(map(of, axes_for(shape, first)))


def flatten(indices: Sequence[Index], shape: Sequence[int]) -> Index:
    """The row-major position of an element."""
    parts, stride = [], 1
    for index, extent in zip(reversed(indices), reversed(shape), strict=True):
        parts.append((index, stride))
        stride *= extent
    return weighted_sum(parts)


def unflatten(position: Index, shape: Sequence[int]) -> tuple[Index, ...]:
    """The indices of the element at a row-major position."""
    return tuple(
        digit(position, math.prod(shape[k + 1 :]), extent) for k, extent in enumerate(shape)
    )


def is_one_to_one(index: Index, axes: Sequence[Axis]) -> bool:
    """Whether no two points of a loop nest over `axes` give the same value. May miss some."""
    reach = 0
    for atom, weight in sorted(index.terms.items(), key=lambda term: abs(term[1])):
        if abs(weight) <= reach:
            return False
        reach += abs(weight) * (atom.extent - 1)
    # The atoms can now be recovered from the value, so each axis must be recoverable from them.
    pieces: dict[Axis, list[tuple[int, int]]] = {axis: [] for axis in axes if axis.extent > 1}
    for atom in index.terms:
        if isinstance(atom, Axis) and atom in pieces:
            pieces[atom].append((1, atom.extent))
        elif isinstance(atom, Digit):
            for axis, found in pieces.items():
                if atom.index == of(axis):
                    found.append((atom.divisor, atom.extent))
    for axis, found in pieces.items():
        covered = 1
        for divisor, extent in sorted(found):
            covered *= extent if divisor == covered else 1
        if covered < axis.extent:
            return False
    return True
