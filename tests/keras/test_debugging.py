import numpy as np
import pytest

import eagerflow as tf
from eagerflow import keras


@pytest.mark.parametrize("run_eagerly", [False, True])
@pytest.mark.parametrize(
    ("x", "y", "rate", "place"),
    [
        (-1.0, 1.0, 0.1, "in layer 'root', called in test_debugging.py"),
        (0.0, 1.0, 0.1, "in the gradient of Sqrt, which ran in layer 'root', called"),
        (1.0, 1e30, 0.1, "in the loss, called"),
        (1.0, 1e10, 1e30, "in the optimizer, called"),
    ],
)
def test_check_numerics_names_the_part_of_a_model(x, y, rate, place, run_eagerly):
    dense = keras.layers.Dense(1, kernel_initializer="ones")
    root = keras.layers.Activation(keras.ops.sqrt, name="root")
    model = keras.Sequential([keras.Input([1]), dense, root, keras.layers.Identity()])
    model.compile(keras.optimizers.SGD(rate), "mse", run_eagerly=run_eagerly)
    tf.debugging.enable_check_numerics()
    try:
        with pytest.raises(tf.errors.InvalidArgumentError, match=place):
            model.fit(np.float32([[x]]), np.float32([[y]]), verbose=0)
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"\n  in test_debugging.py"):
            tf.sqrt(-1.0)
    finally:
        tf.debugging.disable_check_numerics()
