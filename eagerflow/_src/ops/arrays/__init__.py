"""Ops that make tensors, and move their elements without computing on them."""
