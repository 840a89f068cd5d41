"""`experimental.numpy` against NumPy."""

import subprocess
import sys

import numpy as np
import pytest

from eagerflow.experimental import numpy as tnp

X = np.arange(24, dtype="int32").reshape(2, 3, 4) * 7 % 11
CALLS = [
    lambda xp, x: xp.add(x, 0.5),
    lambda xp, x: xp.sqrt(x),
    lambda xp, x: xp.multiply(x, xp.ones(4, "float32")),
    lambda xp, x: xp.concatenate([x, xp.zeros_like(x, float)], 1),
    lambda xp, x: xp.where(x > 3, x, 1.5),
    lambda xp, x: xp.mean(x, axis=(0, 2), dtype="float32"),
    lambda xp, x: xp.dot(x, xp.linspace(0, 1, 4, endpoint=False)),
    lambda xp, x: xp.moveaxis(x, 0, -1),
    lambda xp, x: xp.take(x, [-1, 0], 2),
    lambda xp, x: xp.take_along_axis(x, xp.argsort(x[:1], 1), 1),
    lambda xp, x: xp.split(x, [1, 3], 2)[1],
    lambda xp, x: xp.pad(x, 1, "reflect"),
    lambda xp, x: xp.diagonal(x, 1, 1, 2),
    lambda xp, x: xp.diag(x[0, 0], -1),
    lambda xp, x: xp.tril(x, 1) - xp.triu(x),
    lambda xp, x: xp.dstack([x[0], x[1]]),
    lambda xp, x: xp.round(xp.divide(x, 3), 1),
    lambda xp, x: xp.average(x, 1, [1, 2, 5]),
    lambda xp, x: xp.kron(x, [0.5, 2]),
    lambda xp, x: xp.polyval([0.5, 2, 1], x),
    lambda xp, x: xp.logspace(0, 2, 3, base=2) * xp.tri(3) + xp.identity(3),
    lambda xp, x: xp.stack(xp.nonzero(x)),
    lambda xp, x: xp.count_nonzero(x, 1),
    lambda xp, x: xp.stack([xp.allclose(x, x), xp.allclose(x, 1.5)]),
    lambda xp, x: xp.isclose(x, xp.arange(4)),
    lambda xp, x: xp.stack([xp.array_equal(x, y) for y in (x, x[0], xp.flip(x))]),
    lambda xp, x: xp.bitwise_xor(xp.bitwise_and(x, 6), xp.bitwise_not(xp.bitwise_or(x, [1]))),
    lambda xp, x: xp.bitwise_not(xp.bitwise_and(x > 2, x < 7)),
    lambda xp, x: xp.broadcast_arrays(x, [[0.5]], 1)[1],
    lambda xp, x: xp.cbrt(xp.append(x - 5, [-np.inf, 1e300])),
    lambda xp, x: xp.compress([False, True, True], x, 2),
    lambda xp, x: xp.stack(xp.diag_indices(3)),
    lambda xp, x: xp.stack(xp.divmod(x - 5, 2.5)),
    lambda xp, x: xp.fix(xp.divide(x - 5, 3)),
    lambda xp, x: xp.float_power(x + 1, -2),
    lambda xp, x: xp.gcd(x - 5, [0, 4, -6, 9]) + xp.lcm(x - 5, [0, 4, -6, 9]),
    lambda xp, x: xp.gcd([4660046610375530309], 7540113804746346429),
    lambda xp, x: xp.geomspace([-1, 2], [-1000, 3], 4),
    lambda xp, x: xp.heaviside(xp.append(x - 5, np.nan), 0.5),
    lambda xp, x: xp.stack([xp.iscomplex([1j, 2]), xp.isreal([1j, 2]), xp.isreal([1, 2])]),
    lambda xp, x: xp.stack(
        [f([-np.inf, np.inf, -0.0]) for f in (xp.isneginf, xp.isposinf, xp.signbit)]
    ),
    lambda xp, x: xp.add(*xp.ix_([3, 1], [True, False, True])),
    lambda xp, x: xp.select([x < 3, x < 7], [x, 0.5], -1),
    lambda xp, x: xp.vander(x[0, 0]) + xp.vander(x[0, 1], 4, True),
]


@pytest.mark.parametrize("call", CALLS)
def test_values_and_dtypes_are_numpys(call):
    actual, expected = call(tnp, tnp.asarray(X)).numpy(), call(np, X)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, 1e-6)


def test_numpy_behavior_adds_methods_and_promotion():
    script = """if True:
        import eagerflow as tf
        tf.experimental.numpy.experimental_enable_numpy_behavior()
        print((tf.range(4).reshape(2, 2).T + 0.5).astype("float32").tolist())
    """
    assert subprocess.check_output([sys.executable, "-c", script]) == b"[[0.5, 2.5], [1.5, 3.5]]\n"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("uniform", ([1, -4], 3, (4000, 2))),
        ("rand", (4000, 2)),
        ("randn", (4000,)),
        ("randint", (7, None, 4000)),
        ("poisson", ([2, 9], (4000, 2))),
    ],
)
def test_draws_have_numpys_dtypes_and_moments(name, arguments):
    tnp.random.seed(0)
    actual = getattr(tnp.random, name)(*arguments).numpy()
    expected = getattr(np.random.RandomState(0), name)(*arguments)
    assert (actual.dtype.kind, actual.shape) == (expected.dtype.kind, expected.shape)
    for moment in (np.mean, np.std):
        np.testing.assert_allclose(moment(actual, 0), moment(expected, 0), atol=expected.std() / 10)
