"""`tf.experimental.numpy.random`."""

from eagerflow._src.ops.interop.numpy_random import (
    poisson,
    rand,
    randint,
    randn,
    random,
    seed,
    standard_normal,
    uniform,
)
