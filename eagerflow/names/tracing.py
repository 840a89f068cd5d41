"""Top-level names of traced functions."""
