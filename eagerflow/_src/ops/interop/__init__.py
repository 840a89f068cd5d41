"""Tensors in the hands of NumPy and of other libraries."""
