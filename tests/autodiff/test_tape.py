import weakref

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import gradient_of


def test_derivatives_of_any_order(run):
    function = lambda x: x**5  # noqa: E731
    for expected in (80, 160, 240, 240, 120):
        function = gradient_of(function)
        assert tf.nest.flatten(run(function, np.float32(2))) == [expected]


def test_a_tape_keeps_only_what_derivatives_need():
    v = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as tape:
        inner = v + 1
        outer = tf.tanh(inner)
        loss = tf.reduce_sum(outer)
    unneeded, needed = weakref.ref(inner.array), weakref.ref(outer.array)
    del inner, outer
    assert unneeded() is None
    assert needed() is not None
    tape.gradient(loss, v)
    assert needed() is None


def test_a_recurring_tape_gives_each_steps_own_gradient():
    w, table = tf.Variable([1.0, 2.0]), tf.Variable([[1.0, 1.0], [2.0, 2.0]])
    for scale in range(8):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.gather(table, [scale % 2]) * w * w * float(scale))
        by_w, by_table, unused = tape.gradient(loss, [w, table, tf.Variable(0.0)])
        assert by_w.numpy().tolist() == [2 * scale * (1 + scale % 2) * x for x in (1, 2)]
        assert by_table.indices.numpy().tolist() == [scale % 2]
        assert by_table.values.numpy().tolist() == [[scale, 4 * scale]]
        assert unused is None


def test_a_tape_is_used_once_unless_persistent():
    v = tf.Variable(3.0)
    with tf.GradientTape() as once, tf.GradientTape(persistent=True) as kept:
        y = v * v
    assert [float(tape.gradient(y, v)) for tape in (once, kept, kept)] == [6, 6, 6]
    with pytest.raises(RuntimeError, match="persistent"):
        once.gradient(y, v)


def test_one_output_of_a_function_has_a_gradient_for_another(run):
    @tf.function
    def both(x):
        hidden = tf.exp(x)
        return hidden, hidden * hidden

    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            hidden, y = both(x)
        return tape.gradient(y, hidden)

    assert run(gradient, 0.5) == pytest.approx(2 * np.exp(0.5))
