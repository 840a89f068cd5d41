"""Top-level names of control flow."""
