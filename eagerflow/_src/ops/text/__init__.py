"""Ops on string tensors."""
