"""Schedules give the rates that Keras 3 gave."""

import numpy as np
import pytest

import eagerflow as tf

schedules = tf.optimizers.schedules
STEPS = (0, 5, 10, 13, 27)
CASES = [
    ("ExponentialDecay", (0.1, 10, 0.5), [0.1, 0.0707107, 0.05, 0.0406126, 0.0153893]),
    ("ExponentialDecay", (0.1, 10, 0.5, True), [0.1, 0.1, 0.05, 0.05, 0.025]),
    ("InverseTimeDecay", (0.1, 10, 0.5, True), [0.1, 0.1, 0.0666667, 0.0666667, 0.05]),
    ("PiecewiseConstantDecay", ([5, 10], [1.0, 0.5, 0.1]), [1.0, 1.0, 0.5, 0.1, 0.1]),
    ("PolynomialDecay", (0.1, 10, 0.01, 2.0), [0.1, 0.0325, 0.01, 0.01, 0.01]),
    ("PolynomialDecay", (0.1, 10, 0.01, 1.0, True), [0.1, 0.055, 0.01, 0.0415, 0.019]),
    ("CosineDecay", (0.1, 20, 0.1), [0.1, 0.0868198, 0.055, 0.0345704, 0.01]),
    ("CosineDecay", (0.0, 10, 0.1, "c", 0.1, 8), [0.0, 0.0625, 0.0914058, 0.055, 0.01]),
    (
        "CosineDecayRestarts",
        (0.1, 4, 2.0, 0.5, 0.1),
        [0.1, 0.0532873, 0.0165901, 0.0322838, 0.0102162],
    ),
    ("CosineDecayRestarts", (0.1, 4, 1.0), [0.1, 0.0853553, 0.05, 0.0853553, 0.0146447]),
]


@pytest.mark.parametrize(("name", "arguments", "expected"), CASES)
def test_rates_are_kerass_eagerly_traced_and_after_serialising(name, arguments, expected):
    schedule = getattr(schedules, name)(*arguments)
    traced = tf.function(schedules.deserialize(schedules.serialize(schedule)))
    np.testing.assert_allclose([schedule(step) for step in STEPS], expected, 1e-4)
    np.testing.assert_allclose([traced(tf.constant(s, tf.int64)) for s in STEPS], expected, 1e-4)


def test_an_optimizer_follows_its_schedule():
    variable, optimizer = tf.Variable(0.0), tf.optimizers.SGD(schedules.ExponentialDecay(1, 1, 0.5))
    for _ in range(3):
        optimizer.apply_gradients([(1.0, variable)])
    assert variable.numpy() == -1.75
    with pytest.raises(ValueError, match="decay_steps"):
        schedules.CosineDecay(0.1, 0)
