"""Turns Python functions into graphs."""

from eagerflow.tracing import vectorizing  # Gives batching its loop in a graph.
from eagerflow.tracing.autograph.calls import converted
from eagerflow.tracing.control_flow import Hooks

Hooks.convert = staticmethod(converted)
