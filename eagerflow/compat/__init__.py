"""Older forms of TensorFlow's API."""

from eagerflow.compat import v1

__all__ = ["v1"]
