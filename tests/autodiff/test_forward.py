import weakref

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import assert_agree, gradient_of

X = np.array([0.0, -1.0, 4.0])


def slope_of(fn, direction=None):
    def slope(x):
        tangent = tf.ones_like(x) if direction is None else direction
        with tf.autodiff.ForwardAccumulator(x, tangent) as accumulator:
            y = fn(x)
        return accumulator.jvp(y)

    return slope


def test_forward_mode_nests_with_itself_and_with_tapes(run):
    def fn(x):
        return tf.exp(2 * x)

    assert_agree(run(slope_of(slope_of(fn)), X), 4 * np.exp(2 * X))
    assert_agree(run(slope_of(gradient_of(fn)), X), 4 * np.exp(2 * X))
    assert_agree(run(gradient_of(slope_of(fn)), X), 4 * np.exp(2 * X))


def test_a_tape_inside_an_accumulator_follows_tangents():
    x = tf.constant(X)
    with tf.autodiff.ForwardAccumulator(x, np.ones(3)) as accumulator, tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.exp(x)
    assert_agree(tape.gradient(accumulator.jvp(y), x).numpy(), np.exp(X))


def test_masked_elements_have_a_tangent_of_exactly_zero(run):
    for fn in (lambda x: tf.where(x > 0, tf.sqrt(x), 0), lambda x: tf.sqrt(tf.where(x > 0, x, 0))):
        assert_agree(run(slope_of(fn), X), np.array([0, 0, 0.25]))
    assert np.isnan(run(slope_of(lambda x: tf.where(x < 0, tf.sqrt(x), 0)), X)[1])


def test_logarithms_of_probabilities_take_their_tangent_from_the_logits(run):
    logits, direction = np.array([0.0, -2000.0]), np.array([1.0, 3.0])
    for probability, expected in [
        (tf.nn.softmax, [0.0, 2.0]),
        (tf.sigmoid, [0.5, 3.0]),
        (lambda z: 1 - tf.sigmoid(-z), [0.5, 3.0]),
    ]:
        slope = slope_of(lambda z, p=probability: tf.math.log(p(z)), direction)
        assert_agree(run(slope, logits), np.array(expected))
    assert_agree(run(lambda z: slope_of(tf.math.log)(tf.sigmoid(z)), X), 1 + np.exp(-X))


def test_tangents_pass_through_control_flow_and_custom_gradients(run):
    triple = tf.custom_gradient(lambda x: (x, lambda g: 3 * g))

    def fn(x):
        _, power = tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y * y), (0, x))
        return tf.cond(x[2] > 0, lambda: triple(power), lambda: x)

    assert_agree(run(slope_of(fn), X), 12 * X**3)


def test_a_tangent_is_freed_with_its_tensor():
    x = tf.constant(X)
    with tf.autodiff.ForwardAccumulator(x, np.ones(3)) as accumulator:
        y = tf.exp(x)
        tangent = weakref.ref(accumulator.jvp(y))
        y = tf.exp(y)
    assert tangent() is None
    assert_agree(accumulator.jvp(y).numpy(), np.exp(np.exp(X) + X))


def test_bad_primals_are_refused():
    x = tf.constant(X)
    with pytest.raises(ValueError, match="its tangent is"):
        tf.autodiff.ForwardAccumulator(x, np.ones(2))
    with pytest.raises(ValueError, match="twice"):
        tf.autodiff.ForwardAccumulator([x, x], [x, x])
