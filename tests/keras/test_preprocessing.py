"""The parts of Keras that are written in TensorFlow. The expected values are TensorFlow's."""

import numpy as np
import pytest
import scipy.sparse

import eagerflow as tf
import keras_eagerflow
from eagerflow import keras

layers = keras.layers
TEXTS = ["the cat sat.", "a dog, the dog", "", "cat"]


def vectorizer(**options):
    layer = layers.TextVectorization(**options)
    layer.adapt(tf.data.Dataset.from_tensor_slices(TEXTS).batch(2))
    return layer


def test_text_becomes_ids_or_counts():
    assert vectorizer().get_vocabulary() == ["", "[UNK]", "the", "dog", "cat", "sat", "a"]
    texts = ["the the bird", "cat"]
    assert vectorizer(ragged=True)(texts).to_list() == [[2, 2, 1], [4]]
    counts = vectorizer(output_mode="count")(texts)
    assert counts.numpy().tolist() == [[1, 2, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0]]


def test_a_model_of_strings_trains_and_is_saved(tmp_path):
    model = keras.Sequential([keras.Input((1,), dtype="string")])
    model.add(vectorizer(output_sequence_length=3))
    model.add(layers.Embedding(9, 2, embeddings_initializer="ones", mask_zero=True))
    model.add(layers.GlobalAveragePooling1D())
    model.add(layers.Dense(1, kernel_initializer="ones"))
    model.compile("sgd", "mse")
    x = tf.constant([["the dog"], ["cat"]])
    losses = model.fit(x, np.array([1.0, 0]), verbose=0, epochs=3).history["loss"]
    np.testing.assert_allclose(losses, [2.5, 2.156, 1.869], atol=1e-3)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded.predict(x, verbose=0), model(x), 1e-6)


def test_a_feature_space_works_in_a_pipeline():
    rows = {"f": [0.0, 0.1, 0.2, 0.3], "s": ["a", "b", "a", "c"], "i": [0, 1, 2, 2]}
    kinds = {"f": "float_normalized", "s": "string_categorical", "i": "integer_categorical"}
    space = keras.utils.FeatureSpace(kinds, crosses=[("s", "i")], crossing_dim=4)
    space.adapt(dataset := tf.data.Dataset.from_tensor_slices(rows))
    expected = [-1.342, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 1]
    np.testing.assert_allclose(next(iter(dataset.map(space))), expected, atol=1e-3)


@pytest.mark.parametrize("as_sparse", [scipy.sparse.csr_matrix, tf.sparse.from_dense])
def test_sparse_inputs_stay_sparse_and_train_as_dense_ones(as_sparse):
    def losses(x, is_sparse):
        inputs = keras.Input((3,), sparse=is_sparse)
        dense = layers.Dense(1, kernel_initializer="ones")
        model = keras.Model(inputs, dense(layers.Lambda(noted, (3,))(inputs)))
        model.compile("sgd", "mse")
        return model.fit(x, np.array([1.0, 2.0]), epochs=2, verbose=0).history["loss"]

    def noted(x):
        kinds.append(type(x))
        return x

    x, kinds = np.array([[1, 0, 2], [0, 0, 3]], "float32"), []
    found = losses(as_sparse(x), True)
    assert kinds[-1] is tf.SparseTensor
    np.testing.assert_allclose(found, losses(x, False), 1e-6)


def test_the_legacy_names_are_there():
    assert keras.backend.eval(keras.backend.sum(keras.backend.square([1.0, 2.0]))) == 5
    tokenizer = keras.preprocessing.text.Tokenizer()
    tokenizer.fit_on_texts(["b a b"])
    assert tokenizer.texts_to_sequences(["a b"]) == [[2, 1]]


def test_keras_2_is_refused(monkeypatch):
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")
    with pytest.raises(ImportError, match="only Keras 3"):
        keras_eagerflow.load()


def test_a_generate_step_is_traced():
    class Generator(keras.Model):
        def generate_step(self):
            return tf.inside_function()

    model = Generator()
    model.generate_function = model.generate_step  # As KerasHub does.
    assert model.generate_function()


@pytest.mark.parametrize("mask_zero", [False, True])
def test_ragged_rows_are_pooled_without_padding(mask_zero):
    table = np.arange(4.0)[:, None]
    embedded = layers.Embedding(4, 1, weights=[table], mask_zero=mask_zero)
    rows = embedded(tf.ragged.constant([[1, 2, 3], [1]]))
    assert rows.to_list() == [[[1], [2], [3]], [[1]]]
    assert keras.ops.mean(rows, 1).numpy().tolist() == [[2], [1]]
    assert keras.ops.max(-rows, 1).numpy().tolist() == [[-1], [-1]]
    with pytest.raises(ValueError, match="takes no ragged tensor"):
        keras.ops.cumsum(rows, 1)


def test_a_model_trains_on_ragged_rows():
    embedded = layers.Embedding(4, 1, weights=[np.arange(4.0)[:, None]])
    model = keras.Sequential([embedded, layers.GlobalAveragePooling1D()])
    model.compile("sgd", "mse")
    data = tf.data.Dataset.from_tensors((tf.ragged.constant([[1, 2, 3], [1]]), [[0.0], [0.0]]))
    assert model.fit(data, verbose=0).history["loss"] == [(2**2 + 1**2) / 2]
    with pytest.raises(ValueError, match="in a Dataset"):
        model.fit(*next(iter(data)))
