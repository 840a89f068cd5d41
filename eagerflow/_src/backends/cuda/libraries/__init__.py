"""Calls of cuBLASLt, cuDNN and CuPy, and the trials that the first two must pass."""
