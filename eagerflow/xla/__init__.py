"""`tf.xla`."""

from eagerflow.xla import experimental
