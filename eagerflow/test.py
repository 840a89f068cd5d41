"""TensorFlow's `tf.test`. See also `eagerflow.testing`."""

from eagerflow.testing.test_case import TestCase, compute_gradient, main
