"""What the first release stored opens whole. `fixtures/write_with_release.py` wrote the files."""

import importlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import eagerflow as tf

FOLDER = Path(__file__).parents[1] / "fixtures" / "released"
EXPECTED = dict(np.load(FOLDER / "expected.npz"))


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def test_pickled_tensors_and_variables():
    values = unpickled("values")
    names = ["bool", "int8", "uint64", "bfloat16", "float16", "float64", "complex64"]
    assert [tensor.dtype for tensor in values["tensors"]] == [*map(tf.as_dtype, names)]
    assert all(tensor.numpy().tolist() == [[0, 1], [1, 1]] for tensor in values["tensors"])
    assert values["strings"].numpy().tolist() == [b"a", b"\xff"]
    assert (values["probabilities"] * values["slice"]).numpy().tolist() == [1, 1]
    variable = values["variable"]
    assert (variable.name, variable.trainable) == ("kept:0", False)
    assert variable.assign_add([1, 1]).numpy().tolist() == [2, 3]


def test_pickled_composites_and_descriptions():
    values = unpickled("values")
    assert (values["ragged"] + 1).to_list() == [[[2], []], [[3, 4]]]
    assert tf.sparse.to_dense(values["sparse"]).numpy().tolist() == [[0, 5], [0, 0]]
    assert tf.convert_to_tensor(values["rows"]).numpy().tolist() == [[0], [7], [0]]
    assert values["descriptions"] == [
        tf.float32,
        tf.TensorShape([None, 2]),
        tf.TensorSpec([None], tf.int32, "x"),
        tf.RaggedTensorSpec([2, None], tf.int32),
        tf.SparseTensorSpec([2, 2]),
    ]
    assert values["example"].features.feature["n"].int64_list.value == [3]
    assert values["function"](-values["initializer"]([1])).numpy().tolist() == [0]


def restored():
    model = tf.Module()
    model.w = tf.Variable(tf.zeros([3]))
    optimizer = tf.optimizers.Adam(tf.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5))
    generator = tf.random.Generator.from_seed(0)
    tf.train.Checkpoint(model=model, optimizer=optimizer, draws=generator).read(FOLDER / "state")
    return model, optimizer, generator


@pytest.mark.parametrize("load", [restored, lambda: unpickled("training")])
def test_training_goes_on_as_it_would_have(load):
    model, optimizer, generator = load()
    optimizer.apply_gradients([(generator.normal([3]), model.w)])
    np.testing.assert_allclose(model.w, EXPECTED["next_weights"], rtol=1e-6)


def test_a_keras_file():
    model = tf.keras.models.load_model(FOLDER / "model.keras", {"gelu": tf.nn.gelu})
    np.testing.assert_allclose(model(EXPECTED["x"]), EXPECTED["predictions"], rtol=1e-5)
    assert int(model.optimizer.iterations) == 2


def test_every_public_class_and_function_is_found_where_a_pickle_looks():
    for path, names in json.loads((FOLDER / "names.json").read_text()).items():
        module = importlib.import_module(f"eagerflow.{path}")
        assert [getattr(module, name).__name__ for name in names.split()] == names.split()
    assert not hasattr(tf.data, "reader")
