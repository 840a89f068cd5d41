"""A logit of -inf acts as one so low that its probability is 0, in values and in derivatives."""

import numpy as np
import pytest

import eagerflow as tf
from eagerflow.compat import v1
from tests.modes import assert_agree, eager, gradient_of

LOGITS = np.array([[2, 0, 1], [0, 0, 0.5], [0, 0, 0]], np.float32)
IS_MASKED = np.array([[0, 1, 0], [1, 1, 0], [1, 1, 1]], bool)
LABELS = np.array([[0.25, 0, 0.75], [0, 0, 1], [0, 0, 0]], np.float32)
IS_USED = [True, True, False]


def in_used_rows(values):
    return tf.where(IS_USED, values, 0.0)


def ctc(z):
    frames = tf.stack([z[0], z[0], z[1], z[2]])[:, None]  # The last lies past the length.
    return tf.nn.ctc_loss([[2]], frames, [1], [3])


LOSSES = {
    "dense": lambda z: tf.nn.softmax_cross_entropy_with_logits(LABELS, z),
    "dense by columns": lambda z: tf.nn.softmax_cross_entropy_with_logits(
        LABELS.T, tf.transpose(z), 0
    ),
    "learnt labels": lambda z: tf.nn.softmax_cross_entropy_with_logits(
        tf.nn.softmax(z[:2] / 2), z[:2]
    ),
    "sparse": lambda z: in_used_rows(tf.nn.sparse_softmax_cross_entropy_with_logits([0, 2, 0], z)),
    "softmax": lambda z: in_used_rows(tf.nn.softmax(z)[:, 2]),
    "log_softmax": lambda z: in_used_rows(tf.nn.log_softmax(z)[:, 2]),
    "log of softmax": lambda z: in_used_rows(tf.math.log(tf.nn.softmax(z))[:, 2]),
    "sigmoid": lambda z: tf.nn.sigmoid_cross_entropy_with_logits(LABELS, z),
    "sure sigmoid": lambda z: tf.nn.sigmoid_cross_entropy_with_logits(1 - LABELS, -z),
    "weighted": lambda z: tf.nn.weighted_cross_entropy_with_logits(LABELS, z, 3.0),
    "poisson": lambda z: tf.nn.log_poisson_loss(LABELS * 4, z, True),
    "nested logsumexp": lambda z: tf.reduce_logsumexp(tf.reduce_logsumexp(z, 1)),
    "running logsumexp": lambda z: tf.reduce_logsumexp(tf.math.cumulative_logsumexp(z, 1)),
    "exclusive logsumexp": lambda z: tf.exp(tf.math.cumulative_logsumexp(z, 1, True, True)),
    "ctc": ctc,
    "average": lambda z: tf.nn.compute_average_loss(
        tf.nn.sparse_softmax_cross_entropy_with_logits([0, 0, 0], z), [1, 0, 0]
    ),
    "v1 dense": lambda z: v1.losses.softmax_cross_entropy(LABELS, z),
    "v1 sigmoid": lambda z: v1.losses.sigmoid_cross_entropy(LABELS, z),
    "v1 padding": lambda z: v1.losses.sparse_softmax_cross_entropy([0, 0, 0], z, [1, 0, 0]),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_masked_class_adds_nothing(run, name):
    def results(z):
        return LOSSES[name](z), gradient_of(LOSSES[name])(z)

    masked, unlikely = (np.where(IS_MASKED, np.float32(low), LOGITS) for low in (-np.inf, -1e4))
    assert_agree(run(results, masked), eager(results, unlikely))


@pytest.mark.parametrize("name", LOSSES)
def test_masked_classes_leave_higher_and_forward_derivatives_finite(name):
    def results(z):
        z = tf.concat([z, LOGITS[2:]], 0)
        with tf.autodiff.ForwardAccumulator(z, LABELS + 1) as accumulator:
            loss = LOSSES[name](z)
        return accumulator.jvp(loss), gradient_of(lambda z: gradient_of(LOSSES[name])(z)[0] ** 2)(z)

    masked, unlikely = (np.where(IS_MASKED, np.float32(low), LOGITS) for low in (-np.inf, -1e4))
    assert_agree(eager(results, masked[:2]), eager(results, unlikely[:2]))


def test_a_nan_or_an_impossible_label_still_shows(run):
    def losses(z):
        labels = [[1.0, 0.0], [1.0, 0.0]]
        return (
            tf.nn.softmax_cross_entropy_with_logits(labels, z),
            tf.nn.sigmoid_cross_entropy_with_logits(labels, z),
            tf.reduce_logsumexp(z, 1),
            gradient_of(lambda z: tf.nn.softmax(z)[:, 0])(z)[0],
        )

    nan, inf = np.nan, np.inf
    expected = [nan, inf], [[np.log(2), nan], [inf, np.log(2)]], [nan, 0], [[nan, nan], [0, 0]]
    for got, wanted in zip(run(losses, np.float32([[0, nan], [-inf, 0]])), expected, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-6)
