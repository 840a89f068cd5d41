"""`check_gradients` passes right rules where differences mislead: tails, ties, extreme scales."""

import numpy as np
import pytest

import eagerflow as tf
from eagerflow.testing import check_gradients
from tests.ops.rows.lists import first_added_to_itself

X = np.random.default_rng(3).uniform(-1, 1, (2, 3))
W = np.random.default_rng(4).normal(size=(3, 3))


def with_rule(function, rule):
    def decorated(x):
        y = function(x)
        return y, lambda g: rule(g, x, y)

    return tf.custom_gradient(decorated)


def in_numpy(function):
    return lambda x: tf.constant(function(x.numpy()))


def softmax(x):
    e = tf.exp(x - tf.stop_gradient(tf.reduce_max(x, -1, keepdims=True)))
    return e / tf.reduce_sum(e, -1, keepdims=True)


def gelu_slope(x):
    t = tf.tanh(0.8 * (x + 0.045 * x**3))
    return 0.5 * (1 + t) + 0.4 * x * (1 - t * t) * (1 + 0.135 * x * x)


def layers(x):
    w = tf.constant(W, x.dtype)
    return tf.maximum(x @ w, 0) @ w


def layers_rule(g, x, y):
    """Not the convention of `maximum`, which at 0 passes the gradient on."""
    w = tf.constant(W, x.dtype)
    return tf.where(x @ w > 0, g @ tf.transpose(w), 0) @ tf.transpose(w)


def median(x):
    return tf.sort(tf.reshape(x, [-1]))[2]


def median_rule(g, x, y):
    is_median = tf.cast(x == y, x.dtype)
    return g * is_median / tf.reduce_sum(is_median)


RIGHT = {
    "softmax": with_rule(softmax, lambda g, x, y: y * (g - tf.reduce_sum(g * y, -1, True))),
    "tanh": with_rule(tf.tanh, lambda g, x, y: g * (1 - y * y)),
    "softplus in NumPy": with_rule(
        in_numpy(lambda x: np.log(1 + np.exp(x))), lambda g, x, y: g * tf.sigmoid(x)
    ),
    "gelu as an op": tf.extend.define_op(
        "Gelu", lambda xp, x: 0.5 * x * (1 + xp.tanh(0.8 * (x + 0.045 * x**3))), gradient=gelu_slope
    ),
    "versine as an op": tf.extend.define_op(
        "Versine", lambda xp, x: 1 - xp.cos(x), gradient=lambda x: tf.sin(x)
    ),
    "rounded constant": with_rule(tf.math.erf, lambda g, x, y: g * 1.12838 * tf.exp(-x * x)),
    "entropy": lambda x: 1e10 * tf.reduce_sum(tf.nn.softmax(x) * tf.nn.log_softmax(x), -1),
    "waves": tf.sin,
    "stairs": tf.round,
    "median": median,
    "median with a rule": with_rule(median, median_rule),
    "layers with a rule": with_rule(layers, layers_rule),
    "recomputed kinks": tf.recompute_grad(lambda x: tf.nn.relu(x) - tf.nn.relu(-x)),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", RIGHT)
def test_right_rules_pass_at_every_scale(name, dtype):
    for x in [0 * X, 1e-20 * X, 1e-8 * X, 8 * X, 20 * np.round(2 * X), 50 * X, 1e6 * X]:
        check_gradients(RIGHT[name], x.astype(dtype), compiled=False)


def test_rules_that_are_wrong_alone_pass_if_the_whole_is_right():
    reverse = with_rule(tf.identity, lambda g, x, y: -g)
    check_gradients(lambda x: reverse(tf.sin(reverse(x))), X, order=1)


def test_a_point_where_an_op_takes_a_special_branch_passes():
    """For a column that is zero below the diagonal, `qr` has other signs than on either side."""
    check_gradients(tf.linalg.qr, np.array([[1.0, 2.0], [0.0, 3.0]]), compiled=False)


def test_the_origin_of_atan2_and_the_far_tail_of_gelu_pass():
    check_gradients(tf.atan2, np.zeros(2), np.array([0.0, 1.0]))
    for approximate in (False, True):
        check_gradients(lambda x, a=approximate: tf.nn.gelu(x, a), np.linspace(-9, -6, 61))


def test_forward_mode_passes_through_lists_of_different_lengths():
    check_gradients(first_added_to_itself, np.arange(6.0).reshape(3, 2))


def test_a_derivative_that_is_too_large_for_its_dtype_passes():
    check_gradients(lambda x: x**16, np.float16([1.9]), order=1)
    check_gradients(tf.pow, np.float16(0.79), np.float16([26.58, -26.95, -1.794]))
    check_gradients(lambda x: tf.norm(x, axis=1), np.float16([[0, 2e-6], [1e-4, 3e-4]]))


def test_a_function_may_refuse_inputs_that_are_only_nearby():
    def logit(x):
        if (x >= 1).any():
            raise ValueError("not a probability")
        return np.log(x / (1 - x))

    rule = with_rule(in_numpy(logit), lambda g, x, y: g / (x * (1 - x)))
    check_gradients(rule, np.float32([0.5, 0.999]))
