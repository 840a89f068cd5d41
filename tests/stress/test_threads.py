"""Eight threads share one function, session or variable, and each gets its own right answer."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.backends.cpu import pool
from eagerflow._src.backends.cpu.runtime import runtime
from eagerflow._src.core.cores import keep_to_one_core
from eagerflow._src.core.settings import settings
from eagerflow.compat import v1
from tests.modes import assert_agree, compiled

THREADS = 8
WEIGHTS = np.random.default_rng(0).normal(size=(96, 96)).astype(np.float32) / 10


@pytest.fixture(autouse=True)
def _frequent_switches():
    settings.threads = 3
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def on_every_thread(work):
    barrier = threading.Barrier(THREADS)

    def together(number):
        barrier.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(together, range(THREADS)))


def check_layer_and_count(call):
    """`call(x)` gives tanh(x @ WEIGHTS) and the new value of a counter."""

    def work(number):
        generator, counts = np.random.default_rng(number), []
        for turn in range(60):
            x = generator.normal(size=(40 + turn % 2, 96)).astype(np.float32)
            layer, count = call(x)
            assert_agree(layer, np.tanh(x @ WEIGHTS))
            counts.append(int(count))
        return counts

    assert sorted(np.ravel(on_every_thread(work))) == list(range(1, 60 * THREADS + 1))


def test_one_function_from_its_first_call():
    weights, calls = tf.Variable(WEIGHTS), tf.Variable(0)
    step = tf.function(lambda x: (tf.tanh(x @ weights), tf.identity(calls.assign_add(1))))
    check_layer_and_count(step)
    assert step.experimental_get_tracing_count() == 2


def test_one_session_from_its_first_run():
    with v1.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 96])
        fetches = [tf.tanh(x @ v1.Variable(WEIGHTS)), v1.assign_add(v1.Variable(0), 1)]
        session.run(v1.global_variables_initializer())
        check_layer_and_count(lambda values: session.run(fetches, {x: values}))


def test_no_eager_update_is_lost():
    counts = tf.Variable(tf.zeros([20_000], tf.int32))

    def work(_):
        for _ in range(100):
            counts.assign_add(tf.ones_like(counts))
            counts.scatter_add(tf.IndexedSlices([1], [0]))

    on_every_thread(work)
    assert counts.numpy().tolist() == [200 * THREADS] + [100 * THREADS] * 19_999


def test_a_function_that_only_reads_runs_beside_itself():
    weights = tf.Variable(WEIGHTS)
    layer = tf.function(lambda x: tf.tanh(x @ weights))

    def work(number):
        x = np.random.default_rng(number).normal(size=(256, 96)).astype(np.float32)
        for _ in range(30):
            assert_agree(layer(x), np.tanh(x @ WEIGHTS))

    on_every_thread(work)


def test_eager_gradients_while_their_ops_and_sweep_get_compiled():
    weights = tf.Variable(WEIGHTS)

    def work(number):
        x = np.random.default_rng(number).normal(size=(256, 96)).astype(np.float32)
        for _ in range(30):
            with tf.GradientTape() as tape:
                total = tf.reduce_sum(tf.tanh(x @ weights))
            assert_agree(tape.gradient(total, weights), x.T @ (1 - np.tanh(x @ WEIGHTS) ** 2))

    on_every_thread(work)


def test_variables_are_made_once_when_threads_race_to_the_first_call():
    made = []

    @tf.function
    def count():
        if not made:
            made.append(tf.Variable(0))
        made[0].assign_add(1)

    on_every_thread(lambda _: [count() for _ in range(20)])
    assert [int(variable) for variable in made] == [20 * THREADS]


def test_no_two_threads_get_the_same_random_draw():
    def draw():
        return tf.random.uniform([], dtype=tf.float64)

    draws = [draw, tf.function(draw)]
    seen = on_every_thread(lambda number: [float(draws[number % 2]()) for _ in range(100)])
    assert len(set(np.ravel(seen))) == 100 * THREADS


def test_a_tape_does_not_record_another_thread():
    x = tf.Variable(3.0)
    with tf.GradientTape() as tape, ThreadPoolExecutor(1) as threads:
        product = x * threads.submit(lambda: x * x).result()
    assert float(tape.gradient(product, x)) == 9


def test_a_trace_does_not_capture_another_threads_ops():
    def elsewhere():
        return tf.executing_eagerly(), int(tf.constant(2) + 3)

    with ThreadPoolExecutor(1) as threads:
        seen = []
        tf.function(lambda: seen.append(threads.submit(elsewhere).result()))()
    assert seen == [(True, 5)]


@pytest.mark.parametrize("has_one_core", [False, True])
def test_a_thread_that_keeps_to_one_core_posts_no_job(has_one_core):
    x = np.random.default_rng(0).normal(size=(4000, 96)).astype(np.float32)
    layer = partial(compiled, lambda x: (tf.tanh(x @ WEIGHTS),), x)
    expected, job = layer(), runtime().pool.table[pool._FIRST_THREAD + pool._KERNEL :][:1]
    job[:] = 0
    with ThreadPoolExecutor(1, initializer=keep_to_one_core if has_one_core else None) as thread:
        np.testing.assert_array_equal(thread.submit(layer).result(), expected)
    assert job.any() != has_one_core
