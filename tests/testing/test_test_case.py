import numpy as np

import eagerflow as tf


class TestAssertions(tf.test.TestCase):
    def test_compute_gradient_gives_a_row_for_each_output(self):
        x, y = tf.constant([1.0, 2.0, 3.0]), tf.constant([[2.0], [5.0]])
        theoretical, numerical = tf.test.compute_gradient(lambda x, y: x * y * x, [x, y])
        self.assertAllEqual(theoretical[1], [[1, 0], [4, 0], [9, 0], [0, 1], [0, 4], [0, 9]])
        self.assertDTypeEqual(numerical[0], np.float32)
        self.assertAllClose(theoretical, numerical, atol=1e-2)

    def test_compute_gradient_splits_complex_numbers(self):
        for (jacobian,) in tf.test.compute_gradient(tf.square, [tf.constant([1 + 2j])]):
            self.assertAllClose(jacobian, [[2, -4], [4, 2]])

    def test_assertions_hold_and_fail(self):
        x = tf.constant([1.0, 2.0])
        for assertion, good, bad in [
            (self.assertAllClose, [{"a": [x, 1]}, {"a": [[1, 2], 1]}], [{"a": x}, {"b": x}]),
            (self.assertAllClose, [x, [1, 2 + 1e-7]], [x, [1, 2.001]]),
            (self.assertAllEqual, [tf.constant(["é"]), ["é"]], [tf.ones(2), 1]),
            (self.assertNotAllClose, [x, -x], [x, x]),
            (self.assertNotAllEqual, [x, -x], [x, x]),
            (self.assertAllCloseAccordingToType, [tf.cast(x, "bfloat16"), x + 0.01], [x, x + 0.01]),
            (self.assertNear, [x[0], 1.05, 0.1], [x[0], 1.2, 0.1]),
            (self.assertAllInRange, [x, 1, 2], [x, 1, 2, True]),
            (self.assertAllInSet, [x, {1, 2, 3}], [x, {1}]),
            (self.assertShapeEqual, [x, np.ones(2)], [x, np.ones(3)]),
        ]:
            assertion(*good)
            self.assertRaises(AssertionError, assertion, *bad)
