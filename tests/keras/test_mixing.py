"""Keras's objects among eagerflow's own."""

import numpy as np
import pytest

import eagerflow as tf
from eagerflow import keras

X = np.array([[1.0, 2.0]], "f")


class Scaled(tf.Module):
    def __init__(self):
        super().__init__()
        self.dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
        self.scale = tf.Variable(2.0)

    def __call__(self, x):
        return self.scale * self.dense(x)


def step(model, optimizer, variables=lambda model: model.trainable_variables):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(X))
    sources = variables(model)
    optimizer.apply_gradients(zip(tape.gradient(loss, sources), sources, strict=True))


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
@pytest.mark.parametrize("kind", [tf.optimizers.SGD, keras.optimizers.SGD], ids=["own", "keras"])
@pytest.mark.parametrize(
    "variables", [lambda m: m.trainable_variables, lambda m: [m.dense.kernel, m.scale]]
)
def test_either_optimizer_updates_either_kind_of_variable(wrap, kind, variables):
    model, optimizer = Scaled(), kind(0.1)
    wrap(lambda: step(model, optimizer, variables))()
    np.testing.assert_allclose(model.dense.kernel, [[0.8], [0.6]], rtol=1e-6)
    np.testing.assert_allclose(model.scale, 1.7, rtol=1e-6)


def test_a_module_follows_the_freezing_of_a_layer():
    model = Scaled()
    model(X)
    model.dense.trainable = False
    assert [len(model.variables), len(model.trainable_variables)] == [2, 1]


def test_an_embeddings_sliced_gradient_is_summed_before_clipping():
    layer = keras.layers.Embedding(3, 1, embeddings_initializer="zeros")
    with tf.GradientTape() as tape:
        y = layer(np.array([2, 2, 0]))
    keras.optimizers.SGD(1.0, clipvalue=1.5).apply(tape.gradient(y, layer.weights), layer.weights)
    np.testing.assert_allclose(layer.embeddings, [[-1], [0], [-1.5]])


@pytest.mark.parametrize("is_built", [True, False])
def test_a_checkpoint_resumes_training_exactly(tmp_path, is_built):
    model, optimizer = Scaled(), keras.optimizers.Adam(0.1)
    step(model, optimizer)
    path = tf.train.Checkpoint(model=model, optimizer=optimizer).save(tmp_path / "state")
    other, other_optimizer = Scaled(), keras.optimizers.Adam(0.5)
    if is_built:
        other(X)
        other_optimizer.build(other.trainable_variables)
    tf.train.Checkpoint(model=other, optimizer=other_optimizer).restore(path)
    step(model, optimizer)
    step(other, other_optimizer)
    for a, b in zip(optimizer.variables, other_optimizer.variables, strict=True):
        np.testing.assert_array_equal(a, b)
    np.testing.assert_array_equal(other(X), model(X))


def test_a_checkpoint_holds_a_functional_model_and_a_metric(tmp_path):
    def made():
        inputs = keras.Input([2])
        model = keras.Model(inputs, keras.layers.Dense(3)(inputs))
        model.compile("adam", "mse")
        return tf.train.Checkpoint(model=model, mean=tf.metrics.Mean())

    first, second = made(), made()
    first.mean.update_state([1.0, 4.0])
    second.restore(first.save(tmp_path / "state")).assert_consumed()
    np.testing.assert_array_equal(second.model(X), first.model(X))
    assert float(second.mean.result()) == 2.5


def test_a_loss_of_probabilities_is_computed_from_their_logits():
    loss = tf.losses.SparseCategoricalCrossentropy()
    assert float(loss(np.array([0]), tf.nn.softmax([[0.0, 200.0]]))) == 200


def test_an_error_names_the_users_line():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"test_mixing\.py"):
        keras.layers.Embedding(3, 2)(np.array([7]))


def test_fit_warns_of_a_variable_that_it_does_not_train():
    class Scale(keras.layers.Layer):
        def build(self, shape):
            self.factor = tf.Variable(2.0)

        def call(self, x):
            return x * self.factor

    model = keras.Sequential([keras.layers.Dense(1), Scale(name="scale")])
    model.compile("sgd", "mse")
    with pytest.warns(UserWarning, match="does not train scale.factor"):
        model.fit(np.ones((2, 1)), np.ones((2, 1)), verbose=0)
