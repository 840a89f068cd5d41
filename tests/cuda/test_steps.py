"""How a step is launched, replayed and stopped."""

import gc
import threading

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.autodiff import compiled_sweep
from eagerflow._src.backends.cuda import card
from tests.cuda.sizes import taken
from tests.modes import assert_agree

offline = pytest.mark.cuda_offline


@pytest.fixture(autouse=True)
def _on_the_card(request):
    request.getfixturevalue("gpu" if "gpu" in request.fixturenames else "emulated")
    with tf.device("/GPU:0"):
        yield


@offline
def test_a_step_is_one_launch_and_its_loss_comes_through_pinned_memory(emulated):
    w = tf.Variable(tf.eye(20))
    step = tf.function(lambda x: w.assign_add(x @ x)[0, 0])
    x = np.eye(20, dtype=np.float32)
    step(x), step(x)
    emulated.counts.clear()
    assert [float(step(x)) for _ in range(5)] == [4, 5, 6, 7, 8]
    assert {k: n for k, n in emulated.counts.items() if k != "kernels"} == {"graphs": 5}


def test_results_outlive_later_calls_and_arguments_may_change_at_once(gpu):
    scaled = tf.function(lambda x, big: (x[0] * 2, big + x[0], tf.reduce_sum(big)))
    x, big, results = np.zeros(3, np.float32), np.zeros(600_000, np.float32), []
    for number in range(4):
        x[0], big[-1] = number, number
        results.append(scaled(x, big))
    assert [(float(a), float(b[-1]), float(c)) for a, b, c in results] == [
        (2 * n, 2 * n, n) for n in range(4)
    ]


def test_queued_work_survives_its_function(gpu):
    double = tf.function(lambda x: tf.cumsum(x * 2))
    results = [double(np.full(40, n, np.float32)) for n in range(3)]
    del double
    gc.collect()
    other = tf.function(lambda x: x - 1)
    assert [float(other(np.float32(n))) for n in range(3)] == [-1, 0, 1]
    assert [float((x + 0)[-1]) for x in results] == [0, 80, 160]


def test_a_large_array_is_staged_in_pieces(gpu, monkeypatch):
    monkeypatch.setattr(card, "_STAGED_PIECE", 1000)
    monkeypatch.setattr(card, "_MOST_STAGING_BYTES", 7000)
    monkeypatch.setattr(card, "_FEWEST_STAGING_BYTES", 16)
    arrays = [np.arange(n * 1001, dtype=np.int16).reshape(n, -1).T for n in (9, 2, 5)]
    assert_agree([tf.constant(x) for x in arrays], arrays)


@pytest.mark.parametrize("way", ["as they are", "in many blocks"])
def test_a_bad_index_is_raised_by_its_own_call_and_changes_no_variable(gpu, way):
    total, table = tf.Variable(0.0), tf.constant([1.0, 10.0])
    add = tf.function(lambda i: total.assign_add(tf.gather(table, i)) * 1)
    with taken(way):
        for expected in (11, 22, 33):
            results = [add(np.array(i, np.int32)) for i in (0, 1)]
            with pytest.raises(tf.errors.InvalidArgumentError, match=r"-1 is not in \[0, 2\)"):
                add(np.array(-1, np.int32))
            assert [float(x) for x in (total, *results)] == [expected, expected - 10, expected]
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.gather(table * 1, [-1])
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.identity(tf.constant([1, 2]) * np.ones(2, np.int32)) // (tf.cast(table, tf.int32) - 1)
    assert float(tf.gather(table * 1, 1)) == 10


def collatz(n, x):
    steps, seen = 0, tf.TensorArray(tf.float32, 0, dynamic_size=True)
    while n != 1:
        if n % 2:
            n, x = 3 * n + 1, x + 1
        else:
            n, x = n // 2, x * 0.5
        steps, seen = steps + 1, seen.write(steps, tf.reduce_sum(x))
    return steps, x, seen.read(steps - 1)


@pytest.mark.parametrize("way", ["as they are", "in many blocks"])
def test_loops_and_branches_give_the_hosts_values(gpu, way):
    traced, x = tf.function(collatz), np.arange(50, dtype=np.float32)
    for n in (6, 7, 9, 54, 3):
        with tf.device("/CPU:0"):
            expected = [np.asarray(value) for value in collatz(tf.constant(n), tf.constant(x))]
        with taken(way):
            assert_agree(traced(np.array(n, np.int32), x), expected, check_dtype=False)


@offline
@pytest.mark.parametrize("way", ["as they are", "in many blocks"])
def test_loops_and_branches_stay_on_the_card(emulated, way):
    traced, given = tf.function(collatz), (np.array(7, np.int32), np.ones(50, np.float32))
    with taken(way):
        traced(*given), traced(*given)
        emulated.counts.clear()
        assert int(traced(*given)[0]) == 16
    assert (emulated.counts["graphs"], emulated.counts["launches"], emulated.counts["waits"]) == (
        1,
        0,
        0,
    )
    assert (emulated.counts["kernels"] < 16) == (way == "as they are")


@pytest.mark.parametrize("way", ["as they are", "in many blocks"])
def test_a_failed_check_ends_a_loop(gpu, way):
    @tf.function
    def walk(table):
        place = 0
        while place != 3:
            place = tf.gather(table, place)
        return place

    with taken(way):
        for _ in range(3):
            assert int(walk(np.array([1, 2, 3], np.int32))) == 3
            with pytest.raises(tf.errors.InvalidArgumentError, match="7"):
                walk(np.array([1, 7, 0], np.int32))


@offline
def test_independent_kernels_are_branches(emulated):
    both = tf.function(lambda x, y: (tf.reduce_sum(tf.exp(x), 0), tf.reduce_max(y, 1)))
    for _ in range(2):
        both(np.ones((70, 70), np.float32), np.ones((90, 90), np.float32))
    first, *others = emulated.state.graph.nodes
    assert [emulated.state.graph.nodes[node][1] for node in others[:2]] == [[first]] * 2


@offline
def test_a_step_that_cannot_be_a_graph_still_runs(emulated):
    emulated.state.broken.add("graphs")
    v = tf.Variable(0.0)
    step = tf.function(lambda x: v.assign_add(tf.reduce_sum(x)) * 1)
    step(np.ones(3, np.float32))
    with pytest.warns(RuntimeWarning, match="kernel by kernel.*NOT_SUPPORTED"):
        step(np.ones(3, np.float32))
    assert float(step(np.ones(3, np.float32))) == 9


def test_threads_share_a_step_and_its_variable(gpu):
    v, seen = tf.Variable([0.0, 0.0]), []
    bump = tf.function(lambda x: v.assign_add(x)[0])

    def work():
        for _ in range(20):
            held = v.read_value()
            before = held.numpy()
            seen.append((float(bump(np.ones(2, np.float32))), (held + 0).numpy() - before))

    threads = [threading.Thread(target=work) for _ in range(3)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert sorted(count for count, _ in seen) == list(range(1, 61))
    assert not np.any([change for _, change in seen])


@offline
def test_eager_ops_at_new_shapes_compile_nothing_more(emulated):
    def layer(rows):
        x = tf.ones([rows, 24]) * (rows / 7)
        return tf.reduce_mean(tf.nn.softmax(x @ tf.ones([24, 8]) + 1)[1:, 1:])

    for rows in (21, 22):
        layer(rows)
    emulated.counts.clear()
    assert [float(layer(rows)) for rows in (23, 25, 26)] == pytest.approx([1 / 8] * 3)
    assert emulated.counts["modules"] == 0


@offline
def test_an_eager_backward_pass_is_one_launch(emulated, monkeypatch):
    monkeypatch.setattr(compiled_sweep, "_sweeps", [])  # Displacing another would take longer.
    weights, x = [tf.Variable(tf.ones([8, 8]) / 8) for _ in range(3)], tf.ones([8, 8])
    for _ in range(5):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.tanh(tf.tanh(x @ weights[0]) @ weights[1]) @ weights[2])
        emulated.counts.clear()
        tape.gradient(loss, weights)
    assert (emulated.counts["graphs"], emulated.counts["launches"]) == (1, 0)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
def test_a_copy_waits_for_a_write_to_any_part(gpu, dtype):
    v = tf.Variable(np.ones(8 // np.dtype(dtype).itemsize, dtype))
    step = tf.function(lambda x: v[-1].assign(x))
    assert [step(np.array(n, dtype)).numpy()[-1] for n in (2, 3, 4)] == [2, 3, 4]
