import numpy as np
import pytest

from eagerflow.compat import v1 as tf


def test_line_fit(sess):
    w, b = tf.Variable(0.3), tf.Variable(-0.3)
    x, y = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    loss = tf.reduce_sum(tf.square(w * x + b - y))
    train = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
    feeds = {x: [1, 2, 3, 4], y: [0, -1, -2, -3]}
    sess.run(tf.global_variables_initializer())
    assert sess.run(loss, feeds) == pytest.approx(23.66, abs=1e-5)
    for _ in range(1000):
        sess.run(train, feeds)
    assert sess.run([w, b]) == pytest.approx([-0.999997, 0.999991], abs=1e-5)


def test_an_unknown_batch_size_may_change(sess):
    x = tf.placeholder(tf.float32, [None, 2])
    (gradient,) = tf.gradients(tf.reduce_mean(x * [1, 2]), x)
    for rows in (4, 4, 4, 1, 4, 1, 1, 0):
        value = sess.run(gradient, {x: np.ones((rows, 2), np.float32)})
        np.testing.assert_array_equal(value * rows, [[0.5, 1]] * rows or np.zeros((0, 2)))


def test_unordered_reads_come_first_and_writes_go_in_order(sess):
    v = tf.Variable(1.0)
    double, add = v.assign(v * 2), v.assign_add(10)
    with tf.control_dependencies([add]):
        after = v + 0
    sess.run(v.initializer)
    assert sess.run([add, v + 0, double, after]) == [12, 1, 2, 12]


@pytest.mark.usefixtures("tier")
def test_a_fetched_variable_has_its_value_after_the_run(sess):
    v = tf.Variable([1.0], name="v")
    doubled, add = v * 2, v.assign_add([10.0]).op
    assert sess.run([v, v.assign([1.0])])[0] == 1  # It had no value before.
    for old in (1, 11, 21):
        results = sess.run({"v": v, "name": "v:0", "doubled": doubled, "add": add})
        assert results == {"v": old + 10, "name": old + 10, "doubled": 2 * old, "add": None}
    assert sess.run([v, add], {v: [5.0]})[0] == 5
    graph = tf.train.export_meta_graph()
    with tf.Graph().as_default(), tf.Session() as other:
        tf.train.import_meta_graph(graph)
        other.run(tf.global_variables_initializer())
        assert other.run(["v:0", add.name])[0] == 11


def test_each_session_has_its_own_variables(sess):
    v = tf.Variable(1)
    bump = v.assign_add(1)
    sess.run(v.initializer)
    with tf.Session() as other:
        with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialised"):
            other.run(bump)
        other.run(v.initializer)
        assert [s.run(bump) for s in (sess, sess, sess, other)] == [2, 3, 4, 2]


def test_fetched_arrays_belong_to_the_caller(sess):
    v, c = tf.Variable([1.0]), tf.constant([2.0])
    sess.run(v.initializer)
    for _ in range(3):
        fetched = sess.run({"v": v, "c": [c]})
        assert (fetched["v"].tolist(), fetched["c"][0].tolist()) == ([1], [2])
        fetched["v"][0] = fetched["c"][0][0] = 0


def test_a_shape_that_was_built_in_cannot_be_fed(sess):
    size = tf.constant(2)
    with pytest.raises(ValueError, match="built into a shape"):
        sess.run(tf.zeros([size]), {size: 3})


def test_an_initial_value_reads_other_variables_after_their_initializers(sess):
    first = tf.Variable(2.0)
    second = tf.Variable(first * 3)
    third = tf.Variable(second.initialized_value() + first)
    sess.run(tf.global_variables_initializer())
    assert sess.run([first, second, third]) == [2, 6, 8]


def test_a_branch_waits_for_an_op_outside_it(sess):
    v, flag = tf.Variable(0), tf.placeholder(tf.bool, [])
    bump = v.assign_add(1)

    def bumped():
        with tf.control_dependencies([bump]):
            return tf.identity(v)

    result = tf.cond(flag, bumped, lambda: -1)
    sess.run(v.initializer)
    assert [sess.run(result, {flag: True}) for _ in range(3)] == [1, 2, 3]


def test_a_growing_graph_is_reported_once_and_costs_old_steps_nothing(graph):
    x = tf.placeholder(tf.float32, [])
    step = x * 2
    with tf.Session() as sess, pytest.warns(UserWarning, match="keeps growing") as caught:
        assert sess.run(step, {x: 1}) == sess.run(step, {x: 1}) == 2
        (plan,) = sess._plans.values()
        for number in range(300):
            assert sess.run(x + number, {x: 1}) == number + 1
        assert plan in sess._plans.values()
        assert max(len(other.executable.body.nodes) for other in sess._plans.values()) == 2
    assert len(caught) == 1
    assert "sess.run(x + number" in str(caught[0].message)


def test_a_ragged_fetch_gives_its_rows(sess):
    assert sess.run(tf.ragged.constant([[[1], []], [[2, 3]]])).to_list() == [[[1], []], [[2, 3]]]


def test_dimensions_compute_as_integers(graph):
    batch, width = tf.placeholder(tf.float32, [None, 6]).shape
    assert (width // 4, 2 * width, 7 - width, width / 4, width**2) == (1, 12, 1, 1.5, 36)
    assert (batch + 1).value is None
    assert (batch < 3) is None


def test_print_shows_data_the_first_times(sess, capsys):
    shown = tf.Print(tf.constant(1), [tf.range(5), "a"], "seen ", first_n=2)
    assert [sess.run(shown) for _ in range(3)] == [1, 1, 1]
    assert capsys.readouterr().err == "seen [0 1 2...][a]\n" * 2


def test_a_variables_tensor_and_an_assignment_stand_for_the_variable(sess):
    v = tf.Variable([1.0], name="v")
    sess.run(tf.assign_add(tf.assign(sess.graph.get_tensor_by_name("v:0"), [5.0]), [1.0]))
    assert sess.run(v + 0).tolist() == [6]
    sess.run(tf.assign(v, [1.0, 2.0, 3.0], validate_shape=False))
    assert sess.run(v).tolist() == [1, 2, 3]


def test_counting_stops_at_the_limit(sess):
    v = tf.Variable(0)
    count = v.count_up_to(2)
    sess.run(v.initializer)
    assert [sess.run(count), sess.run(count)] == [0, 1]
    with pytest.raises(tf.errors.OutOfRangeError):
        sess.run(count)


def test_functions_that_pass_a_python_value_through_can_be_fetched(sess):
    assert sess.run([tf.cast(2, tf.float32), tf.conj(3.0), tf.real(4.0)]) == [2, 3, 4]


def test_a_tape_sees_through_a_cache_that_is_keyed_by_tensor():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        v, cache = tf.Variable(3.0), {}

        def squared():
            x = tf.convert_to_tensor(v)
            return cache.setdefault(x.ref(), x * x)

        squared()
        with tf.GradientTape() as tape:
            y = squared()
        session.run(v.initializer)
        assert session.run(tape.gradient(y, v)) == 6
