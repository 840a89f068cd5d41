"""Moving between tiers, and sharing variables safely with native code."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.compiler.interpreter import Interpreter
from eagerflow._src.compiler.segment import Segment
from tests.modes import assert_agree, in_tier


def test_a_recurring_step_leaves_the_interpreter_for_every_batch_size(monkeypatch):
    w, optimizer = tf.Variable(tf.ones([3, 2])), tf.optimizers.Adam()

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.dropout(x @ w, 0.5))
        optimizer.apply_gradients([(tape.gradient(loss, w), w)])

    batches = [np.ones((4, 3), np.float32), np.ones((1, 3), np.float32)]
    for batch in batches * 3:
        step(batch)
    monkeypatch.delattr(Interpreter, "execute")
    for batch in batches * 2:
        step(batch)
    assert int(optimizer.iterations) == 10


def test_values_that_users_hold_never_change(tier):
    v = tf.Variable([1.0, 2.0])
    bump = tf.function(lambda: v.assign_add([1.0, 1.0]) * 1)
    held = []
    for read in (v.read_value, lambda: v[:1], bump, lambda: tf.reshape(v, [2, 1])):
        held.append(read())
        bump()
    assert [t.numpy().tolist() for t in held] == [[1, 2], [2], [4, 5], [[5], [6]]]


def test_a_borrowed_argument_is_not_kept(tier):
    v, source = tf.Variable([0.0, 0.0]), np.float32([1, 2])
    store = tf.function(lambda x: (v.assign(x), x)[1])
    results = [store(source) for _ in range(3)]
    source[:] = 9
    assert [t.numpy().tolist() for t in (*results, v)] == [[1, 2]] * 4


def test_variables_can_be_swapped(tier):
    a, b = tf.Variable([1.0]), tf.Variable([2.0])

    @tf.function
    def swap():
        old = a.read_value()
        a.assign(b)
        b.assign(old)

    for _ in range(3):
        swap()
    assert (float(a), float(b)) == (2, 1)


@pytest.mark.parametrize("layout", ["strided", "read-only", "misaligned", "big-endian"])
def test_any_array_layout_is_accepted(tier, layout):
    values = np.arange(6, dtype=np.float32)
    array = {
        "strided": np.repeat(values, 2)[::2],
        "read-only": np.frombuffer(values.tobytes(), np.float32),
        "misaligned": np.frombuffer(b"x" + values.tobytes(), np.float32, offset=1),
        "big-endian": values.astype(">f4"),
    }[layout]
    double = tf.function(lambda x: x * 2)
    assert [double(x).numpy().tolist() for x in (values, values, array)] == [
        [0, 2, 4, 6, 8, 10]
    ] * 3


def test_updates_from_many_threads_are_all_kept():
    total = tf.Variable(tf.zeros([50_000]))
    ones = tf.ones([50_000])
    traced = tf.function(lambda: total.assign_add(ones)[0])

    def work(number):
        for _ in range(100):
            traced() if number % 2 else total.assign_add(ones)
            seen = total.numpy()
            assert seen.min() == seen.max()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert set(total.numpy()) == {600}


def test_an_op_without_native_form_splits_the_graph(tier):
    v = tf.Variable([1.0, 2.0])

    @tf.function
    def step(x):
        before = v * x
        v.assign_add(tf.abs(tf.cast(before, tf.complex64)))
        return before + v

    assert [step(np.float32(-1)).numpy().tolist() for _ in range(3)] == [[1, 2], [2, 4], [4, 8]]


def test_a_variable_set_from_an_unpickled_array_is_updated_natively(monkeypatch):
    w = tf.Variable(np.zeros(3, np.float32))
    w.assign(pickle.loads(pickle.dumps(np.ones(3, np.float32))))  # Its dtype is equal, but a copy.
    double = tf.function(lambda: w.assign(w * 2))
    monkeypatch.setattr(Segment, "_interpret", None)
    with in_tier(compiled=True):
        assert double().numpy().tolist() == [2, 2, 2]


def test_only_a_heavy_step_that_moves_variables_on_is_compiled_on_its_first_call(monkeypatch):
    interpreted, interpret = [], Segment._interpret
    monkeypatch.setattr(Segment, "_interpret", lambda *a: interpreted.append(a) or interpret(*a))
    light, heavy = tf.Variable(tf.ones([8])), tf.Variable(tf.ones([1 << 21]))

    def starts_natively(function):
        interpreted.clear()
        tf.function(function)()
        return not interpreted

    assert starts_natively(lambda: heavy.assign(heavy * 2 + 1))
    assert set(heavy.numpy()) == {3}
    assert not starts_natively(lambda: light.assign(light * 2 + 1))
    assert not starts_natively(lambda: heavy * 2 + 1)
    assert not starts_natively(lambda: heavy.assign(tf.random.uniform(heavy.shape) * 2 + 1))


def test_an_interpreted_op_still_names_its_fault_after_calls_that_succeeded():
    invert = tf.function(tf.linalg.inv, input_signature=[tf.TensorSpec([None, None])])
    for _ in range(3):
        assert invert(2 * tf.eye(2)).numpy().tolist() == [[0.5, 0], [0, 0.5]]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"MatrixInverse.*invertible"):
        invert(tf.zeros([2, 2]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="square"):
        invert(tf.ones([2, 3]))


def interpreted_types(monkeypatch):
    types, execute = [], Interpreter.execute

    def noting(self, node, *arguments):
        types.append(node.type)
        return execute(self, node, *arguments)

    monkeypatch.setattr(Interpreter, "execute", noting)
    return types


def pooled_then_deep(x):
    y = tf.reduce_mean(x[: tf.shape(x)[0] // 2], 0) + tf.random.uniform([8])
    for _ in range(12):
        y = tf.tanh(y) + 1
    return y, x * y


def test_changing_shapes_run_natively(monkeypatch):
    traced = tf.function(pooled_then_deep, input_signature=[tf.TensorSpec([None, 8])])
    types = interpreted_types(monkeypatch)
    for length in range(2, 30):
        x = np.linspace(0, 1, 8 * length, dtype=np.float32).reshape(length, 8)
        types.clear()
        results = []
        for function in traced, pooled_then_deep:
            tf.random.set_seed(length)
            results.append([y.numpy() for y in function(x)])
        assert_agree(*results)
    assert not types


def test_a_failure_at_a_new_shape_changes_no_variable():
    total = tf.Variable(tf.zeros([8]))

    @tf.function(input_signature=[tf.TensorSpec([None, 8])])
    def step(x):
        y, scaled = pooled_then_deep(x)
        total.assign_add(y)
        return tf.gather(scaled, 40 - tf.shape(x)[0])

    for length in range(40, 20, -1):
        step(np.ones((length, 8), np.float32))
    before = total.numpy()
    with pytest.raises(tf.errors.InvalidArgumentError):
        step(np.ones((20, 8), np.float32))
    np.testing.assert_array_equal(total, before)


def test_a_constant_that_several_parts_make_reaches_each_interpreted_op(run):
    def function(x):
        matrix = tf.constant([[2.0, 0], [1, 4]])
        first = tf.linalg.solve(matrix, x + matrix)
        return [tf.linalg.solve(matrix, first * matrix) + tf.linalg.solve(matrix, x)]

    x = np.ones((2, 2), np.float32)
    assert_agree(run(function, x), [function(x)[0].numpy()])


def test_a_loop_s_gradient_does_not_copy_its_list_in_each_round():
    def slopes(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            items, h = tf.TensorArray(tf.float32, 40, element_shape=[300]), x
            for i in tf.range(40):
                items = items.write(i, h := tf.tanh(h + x))
            loss = tf.reduce_sum(items.stack() ** 2)
        return tape.gradient(loss, x)

    x = tf.linspace(-1.0, 1.0, 300)
    moves = re.findall(r"48000 bytes: move(?:, (\d+) times)?", tf.explain(tf.function(slopes), x))
    assert sum(int(count or 1) for count in moves) < 4
    with in_tier(compiled=True):
        np.testing.assert_allclose(tf.function(slopes)(x), slopes(x), 1e-4, 1e-4)


def test_an_interpreted_op_reads_a_large_variable_without_a_copy():
    v = tf.Variable(2 * tf.eye(300))

    @tf.function
    def step(x):
        before, y = v.read_value(), x + 1
        inverse = tf.linalg.inv(before)
        v.assign(2 * v)
        return y * inverse[0, 0], tf.linalg.inv(before)[0, 0], tf.linalg.inv(v)[0, 0]

    with in_tier(compiled=True):
        for scale in (1, 2, 4):
            assert [scale * float(x) for x in step(tf.constant(1.0))] == [1, 0.5, 0.25]
    plan = tf.explain(tf.function(lambda x: (tf.linalg.inv(v), x + 1)), tf.constant(1.0))
    assert "360000 bytes: move" not in plan and "would copy the variable" in plan
