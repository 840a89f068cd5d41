"""The everyday parts of TensorFlow 1's `contrib`."""
