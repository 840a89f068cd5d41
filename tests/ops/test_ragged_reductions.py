"""Reductions of ragged tensors give what NumPy does on each row."""

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import assert_agree, gradient_of

VALUES, LENGTHS = np.random.default_rng(0).normal(size=(6, 2)), [3, 1, 2]
ROWS = np.split(VALUES, np.cumsum(LENGTHS)[:-1])


def ragged(values):
    return tf.RaggedTensor.from_row_lengths(values, LENGTHS)


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "max", "min", "any", "all"])
def test_each_axis(run, name):
    ours, numpys = getattr(tf, f"reduce_{name}"), getattr(np, name)
    values = VALUES > 0 if name in ("any", "all") else VALUES
    rows = np.split(values, np.cumsum(LENGTHS)[:-1])

    def reductions(values):
        x = ragged(values)
        return ours(x), ours(x, [0, 1]), ours(x, 1), ours(x, [1, -1]), ours(x, 2).values

    by_row = [np.array([numpys(row, axis) for row in rows]) for axis in (0, None)]
    expected = numpys(values), numpys(values, 0), *by_row, numpys(values, 1)
    assert_agree(run(reductions, values), expected)


def test_the_mean_shares_its_gradient_within_each_row(run):
    (gradient,) = run(gradient_of(lambda values: tf.reduce_mean(ragged(values), 1)), VALUES)
    assert_agree(gradient, np.concatenate([np.ones_like(row) / len(row) for row in ROWS]))


def test_empty_and_nested_rows():
    x = tf.ragged.constant([[[1, 2], []], [], [[4]]])
    assert tf.reduce_sum(x, -1).to_list() == [[3, 0], [], [4]]
    assert tf.reduce_all(x > 1, -1).to_list() == [[False, True], [], [True]]
    assert_agree(tf.reduce_mean(x, [1, 2]).numpy(), np.array([1.5, np.nan, 4]))
    assert tf.reduce_sum(x, 1).to_list() == [[1, 2], [], [4]]
    assert tf.reduce_max(x, 0).to_list() == [[4, 2], []]


def test_a_softmax_along_ragged_rows_has_a_gradient():
    def joined(values):
        rows = tf.nn.softmax(ragged(values), 1)
        return tf.concat([rows, ragged(values * values)], 1).values

    tf.testing.check_gradients(joined, VALUES)


def test_rows_that_differ_do_not_broadcast():
    x = tf.ragged.constant([[1, 2], [3]])
    for other in tf.ragged.constant([[1], [2, 3]]), [[1, 2], [3, 4]], [1, 2]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="rows differ"):
            tf.maximum(x, other)
