"""Top-level names of tensors and array ops."""

from eagerflow.ops.logic import select as where
