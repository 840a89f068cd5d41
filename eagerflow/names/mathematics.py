"""Top-level names of mathematical ops."""
