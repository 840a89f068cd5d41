"""TensorFlow's `tf.test`. See also `eagerflow.testing`."""

from eagerflow._src.compat.v1.test_case import TestCase
from eagerflow._src.core.devices import gpu_device_name, is_built_with_cuda, is_gpu_available
from eagerflow._src.core.devices import is_built_with_cuda as is_built_with_gpu_support
from eagerflow._src.testing.test_case import Benchmark, compute_gradient, main
