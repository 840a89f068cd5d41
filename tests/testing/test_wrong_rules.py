"""`check_gradients` finds a wrong rule wherever it is, shows the discrepancy, and names it."""

import functools
import re

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.ops.math.arithmetic import SQUARE
from eagerflow.testing import check_gradients
from tests.testing.faults import Fault

X = np.random.default_rng(5).uniform(-1, 1, (2, 3))
each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])


def report(function, *args, **options):
    with pytest.raises(AssertionError) as caught:
        check_gradients(function, *args, **options)
    return str(caught.value)


def shown(text):
    """What reverse mode gives, and what a difference does."""
    return [float(n) for n in re.findall(r"gives (-?[\d.]*\d(?:e[-+]?\d+)?)", text)[:2]]


def blamed(text):
    return re.findall(r"At fault: the (?:custom )?gradient of ([^,]*),", text)


def with_rule(function, rule):
    def guilty(x):
        return function(x), lambda g: rule(g, x)

    return tf.custom_gradient(guilty)


@tf.custom_gradient
def sound(x):
    return tf.sin(x), lambda g: g * tf.cos(x)


doubled = with_rule(tf.sin, lambda g, x: 2 * g * tf.cos(x))
DOUBLED = {
    "custom": doubled,
    "numpy": with_rule(lambda x: tf.constant(np.sin(x.numpy())), lambda g, x: 2 * g * tf.cos(x)),
    "op": tf.extend.define_op("guilty", lambda xp, x: xp.sin(x), gradient=lambda x: 2 * tf.cos(x)),
}
BESIDE = {
    "a large output": lambda f, x, size: (size * x, f(x)),
    "an ordinary output": lambda f, x, size: (x, f(x) / size),
    "large elements": lambda f, x, size: tf.concat([size * tf.exp(x), f(x)], 0),
    "a large offset": lambda f, x, size: (size + x, f(x)),
    "kinks": lambda f, x, size: (size * tf.abs(x - tf.constant(X, x.dtype)), f(x)),
}


@each_dtype
@pytest.mark.parametrize("rule", DOUBLED)
@pytest.mark.parametrize("beside", BESIDE)
@pytest.mark.parametrize("size", [1e3, 1e12])
def test_a_wrong_rule_is_found_beside(beside, rule, size, dtype):
    text = report(lambda x: BESIDE[beside](DOUBLED[rule], x, size), X.astype(dtype))
    given, difference = shown(text)
    assert given == pytest.approx(2 * difference, rel=1e-2, abs=0)
    assert blamed(text) == ["guilty"]


@each_dtype
def test_a_wrong_rule_is_found_beside_a_large_input(dtype):
    text = report(lambda x, y: 1e8 * x * x + doubled(y), *X[0, :2].astype(dtype))
    assert "argument 1" in text
    assert shown(text) == pytest.approx([2 * np.cos(X[0, 1]), np.cos(X[0, 1])], rel=1e-3)


@each_dtype
def test_a_wrong_rule_is_found_beside_a_large_term(dtype):
    text = report(lambda x: 1e5 * x + doubled(x), np.zeros((), dtype))
    assert shown(text) == pytest.approx([100002, 100001], abs=0.02)
    assert shown(text.partition("Alone")[2]) == pytest.approx([2, 1])


@each_dtype
@pytest.mark.parametrize("scale", [1e-15, 1e6])
def test_a_wrong_rule_is_found_at_any_scale_of_input(scale, dtype):
    log = with_rule(tf.math.log, lambda g, x: 1.01 * g / x)
    given, difference = shown(report(log, (scale * np.abs(X)).astype(dtype)))
    assert given == pytest.approx(1.01 * difference, rel=1e-4, abs=0)


def test_a_wrong_rule_is_found_beside_an_output_that_almost_overflows():
    assert blamed(report(lambda x: (tf.exp(x), doubled(x)), np.array([600.0, 1.0]))) == ["guilty"]


def test_a_wrong_second_derivative_is_found_beside_a_large_one():
    frozen = with_rule(tf.sin, lambda g, x: g * tf.stop_gradient(tf.cos(x)))
    text = report(lambda x: (1e12 * tf.exp(x), frozen(x)), X)
    assert "order 2" in text and "within the custom gradient of guilty" in text


NOT_LINEAR = {
    "relu": tf.nn.relu,
    "abs": tf.abs,
    "ignored": tf.ones_like,
    "squared": tf.square,
    "clipped": lambda g: tf.clip_by_value(g, -5, 5),
    "capped": lambda g: tf.minimum(g, 100),
    "clipped by norm": lambda g: tf.clip_by_norm(g, 100.0),
    "thresholded": lambda g: tf.where(tf.abs(g) < 1e-4, tf.zeros_like(g), g),
}


@pytest.mark.parametrize("name", NOT_LINEAR)
@pytest.mark.parametrize("use", [lambda x, y: y, lambda x, y: y[0], lambda x, y: (1e6 * x, y)])
def test_a_rule_that_is_not_linear_is_shown_with_its_cotangent(name, use):
    sine = with_rule(tf.sin, lambda g, x: NOT_LINEAR[name](g) * tf.cos(x))
    text = report(lambda x: use(x, sine(x)), np.zeros(1, "float32"), order=1, forward=False)
    cotangent = float(re.search(r"with a cotangent of (\S+),", text)[1])
    wanted = [float(NOT_LINEAR[name](tf.constant(cotangent))), cotangent]
    assert shown(text) == pytest.approx(wanted, rel=1e-3, abs=0)
    assert "not linear" in text and blamed(text) == ["guilty"]


@each_dtype
def test_a_maximum_that_gives_all_to_each_tied_input_is_found(dtype):
    def both(x, y):
        return tf.maximum(x, y), lambda g: [tf.where(w, g, 0 * g) for w in (x >= y, y >= x)]

    def inner_tie(x, y):
        return tf.custom_gradient(both)(x, 2 * y)

    check_gradients(inner_tie, *np.array([1, 3], dtype))
    text = report(inner_tie, *np.array([2, 1], dtype))
    assert shown(text) == pytest.approx([2, 1]) and blamed(text) == ["both"]


@each_dtype
def test_a_derivative_at_a_kink_must_be_between_the_slopes(dtype):
    def relu(at_zero):
        return with_rule(
            tf.nn.relu, lambda g, x: g * tf.where(x == 0, at_zero, tf.sign(x + abs(x)))
        )

    x = np.array([-1, 0, 0, 2], dtype)
    for convention in (0, 0.5, 1):
        check_gradients(relu(convention), x, compiled=False)
    for wrong in (-0.1, 1.1):
        assert "outside the slopes of 0 and 1" in report(relu(wrong), x)


def stable_log_sum(x):
    """The tensors around its `stop_gradient` have wrong derivatives, which cancel."""
    shift = tf.stop_gradient(tf.reduce_max(x))
    return doubled(tf.reduce_sum(tf.exp(x - shift))) + shift


@pytest.mark.parametrize(
    "function",
    [
        lambda x: sound(doubled(sound(x))),
        lambda x: sound(x) + DOUBLED["op"](x) * sound(x),
        lambda x: sound(DOUBLED["numpy"](sound(x))),
        lambda x: tf.math.log(tf.nn.softmax(doubled(x))),
        tf.function(lambda x: sound(doubled(sound(x)))),
        tf.recompute_grad(lambda x: sound(doubled(x))),
        stable_log_sum,
    ],
)
def test_only_the_guilty_rule_is_named(function):
    assert blamed(report(function, X)) == ["guilty"]


def test_rules_without_a_name_of_their_own_are_told_apart():
    def scaled(x, factor):
        return tf.sin(x), lambda g: g * tf.cos(x) * factor

    right, wrong = [tf.custom_gradient(functools.partial(scaled, factor=n)) for n in (1, 2)]
    assert blamed(report(lambda x: right(wrong(right(x))), X)) == [
        "scaled (use 2 of 3 on its line)"
    ]


def test_a_rule_that_ignores_a_captured_tensor_is_named():
    text = report(lambda x, y: sound(with_rule(lambda t: t * y, lambda g, t: g * y)(x)), X, X)
    assert "argument 1" in text and blamed(text) == ["guilty"]


def test_a_built_in_rule_is_named():
    with Fault(SQUARE, 0, "sign", 0).planted():
        text = report(lambda x: tf.math.log_sigmoid(tf.square(sound(x))), X)
    assert blamed(text) == ["Square"]


def test_a_rule_that_leaves_through_numpy_is_named_at_second_order():
    text = report(with_rule(tf.sin, lambda g, x: g * np.cos(x.numpy())), X)
    assert "order 2" in text and "leaves within the custom gradient of guilty" in text


def test_the_rule_that_forward_mode_cannot_use_is_named():
    sine = with_rule(tf.sin, lambda g, x: tf.stop_gradient(g) * tf.cos(x))
    assert blamed(report(lambda x: sound(sine(x)), X, order=1)) == ["guilty"]


def test_a_gradient_of_another_shape_is_reported():
    spread = tf.extend.define_op(
        "guilty",
        lambda xp, x: xp.stack([x, x]),
        infer=lambda x: ((2, *x.dims), x.dtype),
        gradient=lambda g: g,
    )
    text = report(spread, X)
    assert "shape [2, 3], but its gradient has [2, 2, 3]" in text and blamed(text) == ["guilty"]
