"""Small functions that are made of other ops."""

import numpy as np
import pytest
from scipy import optimize, stats

import eagerflow as tf

X = np.random.default_rng(0).normal(size=(3, 32))


@pytest.mark.parametrize("norm", [None, "ortho"])
@pytest.mark.parametrize("window", [None, tf.signal.vorbis_window])
def test_the_inverse_mdct_restores_the_middle(norm, window):
    spectra = tf.signal.mdct(X, 8, window, norm=norm)
    restored = tf.signal.inverse_mdct(spectra, window, norm)
    np.testing.assert_allclose(restored[:, 4:-4], X[:, 4:-4], atol=1e-12)


def test_the_mdct_is_its_sum_of_cosines():
    n, k = np.arange(8)[:, None], np.arange(4)
    expected = X[:, :8] @ np.cos(np.pi / 4 * (n + 2.5) * (k + 0.5)) * 2**0.5
    np.testing.assert_allclose(tf.signal.mdct(X, 8, None)[:, 0], expected, atol=1e-12)


@pytest.mark.parametrize(("find", "sign"), [(tf.nn.approx_max_k, -1), (tf.nn.approx_min_k, 1)])
def test_the_extremes_along_an_axis(find, sign):
    values, places = tf.function(lambda x: find(x, 2, 0))(X)
    np.testing.assert_array_equal(places, np.argsort(sign * X, 0)[:2])
    np.testing.assert_array_equal(values, np.take_along_axis(X, places.numpy(), 0))


def test_dropout_with_given_numbers():
    def ramp(shape, dtype):
        return tf.range(shape[0], dtype=dtype) / 4

    assert tf.nn.experimental.general_dropout(tf.ones(4), 0.5, ramp).numpy().tolist() == [
        0,
        0,
        2,
        2,
    ]


def test_fake_quantization_sends_the_gradient_of_clipped_values_to_the_bounds():
    x, low, high = map(tf.Variable, ([-9.0, -8.0, 0.4, 0.6, 7.0], -1.1, 1.9))
    with tf.GradientTape() as tape:
        y = tf.quantization.fake_quant_with_min_max_vars(x, low, high, 2)
    assert y.numpy().tolist() == [-1, -1, 0, 1, 2]
    gradients = [g.numpy().tolist() for g in tape.gradient(y, [x, low, high])]
    assert gradients == [[0, 0, 1, 1, 0], 2, 1]


def test_fake_quantization_clips_infinities():
    y = tf.quantization.fake_quant_with_min_max_args([-np.inf, np.inf], -1, 2, 2)
    assert y.numpy().tolist() == [-1, 2]


@pytest.mark.parametrize("shape", [(5, 9, 3), (1, 1, 3), (2, 31, 2, 3), (0, 4, 4, 3)])
def test_resizing_from_any_size_agrees_with_resizing_from_a_known_one(shape):
    image = tf.constant(np.random.default_rng(0).random(shape), tf.float32)

    def resized(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.image.resize(x, [7, 4])
        return y, tape.gradient(y, x, y)

    general = tf.function(resized, [tf.TensorSpec([*[None] * (len(shape) - 1), 3])])
    for _ in range(3):
        for got, wanted in zip(general(image), resized(image), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


def test_a_random_crop_keeps_its_static_depth():
    @tf.function(input_signature=[tf.TensorSpec([None, None, 3])])
    def cropped(x):
        begin, size, _ = tf.image.sample_distorted_bounding_box(tf.shape(x), [[[0, 0, 1, 1]]])
        return tf.slice(x, begin, size)

    assert cropped.get_concrete_function().output_shapes.as_list() == [None, None, 3]


@pytest.mark.parametrize("decreasing", [False, True])
def test_isotonic_regression_and_its_gradient(decreasing):
    x = tf.constant(np.random.default_rng(0).normal(size=(12, 3)))
    fit = tf.function(lambda x: tf.nn.isotonic_regression(x, decreasing, 0))
    wanted = [optimize.isotonic_regression(c, increasing=not decreasing) for c in x.numpy().T]
    for _ in range(3):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y, runs = fit(x)
        np.testing.assert_allclose(y.numpy().T, [each.x for each in wanted])
        assert runs[-1].numpy().tolist() == [len(each.blocks) - 2 for each in wanted]
        np.testing.assert_allclose(tape.gradient(y, x, x), y)  # Both average over each run.


@pytest.mark.parametrize("count", [1, 2, 7, 100])
def test_shuffled_indices_are_a_permutation(count):
    shuffle = tf.random.experimental.index_shuffle
    order = shuffle(tf.range(count), [3, 4], count - 1).numpy().tolist()
    assert sorted(order) == list(range(count))
    assert tf.function(shuffle)(tf.constant(count - 1), [3, 4], count - 1) == order[-1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="outside"):
        shuffle(count, [3, 4], count - 1)


def test_every_order_of_indices_is_as_likely():
    seeds = np.stack([np.arange(6000), np.zeros(6000, int)], 1)[:, None]
    orders = tf.random.experimental.index_shuffle(np.arange(4), seeds, 3)
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert abs(counts - 250).max() < 60


def test_glimpses_are_filled_outside_the_image():
    x = np.arange(1.0, 25, dtype="float32").reshape(2, 3, 4, 1)
    found = tf.image.extract_glimpse(x, [2, 2], [[-1, 0], [2, 3]], False, False, "zero")
    assert found.numpy()[..., 0].tolist() == [[[0, 0], [1, 2]], [[24, 0], [0, 0]]]
    middle = tf.image.extract_glimpse(x, [1, 2], np.zeros((2, 2)))
    np.testing.assert_array_equal(middle, x[:, 1:2, 1:3])
    for noise in ("uniform", "gaussian"):
        outside = tf.image.extract_glimpse(x, [9, 9], np.full((2, 2), 9), noise=noise).numpy()
        assert 1 <= outside[0].min() < outside[0].max() <= 12 < outside[1].min()


def test_a_sampled_product_has_the_dense_ones_entries():
    a, b = np.random.default_rng(0).random((2, 2, 3, 3), "float32")
    at = np.array([[[0, 1], [2, 2]], [[1, 0], [2, 1]]])
    _, values, _ = tf.sparse.sampled_addmm(at, np.ones((2, 2)), [3, 3], a, b, beta=0.5, alpha=2)
    np.testing.assert_allclose(values, 2 * (a @ b)[[[0], [1]], at[..., 0], at[..., 1]] + 0.5, 1e-6)
    with pytest.raises(tf.errors.InvalidArgumentError, match="differ"):
        tf.sparse.sampled_addmm(at, np.ones((2, 2)), [3, 4], a, b)


@pytest.mark.parametrize("bounds", [(40, np.inf), (-90.02, -90), (35, 35.1), (-1, 50)])
def test_truncated_normals_far_in_a_tail(bounds):
    low, high = np.float64(bounds) * 2 + 1
    draw = tf.random.stateless_parameterized_truncated_normal
    draws = draw([4000], [1, 2], np.float64(1), 2, low, high)
    assert stats.kstest(draws, stats.truncnorm(*bounds, 1, 2).cdf).pvalue > 0.01


@pytest.mark.parametrize("axis", [0, -1])
def test_unique_slices_along_an_axis(axis):
    x = tf.constant([[1, 11, 1], [11, 1, 11], [1, 11, 1]])
    y, places, counts = tf.raw_ops.UniqueWithCountsV2(x=x, axis=[axis])
    np.testing.assert_array_equal(y, np.take(x, [0, 1], axis))
    assert (places.numpy().tolist(), counts.numpy().tolist()) == ([0, 1, 0], [2, 1])


def test_sizes_and_counts_of_axes_may_be_tensors():
    eyes = tf.function(lambda batch: tf.eye(2, 3, batch), [tf.TensorSpec([None], tf.int32)])
    np.testing.assert_array_equal(eyes([4, 1]), np.tile(np.eye(2, 3), [4, 1, 1, 1]))
    assert tf.gather([[1, 2], [3, 4]], [1, 0], batch_dims=tf.constant(1)).numpy().tolist() == [2, 3]
