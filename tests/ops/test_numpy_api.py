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
