"""Turns Python functions into graphs."""

from eagerflow.tracing import batch_loop  # Gives `vectorized_map` its loop in a graph.
from eagerflow.tracing.autograph.conversion import converted
from eagerflow.tracing.control_flow import Hooks

Hooks.convert = staticmethod(converted)
