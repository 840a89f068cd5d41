import numpy as np
import pytest

import eagerflow as tf
from tests.modes import assert_agree, gradient_of

X = np.random.default_rng(0).normal(size=(6, 3))


def test_per_example_gradients(run):
    w = tf.constant(X[:3])

    def example(row):
        return gradient_of(lambda w: tf.tanh(row[None] @ w))(w)[0]

    expected = X[:, :, None] * (1 - np.tanh(X @ X[:3]) ** 2)[:, None]
    assert_agree(run(lambda x: tf.vectorized_map(example, x), X), expected)


def test_a_length_of_one_broadcasts_and_other_mismatches_are_refused(run):
    def added(*batches):
        return tf.vectorized_map(tf.add_n, list(batches))

    assert_agree(run(added, X[:1], X), X[:1] + X)
    assert_agree(run(added, X[:0], X[:0]), X[:0])
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(added, X[:2], X)


def test_control_flow_and_shapes_may_differ_between_elements(run):
    def doubled(row):
        return tf.cond(row[0] > 0, lambda: row * 2, lambda: -row)

    def positive_sum(row):
        return tf.reduce_sum(tf.boolean_mask(row, row > 0))

    factors = np.where(X[:, :1] > 0, 2.0, -1.0) * np.ones(3)
    assert_agree(run(lambda x: tf.vectorized_map(doubled, x), X), X * factors)
    assert_agree(run(gradient_of(lambda x: tf.vectorized_map(doubled, x)), X), factors)
    assert_agree(run(lambda x: tf.vectorized_map(positive_sum, x), X), X.clip(0).sum(1))


def test_each_element_draws_its_own_random_numbers(run):
    draws = run(lambda x: tf.vectorized_map(lambda _: tf.random.normal([2]), x), X)
    assert len(np.unique(draws)) == 12


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_assignments_happen_element_by_element(wrap):
    total = tf.Variable(np.zeros(3))
    sums = wrap(lambda x: tf.vectorized_map(lambda row: total.assign_add(row) * 1, x))(X)
    assert_agree(sums.numpy(), X.cumsum(0))


def test_a_custom_gradient_is_batched(run):
    scaled = tf.custom_gradient(lambda x, s: (x * s, lambda g: (g * tf.exp(x), g * 2 * s)))
    found = run(gradient_of(lambda x, s: tf.vectorized_map(lambda r: scaled(r, s), x)), X, X[0])
    assert_agree(found, [np.exp(X), 12 * X[0]])
