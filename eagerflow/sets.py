"""`tf.sets`."""

from eagerflow._src.ops.sparse.sets import difference, intersection, size, union
