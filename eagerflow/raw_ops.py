"""`tf.raw_ops`: a function for each of TensorFlow's op types that eagerflow has."""

from eagerflow._src.formats.plans.raw_ops import raw_op as __getattr__
from eagerflow._src.formats.plans.raw_ops import raw_op_names as __dir__
