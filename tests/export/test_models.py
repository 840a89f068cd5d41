"""Whole models, control flow, sessions and refusals."""

import numpy as np
import onnx
import pytest

import eagerflow as tf
from eagerflow.compat import v1
from tests.export.runtime import exported, run_model
from tests.modes import assert_agree, eager, gradient_of


def weights(*shapes):
    return [tf.Variable(tf.random.normal(shape, stddev=0.3)) for shape in shapes]


def mlp():
    first, bias, second = weights((12, 20), (20,), (20, 5))
    return lambda x: tf.nn.softmax(tf.nn.relu(x @ first + bias) @ second), (12,)


def convolutional():
    first, bias, second, last = weights((5, 5, 1, 4), (4,), (3, 3, 4, 6), (54, 5))

    def model(x):
        x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, first, 1, "SAME"), bias))
        x = tf.nn.conv2d(tf.nn.max_pool2d(x, 2, 2, "VALID"), second, 1, "SAME")
        x = tf.nn.avg_pool2d(tf.nn.relu(x), 2, 2, "SAME")
        return tf.reshape(x, [tf.shape(x)[0], -1]) @ last

    return model, (11, 11, 1)


def lstm():
    kernel, bias = weights((11, 32), (32,))

    def model(x):
        h = c = tf.zeros([tf.shape(x)[0], 8])
        outputs = tf.TensorArray(tf.float32, tf.shape(x)[1])
        for time in tf.range(tf.shape(x)[1]):
            i, f, g, o = tf.split(tf.concat([x[:, time], h], 1) @ kernel + bias, 4, 1)
            c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
            h = tf.sigmoid(o) * tf.tanh(c)
            outputs = outputs.write(time, h)
        return tf.transpose(outputs.stack(), [1, 0, 2]), c

    return model, (6, 3)


def transformer():
    qkv, mix, wide, narrow = weights((8, 3, 2, 4), (2, 4, 8), (8, 16), (16, 8))

    def normalised(x):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-5)

    def model(x):
        q, k, v = tf.unstack(tf.einsum("btw,wnhd->nbhtd", normalised(x), qkv))
        is_seen = tf.linalg.band_part(tf.ones([tf.shape(x)[1]] * 2, tf.bool), -1, 0)
        scores = tf.where(is_seen, tf.matmul(q, k, transpose_b=True) / 2, -1e9)
        x += tf.einsum("bhtd,hdw->btw", tf.nn.softmax(scores) @ v, mix)
        return x + tf.nn.gelu(normalised(x) @ wide) @ narrow

    return model, (5, 8)


@pytest.mark.parametrize("make", [mlp, convolutional, lstm, transformer])
def test_models_give_the_same_outputs_at_any_batch_size(make):
    function, shape = make()
    has_time = make in (lstm, transformer)
    model = exported(function, np.zeros((1, *shape), "float32"), dynamic=1 + has_time)
    for batch, extra_steps in [(1, 0), (7, 3 * has_time)]:
        x = tf.random.normal([batch, shape[0] + extra_steps, *shape[1:]]).numpy()
        assert_agree(run_model(model, x), eager(function, x))


def branching(x, n):
    scaled = tf.switch_case(n, [lambda: x * 2, lambda: x - 1, lambda: -x])
    return scaled if tf.reduce_sum(x) > 0 else x[::-1]


def nested_loops(x, n):
    found = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[])
    for _ in tf.range(tf.maximum(n, 0)):
        while tf.reduce_sum(tf.abs(x)) < 50:
            x *= 3
        x /= 7
        if x[0] > 0:
            found = found.write(found.size(), x[0])
    return x, found.stack()


def scanning(x, n):
    return tf.scan(lambda total, row: total * 0.5 + row, x), tf.map_fn(tf.square, x)


def sloping(x, n):
    def total(x):
        column = tf.expand_dims(x, 1) * x
        return tf.cond(n > 0, lambda: column * column, lambda: tf.ones_like(column)) + column

    return gradient_of(total)(x)


@pytest.mark.parametrize("function", [branching, nested_loops, scanning, sloping])
def test_control_flow_follows_the_data(function):
    model = exported(function, np.float32([1]), np.int32(0))
    for x in (np.float32([1, 2, -1]), np.float32([-3, 1])):
        for n in np.int32([-1, 0, 1, 2, 5]):
            assert_agree(run_model(model, x, n), eager(function, x, n))


def test_names_come_from_arguments_and_keys_and_weights_are_current(tmp_path):
    scale = tf.Variable(1.0)

    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def classify(rows):
        return {"scores": tf.nn.softmax(rows * scale), "best": tf.argmax(rows, 1)}

    concrete, x = classify.get_concrete_function(), np.float32([[0, 1]])
    scale.assign(np.log(3))
    tf.export.to_onnx(concrete, tmp_path / "model.onnx")
    model = onnx.load(tmp_path / "model.onnx")
    assert model == tf.export.to_onnx(classify)
    assert [x.name for x in [*model.graph.input, *model.graph.output]] == ["rows", "best", "scores"]
    assert_agree(run_model(model, x), [np.int64([1]), np.float32([[0.25, 0.75]])])


def test_a_session_and_its_frozen_graph_export_alike():
    rows = np.random.default_rng(0).normal(size=(3, 4, 5)).astype("float32")
    with v1.Graph().as_default() as graph, v1.Session() as session:
        x, keep = v1.placeholder(tf.float32, [None, None, 5], "x"), v1.placeholder(tf.float32)
        _, state = v1.nn.dynamic_rnn(v1.nn.rnn_cell.LSTMCell(6), x, dtype=tf.float32)
        hidden = tf.ensure_shape(v1.nn.dropout(state.h, keep), [None, 6])
        y = tf.identity(v1.layers.dense(hidden, 2), "y")
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(y))
        session.run(v1.global_variables_initializer())
        expected = session.run([y], {x: rows, keep: 1})
        model = tf.export.to_onnx(session, inputs=[x], outputs=[y], feed_dict={keep: 1})
        frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
        with pytest.raises(tf.errors.InvalidArgumentError, match="must be fed"):
            tf.export.to_onnx(session, inputs=[x], outputs=[y])
        with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialised"):
            tf.export.to_onnx(graph, inputs=[x], outputs=[y], feed_dict={keep: 1})
    assert_agree(run_model(model, rows), expected)
    model = tf.export.to_onnx(frozen, None, ["x:0"], ["y:0"], {keep.name: 1})
    assert_agree(run_model(model, rows), expected)


def test_dropout_draws_in_the_runtime():
    x = np.ones(4000, "float32")
    (y,) = run_model(exported(lambda x: tf.nn.dropout(x, 0.5), x), x)
    assert set(y) == {0, 2}
    assert abs(y.mean() - 1) < 0.15


COUNT = tf.Variable(0)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: tf.linalg.cholesky(x), "Cholesky: .*no converter"),
        (lambda x: tf.cond(x[0, 0] > 0, lambda: tf.math.lgamma(x), lambda: x), "Lgamma"),
        (lambda x: (COUNT.assign_add(1), x)[1], "AssignAdd: .*changes a variable"),
        (lambda x: (tf.print(x), x)[1], "Print.*outside the graph"),
        (lambda x: x + tf.random.stateless_normal(tf.shape(x), [1, 2]), "stateless seed"),
        (lambda x: tf.cast(x, tf.complex64) * 2, "complex64"),
    ],
)
def test_a_refusal_names_the_op_and_the_line_and_writes_nothing(function, reason, tmp_path):
    with pytest.raises(tf.errors.UnimplementedError, match=reason) as caught:
        tf.export.to_onnx(function, tmp_path / "model.onnx", [tf.TensorSpec([None, 2])])
    assert f"test_models.py:{function.__code__.co_firstlineno}" in caught.value.message
    assert not list(tmp_path.iterdir())


def test_an_input_of_unknown_rank_is_refused():
    with pytest.raises(ValueError, match="rank of 'x'"):
        tf.export.to_onnx(lambda x: x, inputs=[tf.TensorSpec(None)])
