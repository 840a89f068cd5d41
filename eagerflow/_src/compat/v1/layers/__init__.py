"""TensorFlow 1's layers."""
