"""`tf.profiler`."""

from eagerflow.profiler import experimental
