"""What the workers of the Keras tests run."""

import numpy as np

import eagerflow as tf
from eagerflow import keras
from tests.distribute.jobs import serve

X = np.random.default_rng(0).normal(size=(25, 4)).astype("float32")
Y = np.arange(25) % 3


def classifier(strategy, *middle):
    keras.utils.set_random_seed(strategy.worker_number)
    with strategy.scope():
        hidden = keras.layers.Dense(8, "tanh", kernel_regularizer="l2")
        model = keras.Sequential([keras.Input([4]), hidden, *middle, keras.layers.Dense(3)])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(0.01, epsilon=1e-3), loss, metrics=["accuracy"])
    return model


def with_padding(strategy, reduction):
    """The workers' rows have different numbers of tokens."""
    keras.utils.set_random_seed(0)
    tokens = np.triu(np.arange(1, 26).reshape(5, 5))
    with strategy.scope():
        model = keras.Sequential([keras.Input([5]), keras.layers.Embedding(26, 1, mask_zero=True)])
        model.compile("sgd", keras.losses.MeanSquaredError(reduction))
    history = model.fit(tokens, np.ones((5, 5, 1)), 4, verbose=0, shuffle=False).history
    return model.get_weights(), history


def fitted(strategy, folder):
    """The last batch of each epoch has one row."""
    model = classifier(strategy)
    data = tf.data.Dataset.from_tensor_slices((X, Y)).batch(12)
    saving = keras.callbacks.ModelCheckpoint(folder / f"{strategy.worker_number}.keras")
    history = model.fit(X, Y, 12, 2, verbose=0, validation_data=data, callbacks=[saving]).history
    same = [model.get_weights(), history, model.test_on_batch(X, Y), model.predict(X, verbose=0)]
    same += [with_padding(strategy, reduction) for reduction in ("mean", "mean_with_sample_weight")]

    with strategy.scope():
        dropout = keras.layers.Dropout(0.5)
        noisy = classifier(strategy, keras.layers.BatchNormalization(), dropout)
    noisy.fit(data, verbose=0, shuffle=False)
    mask = strategy.run(dropout, [tf.ones([1, 64])], {"training": True})
    return {"same": same, "noisy": noisy.get_weights(), "mask": mask}


if __name__ == "__main__":
    serve(globals())
