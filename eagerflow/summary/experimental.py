# ruff: noqa: F401
"""`tf.summary.experimental`."""

from eagerflow.summary.recording import summary_scope, write_raw_pb
from eagerflow.summary.writers import get_step, set_step
