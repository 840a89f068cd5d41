import copy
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


@pytest.mark.parametrize("trainable", [True, False])
def test_a_variable_is_its_own_target(run, trainable):
    v = tf.Variable([[5.0, 2.0]], trainable=trainable)

    def derivatives():
        with tf.GradientTape(persistent=True) as tape:
            pass
        with tf.autodiff.ForwardAccumulator(v, tf.constant([[3.0, 4.0]])) as accumulator:
            pass
        return (
            tape.gradient([v, v], v),
            tape.gradient(v, v, tf.constant([[3.0, 4.0]])),
            accumulator.jvp(v),
            tape.jacobian(v, v)[0, :, 0],
            tape.batch_jacobian(v, v)[0],
        )

    expected = [[2, 2]], [[3, 4]], [[3, 4]], np.eye(2), np.eye(2)
    for got, wanted in zip(run(derivatives), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_an_unwatched_target_depends_on_itself_alone():
    c, w = tf.constant(3.0), tf.Variable(2.0)
    with tf.GradientTape() as tape:
        y = c * w
    assert tape.gradient([c, y], [c, w]) == [1, 3]


def test_the_jacobian_of_a_list_is_that_of_its_stack():
    v = tf.Variable(2.0)
    with tf.GradientTape() as tape:
        ys = [v, v * v]
    np.testing.assert_array_equal(tape.jacobian(ys, v), [1, 4])


@pytest.mark.parametrize(
    ("conversion", "slope"),
    [
        (tf.constant, 1),
        (tf.compat.v1.constant, 1),
        (copy.copy, 1),
        (copy.deepcopy, 1),
        (lambda x: tf.constant(x, tf.float32, [2, 2]), 4),
        (lambda x: tf.constant([x, 1.0, x, x], shape=[2, 2]), 3),
        (lambda x: tf.ragged.constant([[x], [1.0, x]]).values, 2),
    ],
)
def test_converting_a_tensor_keeps_its_gradient(conversion, slope):
    v = tf.Variable(5.0)
    with tf.GradientTape() as tape, tf.autodiff.ForwardAccumulator(v, 1.0) as accumulator:
        y = tf.reduce_sum(conversion(3 * v))
    assert tape.gradient(y, v) == accumulator.jvp(y) == 3 * slope


def test_a_constant_of_a_variable_is_only_its_value():
    v = tf.Variable(5.0)
    with tf.GradientTape() as tape:
        y = tf.constant(v) * v
    assert tape.gradient(y, v) == 5
