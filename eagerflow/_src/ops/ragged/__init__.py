"""Ragged tensors and their ops."""

from eagerflow._src.ops.ragged import overrides as overrides
