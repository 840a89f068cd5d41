"""`tf.random.experimental`."""

from eagerflow._src.ops.random.generator import (
    Generator,
    create_rng_state,
    get_global_generator,
    set_global_generator,
)
from eagerflow._src.ops.random.stateless import Algorithm, index_shuffle, stateless_shuffle
from eagerflow._src.ops.random.stateless import fold_in as stateless_fold_in
from eagerflow._src.ops.random.stateless import split as stateless_split
