"""Arrays of any layout give the same values, and are never written to."""

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import assert_agree

VALUES = np.tile(np.random.default_rng(0).normal(size=130).astype(np.float32), (130, 1))
LAYOUTS = {
    "read-only": lambda: np.frombuffer(VALUES.tobytes(), np.float32).reshape(VALUES.shape),
    "misaligned": lambda: np.ndarray(VALUES.shape, np.float32, bytearray(1) + VALUES.tobytes(), 1),
    "off-vector": lambda: np.append(np.float32(0), VALUES)[1:].reshape(VALUES.shape),
    "strided": lambda: np.repeat(VALUES, 3, axis=1)[:, ::3],
    "reversed": lambda: VALUES[::-1, ::-1].copy()[::-1, ::-1],
    "column-major": lambda: np.asfortranarray(VALUES),
    "broadcast": lambda: np.broadcast_to(VALUES[0], VALUES.shape),
    "big-endian": lambda: VALUES.astype(">f4"),
}


def test_ops_give_the_same_values(run):
    def several(x):
        return x @ x, tf.reduce_sum(tf.exp(x), 0), tf.reshape(x, [-1])[5:], tf.argmax(x, 1)

    expected = VALUES @ VALUES, np.exp(VALUES).sum(0), VALUES.ravel()[5:], VALUES.argmax(1)
    for make in LAYOUTS.values():
        assert_agree(run(several, make()), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_variable_never_writes_to_the_array_that_it_was_given(tier, layout):
    array = LAYOUTS[layout]()
    variable = tf.Variable(array)
    double, store = tf.function(lambda: variable.assign_add(variable)), tf.function(variable.assign)
    for assign in (lambda _: None, variable.assign, store, store):
        assign(array)
        double()
        variable.assign_add(array)
        assert_agree(variable.numpy(), 3 * VALUES)
    np.testing.assert_array_equal(array, VALUES)
