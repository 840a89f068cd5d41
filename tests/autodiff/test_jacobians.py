import numpy as np
import pytest

import eagerflow as tf
from eagerflow.compat import v1
from tests.modes import assert_agree

RANDOM = np.random.default_rng(0)
X, W = RANDOM.normal(size=(3, 2)), RANDOM.normal(size=(2, 4))
SLOPES = 1 - np.tanh(X @ W) ** 2
BY_ROW = SLOPES[:, :, None] * W.T


def taped(method, fn, **options):
    def derivative(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = fn(x)
        return getattr(tape, method)(y, x, **options)

    return derivative


@pytest.mark.parametrize("pfor", [True, False])
def test_jacobians_of_a_layer(run, pfor):
    def layer(x):
        return tf.tanh(x @ W)

    whole = np.einsum("bji,bc->bjci", BY_ROW, np.eye(3))
    assert_agree(run(taped("jacobian", layer, experimental_use_pfor=pfor), X), whole)
    assert_agree(run(taped("batch_jacobian", layer, experimental_use_pfor=pfor), X), BY_ROW)


def test_scalar_empty_sparse_and_unconnected_jacobians(run):
    assert_agree(run(taped("jacobian", tf.reduce_sum), X), np.ones((3, 2)))
    assert_agree(run(taped("jacobian", lambda x: x[:0]), X), np.zeros((0, 2, 3, 2)))
    picked = run(taped("jacobian", lambda x: tf.gather(x, [2, 2])), X[:, 0])
    assert_agree(picked, np.eye(3)[[2, 2]])
    assert run(taped("jacobian", tf.stop_gradient), X) is None
    zero = taped("batch_jacobian", tf.stop_gradient, unconnected_gradients="zero")
    assert_agree(run(zero, X), np.zeros((3, 2, 2)))


def test_a_jacobian_through_a_loop_and_a_custom_gradient(run):
    triple = tf.custom_gradient(lambda x: (x, lambda g: 3 * g * x))

    def fourth_power(x):
        return tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y * y), (0, triple(x)))[1]

    assert_agree(run(taped("jacobian", fourth_power), X.ravel()), np.diag(12 * X.ravel() ** 4))


def test_an_eager_rule_may_use_numpy():
    double = tf.custom_gradient(lambda x: (x, lambda g: g.numpy() * 2))
    assert_agree(taped("jacobian", double)(tf.constant(X[0])).numpy(), 2 * np.eye(2))


def test_hessians_with_unknown_sizes():
    with v1.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float64, [None])
        (hessian,) = tf.hessians(tf.reduce_sum(x**3) + tf.reduce_sum(x) ** 2, x)
        assert_agree(session.run(hessian, {x: W[0]}), np.diag(6 * W[0]) + 2)
