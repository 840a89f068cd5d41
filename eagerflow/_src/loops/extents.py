"""Sizes that are known only when a program runs.

An `Extent` is a polynomial in such sizes, and stands wherever an `int` would. A comparison answers
for the example at hand and, unless the answer holds for all sizes, adds a condition to the
extent's `Symbols`. So code that was written for integers is right for all sizes that meet the
conditions. A choice that affects only speed should ask `typical` or `surely`, which add none.
"""

from __future__ import annotations

import functools
import itertools
import math
import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

Size: TypeAlias = int  # Or an `Extent`, which stands wherever an `int` would.
_Size: TypeAlias = Any
_Terms: TypeAlias = dict[tuple[int, ...], int]  # For each sorted product of atoms, its weight.

REACH = 8  # How many times its typical value a symbol may be, before other kernels would pay.
LEAST_SIZE = 2  # Shapes treat 0 and 1 specially, so a symbol is never one of those.


class CannotLowerError(Exception):
    """A lowering does not cover this case, so the op stays in the interpreter."""


class ValueNeededError(CannotLowerError):
    """Code took an extent for one number."""


_FORMULAS: dict[str, Callable[[int, int], int]] = {
    "({}) // ({})": lambda a, b: max(a, 0) // max(b, 1),
    "min({}, {})": min,
    "max({}, {})": max,
}
QUOTIENT, SMALLER, LARGER = _FORMULAS


class _Atom(NamedTuple):
    """A symbol, or one of `_FORMULAS` of two sizes."""

    example: int
    typical: int
    least: int
    formula: tuple[str, _Size, _Size] | None = None


class Symbols:
    """The sizes that one program leaves open, and what has been assumed of them."""

    def __init__(self) -> None:
        self.atoms: list[_Atom] = []
        self.conditions: dict[tuple[Extent, str], None] = {}  # Each extent is >=, == or != 0.
        self._derived: dict[tuple[str, _Size, _Size], Extent] = {}
        self._proofs: dict[Extent, bool] = {}

    def new(self, example: int, typical: int | None = None) -> _Size:
        return self._atom(_Atom(example, typical or example, LEAST_SIZE))

    def _atom(self, atom: _Atom) -> Extent:
        self.atoms.append(atom)
        return Extent(self, {(len(self.atoms) - 1,): 1})

    def derived(self, formula: str, a: _Size, b: _Size) -> Extent:
        """For sizes that are not negative, and a positive denominator."""
        if (key := (formula, a, b)) not in self._derived:
            function, lows = _FORMULAS[formula], [atom.least for atom in self.atoms]
            grows = all(w > 0 for size in (a, b) for w in _terms(size).values())
            is_monotonic = grows and (formula != QUOTIENT or type(b) is int)
            least = function(*[n.at(lows) if type(n) is Extent else n for n in (a, b)])
            values = function(example(a), example(b)), function(typical(a), typical(b))
            self._derived[key] = self._atom(_Atom(*values, least * is_monotonic, key))
        return self._derived[key]

    def proves(self, extent: Extent) -> bool:
        """Whether it is never negative. May miss some."""
        if extent not in self._proofs:
            # In terms of how far each atom is above its least value, no weight may be negative.
            shifted: _Terms = {}
            for atoms, weight in extent.terms.items():
                for kept in itertools.product((False, True), repeat=len(atoms)):
                    lows = [self.atoms[a].least for a, k in zip(atoms, kept, strict=True) if not k]
                    key = tuple(itertools.compress(atoms, kept))
                    shifted[key] = shifted.get(key, 0) + weight * math.prod(lows)
            self._proofs[extent] = min(shifted.values()) >= 0
        return self._proofs[extent] or (extent, ">=") in self.conditions

    def assume(self, extent: Extent, relation: str) -> None:
        self.conditions[extent, relation] = None

    def formulas(self) -> list[str]:
        """Python statements that give the other atoms from the symbols."""
        parts = [(n, atom.formula) for n, atom in enumerate(self.atoms) if atom.formula]
        return [f"s{n} = {form.format(source(a), source(b))}" for n, (form, a, b) in parts]

    def condition(self) -> str:
        """A Python expression for all that has been assumed."""
        return (
            " and ".join(f"{source(e)} {relation} 0" for e, relation in self.conditions) or "True"
        )

    def test(self) -> Callable[..., bool]:
        """`condition`, as a function of the symbols' values."""
        count = sum(not atom.formula for atom in self.atoms)
        return function_of_sizes(count, self.formulas(), self.condition())  # type: ignore[no-any-return]

    def under(self, size: _Size) -> set[int]:
        """The numbers of the symbols that a size depends on."""
        found: set[int] = set()
        for number in {atom for product in _terms(size) for atom in product}:
            formula = self.atoms[number].formula
            found |= self.under(formula[1]) | self.under(formula[2]) if formula else {number}
        return found

    def solved(self) -> dict[int, _Size]:
        """The symbols, by number, that an assumed equality gives in terms of others."""
        found: dict[int, _Size] = {}
        used: set[int] = set()
        for extent in (extent for extent, relation in self.conditions if relation == "=="):
            atoms = [atom for product in extent.terms for atom in product]
            alone = [a for a in atoms if atoms.count(a) == 1 and extent.terms.get((a,)) in (1, -1)]
            free = [a for a in alone if a not in used and not self.atoms[a].formula]
            if free and found.keys().isdisjoint(atoms):
                atom = max(free)
                found[atom] = Extent(self, {(atom,): 1}) - extent * extent.terms[atom,]
                used.update(atoms)
        return found


def _terms(size: _Size) -> _Terms:
    return size.terms if type(size) is Extent else {(): int(size)} if size else {}


def _of(symbols: Symbols, terms: _Terms) -> _Size:
    terms = {atoms: weight for atoms, weight in terms.items() if weight}
    return Extent(symbols, terms) if any(terms) else terms.get((), 0)


def _on_sizes(method: Callable[[Extent, _Size], Any]) -> Callable[[Extent, Any], Any]:
    def checked(self: Extent, other: Any) -> Any:
        if type(other) is Extent or type(other) is int:
            return method(self, other)
        if isinstance(other, numbers.Integral):
            return method(self, int(other))
        return self.__index__() if isinstance(other, numbers.Number) else NotImplemented

    return checked


def _holds(size: _Size) -> bool:
    """Whether it is not negative."""
    if type(size) is int:
        return size >= 0
    is_so = size.example >= 0
    if not size.symbols.proves(margin := size if is_so else -1 - size):
        size.symbols.assume(margin, ">=")
    return bool(is_so)


def _is_zero(size: _Size) -> bool:
    if type(size) is int:
        return not size
    if size.symbols.proves(size - 1) or size.symbols.proves(-1 - size):
        return False
    size.symbols.assume(size, "!=" if size.example else "==")
    return not size.example


def _floor(a: _Size, b: _Size) -> _Size:
    if (whole := exact_quotient(a, b)) is not None:
        return whole
    if b < 0:
        return _floor(-a, -b)
    symbols = (a if type(a) is Extent else b).symbols
    if type(b) is int:
        parts = [{atoms: divmod(w, b)[n] for atoms, w in a.terms.items()} for n in (0, 1)]
        high, low = (_of(symbols, part) for part in parts)
        return high if type(low) is int else high + symbols.derived(QUOTIENT, low, b)
    if not b:
        raise ZeroDivisionError("integer division by zero")
    if a < 0:
        return -1 - _floor(-1 - a, b)
    if (whole := exact_quotient(a + 1, b)) is not None:  # As for the last index of a shape.
        return whole - 1
    return 0 if surely_less(a, b) else symbols.derived(QUOTIENT, a, b)


class Extent:
    """Never a constant: arithmetic gives an `int` for that."""

    __slots__ = ("_hash", "example", "symbols", "terms")

    def __init__(self, symbols: Symbols, terms: _Terms) -> None:
        self.symbols, self.terms = symbols, terms
        atoms, self.example = symbols.atoms, 0
        for product, weight in terms.items():
            for atom in product:
                weight *= atoms[atom].example
            self.example += weight
        self._hash = hash((id(symbols), frozenset(terms.items())))

    def at(self, values: list[int]) -> int:
        """Its value, given that of each atom."""
        return sum(w * math.prod([values[a] for a in atoms]) for atoms, w in self.terms.items())

    @_on_sizes
    def __add__(self, other: _Size) -> _Size:
        terms = dict(self.terms)
        for atoms, weight in _terms(other).items():
            terms[atoms] = terms.get(atoms, 0) + weight
        return _of(self.symbols, terms)

    @_on_sizes
    def __mul__(self, other: _Size) -> _Size:
        if type(other) is int and other == 1:
            return self
        terms: _Terms = {}
        for (a, v), (b, w) in itertools.product(self.terms.items(), _terms(other).items()):
            atoms = tuple(sorted(a + b))
            terms[atoms] = terms.get(atoms, 0) + v * w
        return _of(self.symbols, terms)

    __radd__, __rmul__ = __add__, __mul__
    __sub__ = _on_sizes(lambda a, b: a + b * -1)
    __rsub__ = _on_sizes(lambda a, b: a * -1 + b)
    __floordiv__, __rfloordiv__ = _on_sizes(_floor), _on_sizes(lambda a, b: _floor(b, a))
    __mod__ = _on_sizes(lambda a, b: a - a // b * b)
    __rmod__ = _on_sizes(lambda a, b: b - b // a * a)
    __divmod__ = _on_sizes(lambda a, b: (a // b, a % b))
    __rdivmod__ = _on_sizes(lambda a, b: (b // a, b % a))
    __lt__, __le__ = (
        _on_sizes(lambda a, b: not _holds(a - b)),
        _on_sizes(lambda a, b: _holds(b - a)),
    )
    __gt__, __ge__ = (
        _on_sizes(lambda a, b: not _holds(b - a)),
        _on_sizes(lambda a, b: _holds(a - b)),
    )
    __eq__ = _on_sizes(lambda a, b: same(a, b) or _is_zero(a - b))

    def __hash__(self) -> int:
        """Extents that are equal only by an assumption count as different keys."""
        return self._hash

    def __neg__(self) -> _Size:
        return self * -1

    def __abs__(self) -> _Size:
        return self if _holds(self) else -self

    def __bool__(self) -> bool:
        return not _is_zero(self)

    def __index__(self, *operands: Any) -> int:
        raise ValueNeededError("it has no native form for a size that keeps changing")

    __int__ = __float__ = __truediv__ = __rtruediv__ = __pow__ = __rpow__ = bit_length = __index__

    def __repr__(self) -> str:
        return source(self)


def source(size: _Size) -> str:
    """A Python expression, in which atom n is `sn`."""
    products = [
        "*".join([str(weight)] * (weight != 1 or not atoms) + [f"s{atom}" for atom in atoms])
        for atoms, weight in sorted(_terms(size).items(), reverse=True)
    ]
    return " + ".join(products) or "0"


def function_of_sizes(count: int, formulas: Iterable[str], expression: str) -> Any:
    """A function from the values of so many symbols to an expression in their atoms."""
    head = f"def of_sizes({', '.join(f's{number}' for number in range(count))}):"
    names: dict[str, Any] = {}
    exec("\n ".join([head, *formulas, f"return {expression}"]), names)
    return names["of_sizes"]


def example(size: _Size) -> int:
    return size.example if type(size) is Extent else size


def typical(size: _Size) -> int:
    """The value that code should be quickest for."""
    if type(size) is not Extent:
        return size  # type: ignore[no-any-return]
    atoms = size.symbols.atoms
    value = sum(w * math.prod([atoms[a].typical for a in each]) for each, w in size.terms.items())
    sign = -1 if size.example < 0 else 1
    return sign * max(sign * value, LEAST_SIZE)  # It must not pass for a stride of 0 or 1.


def ceil_div(a: Size, b: Size) -> Size:
    """For a positive `b`."""
    return (a + b - 1) // b


def are_fixed(sizes: Iterable[_Size]) -> bool:
    return Extent not in map(type, sizes)


def same(a: _Size, b: _Size) -> bool:
    """Whether they are equal for all sizes. May miss some."""
    if type(a) is Extent:
        return type(b) is Extent and a.terms == b.terms and a.symbols is b.symbols
    return type(b) is not Extent and bool(a == b)


def all_same(first: Iterable[_Size], second: Iterable[_Size]) -> bool:
    first, second = tuple(first), tuple(second)
    return len(first) == len(second) and all(map(same, first, second))


def surely_less(a: _Size, b: _Size) -> bool:
    """Whether it is so for all sizes. May miss some."""
    margin = b - a - 1
    return margin.symbols.proves(margin) if type(margin) is Extent else bool(margin >= 0)


def smaller(a: _Size, b: _Size) -> _Size:
    """`min` of sizes that are not negative, which assumes nothing."""
    if surely_less(a - 1, b) or surely_less(b - 1, a):
        return a if surely_less(a - 1, b) else b
    return (a if type(a) is Extent else b).symbols.derived(SMALLER, a, b)


def larger(a: _Size, b: _Size) -> _Size:
    """The same for `max`."""
    if surely_less(a - 1, b) or surely_less(b - 1, a):
        return b if surely_less(a - 1, b) else a
    return (a if type(a) is Extent else b).symbols.derived(LARGER, a, b)


def exact_quotient(a: _Size, b: _Size) -> _Size | None:
    """`a / b`, if that is a whole number for all sizes. May miss some."""
    if type(a) is not Extent:
        return None if a and (type(b) is Extent or a % b) else a and a // b

    def leading(size: _Size) -> tuple[tuple[int, ...], int]:
        return max(_terms(size).items(), key=lambda term: (len(term[0]), term[0]))

    if same(b, 0):
        raise ZeroDivisionError("integer division by zero")
    symbols, (factors, scale), quotient = a.symbols, leading(b), 0
    while not same(a, 0):
        atoms, weight = leading(a)
        if weight % scale or any(atoms.count(f) < factors.count(f) for f in factors):
            return None
        rest = list(atoms)
        for factor in factors:
            rest.remove(factor)
        step = _of(symbols, {tuple(rest): weight // scale})
        a, quotient = a - step * b, quotient + step
    return quotient


def common_divisor(a: _Size, b: _Size) -> _Size:
    """A positive size that divides both, for a positive `a`: for integers, the greatest."""
    if are_fixed((a, b)):
        return math.gcd(a, b)
    if exact_quotient(b, a) is not None:
        return a
    if surely_less(0, b) and exact_quotient(a, b) is not None:
        return b
    return functools.reduce(math.gcd, [*_terms(a).values(), *_terms(b).values()])


def broadcast_shapes(*shapes: tuple[_Size, ...]) -> tuple[_Size, ...]:
    """For shapes that are known to broadcast."""
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(next((n for n in column if n != 1), 1) for column in columns)[::-1]


def slice_of(item: slice, size: _Size) -> tuple[_Size, _Size, _Size]:
    """The start, step and length of a slice of an axis."""
    if are_fixed((size, item.start, item.stop, item.step)):
        start, _, step = indices = item.indices(size)
        return start, step, len(range(*indices))
    step = 1 if item.step is None else operator.index(item.step)
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clamped(bound: _Size, default: _Size) -> _Size:
        if bound is None:
            return default
        return max(bound + size, low) if bound < 0 else min(bound, high)

    start, stop = map(clamped, (item.start, item.stop), (low, high) if step > 0 else (high, low))
    return start, step, max(-((start - stop) // step), 0)
