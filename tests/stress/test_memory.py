"""Memory stays flat, and running out of it is an error like any other.

`STRESS_STEPS` and `STRESS_FUNCTIONS` lengthen the runs, and `-s` shows their figures.
"""

import json
import os
import sys

import numpy as np
import pytest

import eagerflow as tf
from tests.stress.training import output_of, started

STEPS = int(os.environ.get("STRESS_STEPS", "3000"))
FUNCTIONS = int(os.environ.get("STRESS_FUNCTIONS", "100"))
HUGE = 1 << 24  # The side of a square that no address space holds.

MEASURING = """
    import gc, os, sys
    from tests.stress.training import *

    def usage():
        gc.collect()
        # Python's cache of attribute look-ups keeps a few thousand strings.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        with open("/proc/self/statm") as sizes:
            resident = int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return np.array([resident, sys.getallocatedblocks()])

    def print_growth(action, warm_up):
        for number in range(warm_up):
            action(number)
        before = usage()
        for number in range(int(sys.argv[1])):
            action(warm_up + number)
        print((usage() - before).tolist())
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def assert_flat(script, count, most_bytes):
    resident, objects = json.loads(output_of(started(MEASURING + script, count), 120 + count))
    print(f"after {count:,}: {resident / 1e6:+.2f} MB resident, {objects:+} Python objects")
    assert resident < most_bytes
    assert objects < 100


@on_linux
@pytest.mark.parametrize("mode", ["eager", "traced", "session"])
def test_memory_is_flat_over_many_steps(mode):
    script = f"""
    step = {mode}_step()
    print_growth(lambda _: step(INPUTS.copy()), warm_up=1000)
    """
    assert_flat(script, STEPS, most_bytes=1e6)


@on_linux
def test_memory_is_flat_over_functions_that_are_compiled_and_dropped():
    script = """
    def use_once(number):
        weights = tf.Variable(tf.ones([8, 20_000]))
        function = tf.function(lambda x: tf.reduce_sum(x @ weights) + float(number))
        function(INPUTS), function(INPUTS)

    print_growth(use_once, warm_up=50)
    """
    assert_flat(script, FUNCTIONS, most_bytes=20e6)


def outer_sum(size):
    line = tf.cast(tf.range(size), tf.float32)
    return line[:, None] + line


@pytest.mark.parametrize(
    "make",
    [
        outer_sum,
        lambda size: tf.random.normal([size, size]),
        lambda size: tf.ones([size, size]) + 1,
        lambda size: tf.reduce_max(tf.sort(outer_sum(size))),
        lambda size: tf.reduce_max(tf.nn.softmax(outer_sum(size)) @ outer_sum(size)),
    ],
    ids=["result", "random", "constant", "interpreted", "intermediate"],
)
def test_an_allocation_that_cannot_succeed_is_reported_at_the_users_line(run, make):
    with pytest.raises(tf.errors.ResourceExhaustedError, match=r"test_memory\.py:"):
        run(make, np.int32(HUGE))


@pytest.mark.parametrize(
    "copy",
    [
        lambda huge: tf.Variable(huge),
        lambda huge: tf.constant(huge),
        lambda huge: tf.constant(huge, tf.float64),
        lambda huge: tf.constant([huge, huge]),
        lambda huge: tf.function(tf.reduce_sum)(huge),
        lambda huge: tf.Variable(tf.broadcast_to(0.0, huge.shape)),
        lambda huge: tf.broadcast_to(0.0, huge.shape).numpy(),
        lambda huge: np.asarray(tf.constant(0.0, shape=huge.shape)),
    ],
    ids=["variable", "constant", "cast", "list", "argument", "tensor", "numpy", "asarray"],
)
def test_a_copy_that_cannot_be_allocated(copy):
    with pytest.raises(tf.errors.ResourceExhaustedError, match=r"test_memory\.py:"):
        copy(np.broadcast_to(np.float32(0), [HUGE, HUGE]))


def test_running_out_of_memory_changes_no_variable(tier):
    calls = tf.Variable(0)

    @tf.function
    def step(line):
        calls.assign_add(1)
        return line[:, None] + line

    for _ in range(3):
        with pytest.raises(tf.errors.ResourceExhaustedError):
            step(np.zeros(HUGE, np.float32))
    assert step(np.ones(2, np.float32)).numpy().tolist() == [[2, 2], [2, 2]]
    assert int(calls) == 1
