"""Variables of half types train as float32 ones do, within their rounding."""

import pathlib

import numpy as np
import pytest

import eagerflow as tf
from eagerflow.compat import v1

HALVES = pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
FIXTURES = pathlib.Path(__file__).parents[1] / "fixtures" / "eagerflow"


def trained(make, dtype, start, decorate=lambda f: f):
    w, optimizer = tf.Variable(tf.constant([start, -start], dtype)), make()
    step = decorate(lambda: optimizer.apply_gradients([(tf.constant([2**-9, -0.5], dtype), w)]))
    for _ in range(60):
        step()
    return tf.cast(w, tf.float32).numpy() - [start, -start]


@HALVES
@pytest.mark.parametrize("decorate", [lambda f: f, tf.function])
@pytest.mark.parametrize(
    "make",
    [
        tf.optimizers.Adam,
        tf.optimizers.RMSprop,
        lambda: tf.optimizers.AdamW(amsgrad=True, use_ema=True, ema_overwrite_frequency=50),
        lambda: tf.optimizers.SGD(0.001, 0.9, gradient_accumulation_steps=2, clipnorm=1.0),
    ],
)
def test_steps_below_a_weights_precision_add_up(make, dtype, decorate):
    expected = trained(make, tf.float32, 1.0)
    np.testing.assert_allclose(trained(make, dtype, 1.0, decorate), expected, atol=2**-7.9)


@HALVES
@pytest.mark.parametrize(
    "name", ["Adam", "RMSProp", "Adagrad", "Adadelta", "Ftrl", "ProximalAdagrad"]
)
def test_the_optimizers_of_v1(name, dtype):
    def make():
        return getattr(v1.train, f"{name}Optimizer")(0.01)

    np.testing.assert_allclose(trained(make, dtype, 0.0), trained(make, tf.float32, 0.0), 0.1, 2e-6)


@HALVES
def test_a_moving_average_moves(dtype):
    w, ema = tf.Variable(tf.ones([], dtype)), tf.train.ExponentialMovingAverage(0.999)
    ema.apply([w])
    w.assign(2.0)
    for _ in range(200):
        ema.apply([w])
    assert float(ema.average(w)) == pytest.approx(2 - 0.999**200, abs=2**-7)


def test_a_compiled_step_leaves_no_subnormal_slot():
    w, optimizer = tf.Variable([1.0]), tf.optimizers.Adam(beta_2=0.9)
    for number in range(1000):
        optimizer.apply_gradients([(tf.constant([float(number == 0)]), w)])
    assert [float(slot[0]) for slot in optimizer.variables[2:]] == [0, 0]


@pytest.mark.parametrize("name", ["Adam", "RMSprop"])
def test_slots_are_updated_in_their_weights_kernel(name):
    w, optimizer = tf.Variable(tf.ones([777])), getattr(tf.optimizers, name)()
    step = tf.function(lambda g: optimizer.apply_gradients([(g, w)]))
    step(tf.ones([777]))
    assert step.explain(tf.ones([777])).count("µs  [777]") == 1


def test_slots_that_were_saved_in_a_half_type_are_restored():
    """The fixture holds Adam's state after one step with the gradient 0.5."""
    w, optimizer = tf.Variable(tf.zeros([2], tf.float16)), tf.optimizers.Adam()
    checkpoint = tf.train.Checkpoint(w=w, optimizer=optimizer)
    checkpoint.read(str(FIXTURES / "half_slots")).assert_consumed()
    np.testing.assert_allclose(optimizer.variables[2], [0.05] * 2, 1e-2)
    assert optimizer.variables[2].dtype is tf.float32


def test_a_saver_restores_slots_that_were_saved_in_a_half_type(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        for name in ("w", "w/Momentum"):
            v1.Variable(np.float16(0.5), name=name)
        session.run(v1.global_variables_initializer())
        path = v1.train.Saver().save(session, str(tmp_path / "old"))
    with tf.Graph().as_default(), v1.Session() as session:
        w, optimizer = v1.Variable(np.float16(0), name="w"), v1.train.MomentumOptimizer(0.1, 0.9)
        optimizer.minimize(w * w)
        v1.train.Saver().restore(session, path)
        assert session.run(optimizer.get_slot(w, "momentum")) == np.float32(0.5)
