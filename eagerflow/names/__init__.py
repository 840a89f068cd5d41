"""The top-level names, by subject."""
