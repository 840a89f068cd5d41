"""Expected values follow the formulas in Keras's and TensorFlow 1's documentation."""

import copy

import numpy as np
import pytest

import eagerflow as tf
from eagerflow.compat import v1


def sgd(w, g, s, t, momentum=0.0, nesterov=False):
    s["m"] = momentum * s.get("m", 0) - 0.1 * g
    return w + (momentum * s["m"] - 0.1 * g if nesterov else s["m"])


def rmsprop(w, g, s, t, momentum=0.0, centered=False, start=0, epsilon=1e-7):
    s["v"], s["a"] = 0.9 * s.get("v", start) + 0.1 * g * g, 0.9 * s.get("a", 0) + 0.1 * g
    s["m"] = momentum * s.get("m", 0) + 0.1 * g / np.sqrt(s["v"] - centered * s["a"] ** 2 + epsilon)
    return w - s["m"]


def adam(w, g, s, t, weight_decay=0.0, amsgrad=False, epsilon=1e-7, beta_2=0.999):
    s["m"], s["v"] = 0.9 * s.get("m", 0) + 0.1 * g, beta_2 * s.get("v", 0) + (1 - beta_2) * g * g
    s["p"] = np.maximum(s.get("p", 0) * amsgrad, s["v"])
    rate = 0.1 * np.sqrt(1 - beta_2**t) / (1 - 0.9**t)
    return w * (1 - 0.1 * weight_decay) - rate * s["m"] / (np.sqrt(s["p"]) + epsilon)


def expected(rule, **options):
    w, slots = np.array([1.0, -2.0]), {}
    for step in range(1, 7):
        w = rule(w, 2 * w, slots, step, **options)
    return w


@pytest.mark.parametrize("wrap", [lambda step: step, tf.function], ids=["eager", "traced"])
@pytest.mark.parametrize(
    ("name", "rule", "options"),
    [
        ("SGD", sgd, {}),
        ("SGD", sgd, {"momentum": 0.5, "nesterov": True}),
        ("RMSprop", rmsprop, {}),
        ("RMSprop", rmsprop, {"momentum": 0.5, "centered": True, "epsilon": 0.3}),
        ("Adam", adam, {"epsilon": 0.3}),
        ("Adam", adam, {"amsgrad": True, "beta_2": 0.5}),
        ("AdamW", adam, {"weight_decay": 0.2}),
    ],
)
def test_keras_optimizers_follow_their_formulas(wrap, name, rule, options):
    w, optimizer = tf.Variable([1.0, -2.0]), getattr(tf.optimizers, name)(0.1, **options)
    step = wrap(lambda: optimizer.apply_gradients([(2 * w, w)]))
    for _ in range(6):
        step()
    np.testing.assert_allclose(w, expected(rule, **options), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("make", "rule", "options"),
    [
        (v1.train.GradientDescentOptimizer, sgd, {}),
        (lambda rate: v1.train.MomentumOptimizer(rate, 0.5), sgd, {"momentum": 0.5}),
        (v1.train.RMSPropOptimizer, rmsprop, {"start": 1, "epsilon": 1e-10}),
        (lambda rate: v1.train.AdamOptimizer(rate, epsilon=0.3), adam, {"epsilon": 0.3}),
    ],
)
def test_v1_optimizers_follow_their_formulas(make, rule, options):
    v1.disable_v2_behavior()
    w = v1.Variable([1.0, -2.0])
    step = make(0.1).minimize(v1.reduce_sum(w * w))
    with v1.Session() as sess:
        sess.run(v1.global_variables_initializer())
        for _ in range(6):
            sess.run(step)
        np.testing.assert_allclose(sess.run(w), expected(rule, **options), rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "after"),
    [
        ({"clipvalue": 1}, [-2, -2, -2]),
        ({"clipnorm": 1}, [-1.2, -1.6, -2]),
        ({"global_clipnorm": 6.5}, [-3, -4, -12]),
        ({"gradient_accumulation_steps": 2}, [-3, -4, -12]),
        ({"loss_scale_factor": 4}, [-1.5, -2, -6]),
        ({"use_ema": True, "ema_momentum": 0.5, "ema_overwrite_frequency": 2}, [-4.5, -6, -18]),
    ],
)
def test_shared_options(options, after):
    a, b, optimizer = tf.Variable([0.0, 0.0]), tf.Variable([0.0]), tf.optimizers.SGD(1, **options)
    for _ in range(2):
        optimizer.apply_gradients([(tf.constant([3.0, 4.0]), a), (tf.constant([12.0]), b)])
    np.testing.assert_allclose(np.concatenate([a, b]), after, rtol=1e-6)


def test_changed_hyperparameters_take_effect_in_eager_mode():
    w, optimizer = tf.Variable(0.0), tf.optimizers.SGD(1.0)
    for step in range(8):
        optimizer.learning_rate = 1.0 if step < 4 else 0.5
        if step == 6:
            optimizer.clipvalue = 0.5
        optimizer.apply_gradients([(tf.constant(1.0), w)])
    assert float(w) == -5.5


def test_a_copy_continues_on_its_own():
    w, optimizer = tf.Variable(1.0), tf.optimizers.Adam(0.1)
    optimizer.apply_gradients([(2 * w, w)])
    other_w, other = copy.deepcopy((w, optimizer))
    for variable, updater in ((w, optimizer), (other_w, other)):
        updater.apply_gradients([(2 * variable, variable)])
    assert float(w) == float(other_w)
