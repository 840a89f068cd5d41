"""Without a signature, one trace serves many sizes, and Python never sees a wrong one."""

import copy
import functools
import math
import numbers

import einops
import numpy as np
import pytest

import eagerflow as tf
from tests.modes import assert_agree

pytestmark = pytest.mark.filterwarnings("ignore:.*keeps being traced")
SHAPES = [(2 + n % 5, 3 + 7 * n % 23, 4) for n in range(16)] + [(1, 1, 4), (3, 0, 4), (2, 40, 4)]
TABLE = tf.constant(np.linspace(-1, 1, 64 * 4, dtype=np.float32).reshape(64, 4))
OPEN, FIXED = [], []


def among(programs):
    return lambda program: programs.append(program) or program


@among(OPEN)
def attention(x):
    batch, length, width = x.shape
    x = x + TABLE[:length]
    heads = tf.transpose(tf.reshape(x, (batch, length, 2, width // 2)), [0, 2, 1, 3])
    scores = heads @ tf.linalg.matrix_transpose(heads) / math.sqrt(width)
    mask = tf.linalg.band_part(tf.ones((length, length)), -1, 0)
    mixed = tf.nn.softmax(scores - 1e9 * (1 - mask)) @ heads
    return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [batch * length, width])


@among(OPEN)
def means(x):
    return tf.reduce_sum(x) / (x.shape[0] * x.shape[1] + 1), len(x), x.shape, x.shape[:2].as_list()


@among(OPEN)
def later_sizes(x):
    y = tf.concat([x, x[:, 1:]], 1)
    rows = tf.reshape(y, [-1, 4])
    return tf.zeros(y.shape) + tf.cast(rows.get_shape()[0], tf.float32), tf.range(y.shape[1] // 2)


@among(OPEN)
def threshold(x):
    assert x.shape[0] < 100 and x.shape == tf.tanh(x).shape
    return x * 2 if x.shape[1] > 12 else -x


@among(OPEN)
def kinds(x):
    n = x.shape[1]
    return isinstance(n, int), isinstance(n, numbers.Integral), type(n) is int, n is None, x * n


@tf.function
def inner(x):
    return tf.fill([x.shape[1]], x.shape[0])


@among(OPEN)
def nested(x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: inner(x) + x.shape[1], lambda: inner(x))


@among(OPEN)
def with_gradient(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.reduce_sum(tf.square(tf.tile(x, [1, 1, x.shape[0]])[:, : x.shape[1] - 1]))
    return tape.gradient(y, x)


FIXED += [
    lambda x: sum([x[:, n] * n for n in range(x.shape[1])], tf.zeros([len(x), 4])),
    lambda x: x * math.log(x.shape[1] + 1),
    lambda x: x * (x.shape[1] + 1) ** -0.5,
    lambda x: np.float32(0.5) * x.shape[1],
    lambda x: tf.constant(np.arange(x.shape[1])) + np.prod(x.shape),
    lambda x: np.zeros(x.shape),
    lambda x: f"{x.shape} {x.shape[1]:3d}",
    lambda x: {3: 1.0, 10: 2.0}.get(x.shape[1], 0.0),
    lambda x: [1, 2] * x.shape[0],
    lambda x: copy.deepcopy(x.shape[1]).bit_length(),
    lambda x: tf.unstack(x),
    lambda x: tf.split(tf.concat([x, x], 0), x.shape[0]),
    lambda x: int(tf.get_static_value(tf.shape(x))[1]),
    lambda x: tf.TensorSpec.from_tensor(x).shape[1] == 10,
    lambda x: tf.squeeze(x).shape.rank,
    lambda x: tf.scan(tf.add, x).shape[1] is None,
    lambda x: tf.numpy_function(functools.partial(np.full, (), x.shape[1], np.int32), [], tf.int32),
    lambda x: einops.rearrange(x, "b t (h d) -> (b h) t d", h=2),
]


@among(FIXED)
def caught(x):
    try:
        return tf.TensorSpec.from_tensor(x).shape.num_elements() + 1
    except Exception:
        return -1


@among(FIXED)
def callback(x):
    n = x.shape[1]
    return tf.py_function(lambda: n * 2, [], tf.int32)


def traces_after_checking(program):
    tf.experimental.register_with_einops()
    traced = tf.function(program)
    for seed, shape in enumerate(SHAPES):
        x = tf.constant(np.random.default_rng(seed).uniform(-1, 1, shape), tf.float32)
        got, wanted = (tf.nest.flatten(function(x)) for function in (traced, program))
        assert_agree([y.numpy() for y in got], [tf.convert_to_tensor(y).numpy() for y in wanted])
    return traced.experimental_get_tracing_count()


@pytest.mark.parametrize("program", OPEN)
def test_sizes_that_only_reach_ops_need_few_traces(program):
    assert traces_after_checking(program) <= 7


@pytest.mark.parametrize("program", FIXED)
def test_sizes_that_python_acts_on_are_true(program):
    assert traces_after_checking(program) <= len(SHAPES) + 1


def test_only_the_size_that_python_acts_on_stays_fixed():
    traced = tf.function(lambda x: tf.add_n([x[n] for n in range(len(x))]))
    for length in range(2, 60):
        assert (
            traced(tf.ones([2 + length % 2, length])).numpy().tolist() == [2 + length % 2] * length
        )
    assert traced.experimental_get_tracing_count() <= 6


def test_a_size_that_is_stored_is_the_calls_own():
    class Counter:
        total = 0

    counter = Counter()

    @tf.function
    def count(x):
        if len(x) > 5:
            counter.total = counter.total + len(x)
        return x * counter.total

    totals = [count(tf.ones([length])).numpy()[0] for length in range(2, 10)]
    assert totals == [0, 0, 0, 0, 6, 13, 21, 30] and type(counter.total) is int


def test_a_shape_that_is_wrong_still_raises():
    add = tf.function(lambda x, y: x + y)
    for length in range(2, 12):
        add(tf.ones([length]), tf.ones([length]))
    with pytest.raises(ValueError, match="broadcast"):
        add(tf.ones([20]), tf.ones([21]))
