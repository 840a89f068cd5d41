import numpy as np
import pytest

import eagerflow as tf
from tests.modes import assert_agree, gradient_of

X = np.array([0.5, -1.0, 2.0])


@tf.custom_gradient
def pretend(x):
    """A square whose gradient is exp(x), taken from a tensor that only the rule uses."""
    slope = tf.exp(x)
    return x * x, lambda g: g * slope


def test_the_rule_replaces_the_gradient_and_is_differentiable(run):
    first = gradient_of(pretend)
    assert_agree(run(pretend, X), X * X)
    assert_agree(run(first, X), [np.exp(X)])
    assert_agree(run(gradient_of(lambda x: first(x)[0] * x), X), [np.exp(X) * (X + 1)])


def test_a_traced_rule_sees_the_values_of_each_call(run):
    traced = tf.function(pretend)
    both = gradient_of(lambda x: traced(x) + traced(2 * x))
    assert_agree(run(both, X), [np.exp(X) + 2 * np.exp(2 * X)])


def test_a_rule_may_call_its_own_function(run):
    @tf.custom_gradient
    def flip(x):
        return x, lambda g: -flip(g)

    assert_agree(run(gradient_of(flip), X), [-np.ones(3)])


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_variables_get_the_gradients_that_the_rule_gives(wrap):
    w, x = tf.Variable([2.0, 3.0]), tf.constant([1.0, -1.0])

    @tf.custom_gradient
    def layer(t):
        return t * w, lambda g, variables: (g * 7, [g * t * variables[0]])

    with tf.GradientTape() as tape:
        tape.watch(x)
        y = wrap(layer)(x)
    assert_agree(tape.gradient(y, [x, w]), [np.float32([7, 7]), np.float32([2, -3])])
    with pytest.raises(TypeError, match="must take `variables`"), tf.GradientTape():
        wrap(tf.custom_gradient(lambda t: (t * w, lambda g: g)))(x)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda g: (g, g), "2 gradients for 1 inputs"),
        (lambda g: tf.stack([g, g]), "its gradient is"),
    ],
)
def test_a_bad_rule_fails_only_when_it_is_used(run, rule, message):
    double = tf.custom_gradient(lambda x: (x * 2, rule))
    assert_agree(run(double, X), 2 * X)
    with pytest.raises(ValueError, match=message):
        run(gradient_of(double), X)


def test_an_eager_rule_runs_for_every_gradient(tier):
    seen = []
    spy = tf.custom_gradient(lambda x: (x, lambda g: seen.append(g.numpy()) or g))
    for _ in range(6):
        gradient_of(spy)(tf.constant(X))
    assert len(seen) == 6


def test_grad_pass_through(run):
    assert_agree(run(gradient_of(lambda x: tf.grad_pass_through(tf.floor)(3 * x)), X), [X * 0 + 3])


def test_a_rule_inside_a_loop_and_a_branch_sees_each_round(run):
    def twice(x):
        def step(i, y):
            return i + 1, tf.cond(i >= 0, lambda: pretend(y), lambda: y)

        return tf.while_loop(lambda i, y: i < 2, step, (0, x))[1]

    assert_agree(run(gradient_of(twice), X), [np.exp(X) * np.exp(X * X)])
    assert_agree(run(gradient_of(tf.function(twice)), X), [np.exp(X) * np.exp(X * X)])
