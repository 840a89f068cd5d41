"""Turns Python functions into graphs."""

from eagerflow.tracing import batch_loop  # Gives `vectorized_map` its loop in a graph.
