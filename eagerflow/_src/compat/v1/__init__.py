"""TensorFlow 1's graphs, sessions and spellings."""
