"""Sparse tensors and their ops."""

from eagerflow._src.ops.sparse import overrides as overrides
