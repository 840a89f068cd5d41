"""`tf.config.threading`."""

from eagerflow._src.core.settings import (
    get_intra_op_parallelism_threads,
    set_intra_op_parallelism_threads,
)
