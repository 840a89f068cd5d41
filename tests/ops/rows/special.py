"""Rows for special functions, Fourier transforms, bitwise ops and keyed draws."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import fft, special

import eagerflow as tf
from tests.ops.table import INTEGERS, Row, of_rank, one, one_positive, two

WIDE = ("float32", "float64")
IN_SCIPY = {
    "dawsn": special.dawsn,
    "expint": special.expi,
    "spence": special.spence,
    "fresnel_sin": lambda x: special.fresnel(x)[0],
    "fresnel_cos": lambda x: special.fresnel(x)[1],
    **{
        f"bessel_{name}": getattr(special, name)
        for name in ("i0", "i1", "i0e", "i1e", "j0", "j1", "k0", "k1", "k0e", "k1e", "y0", "y1")
    },
}


def fraction(draw):
    return [draw.array(None, 0.1, 0.9)]


def with_first(name, reference, *first):
    function = getattr(tf.math, name)
    return Row(name, partial(function, *first), partial(reference, *first), fraction, WIDE)


def igamma_by_a(x):
    a = tf.ones_like(x)
    with tf.GradientTape() as tape:
        tape.watch(a)
        result = tf.math.igamma(a, x)
    return tape.gradient(result, a)


def shift(name, reference):
    return Row(
        name,
        getattr(tf.bitwise, name),
        lambda x, y: reference(x, np.clip(y, 0, None)),
        two,
        INTEGERS,
        False,
    )


def cosine(kind):
    return Row(
        f"dct {kind}",
        partial(tf.signal.dct, type=kind, n=6),
        partial(fft.dct, type=kind, n=6),
        of_rank(2),
        WIDE,
    )


def parts(z):
    return tf.math.real(z), tf.math.imag(z)


def seed(draw):
    return [draw.indices(2, 1000)]


ROWS = [
    *[
        Row(n, getattr(tf.math.special, n), f, one_positive, ("float32",))
        for n, f in IN_SCIPY.items()
    ],
    Row("erfc", tf.math.erfc, special.erfc, one, (*WIDE, "bfloat16")),
    Row("erfinv", tf.math.erfinv, special.erfinv, fraction, WIDE),
    Row("erfcinv", tf.math.erfcinv, special.erfcinv, fraction, WIDE),
    Row("lgamma", tf.math.lgamma, special.gammaln, one_positive, WIDE),
    with_first("polygamma", special.polygamma, 2),
    with_first("zeta", special.zeta, 2.5),
    with_first("igamma", special.gammainc, 1.5),
    with_first("igammac", special.gammaincc, 0.5),
    with_first("betainc", special.betainc, 1.5, 2.5),
    Row(
        "igamma by a",
        igamma_by_a,
        lambda x: special.expi(-x) - np.exp(-x) * np.log(x) - np.euler_gamma * np.exp(-x),
        one_positive,
        WIDE,
        False,
    ),
    *[
        Row(
            f"bitwise_{n}",
            getattr(tf.bitwise, f"bitwise_{n}"),
            getattr(np, f"bitwise_{n}"),
            two,
            INTEGERS,
            False,
        )
        for n in ("and", "or", "xor")
    ],
    Row("invert", tf.bitwise.invert, np.invert, one, INTEGERS, False),
    shift("left_shift", np.left_shift),
    shift("right_shift", np.right_shift),
    Row(
        "ifft2d",
        lambda x: parts(tf.signal.ifft2d(tf.complex(x, x * x))),
        lambda x: [part(np.fft.ifft2(x + 1j * x * x)) for part in (np.real, np.imag)],
        of_rank(3),
        WIDE,
    ),
    Row(
        "rfft2d",
        lambda x: parts(tf.signal.rfft2d(x, [3, 6])),
        lambda x: [part(np.fft.rfft2(x, [3, 6])) for part in (np.real, np.imag)],
        of_rank(3),
        WIDE,
    ),
    Row(
        "irfft",
        lambda x: tf.signal.irfft(tf.complex(x, x * x), [5]),
        lambda x: np.fft.irfft(x + 1j * x * x, 5),
        of_rank(2),
        WIDE,
    ),
    *map(cosine, (1, 2, 3, 4)),
    Row(
        "fold_in",
        lambda s: tf.random.fold_in(tf.random.split(s)[1], 3),
        None,
        seed,
        ("int32",),
        False,
    ),
    Row(
        "gamma",
        lambda s: tf.random.stateless_gamma([4, 2], s, [0.5, 3]),
        None,
        seed,
        ("int32",),
        False,
    ),
    Row(
        "poisson", lambda s: tf.random.stateless_poisson([4], s, 30), None, seed, ("int32",), False
    ),
]
