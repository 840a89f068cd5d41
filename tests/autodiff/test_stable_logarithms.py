"""The logarithm of a probability comes from its logits."""

import numpy as np
import pytest

import eagerflow as tf
from eagerflow.compat import v1
from tests.modes import gradient_of

LOGITS, LABELS = np.float32([[200, 0, -200]]), np.float32([[0, 0, 1]])


def cross_entropy(z):
    return -tf.reduce_sum(LABELS * tf.math.log(tf.nn.softmax(z)))


def test_hand_written_cross_entropy_survives_underflow(run):
    assert run(cross_entropy, LOGITS) == 400
    np.testing.assert_array_equal(run(gradient_of(cross_entropy), LOGITS), [[[1, 0, -1]]])


@pytest.mark.parametrize(
    ("probability", "values", "slopes"),
    [(tf.sigmoid, [-200, 0], [1, 0]), (lambda z: 1 - tf.sigmoid(z), [0, -200], [0, -1])],
)
def test_logarithms_of_sigmoids_survive_saturation(run, probability, values, slopes):
    def log(z):
        return tf.math.log(probability(z))

    z = np.float32([-200, 200])
    np.testing.assert_allclose(run(log, z), values, atol=1e-30)
    np.testing.assert_allclose(run(gradient_of(log), z)[0], slopes, atol=1e-30)


def test_gradients_for_the_probabilities_and_the_logits_are_both_right(run):
    def gradients(z):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(z)
            p = tf.nn.softmax(z)
            loss = tf.math.log(p)[0] + p[1]
        return tape.gradient(loss, p), tape.gradient(loss, [p, z])

    alone, (by_p, by_z) = run(gradients, np.log(np.float32([0.25, 0.75])))
    np.testing.assert_allclose([alone, by_p], [[4, 1], [4, 1]], rtol=1e-6)
    np.testing.assert_allclose(by_z, [0.75 - 0.1875, 0.1875 - 0.75], rtol=1e-6)


def test_probabilities_made_outside_the_tape_stay_constants():
    z = tf.Variable([1.0, 2.0])
    p = tf.nn.softmax(z)
    with tf.GradientTape() as tape:
        tape.watch(z)
        loss = tf.math.log(p)
    assert tape.gradient(loss, z) is None


def test_logits_follow_probabilities_in_and_out_of_functions(tier):
    model, log = tf.function(tf.nn.softmax), tf.function(tf.math.log)
    z = tf.constant(LOGITS)
    for _ in range(3):
        assert log(tf.constant(LABELS))[0, 2] == 0
        assert [f(g(z))[0, 2] for f in (log, tf.math.log) for g in (model, tf.nn.softmax)] == [
            -400
        ] * 4
    assert gradient_of(lambda z: log(model(z))[0, 2])(z)[0].numpy().tolist() == [[-1, 0, 1]]


def test_a_fed_probability_is_used_as_it_is(tier):
    v1.disable_v2_behavior()
    z = v1.placeholder(tf.float32, [2])
    p = v1.nn.softmax(z)
    log = v1.log(p)
    with v1.Session() as sess:
        np.testing.assert_allclose(sess.run(log, {p: [0.5, 2]}), np.log([0.5, 2]), rtol=1e-6)
        assert sess.run(log, {z: [0, 500]}).tolist() == [-500, 0]
    assert v1.gradients(log, z, stop_gradients=[p]) == [None]


@pytest.mark.parametrize("decorate", [lambda f: f, tf.function])
@pytest.mark.parametrize("make", [tf.Variable, tf.constant])
def test_a_one_that_is_a_source_gets_its_gradient(decorate, make):
    z, k = tf.constant([0.1, 0.2]), make(1.0)
    loss = decorate(lambda z: tf.reduce_sum(tf.math.log(k - tf.sigmoid(z))))
    with (
        tf.GradientTape() as tape,
        tf.autodiff.ForwardAccumulator([k, z], [1.0, tf.ones([2])]) as acc,
    ):
        tape.watch([k, z])
        value = loss(z)
    by_k, by_z = np.sum(1 + np.exp(z.numpy())), -1 / (1 + np.exp(-z.numpy()))
    for got, wanted in zip(tape.gradient(value, [k, z]), [by_k, by_z], strict=True):
        np.testing.assert_allclose(got, wanted, 1e-5)
    np.testing.assert_allclose(acc.jvp(value), by_k + by_z.sum(), 1e-5)
