"""TensorFlow 1's `nn`."""
