"""Importing, forking, signals and exiting. Each test has an interpreter of its own."""

import signal
import time

import pytest

from tests.stress.training import output_of, started

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="needs POSIX")

FORKING = """
    import os, signal, threading, warnings
    import numpy as np
    import eagerflow as tf

    warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
    x = np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32) / 16

    def in_child(check):
        if (child := os.fork()) == 0:
            signal.alarm(20)
            os._exit(0 if check() else 1)
        assert (status := os.waitpid(child, 0)[1]) == 0, status

    def is_close(actual, expected):
        return np.allclose(actual, expected, atol=1e-4)
"""


def test_the_import_prints_nothing():
    assert output_of(started("import eagerflow.compat.v1 as tf; tf.constant(1) + 1")) == ""


def test_compiling_float32_loads_no_slow_module():
    script = """
    import sys
    import eagerflow as tf

    tf.function(lambda x: tf.nn.softmax(x @ x))(tf.ones([64, 64]))
    print(*{"ml_dtypes", "scipy", "google.protobuf"} & sys.modules.keys())
    """
    assert output_of(started(script, EAGERFLOW_COMPILE="always")).split() == []


@pytest.mark.parametrize(
    ("package", "use", "extra"),
    [("onnx", "export", "onnx"), ("hypothesis", "testing.strategies", "testing")],
)
def test_a_missing_extra_is_named(package, use, extra):
    script = f"import sys; sys.modules['{package}'] = None; import eagerflow; eagerflow.{use}"
    with started(script) as process:
        assert f'pip install "eagerflow[{extra}]"' in process.communicate()[1]


def test_a_forked_child_runs_old_steps_and_compiles_new_ones():
    script = """
    from tests.stress import training

    weights = tf.Variable(x)
    old = tf.function(lambda: tf.tanh(x @ weights))
    steps = [training.eager_step(), training.traced_step(), training.session_step()]
    for _ in range(5):
        old(), [step(training.INPUTS) for step in steps]

    def check():
        weights.assign(x.T)
        new = tf.function(lambda: tf.exp(weights @ x))
        losses = [[float(step(training.INPUTS)) for _ in range(200)] for step in steps]
        numbers = tf.data.Dataset.range(9).map(tf.square, num_parallel_calls=2).prefetch(2)
        return (
            all(is_close(old(), np.tanh(x @ x.T)) for _ in range(3))
            and all(is_close(new(), np.exp(x.T @ x)) for _ in range(3))
            and all(sum(run[-20:]) < sum(run[:20]) for run in losses)
            and sum(map(int, numbers)) == 204
        )

    in_child(check)
    print(is_close(old(), np.tanh(x @ x)))
    """
    assert output_of(started(FORKING + script)) == "True\n"


def test_a_fork_while_another_thread_writes_a_variable():
    script = """
    total = tf.Variable(tf.zeros([1_000_000]))
    step = tf.function(lambda: total.assign_add(tf.ones_like(total))[0])
    step(), step()

    def keep_stepping():
        while not done.is_set():
            step()

    def check():
        before = total.numpy()
        return before.min() == before.max() == float(step()) - 1

    done = threading.Event()
    threading.Thread(target=keep_stepping, daemon=True).start()
    for _ in range(10):
        done.wait(0.005)
        in_child(check)
    done.set()
    """
    assert output_of(started(FORKING + script)) == ""


def test_a_fork_while_another_thread_traces_and_compiles():
    script = """
    layer = tf.function(lambda x, scale: tf.tanh(x @ x) * scale)
    warnings.filterwarnings("ignore", ".*trace")

    def keep_compiling():
        for scale in range(1, 1000):
            done.is_set() or [layer(x, scale) for _ in range(2)]

    def slow_to_trace(wait):
        wait and done.wait()
        return tf.constant(1)

    def check():
        return int(slow(False)) == 1 and all(is_close(layer(x, -1), -np.tanh(x @ x)) for _ in "abc")

    done, slow = threading.Event(), tf.function(slow_to_trace)
    layer(x, 0), layer(x, 0)
    threading.Thread(target=slow, args=[True], daemon=True).start()
    threading.Thread(target=keep_compiling, daemon=True).start()
    for _ in range(6):
        done.wait(0.03)
        in_child(check)
    done.set()
    """
    assert output_of(started(FORKING + script)) == ""


@pytest.mark.parametrize(
    "work",
    [
        "tf.matmul(x, x)",
        "tf.linalg.svd(x, compute_uv=False)",
        "tf.linalg.triangular_solve(np.eye(256, dtype='float32') + x / 16, x)",
        "tf.nn.conv2d(x.reshape(1, 32, 32, 64), x.reshape(2, 2, 64, 256), 1, 'SAME')",
    ],
    ids=["matmul", "numpy_lapack", "scipy_lapack", "convolution"],
)
def test_a_fork_while_other_threads_are_inside_blas(work):
    script = f"""
    def work():
        return {work}

    def keep_working():
        while not done.is_set():
            work()

    expected, done = work(), threading.Event()
    for _ in range(2):
        threading.Thread(target=keep_working).start()
    signal.alarm(100)
    for _ in range(8):
        done.wait(0.01)
        in_child(lambda: is_close(work(), expected))
    done.set()
    """
    process = started(FORKING + script, EAGERFLOW_COMPILE="never", OPENBLAS_NUM_THREADS="2")
    assert output_of(process) == ""


ENDLESS = """
    import signal, sys
    import numpy as np
    import eagerflow as tf
    from eagerflow.compat import v1

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    rounds = tf.Variable(0.0)

    def loop(x, limit):
        def body(count, x):
            with tf.control_dependencies([rounds.assign_add(1.0)]):
                return count + 1, tf.cos(x @ x)

        return tf.while_loop(lambda count, x: count < limit, body, [np.float64(0), x])[0]

    mode, size = sys.argv[1], int(sys.argv[2])
    x = np.zeros((size, size), np.float32)
    if mode == "function":
        traced = tf.function(loop)
        run = lambda limit: traced(x, np.array(limit, np.float64))
    else:
        with v1.Graph().as_default():
            limit = v1.placeholder(tf.float64, [])
            run = v1.Session().make_callable(loop(tf.constant(x), limit), [limit])
    run(2), run(2), run(2)
"""


def signalled(script, *arguments):
    process = started(ENDLESS + script, *arguments)
    assert process.stdout.readline() == "ready\n"
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    return output_of(process, patience=30)


@pytest.mark.parametrize(("mode", "size"), [("function", 1), ("function", 200), ("session", 8)])
def test_ctrl_c_ends_an_endless_loop_and_the_step_still_works(mode, size):
    script = """
    try:
        print("ready", flush=True)
        run(np.inf)
    except KeyboardInterrupt:
        rounds.assign(0)
        print(int(run(5)), int(rounds))
    """
    assert signalled(script, mode, size) == "5 5\n"


def test_a_signal_handler_does_not_wait_for_the_loop_that_it_interrupted():
    script = """
    signal.signal(signal.SIGINT, lambda *_: rounds.numpy())
    try:
        print("ready", flush=True)
        run(np.inf)
    except tf.errors.FailedPreconditionError as error:
        print("signal handler" in error.message, float(rounds) >= 6)
    """
    assert signalled(script, "function", 8) == "True True\n"


def test_exit_with_workers_a_prefetch_and_an_endless_loop_alive():
    script = """
    import threading, time

    square = tf.function(lambda x: x @ x)
    batches = iter(tf.data.Dataset.from_tensors(x).repeat().map(square).prefetch(1000))
    [next(batches) for _ in range(5)]
    threading.Thread(target=run, args=[np.inf], daemon=True).start()
    threading.Thread(target=lambda: [square(x)[0, 0] for _ in iter(int, 1)], daemon=True).start()
    time.sleep(0.3)
    print("done")
    """
    assert output_of(started(ENDLESS + script, "function", 200)) == "done\n"
