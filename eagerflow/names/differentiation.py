"""Top-level names of autodiff."""
