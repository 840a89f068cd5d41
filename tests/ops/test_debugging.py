"""Assertions fail in every mode, and the first NaN is traced to its line."""

from __future__ import annotations

import time

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import MODES, compiled, gradient_of

each_mode = pytest.mark.parametrize("run", MODES.values(), ids=MODES)
Invalid = tf.errors.InvalidArgumentError


@pytest.fixture
def watching():
    tf.debugging.enable_check_numerics()
    yield
    tf.debugging.disable_check_numerics()


@each_mode
@pytest.mark.parametrize(
    ("check", "message"),
    [
        (
            lambda x: tf.debugging.assert_positive(x, "{0.real} {}"),
            r"\{0.real\} \{\}: Condition x > 0",
        ),
        (lambda x: tf.debugging.assert_near(x[0], 1.0), "near"),
        (lambda x: tf.Assert(x[0] > 0, ["first", x[0]]), "first 0.0"),
        (lambda x: tf.debugging.assert_shapes([(x, ("N",)), (x[:2], ("N",))]), "shape"),
        (lambda x: tf.debugging.check_numerics(1 / x, "inverse"), "inverse.*Inf"),
    ],
)
def test_assertions_pass_good_values_and_name_bad_ones(run, check, message):
    def checked(x):
        result = check(x)
        with tf.control_dependencies([] if result is None else [result]):
            return tf.identity(x)

    np.testing.assert_array_equal(run(checked, np.ones(2)), [1, 1])
    with pytest.raises(Invalid, match=message):
        run(checked, np.arange(3.0))


def model(x):
    root = tf.sqrt(x)
    return root * 2


@each_mode
def test_the_first_nan_is_named_with_its_inputs_and_line(run, watching):
    with pytest.raises(Invalid, match=r"(?s)Sqrt: made NaN.*\[4.0, -1.0\].*root = tf.sqrt"):
        run(model, np.array([4.0, -1.0]))


@each_mode
def test_a_fault_in_a_gradient_names_the_forward_line(run, watching):
    with pytest.raises(Invalid, match=r"(?s)made Inf.*gradient of Sqrt.*root = tf.sqrt"):
        run(gradient_of(model), np.array([4.0, 0.0]))


def test_code_that_was_compiled_earlier_is_watched(request):
    step = tf.function(model)
    for _ in range(4):
        step(tf.ones([2]))
    request.getfixturevalue("watching")
    with pytest.raises(Invalid, match="Sqrt"):
        step(-tf.ones([2]))


def test_a_mask_of_minus_infinity_is_no_fault(watching):
    result = compiled(lambda x: tf.nn.softmax(tf.where(x > 0, x, -np.inf)), np.array([1.0, 0.0]))
    np.testing.assert_array_equal(result, [1, 0])


def test_a_timestamp_is_read_on_every_run(run):
    before = time.time()
    (now,) = run(lambda x: [tf.timestamp() + x], np.float64(0))
    assert before <= now <= time.time()


def test_the_current_name_scope_is_given_without_its_slash():
    with tf.name_scope("a"), tf.name_scope("b"):
        assert tf.get_current_name_scope() == "a/b"
    assert tf.get_current_name_scope() == ""


def test_placements_are_logged_beside_the_numeric_check(capsys):
    x = tf.constant(1.0)
    tf.debugging.set_log_device_placement(True)
    try:
        tf.debugging.enable_check_numerics()
        tf.debugging.disable_check_numerics()
        tf.function(tf.exp)(tf.sin(x))
    finally:
        tf.debugging.set_log_device_placement(False)
    tf.cos(x)
    assert capsys.readouterr().err.splitlines() == [
        f"Executing op {name} in device /device:CPU:0" for name in ("Sin", "Exp")
    ]


def test_a_sessions_graph_refuses_constants_that_fail_an_assertion():
    with tf.Graph().as_default():
        tf.debugging.assert_positive(tf.compat.v1.placeholder_with_default(-1, []))
        tf.cond(tf.compat.v1.placeholder(tf.bool), lambda: tf.debugging.assert_less(2, 1), tf.no_op)
        with pytest.raises(tf.errors.InvalidArgumentError, match="Condition x > 0"):
            tf.debugging.assert_positive(tf.constant([1, -1]))
