"""`tf.sets`."""

from eagerflow.ops.sets import difference, intersection, size, union
