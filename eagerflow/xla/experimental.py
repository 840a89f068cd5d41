"""`tf.xla.experimental`."""

from eagerflow._src.compat.xla import compile, jit_scope
