"""Special functions. SciPy computes them, and those that C lacks run in the interpreter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core.convert import convert, convert_all
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import FLOATS
from eagerflow._src.core.op import Op, Rule
from eagerflow._src.core.overrides import valuewise
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import expressions as ex
from eagerflow._src.ops.families import binary, elementwise, refuse_dtypes, unary
from eagerflow._src.ops.math.arithmetic import multiply, sign, square, subtract
from eagerflow._src.ops.math.exponentials import exp, from_scipy, log
from eagerflow._src.ops.math.logic import equal, select
from eagerflow._src.ops.math.reductions import reduce_sum
from eagerflow._src.ops.math.safe_arithmetic import xlog1py, xlogy
from eagerflow._src.ops.math.trigonometry import cos, sin

_HALF_ROOT_PI = math.sqrt(math.pi) / 2


def _function(name: str, in_scipy: str, slope: Rule, lower: Rule | None = None) -> Op:
    return elementwise(
        name,
        dtypes=FLOATS,
        impl=lambda xp, x: from_scipy(in_scipy, x),
        lower=lower,
        derivative=slope,
    )


def _over(value: Tensor, x: Tensor, at_zero: float) -> Tensor:
    """`value / x`, with its limit where `x` is 0."""
    is_zero = equal(x, 0)
    return select(is_zero, at_zero, value / select(is_zero, 1, x))


def _fresnel(name: str, part: int, wave: Rule) -> Op:
    return elementwise(
        name,
        dtypes=FLOATS,
        impl=lambda xp, x: from_scipy("fresnel", x)[part],
        derivative=lambda x: wave(math.pi / 2 * square(x)),
    )


# A fit of `exp(x²) erfc(x) / t` by powers of `2t - 1`, where `t = 2 / (2 + x)`, up to x = 10.5.
_ERFC_FIT = (
    0.510791372, 0.343580417, 0.139734775, 0.0182187645, -0.0107418914, -0.00322360827,
    0.00149181601, 0.00038345089, -0.000235145938,
)  # fmt: skip


def _polynomial(coefficients: Sequence[float], x: ex.Expr) -> ex.Expr:
    total = ex.const(coefficients[-1], x.dtype)
    for coefficient in coefficients[-2::-1]:
        total = ex.fma(total, x, coefficient)
    return total


def _lower_erfc(x: ex.Expr) -> ex.Expr:
    """Keras's exact GELU is made of this, so float32 does not call C for each element."""
    if x.dtype != np.float32:
        return ex.c_function("erfc")(x)
    size = ex.select(abs(x) > 10.5, 10.5, abs(x))  # There it is 0 already.
    t = 2 / (size + 2)
    fit = _polynomial(_ERFC_FIT, t * 2 - 1)
    head = (size.view(np.int32) & -(1 << 12)).view(np.float32)  # Its square is exact.
    half = ex.exp(head * head * -0.5)
    rest = _polynomial([1 / math.factorial(n) for n in range(6)], (head - size) * (head + size))
    tail = fit * t * rest * half * half
    return ex.select(x < 0, 2 - tail, ex.select(x.eq(0), 1, tail))


ERFC = _function("Erfc", "erfc", lambda x: exp(-square(x)) / -_HALF_ROOT_PI, _lower_erfc)
ERFINV = _function("Erfinv", "erfinv", lambda out: _HALF_ROOT_PI * exp(square(out)))
NDTRI = _function("Ndtri", "ndtri", lambda out: math.sqrt(2 * math.pi) * exp(square(out) / 2))


def _lgamma(xp: Any, x: Array) -> Array:
    """SciPy gives -inf at -inf, and overflows at a subnormal number."""
    is_tiny = abs(x).astype(xp.float64) < 1e-300
    return xp.where(
        x == -math.inf, -x, xp.where(is_tiny, -xp.log(abs(x)), from_scipy("gammaln", x))
    )


LGAMMA = elementwise(
    "Lgamma",
    dtypes=FLOATS,
    impl=_lgamma,
    lower=ex.c_function("lgamma"),
    derivative=lambda x: digamma(x),
)
DIGAMMA = _function("Digamma", "psi", lambda x: polygamma(1, x))
DAWSN = _function("Dawsn", "dawsn", lambda x, out: 1 - 2 * x * out)
EXPINT = _function("Expint", "expi", lambda x: exp(x) / x)
SPENCE = _function("Spence", "spence", lambda x: _over(log(x), 1 - x, -1))
FRESNEL_SIN = _fresnel("FresnelSin", 0, sin)
FRESNEL_COS = _fresnel("FresnelCos", 1, cos)
BESSEL_I0 = _function("BesselI0", "i0", lambda x: bessel_i1(x))
BESSEL_I1 = _function("BesselI1", "i1", lambda x, out: bessel_i0(x) - _over(out, x, 0.5))
BESSEL_I0E = _function("BesselI0e", "i0e", lambda x, out: bessel_i1e(x) - sign(x) * out)
BESSEL_I1E = _function(
    "BesselI1e", "i1e", lambda x, out: bessel_i0e(x) - sign(x) * out - _over(out, x, 0.5)
)
BESSEL_J0 = _function("BesselJ0", "j0", lambda x: -bessel_j1(x))
BESSEL_J1 = _function("BesselJ1", "j1", lambda x, out: bessel_j0(x) - _over(out, x, 0.5))
BESSEL_K0 = _function("BesselK0", "k0", lambda x: -bessel_k1(x))
BESSEL_K1 = _function("BesselK1", "k1", lambda x, out: -bessel_k0(x) - out / x)
BESSEL_K0E = _function("BesselK0e", "k0e", lambda x, out: out - bessel_k1e(x))
BESSEL_K1E = _function("BesselK1e", "k1e", lambda x, out: out - out / x - bessel_k0e(x))
BESSEL_Y0 = _function("BesselY0", "y0", lambda x: -bessel_y1(x))
BESSEL_Y1 = _function("BesselY1", "y1", lambda x, out: bessel_y0(x) - out / x)


def _polygamma(xp: Any, a: Array, x: Array) -> Array:
    return xp.where(a == xp.floor(a), from_scipy("polygamma", a, x), xp.array(math.nan, x.dtype))


def _igamma_by_a(xp: Any, a: Array, x: Array) -> Array:
    """By central differences of fourth order in float64, in the smaller tail."""
    centre, point = a.astype(np.float64), x.astype(np.float64)
    step = 1e-3 * xp.minimum(centre, xp.sqrt(centre))

    def slope(function: str) -> Array:
        weights = {-2: 1, -1: -8, 1: 8, 2: -1}
        return sum(w * from_scipy(function, centre + n * step, point) for n, w in weights.items())

    rise = xp.where(point > centre, -slope("gammaincc"), slope("gammainc"))
    return (rise / (12 * step)).astype(a.dtype)


def _refuse_second_order(g: Tensor) -> Tensor:
    raise LookupError("the incomplete gamma function has no second derivative by `a`")


def gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return exp(xlogy(a - 1, x) - x - lgamma(a))


def _beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    return exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) + lgamma(a + b) - lgamma(a) - lgamma(b))


POLYGAMMA = elementwise(
    "Polygamma", dtypes=FLOATS, impl=_polygamma, derivative=(None, lambda a, x: polygamma(a + 1, x))
)
ZETA = elementwise(
    "Zeta",
    dtypes=FLOATS,
    impl=lambda xp, x, q: from_scipy("zeta", x, q),
    derivative=(None, lambda x, q: -x * zeta(x + 1, q)),
)
IGAMMA_BY_A = elementwise(
    "IgammaGradA",
    dtypes=FLOATS,
    impl=_igamma_by_a,
    derivative=(_refuse_second_order, lambda a, x: gamma_density(a, x) * (log(x) - digamma(a))),
)
IGAMMA = elementwise(
    "Igamma",
    dtypes=FLOATS,
    impl=lambda xp, a, x: from_scipy("gammainc", a, x),
    derivative=(lambda a, x: apply(IGAMMA_BY_A, a, x), gamma_density),
)
IGAMMAC = elementwise(
    "Igammac",
    dtypes=FLOATS,
    impl=lambda xp, a, x: from_scipy("gammaincc", a, x),
    derivative=(lambda a, x: -apply(IGAMMA_BY_A, a, x), lambda a, x: -gamma_density(a, x)),
)
BETAINC = elementwise(
    "Betainc",
    dtypes=FLOATS,
    impl=lambda xp, a, b, x: from_scipy("betainc", a, b, x),
    derivative=(None, None, _beta_density),
)


def betainc(a: TensorLike, b: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The regularised incomplete beta function. Only `x` has a gradient."""
    inputs = convert_all([a, b, x])
    refuse_dtypes(BETAINC, *inputs)
    return apply(BETAINC, *inputs, name=name)


def lbeta(x: TensorLike, name: str | None = None) -> Tensor:
    """The logarithm of the multivariate beta function of each vector in the last axis."""
    tensor = convert(x)
    return subtract(reduce_sum(lgamma(tensor), -1), lgamma(reduce_sum(tensor, -1)), name)


@valuewise
def erfcinv(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `erfc`."""
    return multiply(ndtri(0.5 * convert(x)), -math.sqrt(0.5), name)


def erfc(x: TensorLike, name: str | None = None) -> Tensor:
    """`1 - erf(x)`, accurate for large `x`."""
    return unary(ERFC, x, name)


def erfinv(x: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `erf`."""
    return unary(ERFINV, x, name)


def ndtri(x: TensorLike, name: str | None = None) -> Tensor:
    """The quantile function of the standard normal distribution."""
    return unary(NDTRI, x, name)


def lgamma(x: TensorLike, name: str | None = None) -> Tensor:
    """The logarithm of the absolute value of the gamma function."""
    return unary(LGAMMA, x, name)


def digamma(x: TensorLike, name: str | None = None) -> Tensor:
    """The derivative of `lgamma`."""
    return unary(DIGAMMA, x, name)


def dawsn(x: TensorLike, name: str | None = None) -> Tensor:
    """Dawson's integral."""
    return unary(DAWSN, x, name)


def expint(x: TensorLike, name: str | None = None) -> Tensor:
    """The exponential integral Ei."""
    return unary(EXPINT, x, name)


def spence(x: TensorLike, name: str | None = None) -> Tensor:
    """Spence's function, the dilogarithm of `1 - x`."""
    return unary(SPENCE, x, name)


def fresnel_sin(x: TensorLike, name: str | None = None) -> Tensor:
    """Fresnel's sine integral."""
    return unary(FRESNEL_SIN, x, name)


def fresnel_cos(x: TensorLike, name: str | None = None) -> Tensor:
    """Fresnel's cosine integral."""
    return unary(FRESNEL_COS, x, name)


def bessel_i0(x: TensorLike, name: str | None = None) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
    return unary(BESSEL_I0, x, name)


def bessel_i0e(x: TensorLike, name: str | None = None) -> Tensor:
    """`bessel_i0(x) * exp(-abs(x))`, which stays in range."""
    return unary(BESSEL_I0E, x, name)


def bessel_i1(x: TensorLike, name: str | None = None) -> Tensor:
    """The modified Bessel function of the first kind, of order 1."""
    return unary(BESSEL_I1, x, name)


def bessel_i1e(x: TensorLike, name: str | None = None) -> Tensor:
    """`bessel_i1(x) * exp(-abs(x))`, which stays in range."""
    return unary(BESSEL_I1E, x, name)


def bessel_k0(x: TensorLike, name: str | None = None) -> Tensor:
    """The modified Bessel function of the second kind, of order 0."""
    return unary(BESSEL_K0, x, name)


def bessel_k0e(x: TensorLike, name: str | None = None) -> Tensor:
    """`bessel_k0(x) * exp(x)`, which stays in range."""
    return unary(BESSEL_K0E, x, name)


def bessel_k1(x: TensorLike, name: str | None = None) -> Tensor:
    """The modified Bessel function of the second kind, of order 1."""
    return unary(BESSEL_K1, x, name)


def bessel_k1e(x: TensorLike, name: str | None = None) -> Tensor:
    """`bessel_k1(x) * exp(x)`, which stays in range."""
    return unary(BESSEL_K1E, x, name)


def bessel_j0(x: TensorLike, name: str | None = None) -> Tensor:
    """The Bessel function of the first kind, of order 0."""
    return unary(BESSEL_J0, x, name)


def bessel_j1(x: TensorLike, name: str | None = None) -> Tensor:
    """The Bessel function of the first kind, of order 1."""
    return unary(BESSEL_J1, x, name)


def bessel_y0(x: TensorLike, name: str | None = None) -> Tensor:
    """The Bessel function of the second kind, of order 0."""
    return unary(BESSEL_Y0, x, name)


def bessel_y1(x: TensorLike, name: str | None = None) -> Tensor:
    """The Bessel function of the second kind, of order 1."""
    return unary(BESSEL_Y1, x, name)


def polygamma(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """Derivative number `a` of `digamma`. Only `x` has a gradient."""
    return binary(POLYGAMMA, a, x, name)


def zeta(x: TensorLike, q: TensorLike, name: str | None = None) -> Tensor:
    """The Hurwitz zeta function. Only `q` has a gradient."""
    return binary(ZETA, x, q, name)


def igamma(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The regularised lower incomplete gamma function."""
    return binary(IGAMMA, a, x, name)


def igammac(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """`1 - igamma(a, x)`, accurate for large `x`."""
    return binary(IGAMMAC, a, x, name)
