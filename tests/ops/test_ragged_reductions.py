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
    with pytest.raises(tf.errors.UnimplementedError, match="to_tensor"):
        tf.reduce_sum(x, 1)
