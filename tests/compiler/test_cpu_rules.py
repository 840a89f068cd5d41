"""Products and convolutions that are rearranged for speed still give the right values."""

import dataclasses

import numpy as np
import pytest
from scipy import signal

import eagerflow as tf
from eagerflow._src.backends.cpu import binding, jit, winograd
from eagerflow._src.core.settings import settings
from tests.modes import assert_agree, compiled, eager, gradient_of, in_tier


@pytest.fixture
def transformed(monkeypatch):
    """The results that Winograd's method has been used for."""
    results, checked = [], winograd._checked
    monkeypatch.setattr(winograd, "_checked", lambda *a: results.append(a[0]) or checked(*a))
    return results


def convolution_and_gradients(x, w, seeds, padding="SAME"):
    with tf.GradientTape() as tape:
        tape.watch([x, w])
        y = tf.nn.convolution(x, w, 1, padding)
    return y, *tape.gradient(y, [x, w], seeds)


@pytest.mark.parametrize(
    ("image", "window", "padding"),
    [((14, 9), (5, 5), "SAME"), ((18, 13), (3, 2), "VALID"), ((150,), (4,), "SAME")],
)
def test_winograd_is_accurate_with_the_gradient_of_its_input(transformed, image, window, padding):
    random = np.random.default_rng(0)
    x, w = random.normal(size=(12, *image, 72)), random.normal(size=(*window, 72, 88))
    arrays = [x, w, random.normal(size=tf.nn.convolution(x, w, 1, padding).shape)]

    def step(*inputs):
        return convolution_and_gradients(*inputs, padding)

    results = compiled(step, *[array.astype(np.float32) for array in arrays])
    assert len(transformed) == 2
    for got, exact in zip(results, eager(step, *arrays), strict=True):
        assert abs(got - exact).max() < 4e-5 * exact.std()


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30, -1e7])
def test_an_extreme_value_reaches_only_its_own_windows(transformed, bad):
    x, w = np.ones((8, 16, 16, 64), np.float32), np.ones((3, 3, 64, 64), np.float32)
    x[2, 5, 6, 0] = bad
    y = compiled(lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), x, w)
    assert transformed
    expected = signal.convolve(x.sum(-1), np.ones((1, 3, 3)), "same", "direct")
    np.testing.assert_allclose(y[..., 0], expected, rtol=1e-6)


def test_a_blank_part_of_an_image_convolves_to_exact_zeros(transformed):
    random = np.random.default_rng(0)
    x, w = (random.random(shape, np.float32) for shape in [(8, 16, 16, 64), (3, 3, 64, 64)])
    x[3, :7] = 0
    y = compiled(lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), x, w)
    assert transformed
    assert not y[3, :6].any()


@pytest.mark.parametrize("weights", ["whole", "halves", "pruned", "random"])
def test_exact_zeros_and_counts_stay_exact(transformed, weights):
    random = np.random.default_rng(0)
    x = np.eye(64, dtype=np.float32)[random.integers(64, size=(8, 16, 16))]
    w = random.normal(size=(3, 3, 64, 64)).astype(np.float32)
    w = {"whole": w.round() + 9, "halves": (w > 0) + 0.5, "pruned": w * (w > 1), "random": w}[
        weights
    ]
    seeds = (random.random(x.shape) < 0.01).astype(np.float32)
    arrays = x, w.astype(np.float32), seeds
    pairs = zip(
        *[run(convolution_and_gradients, *arrays) for run in (compiled, eager)], strict=True
    )
    for number, (got, exact) in enumerate(pairs):
        np.testing.assert_array_equal(got == 0, exact == 0)
        if weights in ("whole", "halves") or number == 2:
            np.testing.assert_array_equal(got, exact)
    assert transformed


def test_one_zero_among_the_weights_keeps_winograd():
    x, w = (np.random.default_rng(0).normal(size=s) for s in [(8, 16, 16, 64), (3, 3, 64, 64)])
    w[1, 1, 5, 7] = 0
    traced = tf.function(lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"))
    with in_tier(compiled=True):
        traced(np.float32(x), np.float32(w))
    (variant,) = traced.concrete_functions()[0].executable.whole.variants.values()
    assert variant.may_speculate


@pytest.mark.skipif(not jit.is_x86(), reason="only x86 cores flush")
def test_a_product_that_flushes_subnormals_leaves_fused_ops_alone(monkeypatch):
    target = dataclasses.replace(jit.host_target(), has_slow_subnormals=True)
    monkeypatch.setattr(binding, "host_target", lambda: target)
    x, w = np.full((256, 256), -88, np.float32), np.eye(256, dtype=np.float32)

    def step(x, w):
        return tf.exp(((tf.exp(x) / tf.exp(x)) * x) @ w), tf.exp(x) @ (w * 2)

    kept, flushed = compiled(step, x, w)
    np.testing.assert_allclose(kept, np.exp(x), 1e-4)
    assert not flushed.any()


def test_convolutions_have_the_same_bits_on_any_number_of_threads():
    def step(x, w):
        with tf.GradientTape() as tape:
            tape.watch([x, w])
            hidden = tf.nn.relu(tf.nn.conv2d(tf.nn.conv2d(x, w, 1, "SAME"), w, 1, "SAME"))
            y = tf.cumsum(tf.nn.max_pool2d(hidden, 2, 2, "VALID"), 1)
        return y, *tape.gradient(y, [x, w])

    random, results = np.random.default_rng(0), []
    x, w = (random.normal(size=s).astype(np.float32) for s in [(9, 20, 20, 48), (5, 5, 48, 48)])
    for settings.threads in (1, 2, 8):
        results.append([array.tobytes() for array in compiled(step, x, w)])
    assert results[0] == results[1] == results[2]


def test_the_gradient_of_a_pooled_layer(run):
    random = np.random.default_rng(0)
    x, w, scale = (random.normal(size=shape) for shape in [(60, 7), (7, 9), (5, 9)])

    def loss(x, w):
        return tf.reduce_sum(tf.reshape(x @ w, [5, 12, 9]), 1) * scale

    seeds = np.repeat(scale, 12, 0)
    assert_agree(run(gradient_of(loss), x, w), [seeds @ w.T, x.T @ seeds])


@pytest.mark.parametrize("steps", [3, 5, 40])
def test_the_gradient_of_weights_that_many_steps_use(run, steps):
    random = np.random.default_rng(steps)
    xs, seeds = random.normal(size=(2, steps, 30, 6))

    def loss(w):
        doubled = w * 2
        return sum(tf.constant(x) @ doubled * seed for x, seed in zip(xs, seeds, strict=True))

    expected = 2 * np.einsum("trc,trd->cd", xs, seeds)
    assert_agree(run(gradient_of(loss), random.normal(size=(6, 6))), [expected])


def test_weights_that_change_between_products_are_packed_again():
    random = np.random.default_rng(0)
    x, start = (random.normal(size=s).astype(np.float32) / 15 for s in [(24, 200), (200, 200)])

    def steps(x):
        def body(count, x):
            for _ in range(3):
                x = tf.matmul(x, w, transpose_b=True)
            w.assign(-0.9 * w)
            return count + 1, x

        w.assign(start)
        return tf.while_loop(lambda count, x: count < 3, body, body(0, x))[1]

    w, expected = tf.Variable(start), x
    for factor in np.repeat([1, -0.9, 0.81], 3):
        expected = expected @ (start.T * np.float32(factor))
    assert_agree([compiled(steps, x)], [expected])


def test_a_long_running_sum_stays_accurate(run):
    sums = run(lambda x: tf.cumsum(x, 1), np.full((2, 1_000_000), 0.1, np.float32))
    np.testing.assert_allclose(sums[0], np.arange(1, 1_000_001) * 0.1, rtol=1e-6)


def test_erf_reaches_one_and_never_passes_it():
    values = compiled(tf.math.erf, np.float32([*np.linspace(3, 5, 100_000), 1e30, np.inf]))
    assert values.max() == values[-1] == values[-2] == 1


def test_rows_that_each_round_looks_up_are_not_packed_ahead_of_the_loop():
    random = np.random.default_rng(0)
    x, picks = random.normal(size=(900, 70)).astype(np.float32), random.integers(900, size=(3, 200))

    def similarities(x, picks):
        def body(i, total):
            return i + 1, total + tf.matmul(x, tf.gather(x, picks[i]), transpose_b=True)

        return tf.while_loop(lambda i, total: i < 3, body, (0, tf.zeros([900, 200])))[1]

    assert_agree([compiled(similarities, x, picks)], [x @ x[picks].sum(0).T])


@pytest.mark.parametrize("width", [7, 9, 10, 19, 21, 31])
def test_the_filter_gradient_of_a_rectified_convolution_at_any_width(width):
    random = np.random.default_rng(width)
    shapes = [(6, 18, width, 32), (3, 5, 32, 64), (6, 18, width, 64)]
    x, w, seeds = (random.normal(size=shape).astype(np.float32) for shape in shapes)

    def by_filters(x, seeds):
        rare = tf.where(seeds > 0, tf.where(seeds > 0.5, tf.where(seeds > 1, seeds, 0), 0), 0)
        return tf.compat.v1.nn.conv2d_backprop_filter(x, w.shape, rare, [1, 1, 1, 1], "SAME")

    assert_agree([compiled(by_filters, x, seeds)], [eager(by_filters, x, seeds)])
