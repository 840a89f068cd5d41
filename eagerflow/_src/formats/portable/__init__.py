"""Writes our graphs with only TensorFlow's op types, so that TensorFlow can run them."""
