"""Casts, draws, means, divisions and comparisons at the limits of what they take."""

import operator
from fractions import Fraction

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import compiled, eager, gradient_of

each_tier = pytest.mark.parametrize("run", [eager, compiled])
FLOATS = [tf.float16, tf.bfloat16, tf.float32, tf.float64]
INTEGERS = [tf.as_dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]


def exact(x):
    return float(x) if np.asarray(x).dtype.kind in "fV" else int(x)


@each_tier
@pytest.mark.parametrize("source", FLOATS + INTEGERS, ids=repr)
def test_saturate_cast_clamps_between_any_two_dtypes(run, source):
    odd = [-np.inf, np.inf, np.nan] * source.is_floating
    x = np.array([source.min, source.max, 0, 100, *odd], source.numpy)
    results = run(lambda x: [tf.saturate_cast(x, dtype) for dtype in FLOATS + INTEGERS], x)
    for dtype, got in zip(FLOATS + INTEGERS, results, strict=True):
        low = max(exact(source.min), exact(dtype.min))
        high = min(exact(source.max), exact(dtype.max))
        wanted = [low, high, 0, 100, low, high, 0 if dtype.is_integer else np.nan][: len(x)]
        # A limit is one of the source's values, which for bfloat16 are 1 in 128 apart.
        tolerance = 2**-7 if source.is_floating or dtype.is_floating else 0
        assert got.dtype == dtype.numpy
        assert list(map(exact, got)) == pytest.approx(wanted, tolerance, nan_ok=True)


def test_saturate_cast_clamps_each_part_of_a_complex_number():
    z, most = tf.constant(1e300 - 1e300j), float(tf.float32.max)
    assert tf.saturate_cast(z, tf.complex64).numpy() == complex(most, -most)
    assert tf.saturate_cast(z, tf.int8) == 127


DRAWS = {
    "stateful": tf.random.uniform,
    "stateless": lambda shape, *rest: tf.random.stateless_uniform(shape, [1, 2], *rest),
    "initializer": lambda shape, low, high, dtype: tf.random_uniform_initializer(low, high)(
        shape, dtype
    ),
}


@each_tier
@pytest.mark.parametrize("dtype", FLOATS, ids=repr)
@pytest.mark.parametrize("form", [*DRAWS, "generator"])
def test_uniform_draws_cover_the_values_below_maxval_evenly(run, dtype, form):
    draw = DRAWS.get(form, tf.random.Generator.from_seed(1).uniform)
    low = 2.0 ** {tf.float16: 10, tf.bfloat16: 7, tf.float32: 23, tf.float64: 52}[dtype]
    values = run(lambda: draw([4000], low, low + 4, dtype)).astype(np.float64) - low
    np.testing.assert_allclose(np.bincount(values.astype(int)), [1000] * 4, 0.1)


@each_tier
@pytest.mark.parametrize("dtype", FLOATS, ids=repr)
def test_uniform_spans_more_than_its_dtype_holds(run, dtype):
    most = float(dtype.max)
    shares = run(lambda: tf.random.uniform([4000], -most, most, dtype)).astype(np.float64) / most
    np.testing.assert_allclose(np.histogram(shares, 4, (-1, 1))[0], [1000] * 4, 0.1)


def spread_out(dtype, shape):
    x = np.random.default_rng(0).integers(dtype.min, dtype.max, shape, dtype.numpy, endpoint=True)
    x[0], x[1], x[2] = dtype.min, dtype.max, x[2] % 5
    return x


@pytest.mark.parametrize("dtype", INTEGERS, ids=repr)
def test_integer_means_are_exact_and_rounded_toward_zero(run, dtype):
    x = spread_out(dtype, (20, 7))

    def means(x):
        flat, rows = tf.reshape(x, [-1]), np.arange(140) // 7
        return (
            tf.reduce_mean(x, 1),
            tf.math.segment_mean(flat, rows),
            tf.math.unsorted_segment_mean(flat, rows, 20),
            tf.reduce_mean(tf.RaggedTensor.from_value_rowids(flat, rows), 1),
        )

    wanted = [Fraction(sum(row), 7) for row in x.tolist()]
    dense, segments, *floats = run(means, x)
    assert dense.dtype == segments.dtype == dtype.numpy
    assert dense.tolist() == segments.tolist() == list(map(int, wanted))
    np.testing.assert_allclose(floats, [list(map(float, wanted))] * 2, 1e-6)


@each_tier
@pytest.mark.parametrize("dtype", INTEGERS, ids=repr)
def test_integer_division_is_pythons(run, dtype):
    x = spread_out(dtype, (5, 3)).ravel()
    y = np.append(x[x != 0], np.array(-1).astype(x.dtype))
    quotients, rests = run(lambda x, y: (x // y, x % y), x[:, None], y)
    wanted = np.array([[divmod(a, b) for b in y.tolist()] for a in x.tolist()], object)
    wrapped = (wanted - int(dtype.min)) % 2 ** (8 * dtype.size) + int(dtype.min)
    assert np.stack([quotients, rests], -1).tolist() == wrapped.tolist()


@each_tier
@pytest.mark.parametrize("dtype", FLOATS, ids=repr)
def test_whole_division_of_floats_rounds_the_quotient_in_their_dtype(run, dtype):
    x = np.array([*range(-9, 10), -0.0, 6e4, np.inf, np.nan]).astype(dtype.numpy)[:, None]
    y = np.array([0.1, -0.2, 0.3, 2, -2, 0, np.inf, -np.inf]).astype(dtype.numpy)
    with np.errstate(all="ignore"):
        wanted = np.array([np.floor(x / y), np.trunc(x / y), x % y], np.float64)
    got = np.array(run(lambda x, y: (x // y, tf.truncatediv(x, y), x % y), x, y), np.float64)
    np.testing.assert_array_equal(got, wanted)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]))


@pytest.mark.parametrize("make", [tf.constant, tf.Variable, np.float32, list])
@pytest.mark.parametrize("name", ["eq", "ne", "lt", "ge", "sub", "floordiv", "pow"])
def test_operators_take_dense_and_ragged_values_in_either_order(run, make, name):
    function, dense = getattr(operator, name), make([[1.0], [3.0]])

    def both(values):
        rows = tf.RaggedTensor.from_row_lengths(values, [2, 1])
        return function(dense, rows).values, function(rows, dense).values

    values, spread = np.float32([1, 2, 3]), np.float32([1, 1, 3])
    wanted = function(spread, values), function(values, spread)
    np.testing.assert_allclose(run(both, values), wanted, 1e-6)


def test_a_ragged_tensor_differs_from_what_is_no_tensor():
    rows = tf.ragged.constant([[1], []])
    assert rows not in (None, object())
    assert operator.ne(rows, None) is True


@pytest.mark.parametrize("approximate", [False, True])
def test_the_slope_of_gelu_is_finite_far_out_in_float16(run, approximate):
    slopes = gradient_of(lambda x: tf.nn.gelu(x, approximate) * 4)
    np.testing.assert_array_equal(run(slopes, np.float16([-6e4, -300, 300, 6e4]))[0], [0, 0, 4, 4])


def test_selu_takes_its_right_hand_slope_at_zero(run):
    np.testing.assert_allclose(run(gradient_of(tf.nn.selu), np.float32(0))[0], 1.050701)
