"""`tf.nn.experimental`."""

from eagerflow._src.ops.nn.dropouts import general_dropout, stateless_dropout
