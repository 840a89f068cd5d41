"""The helpers that came with TensorFlow 1's tutorials."""

from eagerflow.compat.v1.examples import tutorials
