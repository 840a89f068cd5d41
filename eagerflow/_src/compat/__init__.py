"""Older forms of TensorFlow's API, written on today's, and the `tensorflow` alias."""
