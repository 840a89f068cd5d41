"""`tf.linalg`."""

from eagerflow.ops.matmul import matmul
