"""Turns Python functions into graphs."""

from eagerflow._src.tracing import vectorizing  # Gives batching its loop in a graph.
from eagerflow._src.tracing.autograph.calls import converted
from eagerflow._src.tracing.control_flow import Hooks

Hooks.convert = staticmethod(converted)
