"""How indices move through memory, for choosing layouts and for proving that accesses differ."""

from __future__ import annotations

import math

from eagerflow._src.loops.expressions import Expr
from eagerflow._src.loops.indices import Axis, Digit, Index


def step_along(index: Index, axis: Axis) -> int:
    """How far the index moves with most single steps along `axis`."""
    step = index.stride(axis)
    for atom, weight in index.terms.items():
        if isinstance(atom, Digit) and atom.divisor == 1:
            step += weight * step_along(atom.index, axis)
    return step


def is_packed(index: Index, axis: Axis, width: int) -> bool:
    """Whether each aligned run of `width` along `axis` is an aligned run of elements."""
    runs = 0
    for atom, weight in index.terms.items():
        if atom == axis:
            runs += 1 if weight == 1 else 2
        elif isinstance(atom, Digit) and axis in atom.index.axes():
            if not is_packed(atom.index, axis, width):
                return False
            if atom.divisor == 1 and weight == 1 and not atom.extent % width:
                runs += 1
            elif atom.divisor % width or weight % width:
                return False
        elif weight % width:
            return False
    return runs == 1 and not index.constant % width and not axis.extent % width


def common_factor(offset: Expr) -> int:
    """A number that divides every value of an integer expression."""
    if offset.kind == "mul" and offset.args[1].kind == "const":
        return abs(int(offset.args[1].detail))
    return math.gcd(*map(common_factor, offset.args)) if offset.kind == "add" else 1


def _remainders(index: Index, modulus: int) -> tuple[int, int]:
    rest = {atom: weight for atom, weight in index.terms.items() if weight % modulus}
    return Index(rest, index.constant).bounds()


def are_apart(first: Index, second: Index) -> bool:
    """Whether they never name the same element, wherever each is in its loops. May miss some."""
    (low, high), (other_low, other_high) = first.bounds(), second.bounds()
    if high < other_low or other_high < low:
        return True
    for modulus in {abs(weight) for weight in first.terms.values()} - {1}:
        (low, high), (start, end) = _remainders(first, modulus), _remainders(second, modulus)
        gap = (start - low) % modulus
        if high - low < gap and gap + end - start < modulus:
            return True
    return False
