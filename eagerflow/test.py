"""TensorFlow's `tf.test`. See also `eagerflow.testing`."""

from eagerflow._src.core.devices import gpu_device_name, is_built_with_cuda, is_gpu_available
from eagerflow._src.core.devices import is_built_with_cuda as is_built_with_gpu_support
from eagerflow._src.testing.test_case import TestCase, compute_gradient, main
