"""Keras models leave as SavedModels and ONNX files, and come back as layers."""

import numpy as np
import onnxruntime
import pytest

import eagerflow as tf
from eagerflow import keras
from tests.modes import assert_agree
from tests.saving.model_edits import without_exact_forms

X = np.random.default_rng(0).normal(size=(3, 5, 2)).astype("float32")


@pytest.fixture
def model():
    keras.utils.set_random_seed(0)
    layers = keras.layers
    inner = [layers.SeparableConv1D(3, 2), layers.Dropout(0.5), layers.BatchNormalization()]
    recurrent = layers.Bidirectional(layers.GRU(2))
    return keras.Sequential(
        [keras.Input([5, 2], name="x"), *inner, recurrent, layers.Dense(2, "softmax")]
    )


@pytest.mark.parametrize("read", [lambda folder: folder, without_exact_forms])
def test_an_exported_model_serves(model, tmp_path, read, capsys):
    model.export(tmp_path)
    assert "Endpoint 'serve'" in capsys.readouterr().out
    loaded = tf.saved_model.load(read(tmp_path))
    assert_agree(loaded.serve(X), model(X))
    assert_agree(loaded.signatures["serving_default"](x=X)["output_0"], model(X))
    assert [v.shape for v in loaded.trainable_variables] == [
        v.shape for v in model.trainable_variables
    ]


def test_a_trained_model_is_saved_with_a_default_signature(model, tmp_path):
    model.compile("adam", "mse")
    model.fit(X, X[:, 0], verbose=0)
    tf.saved_model.save(model, tmp_path)
    served = tf.saved_model.load(tmp_path).signatures["serving_default"]
    assert_agree(served(inputs=X)["output_0"], model(X))


def test_a_model_with_named_inputs_goes_to_onnx(tmp_path):
    inputs = {name: keras.Input([5, 2], name=name) for name in "ab"}
    model = keras.Model(inputs, keras.layers.Dense(1)(inputs["a"] - inputs["b"] ** 2))
    model.export(tmp_path / "model.onnx", "onnx", verbose=False)
    (y,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"a": X, "b": -X})
    assert_agree(y, model({"a": X, "b": -X}))
    with pytest.raises(ValueError, match="opset_version"):
        model.export(tmp_path / "other.onnx", format="onnx", opset_version=11)


def test_an_archives_endpoints_become_a_layer_that_trains(model, tmp_path):
    archive, specs = keras.export.ExportArchive(), [keras.InputSpec("float32", (None, 5, 2))]
    archive.track(model)
    archive.add_endpoint("infer", lambda x: model(x, training=False), specs)
    archive.add_endpoint("learn", lambda x: model(x, training=True), specs)
    archive.add_variable_collection("last", model.layers[-1].weights)
    with pytest.raises(ValueError, match="already taken"):
        archive.add_endpoint("infer", model, specs)
    archive.write_out(tmp_path, verbose=False)
    assert len(tf.saved_model.load(tmp_path).last) == 2
    layer = keras.layers.TFSMLayer(tmp_path, "infer", "learn")
    assert len(layer.trainable_weights) == len(model.trainable_weights)
    assert_agree(layer(X), model(X))
    outer = keras.Sequential([keras.Input([5, 2]), layer])
    outer.compile(keras.optimizers.SGD(1.0), "sparse_categorical_crossentropy")
    outer.fit(X, np.zeros(3), epochs=5, verbose=0)
    assert outer.predict(X, verbose=0)[:, 0].mean() > 0.8
    with pytest.raises(ValueError, match="'serve' is neither"):
        keras.layers.TFSMLayer(tmp_path)
