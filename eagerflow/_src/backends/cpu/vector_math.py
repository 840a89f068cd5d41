"""Transcendental functions as branch-free arithmetic, within 4 ulp, so that they vectorise."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eagerflow._src.loops.expressions import (
    FLOAT32,
    FLOAT64,
    Expr,
    c_function,
    const,
    copysign,
    fma,
    select,
    sqrt,
)

# ln 2 in two parts. The first has few enough bits that multiplying by an exponent is exact.
_LN2_PARTS = {
    4: (0.693145751953125, 1.4286068203094173e-06),
    8: (0.6931471803691238, 1.9082149292705877e-10),
}
_HALF_PI_PARTS = (1.5707963267341256, 6.077100506506192e-11)
_ERF_LIMIT = 4.2  # From here on, erf is 1 in float32.


def _integers(x: Expr) -> np.dtype[Any]:
    return np.dtype(f"i{x.dtype.itemsize}")


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Lowest power first."""
    total = const(coefficients[-1], x.dtype)
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, coefficient)
    return total


def _clamp(x: Expr, low: float, high: float) -> Expr:
    x = select(x < low, low, x)  # NaN passes through both.
    return select(x > high, high, x)


def _rounded(x: Expr, scale: float) -> tuple[Expr, Expr]:
    """The whole number nearest to `x * scale`, as a float and as an integer."""
    magic = const(1.5 * 2.0 ** np.finfo(x.dtype).nmant, x.dtype)  # Adding it rounds.
    shifted = fma(x, scale, magic)
    return shifted - magic, shifted.view(_integers(x)) - magic.view(_integers(x))


def _power_of_two(exponent: Expr, dtype: np.dtype[Any]) -> Expr:
    info = np.finfo(dtype)
    return ((exponent + (info.maxexp - 1)) << info.nmant).view(dtype)


def _reduce_exponential(x: Expr) -> tuple[Expr, Expr]:
    """`n` and `p` such that exp(x) = 2**n * (1 + p)."""
    high, low = _LN2_PARTS[x.dtype.itemsize]
    whole, n = _rounded(x, 1 / math.log(2))
    r = fma(whole, -low, fma(whole, -high, x))
    degree = 7 if x.dtype == FLOAT32 else 13
    series = _polynomial(r, [1 / math.factorial(k) for k in range(2, degree + 1)])
    return n, fma(r * r, series, r)


def _exp(x: Expr) -> Expr:
    limit = 104 if x.dtype == FLOAT32 else 746
    n, p = _reduce_exponential(_clamp(x, -limit, limit))
    half = n >> 1  # Two factors, since 2**n itself can be out of range.
    first = _power_of_two(half, x.dtype)
    # A product that underflows is slow on some CPUs, and masked logits would all make one.
    second = select(x < -limit, 0, _power_of_two(n - half, x.dtype))
    return fma(p, first, first) * second


def _expm1(x: Expr) -> Expr:
    n, p = _reduce_exponential(_clamp(x, -40, 89 if x.dtype == FLOAT32 else 710))
    half_scale = _power_of_two(n - 1, x.dtype)
    return select(abs(x) < 0.3, select(x.eq(0), x, p), fma(p, half_scale, half_scale - 0.5) * 2)


def _tanh(x: Expr) -> Expr:
    doubled = abs(x) * 2
    n, p = _reduce_exponential(select(doubled > 40, 40, doubled))
    scale = _power_of_two(n, x.dtype)
    grown = fma(p, scale, scale - 1)
    return copysign(grown / (grown + 2), x)


def _log(x: Expr) -> Expr:
    info, integers = np.finfo(x.dtype), _integers(x)
    is_tiny = x < float(info.tiny)
    bits = select(is_tiny, x * 2.0**60, x).view(integers)
    exponent = (bits - const(math.sqrt(0.5), x.dtype).view(integers)) >> info.nmant
    f = (bits - (exponent << info.nmant)).view(x.dtype) - 1
    e = exponent.astype(np.int32).astype(x.dtype) - select(is_tiny, const(60, x.dtype), 0)
    # log(1 + f) = 2 atanh(s), arranged so that the leading term, f, is exact.
    s = f / (f + 2)
    terms = 4 if x.dtype == FLOAT32 else 10
    tail = s * s * _polynomial(s * s, [2 / (2 * k + 3) for k in range(terms)])
    high, low = _LN2_PARTS[x.dtype.itemsize]
    value = fma(e, high, fma(e, low, fma(s, tail - f, f)))
    special = select(x.eq(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), value, special)


def _log1p(x: Expr) -> Expr:
    u = x + 1
    lost = select((u > 0) & (u < math.inf), (x - (u - 1)) / u, 0)
    return select(u.eq(1), x, _log(u) + lost)


@functools.cache
def _erf_series() -> list[float]:
    """The polynomial P for which erf(x) = y / sqrt(1 + y**2), with y = x P(x**2)."""
    x = np.linspace(0.01, _ERF_LIMIT, 200)
    erfc = np.array([math.erfc(point) for point in x])
    flatness = erfc * (2 - erfc)  # The share of y's relative error that reaches erf.
    ratios = (1 - erfc) / np.sqrt(flatness) / x
    return np.polyfit(x * x, ratios, 8, w=flatness / ratios)[::-1].tolist()  # type: ignore[no-any-return]


def _erf(x: Expr) -> Expr:
    if x.dtype != FLOAT32:
        return c_function("erf")(x)
    x = _clamp(x, -_ERF_LIMIT, _ERF_LIMIT)
    y = x * _polynomial(x * x, _erf_series())
    return y / sqrt(fma(y, y, 1))


def _sine(name: str, quarter_turns: int) -> Callable[[Expr], Expr]:
    def sine(x: Expr) -> Expr:
        if x.dtype != FLOAT32:
            return c_function(name)(x)
        wide = x.astype(FLOAT64)
        whole, _ = _rounded(wide, 2 / math.pi)
        r = fma(whole, -_HALF_PI_PARTS[1], fma(whole, -_HALF_PI_PARTS[0], wide)).astype(FLOAT32)
        is_huge = ~(abs(x) < 1e6)
        quadrant = select(is_huge, 0, whole).astype(np.int32) + quarter_turns
        signed = [(-1) ** (k // 2) / math.factorial(k) for k in range(11)]
        odd = fma(r * r * r, _polynomial(r * r, signed[3::2]), r)
        value = select((quadrant & 1).eq(0), odd, _polynomial(r * r, signed[::2]))
        value = select((quadrant & 2).eq(0), value, -value)
        value = value if quarter_turns else select(x.eq(0), x, value)
        return Expr("rare_call", x.dtype, (is_huge, value, x), name)

    return sine


def _power(x: Expr, y: Expr) -> Expr:
    """Squares and cubes, and float32 powers of ordinary positive numbers. libm does the rest."""
    is_simple = y.eq(1) | y.eq(2) | y.eq(3)
    value = x * select(y.eq(1), 1, x) * select(y.eq(3), x, 1)
    if x.dtype == FLOAT32:
        general = _exp(_log(x.astype(FLOAT64)) * y.astype(FLOAT64)).astype(FLOAT32)
        value = select(is_simple, value, general)
        is_simple |= (x > 0) & (x < math.inf) & (abs(y) < math.inf)
    return Expr("rare_call", x.dtype, (~is_simple, value, x, y), "pow")


_EXPANSIONS: dict[str, Callable[..., Expr]] = {
    "exp": _exp,
    "expm1": _expm1,
    "tanh": _tanh,
    "log": _log,
    "log1p": _log1p,
    "erf": _erf,
    "pow": _power,
    "sin": _sine("sin", 0),
    "cos": _sine("cos", 1),
}


def expanded(node: Expr) -> Expr:
    """The node, with a transcendental function replaced by arithmetic."""
    expand = _EXPANSIONS.get(node.detail if node.kind == "call" else node.kind)
    return node if expand is None else expand(*node.args)
