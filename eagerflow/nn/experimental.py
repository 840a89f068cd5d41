"""`tf.nn.experimental`."""

# ruff: noqa: F401
from eagerflow.ops.nn.dropouts import stateless_dropout
