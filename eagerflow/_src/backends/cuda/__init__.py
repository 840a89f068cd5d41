"""The CUDA back end: generated kernels and library calls, replayed as one graph a step."""
