"""A new kind of composite tensor needs no change to the functions that it overrides."""

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.core.nest import Composite
from eagerflow._src.core.overrides import on_values, overrides
from eagerflow._src.ops.families import binary


class Masked(Composite):
    def __init__(self, values, mask):
        self.values, self.mask = values, mask

    def components(self):
        return self.values, self.mask

    def with_components(self, components):
        return Masked(*components)

    def with_values(self, values):
        return Masked(values, self.mask)


on_values(Masked, tf.cast, tf.zeros_like)


@overrides(Masked, binary)
def _both(op, x, y, name):
    if not isinstance(x, Masked) or not isinstance(y, Masked):
        return NotImplemented
    return Masked(binary(op, x.values, y.values), x.mask & y.mask)


def test_overrides_apply_in_each_mode(run):
    def function(values):
        x, y = Masked(values, values > 0), Masked(values, values < 2)
        total = tf.add(
            tf.cast(tf.multiply(x, y), tf.float64), tf.zeros_like(input=x, dtype="double")
        )
        return tf.identity(total).components()

    values, mask = run(function, np.float32([0, 1, 2]))
    assert (values.dtype, values.tolist(), mask.tolist()) == (
        float,
        [0, 1, 4],
        [False, True, False],
    )


def test_a_function_without_a_handler_names_the_kind():
    x = Masked(tf.ones(2), tf.ones(2, tf.bool))
    for function in (tf.exp, lambda x: tf.add(x, 1.0), tf.ones_like):
        with pytest.raises(TypeError, match="takes no Masked"):
            function(x)
