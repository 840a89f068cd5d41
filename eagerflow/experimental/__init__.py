"""`tf.experimental`."""

from eagerflow.experimental import dlpack
