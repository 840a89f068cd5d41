"""TensorFlow's op types: how each is built here, and which of our nodes are written as it."""
