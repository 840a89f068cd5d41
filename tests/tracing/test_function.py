import numpy as np
import pytest

import eagerflow as tf


def test_one_trace_per_signature(tier):
    traces = []
    probe = tf.function(lambda x, scale=1: traces.append(scale) or x * 2)
    for x in (
        np.float32([1]),
        tf.constant([2.0]),
        np.float32([1, 2]),
        np.int32([1]),
        np.float32([3]),
    ):
        assert probe(x).numpy().tolist() == (np.asarray(x) * 2).tolist()
    for scale in (1, 1.0, True, 0.0, -0.0, 0.0):
        probe(np.float32([1]), scale=scale)
    assert list(map(repr, traces)) == ["1", "1", "1", "1.0", "True", "0.0", "-0.0"]


def test_variables_are_made_on_the_first_call(tier):
    class Centre(tf.Module):
        mean = None

        @tf.function
        def __call__(self, x):
            if self.mean is None:
                self.mean = tf.Variable(tf.reduce_mean(x))
            return x - self.mean

    first, second = Centre(), Centre()
    results = [
        layer(np.float32(x)) for layer, x in ((first, [1, 3]), (second, [0, 8]), (first, [5, 5]))
    ]
    assert [t.numpy().tolist() for t in results] == [[-1, 1], [-4, 4], [3, 3]]
    assert len(first.variables) == 1
    with pytest.raises(ValueError, match="new variable on every call"):
        tf.function(lambda: tf.Variable(1.0) * 2)()


def test_a_random_initial_value_takes_one_draw_as_in_eager_mode(tier):
    def draws(wrap):
        tf.random.set_seed(3)
        made = []

        def step():
            made[:] = made or [tf.Variable(tf.random.uniform([]))]
            return tf.stack([made[0], tf.random.uniform([])])

        step = wrap(step)
        return [step().numpy().tolist() for _ in range(3)]

    assert draws(tf.function) == draws(lambda step: step)


def test_effects_run_in_program_order(tier):
    v = tf.Variable(1.0)

    @tf.function
    def step():
        before = v * 1
        v.assign(v * 10)
        between = v * 1
        v.assign_add(1)
        return before, between

    assert [list(map(float, step())) for _ in range(3)] == [[1, 10], [11, 110], [111, 1110]]


def test_a_tape_outside_sees_into_the_function(tier):
    w = tf.Variable(3.0)
    inner = tf.function(lambda x: x * w)
    outer = tf.function(lambda x: (first := inner(x), first * first))
    with tf.GradientTape() as tape:
        first, second = outer(tf.constant(2.0))
    assert list(map(float, tape.gradient(second, [w, first]))) == [24, 12]
