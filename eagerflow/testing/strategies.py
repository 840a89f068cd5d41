"""Hypothesis strategies for tensors. A failure shrinks to small shapes and simple values."""

from eagerflow._src.testing.strategies import (
    NONZERO,
    POSITIVE,
    PROBABILITIES,
    REALS,
    UNIT,
    Domain,
    broadcastable_pairs,
    broadcastable_shapes,
    contractible_pairs,
    contractible_shapes,
    shapes,
    tensors,
    values,
)
