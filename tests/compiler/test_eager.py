"""Eager ops and backward passes that recur run natively, on views as they lie."""

import numpy as np
import pytest
from scipy import special

import eagerflow as tf
from eagerflow._src.compiler import layouts
from eagerflow._src.core.dispatch import wrap
from tests.modes import assert_agree, gradient_of, in_tier

WHOLE = np.random.default_rng(0).normal(size=(390, 390)).astype(np.float32)
FORWARDS = {
    "dense": lambda x: x[:130, :130] * 1,
    "block": lambda x: x[7:137, 201:331],
    "last block": lambda x: x[-130:, -130:],
    "stepped": lambda x: x[1::3, 2::3],
    "transposed": lambda x: np.transpose(x[:130, :260:2]),
}
VIEWS = FORWARDS | {
    "broadcast": lambda x: np.broadcast_to(x[:130, :1], (130, 130)),
    "reversed": lambda x: x[:259:-1, :259:-1],
}


def views(table):
    """Each as a tensor that shares the layout, and as an array."""
    for make in table.values():
        yield wrap(make(WHOLE)), make(WHOLE)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (lambda x: x + x[0], lambda x: x + x[0]),
        (tf.tanh, np.tanh),
        (lambda x: tf.reduce_sum(x, 0), lambda x: x.sum(0)),
        (lambda x: tf.matmul(x, x, transpose_b=True), lambda x: x @ x.T),
        (lambda x: tf.concat([x, x], 1), lambda x: np.hstack([x, x])),
        (lambda x: tf.gather(x, [129, 0]), lambda x: x[[129, 0]]),
    ],
)
def test_an_op_follows_each_layout_of_one_shape(function, reference):
    with in_tier(compiled=True):
        for tensor, array in [*views(VIEWS)] * 2:
            assert_agree(function(tensor).numpy(), reference(array))


def test_views_that_run_forwards_are_not_copied_for_ops_or_gradients(monkeypatch):
    monkeypatch.setattr(layouts, "aligned_copy", None)
    gradient = gradient_of(lambda x: tf.reduce_sum(tf.square(x) * x))
    with in_tier(compiled=True):
        for tensor, array in [*views(FORWARDS)] * 2:
            assert_agree(gradient(tensor)[0].numpy(), 3 * array**2)


def test_a_compiled_backward_pass_tells_apart_tapes_that_differ_only_in_wiring():
    def gradients(pick):
        def product(*values):
            return tf.reduce_sum(values[pick[0]] * values[pick[1]] * values[pick[2]])

        found = gradient_of(product)(tf.constant(2.0), tf.constant(3.0))
        return [0 if g is None else float(g) for g in found]

    expected = {(0, 0, 0): [12, 0], (0, 0, 1): [12, 4], (0, 1, 1): [9, 12], (1, 0, 0): [12, 4]}
    for _ in range(5):
        assert {pick: gradients(pick) for pick in expected} == expected


@pytest.mark.parametrize("approximate", [False, True])
def test_gelu_as_one_op_agrees_with_its_definition_and_with_graphs(tier, approximate):
    x = np.linspace(-9, 9, 20_001, dtype=np.float32)

    def gelu(x):
        return tf.nn.gelu(x, approximate)

    np.testing.assert_allclose(gelu(x), x * special.ndtr(x), atol=1e-3 if approximate else 2e-6)
    for function in (gelu, gradient_of(gelu)):
        traced = tf.function(function)(x)
        np.testing.assert_allclose(function(tf.constant(x)), traced, atol=1e-5)


@pytest.mark.parametrize("direction", ["ASCENDING", "DESCENDING"])
@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_sorting_long_rows_agrees_with_the_stable_order(run, direction, zero):
    x = np.random.default_rng(0).choice(np.float32([-1, zero, 0, 2, np.inf, np.nan]), (3, 200))
    weights = np.arange(200, dtype=np.float32)

    def sorted_and_gradient(x):
        (gradient,) = gradient_of(lambda x: tf.sort(x, -1, direction) * weights)(x)
        return tf.sort(x, -1, direction), tf.identity(gradient)

    keys = np.nan_to_num(x, nan=9, posinf=8) * (1 if direction == "ASCENDING" else -1)
    order = np.argsort(keys, kind="stable")
    values, gradient = run(sorted_and_gradient, x)
    np.testing.assert_array_equal(values, np.take_along_axis(x, order, -1))
    np.testing.assert_array_equal(gradient, np.argsort(order))
    assert np.signbit(values).sum() == np.signbit(x).sum()
