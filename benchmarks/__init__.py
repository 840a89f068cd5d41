"""Times eagerflow beside TensorFlow, PyTorch and JAX. Run `python -m benchmarks --help`."""
