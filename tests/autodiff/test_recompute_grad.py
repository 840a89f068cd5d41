import weakref

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import assert_agree

X = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)


def outcome(wrap, outer):
    """Gradients and state after a step that draws, assigns and changes its weights."""
    tf.random.set_seed(1)
    w, runs, generator = tf.Variable(X[:3]), tf.Variable(1.0), tf.random.Generator.from_seed(2)

    def step(x, captured):
        @wrap
        def block(t, rate):
            runs.assign_add(1)
            inner = wrap(lambda u: tf.nn.dropout(u @ w, rate))(t)
            return tf.tanh(inner * runs + generator.normal([3])) * captured

        with tf.GradientTape() as tape:
            tape.watch([x, captured])
            y = block(block(x, 0.5), rate=0.25)
        w.assign(w * 0)
        return tape.gradient(y, [x, w, captured])

    gradients = outer(step)(tf.constant(X), tf.constant(X[0]))
    return [t.numpy() for t in (*gradients, w, runs, tf.random.normal([]), generator.normal([]))]


@pytest.mark.parametrize("outer", [lambda f: f, tf.function])
def test_gradients_and_state_equal_the_plain_ones(outer):
    assert_agree(outcome(tf.recompute_grad, outer), outcome(lambda f: f, outer))


def test_the_tape_keeps_no_inner_value():
    inner = []

    def block(t):
        hidden = tf.exp(t)
        inner.append(weakref.ref(hidden))
        return hidden * hidden

    x = tf.Variable(X)
    with tf.GradientTape() as tape:
        y = tf.recompute_grad(block)(x)
    assert inner[0]() is None
    assert_agree(tape.gradient(y, x).numpy(), 2 * np.exp(2 * X))


def test_a_block_may_make_its_variables_on_its_first_run():
    made = []

    @tf.recompute_grad
    def block():
        made[:] = made or [tf.Variable(tf.random.uniform([50], 1, 2))]
        return tf.nn.dropout(made[0], 0.5)

    with tf.GradientTape() as tape:
        y = block()
    assert_agree(tape.gradient(y, made[0]).numpy(), (y / made[0]).numpy())


def test_a_recomputed_softmax_keeps_its_stable_logarithm():
    z = tf.Variable([0.0, -500.0])
    with tf.GradientTape() as tape:
        loss = -tf.math.log(tf.recompute_grad(tf.nn.softmax)(z))[1]
    assert tape.gradient(loss, z).numpy().tolist() == [1, -1]


@pytest.mark.parametrize("dtype", [tf.float32, tf.bfloat16])
def test_a_block_that_does_not_repeat_itself_is_refused(dtype):
    draws, x = np.random.default_rng(0), tf.cast(X, dtype)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.recompute_grad(lambda t: t * tf.cast(draws.random(X.shape) < 0.5, dtype))(x)
    with pytest.raises(ValueError, match="another result"):
        tape.gradient(y, x)
