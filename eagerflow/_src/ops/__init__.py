"""The op definitions and their public functions, one file per family."""
