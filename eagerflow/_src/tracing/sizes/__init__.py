"""Traces that serve many shapes, though the Python code sees true sizes."""
