"""`fit`, `evaluate` and `predict`. Expected values are worked out in NumPy."""

from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import eagerflow as tf
from eagerflow import keras

layers = keras.layers
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(10, 3)).astype("f"), RNG.normal(size=(10, 1)).astype("f")
SAVED = Path(__file__).parents[1] / "fixtures" / "keras"


def linear(optimizer="sgd", **options):
    dense = layers.Dense(1, use_bias=False, kernel_initializer="ones")
    model = keras.Sequential([keras.Input([3]), dense])
    model.compile(optimizer, "mse", metrics=["mae"], **options)
    return model


def descended(epochs, rate=lambda step: 0.01):
    w = np.ones((3, 1))
    for step, start in enumerate([0, 4, 8] * epochs):
        x, y = X[start : start + 4], Y[start : start + 4]
        w -= rate(step) * 2 * x.T @ (x @ w - y) / len(x)
    return w


def batches():
    for start in range(0, 10, 4):
        yield X[start : start + 4], Y[start : start + 4]


@pytest.mark.parametrize("options", [{}, {"run_eagerly": True}, {"steps_per_execution": 2}])
@pytest.mark.parametrize(
    "data",
    [
        lambda: (X, Y, 4),
        lambda: (tf.constant(X), tf.constant(Y), 4),
        lambda: (tf.data.Dataset.from_tensor_slices((X, Y)).batch(4),),
        lambda: (tf.data.Dataset.from_tensor_slices((X, Y)).filter(lambda x, y: True).batch(4),),
    ],
    ids=["arrays", "tensors", "dataset", "dataset of unknown length"],
)
def test_fit_is_gradient_descent(data, options):
    model = linear(**options)
    model.fit(*data(), epochs=2, shuffle=False, verbose=0)
    w = descended(2)
    np.testing.assert_allclose(model.get_weights()[0], w, rtol=1e-5)
    errors = X @ w - Y
    expected = [np.mean(errors**2), np.mean(abs(errors))]
    np.testing.assert_allclose(model.evaluate(*data(), verbose=0), expected, rtol=1e-5)
    np.testing.assert_allclose(model.predict(data()[0], verbose=0), X @ w, atol=1e-5)


def test_a_generator_loses_no_batch():
    model = linear()
    model.fit(batches(), shuffle=False, verbose=0)
    np.testing.assert_allclose(model.get_weights()[0], descended(1), rtol=1e-5)


def test_compile_converts_our_optimizer_and_its_schedule(tmp_path):
    model = linear(tf.optimizers.SGD(tf.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)))
    model.fit(X, Y, 4, shuffle=False, verbose=0)
    expected = descended(1, lambda step: 0.1 * 0.5**step)
    np.testing.assert_allclose(model.get_weights()[0], expected, rtol=1e-5)
    model.save(tmp_path / "model.keras")
    assert int(keras.saving.load_model(tmp_path / "model.keras").optimizer.iterations) == 3


def test_compile_refuses_to_drop_an_optimizers_state():
    optimizer = tf.optimizers.Adam()
    optimizer.build([tf.Variable(1.0)])
    with pytest.raises(ValueError, match="would lose the state"):
        linear(optimizer)


def test_class_weights_apply_to_a_dataset():
    labels = (Y > 0).astype("f")
    model, dataset = linear(keras.optimizers.SGD(0.0)), tf.data.Dataset.from_tensors((X, labels))
    history = model.fit(dataset, class_weight={0: 1, 1: 3}, verbose=0).history
    expected = np.mean((1 + 2 * labels) * (X.sum(1, keepdims=True) - labels) ** 2)
    np.testing.assert_allclose(history["loss"], [expected], rtol=1e-5)


def test_callbacks_hear_each_batch_and_can_stop_training():
    heard = []

    class Stopper(keras.callbacks.Callback):
        def on_batch_end(self, batch, logs=None):
            heard.append((batch, type(logs["loss"])))
            self.model.stop_training = batch == 1

    linear().fit(X, Y, 4, epochs=3, callbacks=[Stopper()], verbose=0)
    assert heard == [(0, float), (1, float)]


def test_tensorboard_reads_what_the_callback_writes(tmp_path):
    callback = keras.callbacks.TensorBoard(tmp_path, histogram_freq=1, update_freq="batch")
    fitted = linear().fit(X, Y, epochs=2, validation_split=0.2, callbacks=[callback], verbose=0)
    for folder, name in [("train", "loss"), ("validation", "val_loss")]:
        events = EventAccumulator(str(tmp_path / folder)).Reload().Tensors("epoch_loss")
        values = [tf.compat.v1.make_ndarray(event.tensor_proto) for event in events]
        np.testing.assert_allclose(values, fitted.history[name], rtol=1e-6)


@pytest.mark.filterwarnings("ignore:Layer .* does not support masking")
def test_a_model_saved_by_tensorflow_predicts_the_same(tier):
    words, images, expected = np.load(SAVED / "values.npz").values()
    model = keras.saving.load_model(SAVED / "model.keras")
    np.testing.assert_allclose(model.predict([words, images], verbose=0), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Layer .* does not support masking")
@pytest.mark.parametrize("kind", [layers.SimpleRNN, layers.GRU, layers.LSTM])
def test_masked_steps_change_neither_output_nor_gradient(kind, tier):
    layer, x = kind(2), RNG.normal(size=(2, 5, 3)).astype("f")
    layer.build(x.shape)

    def run(x, mask=None):
        with tf.GradientTape() as tape:
            y = layer(x, mask=mask)
        return [y, *tape.gradient(y, layer.trainable_variables)]

    mask = np.array([[True, False, True, True, False]] * 2)
    expected = run(tf.constant(x[:, [0, 2, 3]]))
    for found in (tf.function(run)(x, mask), tf.function(run)(x[:, [0, 2, 3]])):
        for a, b in zip(found, expected, strict=True):
            np.testing.assert_allclose(a, b, atol=1e-5)


def test_seeded_dropout_draws_afresh_and_alike_when_traced(tier):
    ones, eager, other = tf.ones([64]), layers.Dropout(0.5, seed=3), layers.Dropout(0.5, seed=3)
    traced = tf.function(lambda: other(ones, training=True))
    draws = [traced().numpy() for _ in range(3)]
    np.testing.assert_array_equal(draws, [eager(ones, training=True) for _ in range(3)])
    assert (draws[0] != draws[1]).any()


def test_a_layer_that_decides_by_size_sees_each_size():
    images = ((np.ones((1, size, size, 1), "f"),) for size in (9, 2))
    cropped = keras.Sequential([layers.CenterCrop(4, 4)]).predict(images, verbose=0)
    np.testing.assert_allclose(cropped, np.ones((2, 4, 4, 1)))


def test_sequences_of_ever_new_lengths_stop_being_traced():
    traces = []

    class Total(keras.Model):
        def predict_step(self, data):
            traces.append(data[0].shape[1])
            return tf.reduce_sum(data[0], 1)

    totals = Total().predict(((np.ones((1, n), "f"),) for n in range(2, 20)), verbose=0)
    assert totals.tolist() == list(range(2, 20))
    assert traces == [2, 3, 4, 5, 6, None]


def test_a_crop_keeps_its_size_however_the_images_vary():
    model = keras.Sequential([keras.Input([None, None, 1]), layers.CenterCrop(4, 4)])
    for side in (5, 6, 7, 8, 9, 10, 3):
        assert model.predict(np.ones((1, side, side, 1), "f"), verbose=0).shape == (1, 4, 4, 1)


def test_a_crop_in_a_function_keeps_its_size_too():
    layer = layers.CenterCrop(4, 4)
    crop = tf.function(lambda images: layer(images))
    for side in (5, 6, 7, 8, 9, 10, 3):
        assert crop(tf.ones([1, side, side, 1])).shape == (1, 4, 4, 1)


@pytest.mark.parametrize("signature", [None, [tf.TensorSpec([None, None, 4])]])
@pytest.mark.parametrize("kind", ["dense", "normalising"])
def test_time_distributed_takes_every_step_of_any_length(kind, signature):
    def results(decorate):
        keras.utils.set_random_seed(0)
        inner = layers.Dense(2) if kind == "dense" else layers.BatchNormalization()
        layer = layers.TimeDistributed(inner)
        layer.build((None, None, 4))
        run = decorate(lambda x: layer(x, training=True))
        batches = [np.random.default_rng(n).random((3, n, 4), "f") for n in range(2, 9)]
        return [*(run(tf.constant(batch)) for batch in batches), *layer.get_weights()]

    traced = results(lambda f: tf.function(f, input_signature=signature))
    for actual, expected in zip(traced, results(lambda f: f), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_counters_have_64_bits_and_load_from_32(tmp_path):
    iou = keras.metrics.MeanIoU(2)
    narrow = tf.train.Checkpoint(total_cm=tf.Variable([[2_000_000_000, 0], [1, 1]]))
    tf.train.Checkpoint(iou=iou).read(tf.train.Checkpoint(iou=narrow).write(tmp_path / "state"))
    iou.update_state([0], [0], [2e9])
    assert iou.total_cm.numpy().tolist() == [[4_000_000_000, 0], [1, 1]]
    assert keras.optimizers.SGD().iterations.dtype == "int64"
