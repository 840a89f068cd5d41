"""Trains a small convolutional network with `fit`, to tell the direction of noisy stripes."""

import numpy as np

import eagerflow as tf
from eagerflow import keras


def stripes(count, rng):
    """Images with one bright row (label 0) or one bright column (label 1)."""
    images = rng.normal(0, 0.3, (count, 12, 12, 1)).astype(np.float32)
    images[np.arange(count), rng.integers(0, 12, count)] += 1
    labels = rng.integers(0, 2, count)
    images[labels == 1] = images[labels == 1].swapaxes(1, 2)
    return images, labels


keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
training = tf.data.Dataset.from_tensor_slices(stripes(1024, rng)).shuffle(1024).batch(32)
validation = stripes(256, rng)

model = keras.Sequential(
    [
        keras.Input((12, 12, 1)),
        keras.layers.Conv2D(8, 3, activation="relu"),
        keras.layers.GlobalMaxPooling2D(),
        keras.layers.Dropout(0.1),
        keras.layers.Dense(2, activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
stopper = keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)
model.fit(training, epochs=8, validation_data=validation, callbacks=[stopper], verbose=2)
print("accuracy", model.evaluate(*validation, verbose=0)[1])
