"""Each op is written as TensorFlow's types with the same values, and comes back as itself."""

import warnings
import zlib

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.formats import protos
from eagerflow._src.formats.tensorflow_types.table import TYPES
from eagerflow.compat import v1
from tests.modes import assert_agree, eager, gradient_of, in_tier
from tests.ops.table import Draw, all_rows
from tests.saving.model_edits import function_nodes, without_exact_forms

# TensorFlow draws these with its own generator, and has nothing that draws candidates from a key.
OTHER_DRAWS = ("gamma", "poisson", "candidates")


def tensors(results):
    return [tf.convert_to_tensor(x) for x in tf.nest.flatten(results) if x is not None]


def assert_both_forms_agree(folder, function, inputs, is_portable=True, **attributes):
    specs = [tf.TensorSpec([None] * np.ndim(x), tf.constant(x).dtype) for x in inputs]
    root = tf.Module()
    vars(root).update(attributes, f=tf.function(function, specs))
    with warnings.catch_warnings(action="error" if is_portable else "ignore"):
        tf.saved_model.save(root, folder, {})
    expected = eager(function, *inputs)
    assert_agree(eager(tf.saved_model.load(folder).f, *inputs), expected)
    model = protos.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    assert {node.op for node in function_nodes(model.meta_graphs[0])} <= TYPES.keys()
    if is_portable:
        assert_agree(eager(tf.saved_model.load(without_exact_forms(folder)).f, *inputs), expected)


@pytest.mark.parametrize("row", all_rows(), ids=lambda row: row.name)
def test_a_row_and_its_gradient(tmp_path, row):
    inputs = row.inputs(Draw(zlib.crc32(row.name.encode()), row.dtypes[0], smallest=2, largest=4))

    def function(*xs):
        gradients = gradient_of(row.function)(*xs) if row.differentiable else []
        return tensors([tf.nest.flatten(row.function(*xs), True), gradients])

    assert_both_forms_agree(tmp_path, function, inputs, row.name not in OTHER_DRAWS)


def recurrent(x):
    steps = tf.TensorArray(x.dtype, 0, dynamic_size=True)
    h = x[0]
    for n in tf.range(tf.shape(x)[0]):
        h = tf.tanh(h + x[n]) if h[0] > 0 else tf.switch_case(n, [lambda h=h: -h] * 3)
        for _ in tf.range(n):
            h = tf.sin(h) - 0.4
        steps = steps.write(n, h)
    return steps.stack() + tf.scan(lambda total, row: total * row, x)


@pytest.mark.parametrize("differentiate", [lambda f: f, gradient_of], ids=["value", "gradient"])
def test_control_flow_and_lists(tmp_path, differentiate):
    x = np.random.default_rng(0).normal(size=(5, 2)).astype("float32")
    assert_both_forms_agree(tmp_path, differentiate(tf.function(recurrent)), [x])


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "area", "nearest", "lanczos3"])
def test_resizing_of_images_of_any_size(tmp_path, method):
    x = np.random.default_rng(0).random((1, 7, 4, 2), "float32")
    assert_both_forms_agree(
        tmp_path, lambda x: tf.image.resize(x, [3, 9], method, antialias=True), [x]
    )


def test_an_op_that_tensorflow_lacks_is_named_when_saving_and_when_tensorflow_runs_it(tmp_path):
    root = tf.Module()
    root.f = tf.function(lambda: tf.random.uniform_candidate_sampler([[1]], 1, 2, True, 9)[0], [])
    with pytest.warns(UserWarning, match="nothing like CandidateSampler"):
        tf.saved_model.save(root, tmp_path)
    assert tf.saved_model.load(tmp_path).f().shape == [2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="only eagerflow can run"):
        tf.saved_model.load(without_exact_forms(tmp_path)).f()


@pytest.mark.parametrize("read", [lambda folder: folder, without_exact_forms])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_sessions_training_goes_on_from_its_saved_model(tmp_path, read, as_text):
    feeds = {"x:0": np.random.default_rng(0).normal(size=(4, 3, 2))}
    with v1.Graph().as_default(), v1.Session() as sess, in_tier(compiled=False):
        x = v1.placeholder(tf.float32, [None, 3, 2], "x")
        _, state = v1.nn.dynamic_rnn(v1.nn.rnn_cell.GRUCell(2), x, dtype=tf.float32)
        loss = tf.reduce_sum(state**2, name="loss")
        v1.train.AdamOptimizer(0.1).minimize(loss, name="train")
        v1.py_func(print, [loss], [], name="report")
        sess.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(tmp_path)
        builder.add_meta_graph_and_variables(sess, [v1.saved_model.TRAINING])
        builder.add_meta_graph([v1.saved_model.SERVING])
        builder.save(as_text)
        sess.run("train", feeds)
        expected, count = sess.run(loss, feeds), len(v1.trainable_variables())
    with v1.Graph().as_default(), v1.Session() as sess, in_tier(compiled=False):
        v1.saved_model.load(sess, ["train"], tmp_path if as_text else read(tmp_path))
        sess.run("train", feeds)
        assert_agree(sess.run("loss:0", feeds), expected)
        assert len(v1.trainable_variables()) == count
    with pytest.raises(RuntimeError, match=r"\['train'\], \['serve'\]"):
        tf.saved_model.load(tmp_path)
