"""GraphDefs, meta graphs and Saver checkpoints: TensorFlow's, and our own."""

from pathlib import Path

import numpy as np
import pytest

from eagerflow.compat import v1 as tf

FOLDER = Path(__file__).parents[1] / "fixtures" / "v1"
EXPECTED = dict(np.load(FOLDER / "expected.npz"))
FEEDS = {"x:0": EXPECTED["images"]}


def assert_predicts(sess, key):
    np.testing.assert_allclose(sess.run("probabilities:0", FEEDS), EXPECTED[key], atol=2e-5)


def network(x, training):
    """The one in fixtures/v1/make.py."""
    h = tf.layers.conv2d(tf.reshape(x, [-1, 8, 8, 1]), 3, 3, padding="same", name="conv")
    h = tf.nn.relu(tf.layers.batch_normalization(h, momentum=0.5, training=training, name="norm"))
    steps = tf.reshape(tf.layers.max_pooling2d(h, 2, 2), [-1, 2, 24])
    _, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicLSTMCell(5), steps, dtype=tf.float32)
    return tf.layers.dense(state.h, 4, name="head")


def build():
    x = tf.placeholder(tf.float32, [None, 64], "x")
    with tf.variable_scope("net"):
        loss = tf.losses.sparse_softmax_cross_entropy(EXPECTED["labels"], network(x, True))
    with tf.variable_scope("net", reuse=True):
        logits = network(x, False)
    tf.nn.softmax(logits, name="probabilities")
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        tf.train.AdamOptimizer(0.05).minimize(loss, name="train")


def test_tensorflows_frozen_graph_gives_its_predictions(sess):
    tf.import_graph_def(tf.GraphDef.FromString((FOLDER / "frozen.pb").read_bytes()), name="")
    assert_predicts(sess, "saved")


def test_tensorflows_meta_graph_predicts_and_trains_as_tensorflow_did(sess):
    tf.train.import_meta_graph(FOLDER / "model.meta").restore(sess, FOLDER / "model")
    assert_predicts(sess, "saved")
    sess.run("train", FEEDS)
    np.testing.assert_allclose(sess.run("probabilities:0", FEEDS), EXPECTED["trained"], atol=0.02)


def test_a_meta_graphs_nodes_of_unknown_types_are_left_out_with_their_users(sess):
    meta_graph = tf.MetaGraphDef.FromString((FOLDER / "model.meta").read_bytes())
    next(node for node in meta_graph.graph_def.node if "ApplyAdam" in node.op).op = "Mystery"
    tf.train.import_meta_graph(meta_graph).restore(sess, FOLDER / "model")
    assert_predicts(sess, "saved")
    with pytest.raises(ValueError, match="unsupported type Mystery"):
        sess.run("train", FEEDS)


def test_training_resumes_from_tensorflows_checkpoint_and_then_from_our_meta_graph(graph, tmp_path):
    build()
    with tf.Session() as sess:
        saver = tf.train.Saver()
        saver.restore(sess, FOLDER / "model")
        assert_predicts(sess, "saved")
        path = saver.save(sess, tmp_path / "model")
    with tf.Graph().as_default(), tf.Session() as sess:
        tf.train.import_meta_graph(f"{path}.meta").restore(sess, path)
        sess.run("train", FEEDS)
        frozen = tf.graph_util.convert_variables_to_constants(
            sess, sess.graph_def, ["probabilities"]
        )
    with tf.Graph().as_default(), tf.Session() as sess:
        tf.import_graph_def(frozen, name="")
        # Batch normalisation cancels the bias before it, so Adam moves that by rounding noise.
        np.testing.assert_allclose(
            sess.run("probabilities:0", FEEDS), EXPECTED["trained"], atol=0.02
        )


def test_a_graph_def_keeps_values_and_seeds(graph):
    x = tf.placeholder(tf.float32, [None, 4], "x")
    rows = tf.shape(x)[0]
    parts = [
        x[::-1, None, 1:3],
        tf.split(x, [1, 3], 1)[1],
        tf.pad(tf.cumsum(x), [[1, 0], [0, 2]]),
        tf.log(tf.nn.softmax(x * 200)),
        tf.tile(tf.reduce_max(x, 1), [rows]),
        tf.nn.top_k(x, 2).values,
        tf.random_normal([3], seed=1),
        tf.cond(rows > 1, lambda: x * x, lambda: -x),
        tf.placeholder_with_default([1.0], [None]),
    ]
    feeds = {"x:0": np.random.default_rng(0).random((3, 4))}
    expected = tf.Session().run(parts, feeds)
    with tf.Graph().as_default(), tf.Session() as sess:
        tf.import_graph_def(
            tf.GraphDef.FromString(graph.as_graph_def().SerializeToString()), name=""
        )
        for part, wanted in zip(parts, expected, strict=True):
            np.testing.assert_array_equal(sess.run(part.name, feeds), wanted)


@pytest.mark.parametrize(
    ("nodes", "error", "message"),
    [
        ([{"name": "cond/s", "op": "Switch"}], ValueError, "'cond/s' .Switch.: it has 0 inputs"),
        ([{"name": "a", "op": "Mystery"}], tf.errors.NotFoundError, "Mystery"),
        ([{"name": "a", "op": "Neg", "input": ["b"]}], ValueError, "unknown input 'b'"),
        ([{"name": "a", "op": "Neg", "input": ["a"]}], ValueError, "depends on itself"),
    ],
)
def test_a_bad_graph_def_is_refused_before_anything_is_added(graph, nodes, error, message):
    with pytest.raises(error, match=message):
        tf.import_graph_def(tf.GraphDef(node=[{"name": "first", "op": "NoOp"}, *nodes]))
    assert not graph.get_operations()


def test_a_graph_that_calls_python_is_saved_without_the_call(graph, tmp_path):
    v = tf.Variable(3.0, name="v")
    tf.add(tf.py_func(np.square, [v], tf.float32), 1, name="squared")
    with tf.Session() as sess:
        sess.run(v.initializer)
        path = tf.train.Saver({"other": v}).save(sess, tmp_path / "model")
    with tf.Graph().as_default(), tf.Session() as sess:
        tf.train.import_meta_graph(f"{path}.meta").restore(sess, path)
        assert sess.run("v:0") == 3
        with pytest.raises(ValueError, match="Python code"):
            sess.run("squared:0")


def test_a_failed_restore_changes_nothing(graph, tmp_path):
    a, b, longer = tf.Variable(1.0, name="a"), tf.Variable([2.0], name="b"), tf.Variable([0.0, 0.0])
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        path = tf.train.Saver([a, b]).save(sess, tmp_path / "model")
        a.load(5.0)
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"'b' as float32 \[1\]"):
            tf.train.Saver({"a": a, "b": longer}).restore(sess, path)
        with pytest.raises(tf.errors.NotFoundError, match=r"nearest: \['b'\]"):
            tf.train.Saver({"a": a, "b_1": b}).restore(sess, path)
        assert sess.run(a) == 5
