"""`tf.nn.experimental`."""

from eagerflow._src.ops.nn.dropouts import stateless_dropout
