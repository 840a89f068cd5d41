"""What the conformance cases leave out of layers, contrib, optimizers and input queues."""

import importlib
import pkgutil

import numpy as np
import pytest

from eagerflow.compat import v1 as tf


def evaluate(fetches, feeds=None):
    with tf.Session() as sess:
        sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        return sess.run(fetches, feeds)


def test_every_listed_name_loads():
    for found in [None, *pkgutil.walk_packages(tf.__path__, f"{tf.__name__}.")]:
        module = tf if found is None else importlib.import_module(found.name)
        listed = getattr(module, "_MOVED", "").split()
        names = [entry.partition("=")[0].rpartition(".")[2] for entry in listed]
        assert [name for name in names if not hasattr(module, name)] == []


def test_contrib_layers_name_share_and_normalise(graph):
    layers, x = tf.contrib.layers, tf.constant(np.arange(32.0).reshape(2, 4, 4, 1), tf.float32)
    moving = {"updates_collections": None, "decay": 0.5}
    h = layers.conv2d(x, 2, 3, normalizer_fn=layers.batch_norm, normalizer_params=moving)
    h = layers.layer_norm(layers.flatten(layers.max_pool2d(h, 2)))
    penalty, ones = layers.l2_regularizer(0.5), tf.ones_initializer()
    y = layers.fully_connected(
        h, 3, weights_initializer=ones, weights_regularizer=penalty, scope="a"
    )
    again = layers.fully_connected(h, 3, scope="a", reuse=True)
    assert [v.op.name for v in tf.trainable_variables()] == [
        "Conv/weights", "Conv/BatchNorm/beta", "LayerNorm/beta", "LayerNorm/gamma",
        "a/weights", "a/biases",
    ]  # fmt: skip
    assert not tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        normal, first, second = sess.run([h, y, again])
        assert sess.run(tf.global_variables(".*moving_mean"))[0].all()
        assert sess.run(tf.losses.get_regularization_loss()) == 0.5 * 8 * 3 / 2
    np.testing.assert_allclose(normal.std(1), 1, rtol=1e-4)
    np.testing.assert_array_equal(first, second)


def test_contrib_cells_project_and_stack(graph):
    rnn, x = tf.contrib.rnn, tf.ones([2, 3, 4])
    cell = rnn.DropoutWrapper(rnn.GRUCell(50), 1, 0.5, variational_recurrent=True, dtype=tf.float32)
    dropped, _ = tf.nn.dynamic_rnn(cell, x, dtype=tf.float32)
    projecting = rnn.OutputProjectionWrapper(rnn.BasicRNNCell(5), 1)
    projected, _ = tf.nn.dynamic_rnn(projecting, x, dtype=tf.float32)
    cells = [[rnn.LSTMCell(3), rnn.LSTMCell(2)] for _ in "fb"]
    stacked, *states = rnn.stack_bidirectional_dynamic_rnn(*cells, x, dtype=tf.float32)
    dropped, projected, stacked, states = evaluate([dropped, projected, stacked, states])
    assert (projected.shape, stacked.shape) == ((2, 3, 1), (2, 3, 4))
    np.testing.assert_array_equal(stacked[:, 0, 2:], states[1][1].h)
    assert set((dropped == 0).sum((0, 1)).tolist()) == {0, 6}  # One mask for every step.


def test_layers_and_optimizers_work_eagerly():
    layer = tf.layers.Dense(1, use_bias=False, kernel_initializer=tf.ones_initializer)
    optimizer = tf.train.MomentumOptimizer(tf.train.exponential_decay(0.1, 1, 1, 0.5), 0.5)
    for _ in range(2):
        optimizer.minimize(lambda: layer([[2.0]]))
    assert layer.kernel.numpy() == pytest.approx(1 - 0.05 * (2 + 3))


def test_proximal_steps_shrink_small_weights_to_zero(sess):
    w = tf.Variable([1.0, 0.15])
    step = tf.train.ProximalGradientDescentOptimizer(0.1, 1.0, 10.0).minimize(tf.reduce_sum(w))
    sess.run(w.initializer)
    sess.run(step)
    assert sess.run(w).tolist() == pytest.approx([(1 - 0.1 - 0.1) / 2, 0])


def test_a_reader_feeds_shuffled_batches_through_ops(graph, tmp_path):
    for name, lines in [("a.csv", "n\n1\n2\n3\n"), ("b.csv", "n\n4\n5\n6\n")]:
        (tmp_path / name).write_text(lines)
    names = tf.train.string_input_producer(tf.train.match_filenames_once(f"{tmp_path}/*.csv"), 2)
    key, line = tf.TextLineReader(skip_header_lines=1).read(names)
    (number,) = tf.decode_csv(line, [[0]])
    batch = tf.train.shuffle_batch({"key": key, "square": number * number}, 4, 10, 5)
    with tf.Session() as sess:
        sess.run(tf.local_variables_initializer())
        batches = [sess.run(batch) for _ in range(3)]
        with pytest.raises(tf.errors.OutOfRangeError):
            sess.run(batch)
    rows = [row for x in batches for row in zip(x["square"], x["key"], strict=True)]
    assert sorted(square for square, _ in rows) == sorted([1, 4, 9, 16, 25, 36] * 2)
    assert dict(rows)[25].endswith(b"b.csv:3")


@pytest.mark.parametrize(
    ("method", "align_corners", "expected"),
    [(0, False, [0, 1.5, 3, 3]), (0, True, [0, 1, 2, 3]), (1, False, [0, 0, 3, 3])],
)
def test_resizing_lines_up_the_first_pixels(method, align_corners, expected):
    resized = tf.image.resize_images([[[0.0], [3.0]]], [1, 4], method, align_corners)
    assert resized.numpy().ravel().tolist() == pytest.approx(expected)


def test_ranking_and_relative_metrics(graph):
    scores, labels = [[0.1, 0.5, 0.4], [0.7, 0.2, 0.1]], [2, 2]
    made = [
        tf.metrics.recall_at_k(labels, scores, 2),
        tf.metrics.precision_at_k(labels, scores, 2, weights=[3, 1]),
        tf.metrics.mean_relative_error([1.0, 2.0], [2.0, 2.0], [4.0, 2.0]),
    ]
    assert evaluate([update for _, update in made]) == [1 / 2, 3 / 8, 1 / 8]


def test_an_average_is_named_inside_the_variable_scope(graph):
    with tf.variable_scope("s"):
        tf.train.ExponentialMovingAverage(0.5).apply([tf.get_variable("v", [])])
    assert tf.global_variables()[-1].name == "s/s/v/ExponentialMovingAverage:0"


def test_a_decoder_feeds_its_outputs_back(graph):
    seq2seq, steps = tf.contrib.legacy_seq2seq, [tf.ones([1, 2])] * 3
    logits, _ = seq2seq.rnn_decoder(
        steps, 0, lambda x, state: (x, state), lambda x, time: x * [2, 0]
    )
    loss = seq2seq.sequence_loss(logits, [[0]] * 3, [[1.0], [0.0], [1.0]])
    assert evaluate(loss) == pytest.approx((np.log(2) + np.log1p(np.exp(-4))) / 2)


def test_the_gradients_of_a_convolution_as_functions():
    random = np.random.default_rng(0)
    x, w, seeds = (random.random(shape) for shape in [(2, 5, 6, 3), (2, 3, 3, 4), (2, 3, 6, 4)])
    window = [1, 2, 1, 1], "SAME"
    by_input = tf.nn.conv2d_backprop_input(x.shape, w, seeds, *window)
    by_filter = tf.nn.conv2d_backprop_filter(x, w.shape, seeds, *window)
    with tf.Session() as session:
        y, by_input, by_filter = session.run([tf.nn.conv2d(x, w, *window), by_input, by_filter])
    # The convolution is linear in each operand.
    np.testing.assert_allclose([(by_input * x).sum(), (by_filter * w).sum()], (y * seeds).sum())
