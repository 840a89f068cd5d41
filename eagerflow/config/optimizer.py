"""`tf.config.optimizer`."""

from eagerflow._src.core.settings import set_jit
