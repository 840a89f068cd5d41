"""Estimators, and what famous repositories take from `contrib`."""

import numpy as np
import pytest

from eagerflow.compat import v1 as tf

slim = tf.contrib.slim


def model_fn(features, labels, mode, params):
    predictions = features * tf.get_variable("w", initializer=0.0)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.contrib.tpu.TPUEstimatorSpec(mode, predictions={"y": predictions})
    loss = tf.losses.mean_squared_error(labels, predictions)
    step = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    metrics = (lambda y: {"mean": tf.metrics.mean(y)}), [predictions]
    return tf.contrib.tpu.TPUEstimatorSpec(mode, loss=loss, train_op=step, eval_metrics=metrics)


def input_fn(params, mode):
    rows = tf.data.Dataset.from_tensor_slices(([1.0, 2.0], [3.0, 6.0])).batch(params["batch_size"])
    return rows.repeat() if mode == tf.estimator.ModeKeys.TRAIN else rows


def test_an_estimator_resumes_evaluates_and_predicts(tmp_path):
    sizes = {"train_batch_size": 2, "eval_batch_size": 1, "predict_batch_size": 2}
    estimator = tf.contrib.tpu.TPUEstimator(model_fn, tmp_path, use_tpu=False, **sizes)
    estimator.train(input_fn, steps=1).train(input_fn, max_steps=2).train(input_fn, max_steps=2)
    assert estimator.get_variable_value("w") == 2.25  # Each step halves the distance to 3.
    expected = {"global_step": 2, "loss": 0.75**2 * 2.5, "mean": 2.25 * 1.5}
    assert estimator.evaluate(input_fn) == pytest.approx(expected)
    assert list(estimator.predict(input_fn)) == [{"y": 2.25}, {"y": 4.5}]
    with pytest.raises(tf.errors.UnimplementedError, match="use_tpu=False"):
        tf.contrib.tpu.TPUEstimator(model_fn)


def test_arg_scopes_nest_and_name_the_end_points(graph):
    with (
        slim.arg_scope([slim.conv2d, slim.max_pool2d], padding="VALID", outputs_collections="ends"),
        slim.arg_scope([slim.conv2d], normalizer_fn=slim.batch_norm),
    ):
        net = slim.repeat(tf.ones([1, 8, 8, 1]), 2, slim.conv2d, 4, 3, scope="conv")
        net = slim.max_pool2d(net, 3, 1, padding="SAME", scope="pool")
    assert net.shape == [1, 4, 4, 4]
    ends = slim.utils.convert_collection_to_dict("ends")
    assert list(ends) == ["conv/conv_1", "conv/conv_2", "pool"]
    kept = slim.get_variables_to_restore(exclude=["conv/conv_1", "conv/conv_2/BatchNorm/moving"])
    assert [x.op.name for x in kept] == ["conv/conv_2/weights", "conv/conv_2/BatchNorm/beta"]


def test_settings_keep_their_types():
    settings = tf.contrib.training.HParams(rate=0.1, sizes=[1], is_deep=False)
    settings.parse("rate=2,sizes=[8, 4],is_deep=true")
    assert settings.to_json() == '{"rate": 2.0, "sizes": [8, 4], "is_deep": true}'
    for text in "rate=fast", "sizes=1", "depth=1", "is_deep=2", "=":
        with pytest.raises(ValueError, match=r"cannot|no setting|could not"):
            settings.parse(text)


def test_scipy_minimises_a_loss_within_bounds(sess):
    x, target = tf.Variable([0.0, 0.0]), tf.placeholder(tf.float32, [2])
    loss = tf.reduce_sum((x - target) ** 2)
    optimizer = tf.contrib.opt.ScipyOptimizerInterface(loss, var_to_bounds={x: (-1, 2)})
    sess.run(x.initializer)
    optimizer.minimize(sess, {target: [1, 5]})
    np.testing.assert_allclose(sess.run(x), [1, 2], atol=1e-4)


def test_a_vocabulary_numbers_words_and_is_saved(tmp_path):
    kind = tf.contrib.learn.preprocessing.VocabularyProcessor
    rows = (processor := kind(3)).fit_transform(["b a b c", "it's"])
    assert [row.tolist() for row in rows] == [[1, 2, 1], [4, 0, 0]]
    processor.save(tmp_path / "vocab")
    assert next(kind.restore(tmp_path / "vocab").transform(["c z"])).tolist() == [3, 0, 0]


def test_sparse_placeholders_take_a_tensor_as_shape(sess):
    x = tf.sparse_placeholder(tf.float32, tf.constant([2, 2], tf.int64))
    kept = tf.sparse_retain(x, mask := tf.placeholder(tf.bool))
    feeds = {x: ([[0, 0], [1, 1]], [1, 2], [2, 2]), mask: [False, True]}
    assert sess.run(kept, feeds).values.tolist() == [2]


def test_gradients_in_a_loop_reach_through_the_ops_outside_it(sess):
    cubes = (x := tf.constant([1.0, 2.0])) ** 3
    rows = tf.map_fn(lambda n: tf.gradients(cubes[n], x)[0], tf.range(2), tf.float32)
    assert sess.run(rows).tolist() == [[3, 0], [0, 12]]
