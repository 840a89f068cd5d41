import numpy as np
import pytest

import eagerflow as tf
from eagerflow.extend import define_op, same_op
from eagerflow.testing import check_gradients
from tests.modes import assert_agree

X = np.arange(6.0).reshape(2, 3)
rolled = define_op(
    "UserRoll",
    lambda xp, x, *, shift=1, axis=-1: xp.roll(x, shift, axis),
    infer=lambda x, *, shift, axis: (x.dims, x.dtype),
    gradient=lambda g, shift, axis: rolled(g, shift=-shift, axis=axis),
    batch=same_op("axis"),
)
both = define_op(
    "SineAndCosine",
    lambda xp, x: [xp.sin(x), xp.cos(x)],
    infer=lambda x: [(x.dims, x.dtype)] * 2,
    gradient=lambda g, out: sum(
        seed * slope for seed, slope in zip(g, [out[1], -out[0]], strict=True) if seed is not None
    ),
)
hypot = define_op(
    "Hypot",
    lambda xp, x, y: xp.hypot(x, y),
    gradient=(lambda x, out: x / out, lambda y, out: y / out),
)


def test_an_op_runs_and_batches_in_every_mode(run):
    assert_agree(run(lambda x: rolled(x, axis=0), X), np.roll(X, 1, 0))
    batched = run(lambda x: tf.vectorized_map(lambda r: both(hypot(rolled(r, axis=0), 2)), x), X)
    lengths = np.hypot(np.roll(X, 1, 1), 2)
    assert_agree(batched, [np.sin(lengths), np.cos(lengths)])


def test_an_op_has_derivatives_of_every_order():
    check_gradients(lambda x, y: both(hypot(rolled(x), y)), X, X[0] + 1, order=3)


def test_mistakes_in_a_definition_are_reported(run):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Sum: impl gave float64 \[\]"):
        run(define_op("Sum", lambda xp, x: x.sum()), X)
    with pytest.raises(tf.errors.InvalidArgumentError, match="read-only"):
        run(define_op("Doubling", lambda xp, x: xp.add(x, x, out=x)), X)
    with pytest.raises(TypeError, match=r"asks for \['y'\]"):
        define_op("Same", lambda xp, x: x, gradient=lambda y: y)
    with pytest.raises(TypeError, match="a derivative for each input"):
        define_op("First", lambda xp, x, y: x, gradient=lambda x: x)
