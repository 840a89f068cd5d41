"""`tf.summary.experimental`."""

from eagerflow._src.summary.recording import summary_scope, write_raw_pb
from eagerflow._src.summary.writers import get_step, set_step
