"""Ragged tensors and their ops."""
