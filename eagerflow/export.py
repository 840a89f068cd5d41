"""Writes traced functions and sessions' graphs as ONNX models."""

from eagerflow._src.export import to_onnx
