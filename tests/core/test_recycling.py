"""Large results share memory only with those that have died."""

import signal
import tracemalloc

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.core import recycling
from eagerflow._src.core.storage import ALIGNMENT, COUNTS_HOLDERS

FLOAT, SIDE = np.dtype(np.float32), 300


@pytest.fixture(autouse=True)
def _empty_pool(monkeypatch):
    monkeypatch.setattr(recycling, "_pool", recycling._Pool())
    recycling.allocator.cache_clear()
    yield
    recycling.allocator.cache_clear()


def test_memory_is_aligned_and_is_reused_for_a_similar_size():
    address = recycling.allocator((SIDE, SIDE), FLOAT)().ctypes.data
    others = [np.empty((SIDE, SIDE), FLOAT) for _ in range(4)]  # They would take it, were it free.
    assert recycling.allocator((SIDE + 1, SIDE), FLOAT)().ctypes.data == address
    assert address % ALIGNMENT == 0
    assert address not in [array.ctypes.data for array in others]


@pytest.mark.parametrize(
    "view", [lambda a: a, lambda a: a[5:].T[::2], lambda a: a.view(np.int32), memoryview]
)
def test_memory_is_not_reused_while_a_view_of_it_lives(view):
    allocate = recycling.allocator((SIDE, SIDE), FLOAT)
    assert not np.shares_memory(view(allocate()), allocate())


def test_idle_memory_is_bounded():
    tracemalloc.start()
    try:
        held = [recycling.allocator((n << 18,), FLOAT)() for n in range(1, 16) for _ in range(2)]
        assert tracemalloc.get_traced_memory()[0] > 3 * recycling.MOST_BYTES
        held.clear()
        assert tracemalloc.get_traced_memory()[0] < 1.01 * recycling.MOST_BYTES
    finally:
        tracemalloc.stop()


def test_results_that_are_kept_never_change():
    source, kept = np.zeros((SIDE, SIDE), np.float32), {}
    total = tf.Variable(source)
    for number in range(40):
        source[:] = number
        result = tf.constant(source) + 1
        total.assign(result + total) if number % 2 else total.assign_add(result)
        if number % 3 == 0:
            kept[number] = result[1:]
    assert all(set(tensor.numpy().flat) == {number + 1} for number, tensor in kept.items())
    assert set(total.numpy().flat) == {sum(range(41))}


def compiled_step(monkeypatch, variable):
    """A step that repeats the variable's value; and a list of what its allocator should call."""
    actions, lend = [], recycling._pool.lend

    def interrupted(*arguments):
        if actions:
            actions.pop()()
        return lend(*arguments)

    monkeypatch.setattr(recycling._pool, "lend", interrupted)
    step = tf.function(lambda: tf.fill([SIDE, SIDE], variable))
    for _ in range(3):
        step()
    return step, actions


def test_an_interrupt_while_allocating_is_raised(monkeypatch):
    step, actions = compiled_step(monkeypatch, tf.Variable(2.0))
    actions.append(lambda: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt):
        step()
    assert float(step()[0, 0]) == 2


def test_code_that_runs_while_allocating_may_use_the_variables_and_the_step(monkeypatch):
    step, actions = compiled_step(monkeypatch, variable := tf.Variable(2.0))
    inner = []
    actions.append(lambda: inner.extend([step(), variable.assign(3.0), step()]))
    outer = 3 if COUNTS_HOLDERS else 2  # A step that works on copies has read the variable by then.
    assert [set(x.numpy().flat) for x in (step(), *inner)] == [{outer}, {2}, {3}, {3}]
