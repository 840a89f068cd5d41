"""`tf.random`."""

from eagerflow.ops.random import normal, truncated_normal, uniform
from eagerflow.ops.random_streams import set_seed
