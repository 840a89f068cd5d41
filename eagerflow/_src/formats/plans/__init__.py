"""Reads TensorFlow's graphs and functions into checked plans, and applies those as ops."""
