"""TensorFlow 1's optimizers in eager mode, whose update is one compiled step."""

import copy

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.train import compiled_updates

train = tf.compat.v1.train
OPTIMIZERS = {
    "descent": train.GradientDescentOptimizer,
    "momentum": lambda rate: train.MomentumOptimizer(rate, 0.9, use_nesterov=True),
    "adagrad": train.AdagradOptimizer,
    "adam": train.AdamOptimizer,
    "rmsprop": lambda rate: train.RMSPropOptimizer(rate, centered=True),
    "ftrl": train.FtrlOptimizer,
}


@pytest.mark.parametrize("make", OPTIMIZERS.values(), ids=OPTIMIZERS)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_eager_steps_with_a_changing_rate_agree_with_a_session(make, is_sparse):
    def loss(v, rows):
        return tf.reduce_sum(tf.square((tf.gather(v, rows) if is_sparse else v) - 3))

    steps = [(0.1 / n, [0, 2, 2, 1][: 1 + n % 3]) for n in range(1, 7)]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        v = tf.Variable([1.0, 2.0, 5.0])
        fed = tf.compat.v1.placeholder(tf.float32, []), tf.compat.v1.placeholder(tf.int32, [None])
        update = make(fed[0]).minimize(loss(v, fed[1]))
        session.run(tf.compat.v1.global_variables_initializer())
        for step in steps:
            session.run(update, dict(zip(fed, step, strict=True)))
        wanted = session.run(v)
    v, count = tf.Variable([1.0, 2.0, 5.0]), tf.Variable(0)
    optimizer = make(lambda: steps[count][0])
    for _ in steps:
        optimizer.minimize(lambda: loss(v, steps[count][1]), count, [v])
    np.testing.assert_allclose(v, wanted, rtol=1e-5)


def test_a_changing_rate_is_traced_once(monkeypatch):
    traces, make = [], compiled_updates.Trace
    monkeypatch.setattr(compiled_updates, "Trace", lambda *a: traces.append(1) or make(*a))
    v, rates = tf.Variable(0.0), iter([1.0, 2.0, 4.0, 8.0, 16.0])
    optimizer = train.GradientDescentOptimizer(lambda: next(rates))
    for _ in range(5):
        optimizer.apply_gradients([(tf.constant(-1.0), v)])
    assert (v.numpy(), len(traces)) == (31, 1)


def test_a_new_constraint_and_an_assigned_rate_take_effect():
    v, rate = tf.Variable(0.0), tf.Variable(1.0)
    optimizer = train.GradientDescentOptimizer(rate)
    for _ in range(4):
        optimizer.apply_gradients([(tf.constant(-1.0), v)])
    rate.assign(10.0)
    v.constraint = tf.negative
    optimizer.apply_gradients([(tf.constant(-1.0), v)])
    assert v.numpy() == -14


def test_a_copy_of_a_used_optimizer_updates_only_its_own_state():
    v, optimizer = tf.Variable(0.0), train.AdamOptimizer(beta1=0.5)
    optimizer.apply_gradients([(tf.constant(1.0), v)])
    copy.deepcopy(optimizer).apply_gradients([(tf.constant(1.0), v)])
    assert optimizer.variables()[-2].numpy() == 0.25
