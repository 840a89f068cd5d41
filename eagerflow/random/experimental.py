# ruff: noqa: F401
"""`tf.random.experimental`."""

from eagerflow.ops.random_generator import (
    Generator,
    create_rng_state,
    get_global_generator,
    set_global_generator,
)
from eagerflow.ops.stateless_random import Algorithm, stateless_shuffle
from eagerflow.ops.stateless_random import fold_in as stateless_fold_in
from eagerflow.ops.stateless_random import split as stateless_split
