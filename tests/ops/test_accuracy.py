"""Sums, norms and their gradients keep their digits, and undefined gradients are refused."""

from __future__ import annotations

import numpy as np
import pytest
from scipy import special

import eagerflow as tf
from tests.modes import compiled, eager, gradient_of

each_tier = pytest.mark.parametrize("run", [eager, compiled])
ROWS = 4_000_000


@each_tier
def test_long_sums_do_not_drift(run):
    def sums(x):
        by_broadcast = gradient_of(lambda bias: (x + bias) * x)(tf.zeros([2]))[0]
        by_segment = tf.math.unsorted_segment_sum(x, tf.zeros([ROWS], tf.int32), 1)[0]
        return tf.reduce_mean(x, 0) * ROWS, by_broadcast, by_segment, tf.cumsum(x)[-1]

    np.testing.assert_allclose(run(sums, np.full((ROWS, 2), 0.1, np.float32)), ROWS / 10, 1e-5)


@each_tier
def test_halves_accumulate_in_float32(run):
    totals = run(lambda x: (tf.reduce_sum(x), tf.cumsum(x)[-1]), np.ones(4000, np.float16))
    assert totals == (4000, 4000)


@each_tier
@pytest.mark.parametrize("unit", [np.float32(1e30), np.float32(1e-30), 1e300, 1e-300])
def test_norms_neither_overflow_nor_underflow(run, unit):
    x = np.array([3 * unit, 4 * unit])
    np.testing.assert_allclose(run(tf.norm, x), 5 * unit, 1e-6)
    np.testing.assert_allclose(run(gradient_of(tf.norm), x)[0], [0.6, 0.8], 1e-6)


@each_tier
def test_equal_values_have_no_spread_and_no_gradient(run):
    x = np.full(7, 0.1, np.float32)
    assert run(tf.math.reduce_std, x) == 0
    np.testing.assert_array_equal(run(gradient_of(tf.math.reduce_std), x)[0], 0)


@each_tier
def test_product_gradients_are_right_at_zeros(run):
    x = np.array([2.0, 0.0, 4.0])
    np.testing.assert_array_equal(run(gradient_of(tf.reduce_prod), x)[0], [0, 8, 0])
    np.testing.assert_array_equal(run(gradient_of(tf.math.cumprod), x)[0], [1, 10, 0])
    singular = np.array([[1.0, 2.0], [2.0, 4.0]])
    np.testing.assert_allclose(run(gradient_of(tf.linalg.det), singular)[0], [[4, -2], [-2, 1]])


@each_tier
@pytest.mark.parametrize(("decompose", "lone"), [(tf.linalg.eigh, 2), (tf.linalg.svd, 0)])
def test_only_the_vectors_of_a_repeated_value_have_no_gradient(run, decompose, lone):
    a = np.diag([1.0, 1.0, 3.0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="values repeat"):
        run(gradient_of(lambda x: decompose(x)[1]), a)
    np.testing.assert_allclose(run(gradient_of(lambda x: decompose(x)[0]), a)[0], np.eye(3))
    # A change e at [0, 2] and [2, 0] turns the lone vector by e / (3 - 1).
    (g,) = run(gradient_of(lambda x: tf.reduce_prod(decompose(x)[1][::2, lone])), a)
    assert g[0, 2] + g[2, 0] == pytest.approx(0.5)


def test_the_global_norm_adds_repeated_rows_first():
    slices = tf.IndexedSlices(tf.constant([[1.0], [4.0], [2.0]]), tf.constant([5, 0, 5]), [6, 1])
    (clipped, nothing), norm = tf.clip_by_global_norm([slices, None], 2.5)
    assert (float(norm), nothing, type(clipped)) == (5, None, tf.IndexedSlices)
    np.testing.assert_allclose(tf.convert_to_tensor(clipped)[:, 0], [2, 0, 0, 0, 0, 1.5])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.reduce_prod(x, 0) + tf.cast(tf.argmax(x, 1), x.dtype),
        lambda x: gradient_of(lambda y: tf.math.cumprod(y) * tf.reduce_max(y))(x)[0],
        lambda x: tf.matmul(tf.ones([2, 1, 3], x.dtype), x),
        lambda x: tf.linalg.solve(x, tf.linalg.diag(tf.sort(x[0]))),
        lambda x: tf.math.unsorted_segment_max(x, tf.argsort(x[0]) - 1, 2),
        lambda x: tf.abs(tf.signal.rfft2d(x, [4, 4])),
    ],
)
def test_batching_matches_a_loop(function):
    batch = tf.constant(np.random.default_rng(0).normal(size=(4, 3, 3)))
    np.testing.assert_allclose(tf.vectorized_map(function, batch), [function(x) for x in batch])


@pytest.mark.parametrize(
    "function",
    [
        lambda z: tf.math.cumprod(z, 1, reverse=True),
        lambda z: tf.math.squared_difference(z, z[0]),
        lambda z: tf.math.reduce_euclidean_norm(z, 1),
        lambda z: tf.stack(tf.linalg.slogdet(z)),
        lambda z: tf.linalg.tridiagonal_solve(z, z),
    ],
)
def test_complex_gradients_match_differences(function):
    def loss(z):
        return tf.reduce_sum(tf.math.real(function(z) * (1 + 2j)))

    z, step = np.random.default_rng(0).normal(size=(2, 3, 3, 2)) @ [1, 1j]
    change = (eager(loss, z + 1e-6 * step) - eager(loss, z - 1e-6 * step)) / 2e-6
    assert np.vdot(eager(gradient_of(loss), z)[0], step).real == pytest.approx(change, 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_long_rows_sort_stably_whatever_they_hold(dtype):
    odd = [0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-40] if dtype is np.float32 else [-(2**31)]
    x = np.random.default_rng(0).choice(np.array([*odd, -2, 3, 2**31 - 1], dtype), (3, 400))
    ranks = np.searchsorted(np.unique(x), x)
    np.testing.assert_array_equal(tf.argsort(x), np.argsort(ranks, kind="stable"))
    descending = tf.argsort(x, direction="DESCENDING")
    np.testing.assert_array_equal(descending, np.argsort(-ranks, kind="stable"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [-8, -5, -1, 0, 7, 8, 0.5, -0.5, 1.5, -1.5])
def test_constant_powers_are_those_of_the_c_library(run, dtype, exponent):
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -2.3, 1e-4, 0.37, 1, 91.7, 1e4], dtype)
    with np.errstate(all="ignore"):
        expected = np.power(x, np.full_like(x, exponent))
    np.testing.assert_allclose(
        run(lambda x: [x**exponent], x)[0], expected, 8 * np.finfo(dtype).eps
    )


@pytest.mark.parametrize("last", [1, np.inf, -np.inf, 88.9 + 1j, complex(0, np.nan)])
def test_many_complex_exponentials_are_accurate(last):
    real, imaginary = np.random.default_rng(0).normal(size=(2, 999)) * [[9], [900]]
    x = np.append(real + 1j * imaginary, last).astype(np.complex64)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(tf.exp(x), np.exp(x), 5e-7)


def test_compiled_erfc_keeps_its_relative_accuracy_far_into_the_tail():
    x = np.append(np.linspace(-6, 9, 20001), [0, 11, np.inf, -np.inf, np.nan]).astype("float32")
    exact = special.erfc(x.astype("float64")).astype("float32")
    np.testing.assert_allclose(compiled(tf.math.erfc, x), exact, rtol=6e-7)
