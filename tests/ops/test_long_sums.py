"""However many terms meet in one place, their sum is off by little more than its last rounding."""

import tracemalloc

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import compiled, eager, gradient_of

each_tier = pytest.mark.parametrize("run", [eager, compiled])
TOLERANCES = {"float16": 2e-3, "bfloat16": 1e-2, "float32": 2e-6}
each_dtype = pytest.mark.parametrize("dtype", TOLERANCES)


def assert_close(got, wanted, dtype):
    assert got.dtype.name == dtype
    np.testing.assert_allclose(got.astype(np.float64), wanted, TOLERANCES[dtype])


def crowded(random, shape, limit):
    """Indices of which half are the same, as those of padding are."""
    return np.where(
        random.random(shape) < 0.5, np.subtract(limit, 1), random.integers(0, limit, shape)
    )


@each_tier
@each_dtype
@pytest.mark.parametrize("rows", [3, 3000, 50_000])
def test_scattered_sums_do_not_drift(run, dtype, rows):
    random, kind = np.random.default_rng(0), tf.as_dtype(dtype).numpy
    ids = crowded(random, (8000, 2), [rows, 2])
    table, tenths = random.random((rows, 2, 3)).astype(kind), np.full((8000, 3), 0.1, kind)

    def sums(table, ids, tenths):
        (by_rows,) = gradient_of(lambda t: tf.gather(t, ids[:, 0]) * tenths[0])(table[:, 0])
        return tf.tensor_scatter_nd_add(table, ids, tenths), tf.convert_to_tensor(by_rows)

    totals = np.zeros(table.shape)
    np.add.at(totals, tuple(ids.T), tenths.astype(np.float64))
    added, by_rows = run(sums, table, ids, tenths)
    assert_close(added, table.astype(np.float64) + totals, dtype)
    assert_close(by_rows, totals.sum(1), dtype)


@each_tier
@each_dtype
@pytest.mark.parametrize("length", [5, 9000])
@pytest.mark.parametrize("batch_dims", [0, 1])
def test_gather_gradients_along_inner_axes_do_not_drift(run, dtype, length, batch_dims):
    ids = crowded(np.random.default_rng(0), (2, 3000), length)
    x = np.ones((2, 2, length, 2), tf.as_dtype(dtype).numpy)

    def slopes(x, ids):
        return gradient_of(lambda x: tf.gather(x, ids, axis=2, batch_dims=batch_dims) * 0.1)(x)[0]

    counts = np.stack([np.bincount(row, minlength=length) for row in ids])
    counts = counts[:, None, :, None] if batch_dims else counts.sum(0)[:, None]
    tenth = float(tf.constant(0.1, dtype))
    assert_close(run(slopes, x, ids), np.broadcast_to(counts * tenth, x.shape), dtype)


@each_tier
@each_dtype
@pytest.mark.parametrize("is_crowded", [False, True])
def test_sums_into_many_segments_do_not_drift(run, dtype, is_crowded):
    random, tenths = np.random.default_rng(0), tf.fill([8000, 3], tf.constant(0.1, dtype)).numpy()
    ids = crowded(random, 8000, 5000) if is_crowded else random.integers(-3, 5000, 8000)
    sums = run(lambda x, ids: tf.math.unsorted_segment_sum(x, ids, 5000), tenths, ids)
    counts = np.bincount(ids[ids >= 0], minlength=5000)
    assert_close(sums, counts[:, None] * tenths[0].astype(np.float64), dtype)


@each_dtype
def test_a_step_stays_accurate_when_its_rows_begin_to_repeat(tier, dtype):
    table, count = tf.Variable(tf.zeros([100_000, 2], dtype)), 4096
    values = tf.fill([count, 2], tf.constant(-0.1, dtype))
    step = tf.function(lambda ids: table.scatter_sub(tf.IndexedSlices(values, ids))[0])
    wanted = np.zeros(100_000)
    for ids in np.arange(count) * 16, np.full(count, 7), np.arange(count):
        step(tf.constant(ids))
        np.add.at(wanted, ids, -float(values[0, 0]))
        assert_close(table.numpy()[:, 1], wanted, dtype)


@each_dtype
def test_updating_a_few_rows_makes_no_copy_of_the_table(dtype):
    table = tf.Variable(tf.zeros([1_000_000, 4], dtype))
    update = tf.IndexedSlices(tf.ones([1000, 4], dtype), np.arange(1000) % 3)
    table.scatter_add(update)
    tracemalloc.start()
    table.scatter_add(update)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 500_000


@each_tier
@each_dtype
def test_add_n_and_the_uses_of_one_tensor_do_not_drift(run, dtype):
    def uses(x):
        ways = [lambda: x, lambda: tf.where(True, x, 0), lambda: tf.gather(x, [0])]
        return tf.concat([ways[n % 3]() for n in range(600)], 0)

    def sums(tenth):
        return tf.add_n([tenth] * 600), gradient_of(lambda x: uses(x) * tenth)(-tenth)[0]

    tenth = tf.constant([0.1], dtype).numpy()
    for total in run(sums, tenth):
        assert_close(total, 600 * float(tenth[0]), dtype)


def test_add_n_still_refuses_mixed_dtypes():
    with pytest.raises(tf.errors.InvalidArgumentError, match="float16 and float32"):
        tf.add_n([tf.constant(1, tf.float16), tf.constant(1.0)])


def ragged(x):
    return tf.RaggedTensor.from_row_lengths(x, tf.shape(x))


def sparse(x):
    return tf.sparse.from_dense(x[None])


def slope(function):
    return lambda x: gradient_of(lambda y: function(y) * 1024)(x)[0][0]


COUNT = 70_000  # More than a float16 holds.
ZEROS = np.zeros(COUNT, np.int32)


@each_tier
@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (tf.reduce_logsumexp, 1 + np.log(COUNT)),
        (tf.nn.compute_average_loss, 1),
        (lambda x: tf.reduce_mean(ragged(x), 1), 1),
        (lambda x: tf.nn.softmax(ragged(x)).values[0], np.float16(1 / COUNT)),
        (lambda x: tf.sparse.softmax(sparse(x)).values[0], np.float16(1 / COUNT)),
        (slope(tf.reduce_max), 1024 / COUNT),
        (slope(lambda x: tf.reduce_mean(tf.tile(x, [20]))), 1024 / COUNT),
        (slope(lambda x: tf.math.unsorted_segment_min(x, ZEROS, 1)), 1024 / COUNT),
        (slope(lambda x: tf.tensor_scatter_nd_max(-x[:1], ZEROS[:, None], x)), 1024 / COUNT),
    ],
)
def test_a_count_need_not_fit_in_float16(run, function, wanted):
    assert_close(run(function, np.ones(COUNT, np.float16)), wanted, "float16")


@each_tier
def test_the_gradient_of_a_wide_pool_does_not_drift(run):
    def pooled(x):
        return tf.nn.max_pool1d(x, 2001, 1, "SAME") * 0.1

    (g,) = run(gradient_of(pooled), np.ones((1, 1000, 1), np.float32))
    assert_close(g[0, 0, 0], 100, "float32")
