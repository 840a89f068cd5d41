import numpy as np
import pytest

import eagerflow as tf
from eagerflow.testing import check_gradients

X = np.random.default_rng(0).uniform(-2, 2, (3, 4))
KINKS = np.array([-1.0, 0.0, 1.0, 1.0, 1e-7])
each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])


def sine_with(rule):
    return tf.custom_gradient(lambda x: (tf.sin(x), lambda g: rule(g, x)))


def normalised(x):
    centred = x - tf.reduce_mean(x, -1, keepdims=True)
    return centred * tf.math.rsqrt(tf.reduce_mean(centred**2, -1, keepdims=True) + 1e-5)


RIGHT = {
    "large offset": (lambda x: tf.reduce_sum(tf.sin(x)) + 1e5, X),
    "cancelling": (lambda x: (x + 1e4) - 1e4, X),
    "saturated": (lambda x: tf.tanh(10 * x) + tf.sigmoid(30 * x), X),
    "constant": (lambda x: tf.reduce_sum(tf.nn.softmax(x)) + tf.reduce_sum(normalised(x)), X),
    "tied": (
        lambda x: tf.math.log(tf.nn.softmax(x * [-10.082344] * tf.ones(2, x.dtype))),
        X[0, :1] * 0,
    ),
    "quick": (lambda x: tf.sin(300 * x), X),
    "tiny": (tf.math.log, np.array([1e-6, 1e-3])),
    "edge of the domain": (tf.sqrt, np.array([0.0, 1.0])),
    "kinks": (lambda x: [tf.nn.relu(x), tf.abs(x), tf.reduce_max(x), tf.floor(x)], KINKS),
    "kinks that cancel": (lambda x: tf.nn.relu(x) - tf.nn.relu(-x), KINKS),
    "dropout": (lambda x: tf.nn.dropout(x * x, 0.5), X),
    "python branch": (lambda x: x * x if tf.reduce_sum(x).numpy() > 0 else tf.exp(x), X),
    "recomputed": (tf.recompute_grad(lambda x: tf.tanh(x @ tf.transpose(x))), X),
    "custom": (sine_with(lambda g, x: g * tf.cos(x)), X),
    "empty": (tf.exp, np.zeros((0, 2))),
}


@each_dtype
@pytest.mark.parametrize("name", RIGHT)
def test_right_gradients_raise_no_alarm(name, dtype):
    function, x = RIGHT[name]
    check_gradients(function, x.astype(dtype), compiled=dtype == "float32")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "complex64", "complex128"])
def test_other_dtypes(dtype):
    x = tf.cast(X + 1j * X[::-1] if "complex" in dtype else X, dtype)
    check_gradients(lambda t: tf.abs(tf.exp(t) * t), x)
    with pytest.raises(AssertionError):
        check_gradients(sine_with(lambda g, t: 1.5 * g * tf.math.conj(tf.cos(t))), x)


@each_dtype
def test_a_gradient_one_percent_off_is_caught_and_blamed(dtype):
    sine = sine_with(lambda g, x: g * tf.cos(x) * 1.01)
    with pytest.raises(AssertionError) as caught:
        check_gradients(lambda n, x: sine(x * n) * 2 + 1e4, 1, np.zeros(3, dtype))
    first, second, third = str(caught.value).splitlines()
    assert "order 1 for argument 1, element [0]" in first
    assert "element [0], reverse mode gives 2.02, a finite difference gives " in second
    assert float(second.split()[-1][:-1]) == pytest.approx(2, rel=1e-5)
    assert "custom gradient" in third and "sine(x * n)" in third


@each_dtype
def test_one_wrong_element_among_thousands_is_found(dtype):
    x = np.random.default_rng(1).uniform(-1, 1, (60, 50)).astype(dtype)
    error = np.ones_like(x)
    error[41, 7] = 1.01
    sine = sine_with(lambda g, x: g * tf.cos(x) * error)
    with pytest.raises(AssertionError, match=r"element \[41, 7\]"):
        check_gradients(lambda x: tf.reduce_sum(sine(x)), x)


def test_a_kink_does_not_hide_an_error_beside_it():
    error = np.float32([1, 1, 1.01, 1, 1])
    relu = tf.custom_gradient(lambda x: (tf.nn.relu(x), lambda g: tf.where(x > 0, g * error, 0)))
    with pytest.raises(AssertionError, match=r"element \[2\]"):
        check_gradients(relu, KINKS.astype("float32"))


@each_dtype
def test_nan_is_caught(dtype):
    with pytest.raises(AssertionError, match=r"element \[1\](.|\n)*reverse mode gives nan"):
        check_gradients(lambda x: tf.sqrt(x * x * x * x), KINKS.astype(dtype))


@each_dtype
def test_an_error_at_second_order_only_is_caught(dtype):
    sine = sine_with(lambda g, x: g * tf.stop_gradient(tf.cos(x)))
    check_gradients(sine, X.astype(dtype), order=1)
    with pytest.raises(AssertionError, match=r"order 2(.|\n)*StopGradient"):
        check_gradients(sine, X.astype(dtype))


@each_dtype
def test_a_value_that_leaves_through_numpy_is_caught(dtype):
    with pytest.raises(AssertionError, match="NumPy"):
        check_gradients(lambda x: x + tf.constant(x.numpy() * 0.02), X.astype(dtype))


def test_forward_mode_and_compiled_code_are_compared():
    sine = sine_with(lambda g, x: tf.stop_gradient(g) * tf.cos(x))
    check_gradients(sine, X, order=1, forward=False)
    with pytest.raises(AssertionError, match="forward mode gives"):
        check_gradients(sine, X, order=1)
    with pytest.raises(AssertionError, match="compiled code gives"):
        check_gradients(lambda x: x * (1 if tf.executing_eagerly() else 1.01), X)


def test_variables_are_checked_and_left_as_they_were():
    w, calls = tf.Variable([1.0, 2.0], name="w"), tf.Variable(0)

    def model(inputs, sine):
        calls.assign_add(1)
        return sine(w * 1) * inputs["x"]

    check_gradients(model, {"x": [0.5, 3.0]}, tf.sin)
    with pytest.raises(AssertionError, match="variable 'w:0', element"):
        check_gradients(model, {"x": [0.5, 3.0]}, sine_with(lambda g, x: g))
    assert w.numpy().tolist() == [1, 2] and calls.numpy() == 0


def test_a_check_of_nothing_is_refused():
    with pytest.raises(ValueError, match="no floating-point argument"):
        check_gradients(lambda n: tf.cast(n, tf.float32), np.int32(3))
    with pytest.raises(ValueError, match="gives no floating-point"):
        check_gradients(tf.argmax, X)
    with pytest.raises(ValueError, match="order"):
        check_gradients(tf.exp, X, order=0)
