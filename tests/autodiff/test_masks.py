"""What `where` masks out contributes exactly 0 to a gradient."""

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import gradient_of

X = np.float32([0, 4, -1])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: tf.where(x > 0, tf.math.log(x), 0), [0, 0.25, 0]),
        (lambda x: tf.where(x <= 0, x, x * tf.sqrt(x)), [1, 3, 1]),
        (lambda x: tf.where(x > -1, tf.where(x > 0, 1 / x, 0), 0), [0, -1 / 16, 0]),
        (lambda x: tf.where(tf.stack([x > 0, x > 9]), tf.sqrt(x), 0), [0, 0.25, 0]),
        (lambda x: tf.where(x > 0, root := tf.sqrt(x), 0) + tf.where(x > 1, root, 0), [0, 0.5, 0]),
        (lambda x: tf.where(x > 0, tf.cast(tf.sqrt(x), tf.float64), 0), [0, 0.25, 0]),
    ],
)
def test_masked_elements_get_a_zero_gradient(run, function, expected):
    np.testing.assert_allclose(run(gradient_of(function), X)[0], expected)


def test_the_mask_holds_at_second_order(run):
    second = gradient_of(gradient_of(lambda x: tf.where(x > 0, tf.math.log(x), 0)))
    np.testing.assert_allclose(run(second, X)[0], [0, -1 / 16, 0])


def test_a_broadcast_parameter_ignores_masked_elements(run):
    gradient = gradient_of(lambda w, x: tf.where(x > 0, w * tf.sqrt(x), 0))
    assert run(gradient, np.float32(3), X)[0] == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.where(x < 9, tf.sqrt(x), 0),
        lambda x: tf.sqrt(x) * 0,
        lambda x: tf.where(x > 0, root := tf.sqrt(x), 0) + root,
    ],
)
def test_a_nan_in_a_chosen_element_still_shows(run, function):
    assert np.isnan(run(gradient_of(function), X)[0][2])
