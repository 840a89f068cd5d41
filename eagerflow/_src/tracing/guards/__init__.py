"""Records the Python state that a trace reads and changes, and checks it before each call."""
