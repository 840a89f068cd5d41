"""Ops on files, and on the encodings of what is in them."""
