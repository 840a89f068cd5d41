"""Control flow gives the values and gradients of the Python code that it stands for."""

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.compiler.interpreter import Interpreter
from eagerflow._src.compiler.segment import Segment
from tests.modes import assert_agree, eager, gradient_of, in_tier

X, W = np.float32([[0.5, -1], [2, 0.25], [1, 1]]), np.float32([[0.3, -0.7], [0.9, 0.2]])


def branching(x, w):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.tanh(x @ w) * x, lambda: tf.sqrt(-x))


def switching(x, w):
    arms = [lambda: x * x, lambda: tf.exp(x @ w), lambda: x * 0]
    return tf.add_n([tf.switch_case(tf.size(x) // n, arms) for n in (1, 6, 7)])


def settling(x, w):
    def step(h, total):
        return h + tf.sigmoid(h @ w), total + tf.reduce_sum(h * x)

    return tf.while_loop(lambda h, _: tf.reduce_sum(h) < 300, step, (x, 0.0))[1] / 100


def nested(x, w):
    def outer(i, total):
        power = tf.while_loop(lambda j, _: j < i, lambda j, p: (j + 1, p @ w), (0, x))[1]
        return i + 1, tf.cond(
            tf.equal(i % 2, 0), lambda: total + power, lambda: total * tf.tanh(power)
        )

    return tf.while_loop(lambda i, _: i < 4, outer, (0, x))[1]


def recurrent(x, w):
    rows = tf.TensorArray(x.dtype, tf.shape(x)[0]).unstack(x)

    def step(t, h, outputs):
        h = tf.tanh(rows.read(t) + h @ w)
        return t + 1, h, outputs.write(t, h)

    start = (0, tf.zeros([1, 2]), tf.TensorArray(x.dtype, tf.shape(x)[0]))
    invariants = [None, tf.TensorShape([1, None]), None]
    return tf.while_loop(lambda t, *_: t < rows.size(), step, start, invariants)[2].stack()


def collecting(x, w):
    def step(t, kept):
        value = x[t % 3] * w[0] + kept.read(kept.size() - 1) / 2
        return t + 1, tf.cond(t % 5 < 4, lambda: kept.write(kept.size(), value), lambda: kept)

    start = tf.TensorArray(x.dtype, 0, dynamic_size=True).write(0, w[1])
    return tf.while_loop(lambda t, _: t < 90, step, (0, start))[1].stack()


def peeking(x, w):
    """A branch reads a list while it grows, from before its items have a shape."""

    def step(t, kept):
        last = tf.cond(t % 3 > 0, lambda: kept.read(t - 1), lambda: w[1])
        return t + 1, kept.write(t, tf.tanh(x[t % 3] * w[0] + last))

    start = tf.TensorArray(x.dtype, 0, dynamic_size=True)
    return tf.while_loop(lambda t, _: t < 9, step, (0, start))[1].stack()


def looking_back(x, w):
    """An inner loop and a branch read a list that another branch grows."""

    def step(t, kept):
        def add(i, total):
            return i + 1, total + kept.read(i)

        total = tf.while_loop(lambda i, _: i < kept.size(), add, (0, tf.zeros(2)))[1]
        mean = tf.cond(t > 2, lambda: tf.reduce_mean(kept.stack(), 0), lambda: w[0])
        value = tf.tanh(total * x[t % 3]) + mean
        return t + 1, tf.cond(t % 4 < 3, lambda: kept.write(kept.size(), value), lambda: kept)

    start = tf.TensorArray(x.dtype, 0, dynamic_size=True).write(0, w[1])
    return tf.while_loop(lambda t, _: t < 10, step, (0, start))[1].stack()


def growing(x, w):
    def step(rows):
        return tf.concat([tf.sin(rows), tf.tanh(rows[-1:] @ w)], 0)

    return tf.while_loop(
        lambda rows: tf.shape(rows)[0] < 6, step, [x], [tf.TensorShape([None, None])]
    )[0]


def growing_twice(x, w):
    def step(i, total):
        rows = tf.cond(i > 0, lambda: growing(tf.sin(x[:i]) * total, w), lambda: x)
        return i + 1, total + tf.reduce_mean(rows)

    return tf.while_loop(lambda i, _: i < 3, step, (0, 1.0))[1]


NATIVE = [branching, switching, settling, nested, recurrent, collecting]
CHANGING_SHAPE = [growing, growing_twice, peeking, looking_back]


@pytest.mark.parametrize("function", NATIVE + CHANGING_SHAPE)
def test_values_and_gradients_match_eager_mode(run, function):
    def both(x, w):
        return function(x, w), gradient_of(function)(x, w)

    assert_agree(run(both, X, W), eager(both, X, W))


@pytest.mark.parametrize("function", NATIVE + CHANGING_SHAPE)
def test_second_derivatives_match_eager_mode(run, function):
    second = gradient_of(lambda x, w: [tf.square(g) for g in gradient_of(function)(x, w)])
    assert_agree(run(second, X, W), eager(second, X, W))


@pytest.mark.parametrize("function", NATIVE + CHANGING_SHAPE)
def test_traced_control_flow_can_be_inlined_and_taped(tier, function):
    expected = eager(gradient_of(function), X, W)
    outside = gradient_of(tf.function(function))
    for gradient in (
        outside,
        tf.function(outside),
        tf.function(tf.function(gradient_of(function))),
    ):
        assert_agree(
            [tf.identity(g).numpy() for g in gradient(tf.constant(X), tf.constant(W))], expected
        )


@pytest.mark.parametrize("function", NATIVE[:-1])
def test_control_flow_and_its_gradient_are_one_native_call(function, monkeypatch):
    monkeypatch.delattr(Interpreter, "execute")
    monkeypatch.setattr(Segment, "run", counted(Segment.run, calls := []))
    with in_tier(compiled=True):
        tf.function(gradient_of(function))(X, W)
    assert len(calls) == 1


def counted(function, calls):
    return lambda *args: calls.append(1) or function(*args)


def test_variables_are_updated_and_differentiated_inside_loops(tier):
    w, steps = tf.Variable(2.0), tf.Variable(0)

    @tf.function
    def power(n):
        def step(i, p):
            tf.cond(i % 2 > 0, lambda: steps.assign_add(1), lambda: steps.assign_add(10))
            return i + 1, p * w

        with tf.GradientTape() as tape:
            y = tf.while_loop(lambda i, _: i < n, step, (0, 1.0))[1] * w
        return tape.gradient(y, w)

    assert [float(power(tf.constant(n))) for n in (3, 0, 40)] == [32, 1, 41 * 2.0**40]
    assert int(steps) == 21 + 220


def test_a_failure_in_a_loop_changes_no_variable(tier):
    total, table = tf.Variable(0), tf.constant([1, 2, 3])

    @tf.function
    def add_up(n):
        tf.while_loop(
            lambda i: i < n, lambda i: (total.assign_add(tf.gather(table, i)), i + 1)[1], [0]
        )

    add_up(tf.constant(3))
    with pytest.raises(tf.errors.InvalidArgumentError, match="3 is not in"):
        add_up(tf.constant(4))
    assert int(total) == 6


def test_a_write_that_cannot_take_effect_is_reported():
    @(tf.function)
    def lose(flag):
        array = tf.TensorArray(tf.float32, 1, element_shape=[])
        tf.cond(flag, lambda: (array.write(0, 1.0), None)[1], lambda: None)
        return array.stack()

    with pytest.warns(UserWarning, match="write to a TensorArray was lost"):
        lose(tf.constant(True))


def _cubed_by_a_loop(w, also=lambda: None):
    def step(i, x):
        also()
        return i + 1, x * w

    return tf.while_loop(lambda i, x: i < 3, step, [0, tf.constant(1.0)])[1]


def test_a_loops_gradient_uses_the_weights_that_it_read(tier):
    w = tf.Variable(1.0)

    @tf.function
    def gradients():
        with tf.GradientTape(persistent=True) as tape:
            w.assign(2.0)
            steady = _cubed_by_a_loop(w)
            changing = _cubed_by_a_loop(w, lambda: w.assign_add(1.0))
        w.assign(100.0)
        return tape.gradient(steady, w), tape.gradient(changing, w)

    assert [float(g) for g in gradients()] == [3 * 2**2, 4 * 5 + 3 * 5 + 3 * 4]
    graph = gradients.get_concrete_function().graph
    steady, changing = [node for node in graph.nodes if node.type == "While"][:2]
    assert len(steady.outputs) == len(changing.outputs) - 1  # No copy of w for each round.


def test_a_loops_gradient_follows_control_dependencies_in_a_session(tier):
    v1 = tf.compat.v1
    v1.disable_v2_behavior()
    w = v1.Variable(1.0)
    with tf.control_dependencies([w.assign(2.0)]):
        cube = _cubed_by_a_loop(w)
    with v1.Session() as session:
        session.run(w.initializer)
        assert session.run([cube, *tf.gradients(cube, w)]) == [8, 12]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
@pytest.mark.parametrize("rows", [[[2.0, 0, 0], [0, 0, 0], [3, 0, 4], [0, 0, 0]], [[0.0, 0]] * 2])
def test_map_fn_takes_and_gives_sparse_tensors(wrap, rows):
    @wrap
    def mapped(x):
        with tf.GradientTape() as tape:
            tape.watch(x.values)
            doubled = tf.map_fn(lambda row: row * 2.0, x)
            sums = tf.map_fn(tf.sparse.reduce_sum, doubled, fn_output_signature=tf.float32)
        spec = tf.SparseTensorSpec(None, tf.float32)
        eyes = tf.map_fn(tf.sparse.eye, tf.constant([2, 1]), fn_output_signature=spec)
        slopes = tape.gradient(sums, x.values, unconnected_gradients="zero")
        return tf.sparse.to_dense(doubled), sums, tf.sparse.to_dense(eyes), slopes

    doubled, sums, eyes, slopes = mapped(tf.sparse.from_dense(rows))
    np.testing.assert_array_equal(doubled, 2 * np.array(rows))
    np.testing.assert_array_equal(sums, 2 * np.sum(rows, 1))
    np.testing.assert_array_equal(eyes, [[[1, 0], [0, 1]], [[1, 0], [0, 0]]])
    np.testing.assert_array_equal(tf.convert_to_tensor(slopes), [2] * np.count_nonzero(rows))


def test_a_list_that_stays_empty_has_a_gradient():
    @tf.function
    def gradient(x, count):
        with tf.GradientTape() as tape:
            tape.watch(x)
            items = tf.TensorArray(tf.float32, 0, dynamic_size=True)
            for i in tf.range(count):
                items = items.write(i, 2 * x[i])
            total = tf.reduce_sum(items.stack())
        return tape.gradient(total, x)

    for count in (0, 0, 0, 2):
        found = tf.convert_to_tensor(gradient(tf.ones([3]), tf.constant(count)))
        np.testing.assert_array_equal(found, 2 * (np.arange(3) < count))
