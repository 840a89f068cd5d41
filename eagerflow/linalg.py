"""`tf.linalg`."""

from eagerflow.ops.maths.clipping import global_norm
from eagerflow.ops.maths.statistics import l2_normalize
from eagerflow.ops.matmul import matmul
