"""A traced step follows what changes in a Keras model, and nothing else makes it trace again."""

import numpy as np

import eagerflow as tf
from eagerflow import keras

X = np.ones((4, 2), np.float32)
GAIN = 1.0


class Scale(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.gain, self.calls = 1.0, 0

    def call(self, x):
        self.calls += 1
        return x * self.gain


def test_a_frozen_layer_stops_training():
    inner = keras.Sequential([keras.layers.Dense(2)])
    model = keras.Sequential([keras.Input((2,)), inner, keras.layers.Dense(1)])
    optimizer = tf.optimizers.SGD(0.1)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(X))
        variables = model.trainable_variables
        optimizer.apply(tape.gradient(loss, variables), variables)

    for inner.trainable in (True, False, True, False):
        before = inner.get_weights()[0]
        step()
        assert np.array_equal(before, inner.get_weights()[0]) != inner.trainable
    assert step.experimental_get_tracing_count() <= 3


def test_settings_of_own_and_of_keras_layers(monkeypatch):
    scale, dropout, shift = Scale(), keras.layers.Dropout(1e-9), 0.0
    layers = [scale, keras.layers.Lambda(lambda x: x * GAIN + shift), dropout]
    model = keras.Sequential([keras.Input((2,)), *layers])
    traced = tf.function(lambda: tf.round(tf.reduce_min(model(tf.ones([99, 2]), training=True))))
    assert [traced(), model(X).shape, traced()] == [1, (4, 2), 1]
    scale.gain = 2.0
    assert traced() == 2
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert traced() == 6
    shift = 1.0
    assert traced() == 7
    dropout.rate = 0.5
    assert [traced(), traced(), traced.experimental_get_tracing_count()] == [0, 0, 5]


def test_fit_follows_a_loss_and_traces_once():
    weight, scale = 1.0, Scale()
    model = keras.Sequential([keras.Input((2,)), scale, keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.0), lambda y, guess: weight + 0 * guess)
    for weight in (1.0, 1.0, 2.0):
        calls = scale.calls
        history = model.fit(X, X[:, :1], batch_size=2, epochs=2, verbose=0).history
        assert history["loss"] == [weight] * 2
    model.fit(X, X[:, :1], batch_size=2, epochs=2, verbose=0)
    assert scale.calls == calls + 1
