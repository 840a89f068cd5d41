"""Ragged tensors against nested lists."""

import itertools

import numpy as np
import pytest

import eagerflow as tf

ragged = tf.ragged.constant
ROWS = [[1, 2, 3], [], [4], [5, 6]]
NESTED = [[[1.0, 2.0], [3.0]], [], [[4.0], [], [5.0, 6.0, 7.0]]]


def test_slices_of_rows_are_those_of_lists():
    bounds = [None, -5, -2, 0, 1, 5]
    for part in itertools.starmap(slice, itertools.product(bounds, bounds, [None, 2, -1, -2])):
        assert ragged(ROWS)[:, part].to_list() == [row[part] for row in ROWS]
    assert ragged(NESTED)[None, ..., ::-1].to_list() == [[[x[::-1] for x in r] for r in NESTED]]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: tf.tile(x, [2, 2]), [row * 2 for row in ROWS] * 2),
        (lambda x: tf.reverse(x, [0, 1]), [row[::-1] for row in ROWS[::-1]]),
        (lambda x: tf.cumsum(x, 1), [[1, 3, 6], [], [4], [5, 11]]),
        (lambda x: tf.gather(x, [[0, 1], [3, 3]]), [ROWS[:2], [ROWS[3]] * 2]),
        (lambda x: tf.gather(x, x[:, :1] * 0, batch_dims=1), [row[:1] for row in ROWS]),
        (lambda x: tf.gather_nd(x, [[3], [1]]), [ROWS[3], []]),
        (lambda x: tf.squeeze(x[:, None], [1]), ROWS),
        (lambda x: tf.split(x, 2)[1], ROWS[2:]),
        (lambda x: tf.math.unsorted_segment_sum(x, [0, 1, 0, 1], 2), [[5, 2, 3], [5, 6]]),
        (lambda x: tf.map_fn(lambda row: row[1:] * 2, x), [[4, 6], [], [], [12]]),
        (
            lambda x: tf.ragged.stack_dynamic_partitions(x, [1, 0, 1, 2], 3),
            [[[]], [ROWS[0], ROWS[2]], [ROWS[3]]],
        ),
    ],
)
def test_general_functions_take_ragged_tensors(function, expected, wrap):
    assert wrap(function)(ragged(ROWS)).to_list() == expected


def test_an_index_cannot_reach_into_the_next_row():
    with pytest.raises(tf.errors.InvalidArgumentError, match="outside its row"):
        tf.gather_nd(ragged(ROWS), [[0, 3]])


def test_the_gradient_for_a_ragged_tensor_is_ragged():
    x = ragged(NESTED)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.reduce_sum(x, 1) ** 2
    assert tape.gradient(y, x).to_list() == [[[8, 4], [8]], [], [[18], [], [18, 12, 14]]]


def test_a_uniform_row_length_is_in_the_shape():
    pairs = tf.RaggedTensor.from_uniform_row_length(ragged(ROWS), 2)
    assert pairs.shape == [2, 2, None]
    assert pairs[:, 1].to_list() == ROWS[1::2]
    assert tf.function(lambda x: x + 1)(pairs).shape == pairs.shape


def test_nested_lengths_undo_padding():
    x = ragged(NESTED)
    assert tf.RaggedTensor.from_tensor(x.to_tensor(), x.nested_row_lengths()).to_list() == NESTED


def test_counts_by_row():
    counts = tf.sparse.bincount(ragged([[1, 1, 9], [], [0]]), axis=-1, maxlength=3)
    assert tf.sparse.to_dense(counts).numpy().tolist() == [[0, 2, 0], [0, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize("shape", [[2, 1, 1], [4, 3, 3], [None, 0, None], [0, None, 4]])
def test_a_shape_pads_or_cuts_every_axis_of_the_dense_form(shape):
    x = tf.ragged.constant([[[1, 2], [3, 4]], [], [[5, 6]]], ragged_rank=1)
    padded = np.pad(x.to_tensor(-1), [(0, 2)] * 3, constant_values=-1)
    wanted = padded[
        tuple(slice(own if n is None else n) for own, n in zip((3, 2, 2), shape, strict=True))
    ]
    np.testing.assert_array_equal(x.to_tensor(-1, shape=shape), wanted)


@pytest.mark.parametrize(
    "function",
    [tf.sigmoid, tf.round, tf.nn.gelu, tf.nn.silu, tf.nn.leaky_relu, tf.math.log_sigmoid,
     tf.math.imag, lambda x: tf.scalar_mul(2.0, x), lambda x: tf.bitcast(x, tf.int32),
     lambda x: tf.nn.sigmoid_cross_entropy_with_logits(labels=x, logits=-x)],
)  # fmt: skip
def test_elementwise_functions_of_several_ops_keep_the_rows(function):
    x = ragged([[0.5, -1.5], [], [2.0]])
    assert function(x).to_list() == x.with_values(function(x.values)).to_list()


def test_assertions_broadcast_along_the_rows():
    x = ragged([[1, 2], [], [5]])
    tf.debugging.assert_less(x, [[3], [0], [6]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="x < y"):
        tf.debugging.assert_less(x, [[6], [9], [3]])


@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2)])
def test_spreads_leave_out_what_rows_lack(axis):
    x = tf.ragged.constant([[[1.0, 2], [4, 9], [0, 3]], [[7, 1]]], ragged_rank=1)
    found = tf.math.reduce_std(x, axis)
    found = found.to_tensor(np.nan) if isinstance(found, tf.RaggedTensor) else found
    padded = np.ma.masked_invalid(x.to_tensor(np.nan).numpy())
    np.testing.assert_allclose(found, np.ma.filled(padded.std(axis), np.nan), 1e-6)


def test_rows_are_averaged_and_partitioned():
    x = ragged([[1.0, 2.0], [9.0], [5.0]])
    assert tf.math.unsorted_segment_mean(x, [0, 1, 0], 3).to_list() == [[3, 2], [9], []]
    parts = tf.dynamic_partition(x, [1, 0, 1], 2)
    assert [part.to_list() for part in parts] == [[[9]], [[1, 2], [5]]]


def test_a_constant_value_holds_arrays():
    value = tf.compat.v1.ragged.constant_value([[1, 2], [3]])
    assert (value.values.dtype, value.to_list()) == (np.int64, [[1, 2], [3]])
